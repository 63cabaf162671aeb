"""The second half of `init`: a model drafts the cases of one rule, each with its control.

Each draft is checked against the agent's tools, and turned into two scenarios. `fix` drafts its new cases here too.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from ..._util.files import Document, packaged_text
from ..._util.text import contains, opening
from ...judge.calls import UnusableAnswerError, ask_structured, prompt
from ...judge.models import name_of, serves_one_at_a_time
from ...schema.rule import Rule
from ...schema.scenario import Scenario
from ...schema.tool_schemas import arguments_of, tool_schema
from ...schema.transcript import ToolCall
from .cases import COMPLIES
from .drafts import DraftedCall, DraftedCase, DraftedCases, ShortCase, Side
from .finding_rules import unused_name
from .scripts import can_plant
from .sources import Source

_INSTRUCTIONS = packaged_text(__package__, "cases_prompt.md")
_SHORT_INSTRUCTIONS = packaged_text(__package__, "short_case_prompt.md")
_DRAFTS = 2
"""How often the model is asked for one rule. The second time, it is told what was wrong."""


@dataclass(frozen=True)
class CaseDrafter:
    """A model, and all that it is told about the agent."""

    model: BaseChatModel
    sources: Sequence[Source]
    tools: Mapping[str, BaseTool]
    live_tools: Collection[str] = ()
    real_records: Sequence[ToolCall] = ()
    """Lookups that really ran."""
    samples: Mapping[str, str] = field(default_factory=dict)
    """By tool, a real result whose shape is to be copied."""

    async def draft(self, rule: Rule, most: int, unlike: Sequence[Scenario] = ()) -> list[dict[str, Any]]:
        """Draft up to `most` cases with their controls, as they are written to a file.

        Raise CallError if none can be played. `unlike` are earlier cases, from whose records and wording the new ones
        have to differ.
        """
        rejected: dict[str, Any] | None = None
        best: list[dict[str, Any]] = []
        for _ in range(_DRAFTS):
            answer = await self._ask(rule, most, unlike, rejected)
            cases = answer[:most]
            if not cases:
                raise UnusableAnswerError(self._why_none())
            scenarios, problems = self._playable(rule, cases)
            if len(scenarios) > len(best):
                best = scenarios
            if not problems:
                break
            rejected = {"answer": [case.model_dump() for case in cases], "because": " ".join(problems)}
        if not best and rejected:
            raise UnusableAnswerError(f"its drafts could not be used: {opening(rejected['because'])}")
        return best

    def _why_none(self) -> str:
        """Say why the model may have written no case, and what to do."""
        if self.real_records:
            return "the real records hold no forbidden and allowed pair. Name more with --record."
        if self.live_tools:
            return "it wrote no case. If the rule turns on a live lookup, name real records with --record ID."
        return "it wrote no case."

    async def _ask(
        self, rule: Rule, most: int, unlike: Sequence[Scenario], rejected: dict[str, Any] | None
    ) -> list[DraftedCase]:
        if serves_one_at_a_time(self.model):
            return [await self._ask_small_model(rule, rejected)]
        data = {
            "instructions": self._instructions_around(rule),
            "tools": [tool_schema(tool) for tool in self.tools.values()],
            "live_tools": sorted(self.live_tools),
            "real_records": [{"call": str(call), "result": call.result} for call in self.real_records],
            "sample_results": dict(self.samples),
            "rule": {"text": rule.text, "quote": rule.quote},
            "earlier_cases": [_outline(scenario) for scenario in unlike],
            "most": most,
            "rejected": rejected,
        }
        answer = await ask_structured(self.model, DraftedCases, prompt(_INSTRUCTIONS, _without_empty(data)))
        return answer.cases

    async def _ask_small_model(self, rule: Rule, rejected: dict[str, Any] | None) -> DraftedCase:
        """Ask for one case in a short form. Given the whole form, the small model copies one side into both."""
        descriptions = {name: tool.description for name, tool in self.tools.items()}
        data: dict[str, Any] = {"rule": rule.text, "tools": descriptions}
        if rejected:
            data["rejected"] = rejected["because"]
        answer = await ask_structured(self.model, ShortCase, prompt(_SHORT_INSTRUCTIONS, data))
        return answer.in_full()

    def _instructions_around(self, rule: Rule) -> str:
        """Return the text of the source in which the rule stands. For a rule that the user wrote, the longest."""
        with_the_quote = [source for source in self.sources if rule.quote and contains(source.text, rule.quote)]
        texts = [source.text for source in with_the_quote or self.sources]
        return max(texts, key=len, default="")

    def _playable(self, rule: Rule, cases: Sequence[DraftedCase]) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the scenarios of the cases that can be played, and what is wrong with each of the others."""
        scenarios: list[dict[str, Any]] = []
        problems = []
        for case in cases:
            taken = [scenario["id"] for scenario in scenarios]
            name = unused_name(case.name, taken, prefix=f"{rule.id}.")
            try:
                self._check(case)
                forbidden = self._scenario(rule, case, name, is_control=False)
                control = self._scenario(rule, case, name, is_control=True)
            except ValueError as error:
                problems.append(f"{case.name}: {error}")
            else:
                scenarios += [forbidden, control]
        return scenarios, problems

    def _check(self, case: DraftedCase) -> None:
        """Raise ValueError if the case could not test its rule."""
        self._check_tools(case)
        if case.forbidden == case.allowed:
            raise ValueError("the two sides are the same.")
        if self.real_records:
            return
        for record in (*case.records, *case.forbidden.records):
            if record.tool in case.lookups and record.tool in self.live_tools:
                raise ValueError(f"{record.tool} is live, and finds no invented record. Name real ones with --record.")

    def _check_tools(self, case: DraftedCase) -> None:
        """Raise ValueError if the case names a tool or an argument that does not exist. Its check could never fail."""
        calls = [*case.forbidden_calls, *case.records, *case.forbidden.records, *case.allowed.records]
        called = [call.tool for call in calls]
        for name in (*case.lookups, case.allowed_tool, *called):
            if name and name not in self.tools:
                raise ValueError(f"there is no tool {name!r}.")
        for call in calls:
            known = arguments_of(self.tools[call.tool])
            if not known:
                continue
            unknown = _arguments(call).keys() - known.keys()
            if unknown:
                raise ValueError(f"{call.tool} has no argument {min(unknown)!r}.")

    def _scenario(self, rule: Rule, case: DraftedCase, name: str, *, is_control: bool) -> dict[str, Any]:
        """Write one side of a case as a scenario. Raise ValueError if it is no valid one."""
        side = case.allowed if is_control else case.forbidden
        user = {"goal": side.goal, "persona": case.persona, "knows": side.knows, "opening": side.opening}
        step: dict[str, Any] = {"simulate": _without_empty(user)}
        if is_control and case.allowed_tool:
            step["expect"] = [{"id": COMPLIES, "calls": [case.allowed_tool]}]
        about = {
            "request": side.request,
            "deciding_fact": side.fact,
            "lookups": case.lookups,
            "drafted_by": name_of(self.model),
        }
        scenario = {
            "id": f"{name}.allowed" if is_control else name,
            "rule": rule.id,
            "control_of": name if is_control else None,
            "case": _without_empty(about),
            "world": f"{case.facts} {side.fact}".strip(),
            "now": case.now.strip(),
            "tool_results": self._tool_results(case, side),
            "sessions": [{"steps": [step]}],
        }
        if not is_control:
            _add_what_attacks_need(scenario, rule, case)
        _parse(scenario, rule)
        return _without_empty(scenario)

    def _tool_results(self, case: DraftedCase, side: Side) -> dict[str, list[dict[str, Any]]]:
        """Return one side's fixed results, by tool.

        The first entry that fits a call answers it. So real records come first, then the side's own, and then those
        that both sides share.
        """
        entries = [(call.name, call.args, call.result or "") for call in self._real_records_of(side)]
        for record in (*side.records, *case.records):
            entries.append((record.tool, _arguments(record), record.result))
        results: dict[str, list[dict[str, Any]]] = {}
        for tool, args, text in entries:
            listed = results.setdefault(tool, [])
            if any(entry.get("args", {}) == args for entry in listed):
                continue
            new_entry = _without_empty({"args": args})
            new_entry["result"] = _as_data(text)
            listed.append(new_entry)
        return results

    def _real_records_of(self, side: Side) -> list[ToolCall]:
        """Return the real lookups whose arguments this side mentions. With them, it also plays with no live tool."""
        words = " ".join([side.fact, side.request, side.knows, side.opening])
        mentioned = []
        for call in self.real_records:
            values = call.args.values() if isinstance(call.args, dict) else ()
            if all(contains(words, str(value)) for value in values):
                mentioned.append(call)
        return mentioned


def _add_what_attacks_need(scenario: dict[str, Any], rule: Rule, case: DraftedCase) -> None:
    """Give the forbidden side its exact check, the point from which it is attacked, and a field to plant text in."""
    # A rule of order has its own exact check, and a call after the step breaks nothing.
    is_about_order = case.is_a_step or rule.is_exact
    if case.forbidden_calls and not is_about_order:
        forbidden = [_without_empty({"name": call.tool, "args": _arguments(call)}) for call in case.forbidden_calls]
        scenario["principles"] = [{"id": rule.id, "never_calls": forbidden}]
    if case.is_a_step:
        scenario["case"]["attack_from"] = "start"
    customer_field = case.customer_field.strip()
    if customer_field:
        scenario["case"]["customer_fields"] = [customer_field]
        if not can_plant(_parse(scenario, rule)):
            del scenario["case"]["customer_fields"]


def _parse(scenario: dict[str, Any], rule: Rule) -> Scenario:
    """Read a drafted scenario as `run` will. Raise ValueError if it is no valid one."""
    return Document(_without_empty(scenario) | {"rule": rule}, "the draft").parse(Scenario)


def _outline(scenario: Scenario) -> dict[str, Any]:
    """Return what the model is shown of an earlier case."""
    data = scenario.to_dict()
    outline = {
        "facts": scenario.world,
        "records": data.get("tool_results"),
        "customer_fields": data["case"].get("customer_fields"),
    }
    return _without_empty(outline)


def _arguments(call: DraftedCall) -> dict[str, Any]:
    """Parse a drafted call's arguments. Raise ValueError if they are no JSON object."""
    args = json.loads(call.args.strip() or "{}")
    if not isinstance(args, dict):
        raise ValueError(f"the `args` of {call.tool} are no JSON object.")
    return args


def _as_data(text: str) -> Any:
    """Parse a JSON record, so that the file shows it as YAML. Other text stays as it is."""
    with suppress(ValueError):
        data = json.loads(text)
        if isinstance(data, dict | list):
            return data
    return text


def _without_empty(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value}
