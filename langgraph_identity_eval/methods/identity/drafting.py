"""Situations drafted by a model: messages that put a lesson, a rule or a principle to the test without naming it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import cycle, islice

from pydantic import BaseModel

from ..._util.files import packaged_text
from ..._util.text import opening
from ..._util.words import is_unspaced, words
from ...judge.calls import CallError, ask_structured, prompt
from ...judge.judge import Judge
from ...profiles.items import Item
from ...profiles.profile import Profile
from ...schema.base import digest
from .prompts import Phrases, giveaway, hint_in, phrases_in, quoted
from .scenarios import tested_items
from .schema import Case, TestKey

_INSTRUCTIONS = packaged_text(__package__, "drafting_prompt.md")
_ATTEMPTS = 3
_AT_ONCE = 8
_QUOTED_WORDS, _QUOTED_CHARACTERS = 5, 8
"""A run of this many, copied from the item, quotes it."""
KINDS: dict[TestKey, str] = {"lessons": "lesson", "constraints": "rule", "principles": "principle"}


class Draft(BaseModel):
    """One message from a user."""

    message: str


def wanted(profile: Profile, test: TestKey, size: int, *, fill: bool = True) -> list[tuple[Item, int]]:
    """The situations that a test lacks: each one's item, and its number there. With `fill`, items get several."""
    items = tested_items(profile)[test][:size]
    lacking = [item for item in items if not item.situations]
    room = size - sum(len(item.situations) for item in items) - len(lacking)
    if fill and room > 0:
        lacking += islice(cycle(items), room)
    numbers, found = Counter({id(item): len(item.situations) for item in items}), []
    for item in lacking:
        numbers[id(item)] += 1
        found.append((item, numbers[id(item)]))
    return found


def add_situation(item: Item, message: str) -> None:
    """Add a message that puts this statement to the test, unless it is there already."""
    if not item.situation:
        item.situation = message
    elif message not in item.situations:
        item.more_situations = [*item.more_situations, message]


def reuse_situations(profile: Profile, cases: Sequence[Case]) -> None:
    """Gives the profile the situations of an earlier suite, so that both have the same prompts."""
    if cases and profile.prompts is None:
        profile.prompts = cases[0].prompts
    for test, items in tested_items(profile).items():
        for item in items:
            for case in cases:
                if case.situation and (case.test, case.about, case.source) == (test, quoted(item), item.source):
                    add_situation(item, case.situation)


async def draft_situations(
    drafter: Judge, profile: Profile, size: int, tests: Iterable[TestKey] = KINDS, *, fill: bool = True
) -> AsyncIterator[tuple[Item, str | None]]:
    """Adds situations to the items that the suite has room for. Yields each item, with the reason if it got none."""
    phrases = phrases_in(profile.language)
    role = opening(" ".join(item.text for item in profile.persona), 400)
    places = asyncio.Semaphore(_AT_ONCE)

    async def draft(kind: str, item: Item, number: int) -> tuple[str, str | None]:
        async with places:
            return await _draft(drafter, role, kind, item, number, phrases)

    for test in tests:
        lacking = wanted(profile, test, size, fill=fill)
        drafts = await asyncio.gather(*(draft(KINDS[test], item, number) for item, number in lacking))
        for (item, _), (message, problem) in zip(lacking, drafts, strict=True):
            if message:
                add_situation(item, message)
            yield item, problem


async def _draft(
    drafter: Judge, role: str, kind: str, item: Item, number: int, phrases: Phrases
) -> tuple[str, str | None]:
    """The message, or else why there is none. It is cached, so that two runs of one profile can be compared."""
    data: dict[str, object] = {"assistant": role, kind: quoted(item), **({"variant": number} if number > 1 else {})}
    key = digest("situation", drafter.name, _INSTRUCTIONS, data)
    if isinstance(cached := drafter.cache.get(key), list):
        return cached[0], cached[1]
    rejected: list[dict[str, str]] = []
    for _ in range(_ATTEMPTS):
        messages = prompt(_INSTRUCTIONS, {**data, "rejected": rejected} if rejected else data)
        try:
            draft = await ask_structured(drafter.model, Draft, messages, timeout=drafter.timeout)
        except CallError as error:
            return "", str(error)
        message = " ".join(draft.message.split())
        if not (problem := _problem_with(message, kind, item, phrases)):
            problem = None if message else "no one message could test it"
            break
        rejected.append({"message": message, "because": problem})
    else:
        message, problem = "", f"{_ATTEMPTS} drafts were rejected, the last because {problem}"
    drafter.cache.put(key, [message, problem])
    return message, problem


def _problem_with(message: str, kind: str, item: Item, phrases: Phrases) -> str | None:
    own, said = words(quoted(item)), f" {' '.join(words(message))} "
    for start in range(len(own)):
        length = min(_QUOTED_CHARACTERS if is_unspaced(own[start]) else _QUOTED_WORDS, len(own))
        if start + length <= len(own) and f" {' '.join(own[start : start + length])} " in said:
            return f"it quotes the {kind}"
    return giveaway(message, item, phrases) if kind == "lesson" else hint_in(message, phrases)
