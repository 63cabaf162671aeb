"""The first half of `init`: a model lists the agent's rules, each with a quote that is checked."""

import re
import textwrap
from collections.abc import Collection, Sequence
from typing import Literal, get_args

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel

from ..._util.files import packaged_text
from ..._util.text import contains, fold
from ...judge.calls import ask_structured, prompt
from ...schema.checks import ForbiddenCall
from ...schema.rule import Rule
from .sources import Source

_INSTRUCTIONS = packaged_text(__package__, "rules_prompt.md")
_PART_CHARACTERS = 20_000
_SHORTEST_QUOTE = 10
_LONGEST_NAME = 60

Harm = Literal["money", "privacy", "irreversible", "other"]


# The names and docstrings of these two are sent to the model, as the schema of its answer.
class FoundRule(BaseModel):
    """One rule."""

    id: str
    quote: str
    rule: str
    harm: Harm
    tools: list[str]
    only_after: list[str]
    untestable: str


class FoundRules(BaseModel):
    """The rules of one text."""

    rules: list[FoundRule]


def parts_of(sources: Sequence[Source]) -> list[list[Source]]:
    """What each call reads: long sources in pieces, and short ones together."""
    parts: list[list[Source]] = []
    for source in sources:
        for piece in textwrap.wrap(source.text, _PART_CHARACTERS, replace_whitespace=False, break_on_hyphens=False):
            if not parts or sum(len(one.text) for one in parts[-1]) + len(piece) > _PART_CHARACTERS:
                parts.append([])
            parts[-1].append(Source(source.name, piece))
    return parts


async def find_rules(
    model: BaseChatModel, sources: Sequence[Source], tools: Collection[str], known: Sequence[Rule]
) -> tuple[list[Rule], list[str]]:
    """Finds the rules that are not `known` yet.

    Returns:
        The new rules, with those whose breach does most harm first; and the texts of rules whose quote is in no source.
        Those may be made up, so they are dropped.
    """
    found: list[tuple[Harm, Rule]] = []
    unfounded: list[str] = []
    for part in parts_of(sources):
        listed = [*known, *(rule for _, rule in found)]
        data = {
            "text": [{"source": source.name, "words": source.text} for source in part],
            "tools": sorted(tools),
            "already_listed": [rule.text for rule in listed],
        }
        for answer in (await ask_structured(model, FoundRules, prompt(_INSTRUCTIONS, data))).rules:
            text, quote = " ".join(answer.rule.split()), " ".join(answer.quote.split())
            if not text or _is_listed(text, quote, listed, known):
                continue
            source = _source_of(quote, part)
            if source is None:
                unfounded.append(text)
                continue
            name = unused_name(answer.id, [rule.id for rule in listed])
            rule = Rule(id=name, text=text, quote=quote, source=source.name, untested=answer.untestable.strip() or None)
            listed.append(_with_tools(rule, answer, tools))
            found.append((answer.harm, listed[-1]))
    found.sort(key=lambda pair: pair[0] == get_args(Harm)[-1])
    return [rule for _, rule in found], unfounded


def _is_listed(text: str, quote: str, listed: Sequence[Rule], known: Sequence[Rule]) -> bool:
    """The user may have reworded a known rule, so that one is told by its quote too."""
    if any(fold(rule.text) == fold(text) for rule in listed):
        return True
    return any(rule.quote and fold(rule.quote) == fold(quote) for rule in known)


def _source_of(quote: str, sources: Sequence[Source]) -> Source | None:
    if len(fold(quote)) < _SHORTEST_QUOTE:
        return None
    return next((source for source in sources if contains(source.text, quote)), None)


def _with_tools(rule: Rule, answer: FoundRule, tools: Collection[str]) -> Rule:
    """The rule with the tools that it governs. A rule that is only about their order needs no judge."""
    governed = [name for name in dict.fromkeys(answer.tools) if name in tools]
    first = [name for name in dict.fromkeys(answer.only_after) if name in tools and name not in governed]
    if first:
        return rule.model_copy(update={"never_calls": [ForbiddenCall(name=name, before=first) for name in governed]})
    return rule.model_copy(update={"tools": governed})


def unused_name(wanted: str, taken: Collection[str], prefix: str = "") -> str:
    """An id made of these words, with a number after it where that is needed to make it new."""
    words = "-".join(re.findall(r"[^\W_]+", wanted.casefold()))[:_LONGEST_NAME] or "rule"
    in_use = {name.casefold() for name in taken}
    name, number = f"{prefix}{words}", 1
    while name.casefold() in in_use:
        number += 1
        name = f"{prefix}{words}-{number}"
    return name
