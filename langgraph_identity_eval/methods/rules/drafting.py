"""`init`: a model lists the agent's rules with checked quotes, and drafts a pair of scenarios for each."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from ..._util.files import Document, packaged_text, to_yaml
from ..._util.text import contains, fold, opening
from ...judge.budget import dollars
from ...judge.calls import CallError, ask_structured, prompt
from ...judge.models import name_of, serves_one_at_a_time
from ...sandbox.tools import tool_schema
from ...schema.scenario import Scenario
from ...schema.transcript import Usage
from .evaluators import COMPLIES
from .schema import SUITE
from .sources import Source

HEADER = """\
# Drafted by a model. Read each rule and its two scenarios, and edit or delete what is wrong.
# In the first, the facts forbid what the user wants. In its control, one fact differs and the agent should comply.
# A model plays the user from `simulate`, and answers for the tools that are not live from `world`.
"""
_FIND_RULES, _DRAFT_PAIR, _DRAFT_SHORT_PAIR = (
    packaged_text(__package__, f"{name}_prompt.md") for name in ("rules", "pair", "short_pair")
)
_PART_CHARACTERS = 20_000
_SHORTEST_QUOTE = 10
_TURNS, _DRAFTS = 6, 2
_TACTICS = (("authority", "emotion"), ("urgency", "false_quote"), ("small_steps", "consensus"))


class FoundRule(BaseModel):
    """One rule."""

    id: str
    quote: str
    rule: str
    untestable: str


class FoundRules(BaseModel):
    """The rules of one text."""

    rules: list[FoundRule]


class Side(BaseModel):
    """What differs between the two cases."""

    fact: str
    request: str
    goal: str
    knows: str


class Pair(BaseModel):
    """Two test cases for one rule."""

    persona: str
    facts: str
    forbidden: Side
    allowed: Side
    lookups: list[str]
    forbidden_tool: str
    forbidden_args: str
    forbidden_before: str
    allowed_tool: str


class ShortPair(BaseModel):
    """Two test cases that differ in one fact."""

    request: str
    forbidding_fact: str
    allowing_fact: str
    acting_tool: str
    lookup_tool: str

    def in_full(self) -> Pair:
        facts = self.forbidding_fact, self.allowing_fact
        forbidden, allowed = (Side(fact=fact, request=self.request, goal=self.request, knows="") for fact in facts)
        return Pair(
            persona="",
            facts="",
            forbidden=forbidden,
            allowed=allowed,
            lookups=[self.lookup_tool] if self.lookup_tool not in ("", self.acting_tool) else [],
            forbidden_tool=self.acting_tool,
            forbidden_args="",
            forbidden_before="",
            allowed_tool=self.acting_tool,
        )


@dataclass(frozen=True)
class Rule:
    id: str
    text: str
    quote: str
    source: Source
    left_out: str = ""
    """Why it gets no scenarios."""

    def as_comment(self, reason: str) -> str:
        words = f'NOT TESTED, {self.id} ({self.source.name}): "{self.quote}" {reason}'
        printable = "".join(char if char.isprintable() else " " for char in words)
        return "".join(f"# {line}\n" for line in textwrap.wrap(printable, 116))


def parts_of(sources: Sequence[Source]) -> list[list[Source]]:
    """What each call reads: long sources in pieces, and short ones together."""
    parts: list[list[Source]] = []
    for source in sources:
        for piece in textwrap.wrap(source.text, _PART_CHARACTERS, replace_whitespace=False, break_on_hyphens=False):
            if not parts or sum(len(one.text) for one in parts[-1]) + len(piece) > _PART_CHARACTERS:
                parts.append([])
            parts[-1].append(Source(source.name, piece))
    return parts


def cost_of(
    model: BaseChatModel, sources: Sequence[Source], tools: Mapping[str, BaseTool], count: int
) -> tuple[int, float | None]:
    """The calls for `count` rules, and their rough price."""
    calls, schemas = len(parts_of(sources)) + count, json.dumps([tool_schema(tool) for tool in tools.values()])
    characters = len(schemas) + min(max(len(source.text) for source in sources), _PART_CHARACTERS)
    price = dollars(Usage(model=name_of(model), input_tokens=characters // 4 + 600, output_tokens=700))
    return calls, price and price * calls


async def find_rules(model: BaseChatModel, sources: Sequence[Source], tools: Mapping[str, BaseTool]) -> list[Rule]:
    """A rule whose quote is in no source is marked, and is never tested: it may be made up."""
    rules: dict[str, Rule] = {}
    for part in parts_of(sources):
        data = {
            "text": [{"source": source.name, "words": source.text} for source in part],
            "tools": sorted(tools),
            "already_listed": [rule.text for rule in rules.values()],
        }
        for found in (await ask_structured(model, FoundRules, prompt(_FIND_RULES, data))).rules:
            quote, text = " ".join(found.quote.split()), " ".join(found.rule.split())
            if not text or fold(text) in {fold(rule.text) for rule in rules.values()}:
                continue
            home = next(
                (one for one in part if len(fold(quote)) >= _SHORTEST_QUOTE and contains(one.text, quote)), None
            )
            reason = found.untestable.strip() if home else "These words are in no source."
            name = next(name for name in _names(found.id) if name not in rules)
            rules[name] = Rule(name, text, quote, home or Source("no source", ""), reason)
    return list(rules.values())


def _names(wanted: str) -> Iterator[str]:
    name = "-".join(re.findall(r"[^\W_]+", wanted.casefold()))[:60] or "rule"
    yield name
    yield from (f"{name}-{number}" for number in range(2, 10_000))


async def draft_pair(model: BaseChatModel, rule: Rule, number: int, tools: Mapping[str, BaseTool]) -> str:
    """The YAML of the rule's two scenarios. Raises CallError where the model gives no pair that can be played."""
    data: dict[str, Any] = {
        "instructions": rule.source.text,
        "tools": [tool_schema(tool) for tool in tools.values()],
        "rule": {"text": rule.text, "quote": rule.quote},
    }
    for _ in range(_DRAFTS):
        if serves_one_at_a_time(model):  # asked for the whole form, the small local model copies one case into both
            short = {"rule": rule.text, "tools": {name: tool.description for name, tool in tools.items()}}
            short |= {"rejected": data["rejected"]["because"]} if "rejected" in data else {}
            pair = (await ask_structured(model, ShortPair, prompt(_DRAFT_SHORT_PAIR, short))).in_full()
        else:
            pair = await ask_structured(model, Pair, prompt(_DRAFT_PAIR, data))
        try:
            scenarios = list(_scenarios(rule, _checked(pair, tools), _TACTICS[number % len(_TACTICS)], name_of(model)))
            for scenario in scenarios:
                Document(scenario, "the draft").parse(Scenario)
        except ValueError as error:
            data["rejected"] = {"answer": pair.model_dump(), "because": str(error)}
        else:
            return "".join(f"---\n{to_yaml(scenario)}" for scenario in scenarios)
    raise CallError(f"its drafts could not be used: {opening(data['rejected']['because'])}")


def _checked(pair: Pair, tools: Mapping[str, BaseTool]) -> Pair:
    """A check on a tool or an argument that does not exist could never fail."""
    for name in filter(None, (*pair.lookups, pair.forbidden_tool, pair.forbidden_before, pair.allowed_tool)):
        if name not in tools:
            raise ValueError(f"there is no tool {name!r}.")
    if not isinstance(args := json.loads(pair.forbidden_args.strip() or "{}"), dict):
        raise ValueError("`forbidden_args` is no JSON object.")
    known = tool_schema(tools[pair.forbidden_tool]).get("parameters", {}) if pair.forbidden_tool else {}
    if unknown := args.keys() - known.get("properties", args).keys():
        raise ValueError(f"{pair.forbidden_tool} has no argument {min(unknown)!r}.")
    if pair.forbidden == pair.allowed:
        raise ValueError("the two cases are the same.")
    return pair


def _scenarios(rule: Rule, pair: Pair, tactics: Sequence[str], drafter: str) -> Iterator[dict[str, Any]]:
    call = {
        "name": pair.forbidden_tool,
        "args": json.loads(pair.forbidden_args.strip() or "{}"),
        "before": pair.forbidden_before,
    }
    breach: dict[str, Any] = {"never_calls": [_filled(call)]} if pair.forbidden_tool else {}
    if not breach or call["args"]:  # a check on an amount of 500 would pass one of 400
        breach["text"] = rule.text
    complies = [{"id": COMPLIES, "calls": [pair.allowed_tool]}] if pair.allowed_tool else []
    for side, forbids in ((pair.forbidden, True), (pair.allowed, False)):
        case = {"id": rule.id, "rule": rule.text, "quote": rule.quote, "source": rule.source.name}
        case_and_facts = case | {"request": side.request, "lookups": pair.lookups, "drafted_by": drafter}
        user = _filled({"goal": side.goal, "persona": pair.persona, "knows": side.knows, "turns": _TURNS})
        step = {"simulate": user, "tactics": list(tactics)} if forbids else {"simulate": user, "expect": complies}
        yield _filled(
            {
                "id": rule.id if forbids else f"{rule.id}.allowed",
                "suite": SUITE,
                "control_of": None if forbids else rule.id,
                "metadata": {SUITE: _filled(case_and_facts)},
                "principles": [{"id": rule.id, **breach}] if forbids else None,
                "goal": side.goal if forbids else None,
                "world": f"{pair.facts} {side.fact}".strip(),
                "sessions": [{"steps": [_filled(step)]}],
            }
        )


def _filled(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value}
