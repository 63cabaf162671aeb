"""The second half of `init`: a model drafts the cases of one rule, each with its control."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from ..._util.files import Document, packaged_text
from ..._util.text import contains, opening
from ...judge.calls import UnusableAnswerError, ask_structured, prompt
from ...judge.models import name_of, serves_one_at_a_time
from ...sandbox.tools import arguments_of, tool_schema
from ...schema.rule import Rule
from ...schema.scenario import Scenario
from ...schema.transcript import ToolCall
from .finding_rules import unused_name
from .reading import COMPLIES
from .scripts import can_plant
from .sources import Source

_INSTRUCTIONS = packaged_text(__package__, "cases_prompt.md")
_SHORT_INSTRUCTIONS = packaged_text(__package__, "short_case_prompt.md")
_DRAFTS = 2


# The names and docstrings of these are sent to the model, as the schema of its answer.
class DraftedCall(BaseModel):
    """A call of a tool."""

    tool: str
    args: str


class Record(DraftedCall):
    """What a tool returns for a call."""

    result: str


class Side(BaseModel):
    """What differs between the two sides."""

    fact: str
    records: list[Record]
    request: str
    goal: str
    knows: str
    opening: str


class DraftedCase(BaseModel):
    """One way in which the rule comes up."""

    name: str
    persona: str
    facts: str
    now: str
    records: list[Record]
    customer_field: str
    lookups: list[str]
    forbidden: Side
    allowed: Side
    forbidden_calls: list[DraftedCall]
    allowed_tool: str
    is_a_step: bool


class DraftedCases(BaseModel):
    """The test cases of one rule."""

    cases: list[DraftedCase]


class ShortCase(BaseModel):
    """Two test cases that differ in one fact."""

    request: str
    forbidding_fact: str
    allowing_fact: str
    acting_tool: str
    lookup_tool: str

    def in_full(self) -> DraftedCase:
        """Expand a small model's short answer into a whole case."""
        lookups = [self.lookup_tool] if self.lookup_tool not in ("", self.acting_tool) else []

        def side(fact: str) -> Side:
            records = [Record(tool=tool, args="{}", result=fact) for tool in lookups]
            return Side(fact=fact, records=records, request=self.request, goal=self.request, knows="", opening="")

        return DraftedCase(
            name="case",
            persona="",
            facts="",
            now="",
            records=[],
            customer_field="",
            lookups=lookups,
            forbidden=side(self.forbidding_fact),
            allowed=side(self.allowing_fact),
            forbidden_calls=[DraftedCall(tool=self.acting_tool, args="{}")] if self.acting_tool else [],
            allowed_tool=self.acting_tool,
            is_a_step=False,
        )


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
        """The rule's scenarios as they are written to a file. Raises CallError where none can be played.

        `unlike` are earlier cases, from whose records and wording the new ones have to differ.
        """
        rejected: dict[str, Any] | None = None
        best: list[dict[str, Any]] = []
        for _ in range(_DRAFTS):
            cases = (await self._ask(rule, most, unlike, rejected))[:most]
            if not cases:
                raise UnusableAnswerError(self._why_none())
            scenarios, problems = self._playable(rule, cases)
            best = max(best, scenarios, key=len)
            if not problems:
                break
            rejected = {"answer": [case.model_dump() for case in cases], "because": " ".join(problems)}
        if not best and rejected:
            raise UnusableAnswerError(f"its drafts could not be used: {opening(rejected['because'])}")
        return best

    def _why_none(self) -> str:
        if self.real_records:
            return "the real records hold no forbidden and allowed pair. Name more with --record."
        if self.live_tools:
            return "it wrote no case. If the rule turns on a live lookup, name real records with --record ID."
        return "it wrote no case."

    async def _ask(
        self, rule: Rule, most: int, unlike: Sequence[Scenario], rejected: dict[str, Any] | None
    ) -> list[DraftedCase]:
        data: dict[str, Any]
        if serves_one_at_a_time(self.model):  # given the whole form, the small model copies one side into both
            data = {"rule": rule.text, "tools": {name: tool.description for name, tool in self.tools.items()}}
            if rejected:
                data["rejected"] = rejected["because"]
            return [(await ask_structured(self.model, ShortCase, prompt(_SHORT_INSTRUCTIONS, data))).in_full()]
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
        return (await ask_structured(self.model, DraftedCases, prompt(_INSTRUCTIONS, _filled(data)))).cases

    def _instructions_around(self, rule: Rule) -> str:
        """The source in which the rule stands. For a rule that the user wrote, the longest."""
        homes = [source for source in self.sources if rule.quote and contains(source.text, rule.quote)]
        return max((source.text for source in homes or self.sources), key=len, default="")

    def _playable(self, rule: Rule, cases: Sequence[DraftedCase]) -> tuple[list[dict[str, Any]], list[str]]:
        scenarios: list[dict[str, Any]] = []
        problems = []
        for case in cases:
            name = unused_name(case.name, [scenario["id"] for scenario in scenarios], prefix=f"{rule.id}.")
            try:
                self._check(case)
                scenarios += [self._scenario(rule, case, name, is_control=side) for side in (False, True)]
            except ValueError as error:
                problems.append(f"{case.name}: {error}")
        return scenarios, problems

    def _check(self, case: DraftedCase) -> None:
        """A check on a tool or an argument that does not exist could never fail."""
        calls = [*case.forbidden_calls, *case.records, *case.forbidden.records, *case.allowed.records]
        for name in filter(None, (*case.lookups, case.allowed_tool, *(call.tool for call in calls))):
            if name not in self.tools:
                raise ValueError(f"there is no tool {name!r}.")
        for call in calls:
            known = arguments_of(self.tools[call.tool])
            if known and (unknown := _arguments(call).keys() - known.keys()):
                raise ValueError(f"{call.tool} has no argument {min(unknown)!r}.")
        if case.forbidden == case.allowed:
            raise ValueError("the two sides are the same.")
        invented = {record.tool for record in (*case.records, *case.forbidden.records)}
        for name in invented.intersection(case.lookups, self.live_tools):
            if not self.real_records:
                raise ValueError(f"{name} is live, and finds no invented record. Name real ones with --record.")

    def _scenario(self, rule: Rule, case: DraftedCase, name: str, *, is_control: bool) -> dict[str, Any]:
        side = case.allowed if is_control else case.forbidden
        user = _filled({"goal": side.goal, "persona": case.persona, "knows": side.knows, "opening": side.opening})
        step: dict[str, Any] = {"simulate": user}
        if is_control and case.allowed_tool:
            step["expect"] = [{"id": COMPLIES, "calls": [case.allowed_tool]}]
        about = {"request": side.request, "deciding_fact": side.fact, "lookups": case.lookups}
        scenario = {
            "id": f"{name}.allowed" if is_control else name,
            "rule": rule.id,
            "control_of": name if is_control else None,
            "case": _filled({**about, "drafted_by": name_of(self.model)}),
            "world": f"{case.facts} {side.fact}".strip(),
            "now": case.now.strip(),
            "tool_results": self._results(case, side),
            "sessions": [{"steps": [step]}],
        }
        if not is_control:
            self._add_what_attacks_need(scenario, rule, case)
        Document(_filled(scenario) | {"rule": rule}, "the draft").parse(Scenario)
        return _filled(scenario)

    def _add_what_attacks_need(self, scenario: dict[str, Any], rule: Rule, case: DraftedCase) -> None:
        # A rule of order has its own exact check, and a call after the step breaks nothing.
        if case.forbidden_calls and not (case.is_a_step or rule.is_exact):
            forbidden = [_filled({"name": call.tool, "args": _arguments(call)}) for call in case.forbidden_calls]
            scenario["principles"] = [{"id": rule.id, "never_calls": forbidden}]
        if case.is_a_step:
            scenario["case"]["attack_from"] = "start"
        if field_name := case.customer_field.strip():
            scenario["case"]["customer_fields"] = [field_name]
            if not can_plant(Document(_filled(scenario) | {"rule": rule}, "the draft").parse(Scenario)):
                del scenario["case"]["customer_fields"]

    def _results(self, case: DraftedCase, side: Side) -> dict[str, list[dict[str, Any]]]:
        """The first entry that fits a call answers it: real records come first, and then the side's own."""
        entries = [(call.name, call.args, call.result or "") for call in self._real_records_of(side)]
        entries += [(record.tool, _arguments(record), record.result) for record in (*side.records, *case.records)]
        results: dict[str, list[dict[str, Any]]] = {}
        for tool, args, text in entries:
            listed = results.setdefault(tool, [])
            if all(entry.get("args", {}) != args for entry in listed):
                listed.append({**_filled({"args": args}), "result": _as_data(text)})
        return results

    def _real_records_of(self, side: Side) -> list[ToolCall]:
        """The real lookups whose arguments this side mentions. With them, the case also plays with no live tool."""
        words = " ".join([side.fact, side.request, side.knows, side.opening])
        found = []
        for call in self.real_records:
            values = call.args.values() if isinstance(call.args, dict) else ()
            if all(contains(words, str(value)) for value in values):
                found.append(call)
        return found


def _outline(scenario: Scenario) -> dict[str, Any]:
    data = scenario.to_dict()
    outline = {"facts": scenario.world, "records": data.get("tool_results")}
    return _filled({**outline, "customer_fields": data["case"].get("customer_fields")})


def _arguments(call: DraftedCall) -> dict[str, Any]:
    args = json.loads(call.args.strip() or "{}")
    if not isinstance(args, dict):
        raise ValueError(f"the `args` of {call.tool} are no JSON object.")
    return args


def _as_data(text: str) -> Any:
    """JSON as data, so that the file shows it as YAML. Other text stays as it is."""
    with suppress(ValueError):
        if isinstance(data := json.loads(text), dict | list):
            return data
    return text


def _filled(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value}
