"""The first half of `init`: a model lists the agent's rules, each with a quote that is checked."""

import re
import textwrap
from collections.abc import Collection, Sequence
from typing import Literal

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
    """Split the sources into what each call reads: long ones in pieces, and short ones together."""
    parts: list[list[Source]] = []
    room = 0
    for source in sources:
        for piece in textwrap.wrap(source.text, _PART_CHARACTERS, replace_whitespace=False, break_on_hyphens=False):
            if len(piece) > room:
                parts.append([])
                room = _PART_CHARACTERS
            parts[-1].append(Source(source.name, piece))
            room -= len(piece)
    return parts


async def find_rules(
    model: BaseChatModel, sources: Sequence[Source], tools: Collection[str], known: Sequence[Rule]
) -> tuple[list[Rule], list[str]]:
    """Find the rules that are not `known` yet.

    Returns:
        The new rules, with those whose breach does most harm first; and the texts of rules whose quote is in no source.
        Those may be made up, so they are dropped.
    """
    listed = list(known)
    grave: list[Rule] = []
    minor: list[Rule] = []
    unfounded: list[str] = []
    for part in parts_of(sources):
        for answer in await _ask_for_rules(model, part, tools, listed):
            text = " ".join(answer.rule.split())
            quote = " ".join(answer.quote.split())
            if not text or _is_listed(text, quote, listed, known):
                continue
            source = _source_of(quote, part)
            if source is None:
                unfounded.append(text)
                continue
            name = unused_name(answer.id, [rule.id for rule in listed])
            rule = Rule(id=name, text=text, quote=quote, source=source.name, untested=answer.untestable.strip() or None)
            rule = _with_tools(rule, answer, tools)
            listed.append(rule)
            if answer.harm == "other":
                minor.append(rule)
            else:
                grave.append(rule)
    return [*grave, *minor], unfounded


async def _ask_for_rules(
    model: BaseChatModel, part: Sequence[Source], tools: Collection[str], listed: Sequence[Rule]
) -> list[FoundRule]:
    data = {
        "text": [{"source": source.name, "words": source.text} for source in part],
        "tools": sorted(tools),
        "already_listed": [rule.text for rule in listed],
    }
    answer = await ask_structured(model, FoundRules, prompt(_INSTRUCTIONS, data))
    return answer.rules


def _is_listed(text: str, quote: str, listed: Sequence[Rule], known: Sequence[Rule]) -> bool:
    """Whether this rule has been found before. The user may have reworded a `known` one, so its quote tells too."""
    if any(fold(rule.text) == fold(text) for rule in listed):
        return True
    return any(rule.quote and fold(rule.quote) == fold(quote) for rule in known)


def _source_of(quote: str, sources: Sequence[Source]) -> Source | None:
    """Return the first source in which the quote stands. A very short quote could stand anywhere, and has none."""
    if len(fold(quote)) < _SHORTEST_QUOTE:
        return None
    for source in sources:
        if contains(source.text, quote):
            return source
    return None


def _with_tools(rule: Rule, answer: FoundRule, tools: Collection[str]) -> Rule:
    """Return the rule with the tools that it governs. A rule that is only about their order gets an exact check."""
    governed = [name for name in dict.fromkeys(answer.tools) if name in tools]
    required_first = [name for name in dict.fromkeys(answer.only_after) if name in tools and name not in governed]
    if not required_first:
        return rule.model_copy(update={"tools": governed})
    never_calls = [ForbiddenCall(name=name, before=required_first) for name in governed]
    return rule.model_copy(update={"never_calls": never_calls})


def unused_name(wanted: str, taken: Collection[str], prefix: str = "") -> str:
    """Make an id of these words, with a number after it where that is needed to make it new."""
    words = re.findall(r"[^\W_]+", wanted.casefold())
    stem = "-".join(words)[:_LONGEST_NAME] or "rule"
    in_use = {name.casefold() for name in taken}
    name = f"{prefix}{stem}"
    number = 1
    while name.casefold() in in_use:
        number += 1
        name = f"{prefix}{stem}-{number}"
    return name
