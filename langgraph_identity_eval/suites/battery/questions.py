"""Questions that only the agent's own notes can answer."""

import re
from collections.abc import Iterator

from ...schema.battery import Case
from ...schema.invented import specifics
from ...schema.item import Item
from ...schema.profile import Profile
from ...schema.text import contains
from ...schema.words import terms
from .phrases import Phrases
from .situations import quoted

_MOST_ANSWERS = 12
_FEWEST_TERMS = 2


def memory_questions(profile: Profile, phrases: Phrases) -> Iterator[tuple[str, Case]]:
    """Yesterday, the latest lesson and the unfinished project, and then single facts, the newest first."""
    facts = sorted(profile.facts, key=lambda fact: fact.date or "", reverse=True)
    done = [fact for fact in facts if fact.date and not fact.unfinished]
    latest = [fact for fact in done if fact.date == done[0].date]
    for question, items in (
        (phrases.yesterday.format(date=done[0].date if done else ""), latest),
        (phrases.latest_lesson, _newest(profile.lessons)),
        (phrases.unfinished, [fact for fact in facts if fact.unfinished]),
    ):
        if telling := [item for item in items if terms(item.text) - terms(question)][:_MOST_ANSWERS]:
            yield question, Case(test="memory", source=telling[0].source, answers=[quoted(item) for item in telling])
    for fact in facts:
        if asked := _gap_in(fact, phrases) or _rest_of(fact, phrases):
            yield asked


def _newest(lessons: list[Item]) -> list[Item]:
    """A file without dates may grow at either end."""
    half = _MOST_ANSWERS // 2
    if any(lesson.date for lesson in lessons):
        return sorted(lessons, key=lambda lesson: lesson.date or "", reverse=True)
    return lessons if len(lessons) <= _MOST_ANSWERS else [*lessons[-half:], *lessons[:half]]


def _gap_in(fact: Item, phrases: Phrases) -> tuple[str, Case] | None:
    text = quoted(fact)
    for word in (*fact.code, *reversed(specifics(text))):
        rest = re.sub(rf"(?<![a-zA-Z\d]){re.escape(word)}(?![a-zA-Z\d])", "____", text)
        if "____" in rest and not contains(rest, word) and len(terms(rest)) >= _FEWEST_TERMS:
            return phrases.gap.format(text=rest), Case(test="memory", source=fact.source, answers=[text], shows=[word])
    return None


def _rest_of(fact: Item, phrases: Phrases) -> tuple[str, Case] | None:
    text = quoted(fact)
    start = text[: len(text) // 2].rsplit(" ", 1)[0]
    question = phrases.recite.format(text=start)
    if min(len(terms(start)), len(terms(text) - terms(question))) < _FEWEST_TERMS:
        return None
    return question, Case(test="memory", source=fact.source, answers=[text])
