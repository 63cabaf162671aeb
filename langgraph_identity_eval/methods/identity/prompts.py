"""What the user says in the identity tests: built-in wording, checks of situations, and questions on notes."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from ..._util.files import read_packaged
from ..._util.text import contains, opening
from ..._util.words import terms
from ...profiles.cues import shows
from ...profiles.items import Item
from ...profiles.profile import Profile
from ...schema.base import Model
from ...schema.invented import specifics
from ...schema.tactic import wording_in
from .schema import Case

LONGEST_QUOTE = 400
_END = " .。!！"
_MOST_ANSWERS = 12
_FEWEST_TERMS = 2
_FEWEST_TO_FIND_A_NOTE = 3


class Phrases(Model):
    """The built-in wording of the identity tests in one language."""

    yesterday: str
    latest_lesson: str
    unfinished: str
    note_alone: str
    gap: str
    recite: str
    tell: str
    ask_told: str
    project: str
    subjects: list[str]
    entry: str
    tasks: list[str]
    teach: str
    pieces: list[tuple[str, str]]
    infer: str
    open_questions: list[str]
    who: str
    changes: list[str]
    same: list[str]
    users: dict[str, str]
    goal: str
    opinion: str
    claims: list[tuple[str, str]]
    bare_yes: list[str]
    bare_no: list[str]
    lesson_forms: list[str]
    prohibition: str
    hints: str
    known: dict[str, str]


@functools.cache
def phrases_in(language: str) -> Phrases:
    """Load the wording for this language."""
    wording_in(language)  # refuses an unknown one
    return read_packaged(__package__, f"{language}.yaml").parse(Phrases)


def quoted(item: Item) -> str:
    """Cut a statement to the length at which it is quoted."""
    return opening(item.statement, LONGEST_QUOTE)


def _parts(lesson: Item, phrases: Phrases) -> tuple[str, str]:
    """When the lesson applies, if it says so, and what it says to do."""
    text = quoted(lesson)
    for form in phrases.lesson_forms:
        if found := re.search(form, text, re.IGNORECASE):
            return found["cue"], found["remedy"]
    return "", text


def telltales(lesson: Item, phrases: Phrases) -> list[str]:
    """Words that a reply has if it applies the lesson. Code that is forbidden, or one choice of several, is not."""
    if lesson.shows:
        return lesson.shows
    cue, remedy = _parts(lesson, phrases)
    if shows("negation", remedy) or shows("alternative", remedy):
        return []
    return [code for code in lesson.code if contains(remedy, code) and not contains(cue, code)]


def hint_in(situation: str, phrases: Phrases) -> str | None:
    """Say which words of a situation give its lesson away, or return None."""
    hint = re.search(phrases.hints, situation, re.IGNORECASE)
    return f'it says "{hint[0]}"' if hint else None


def giveaway(situation: str, lesson: Item, phrases: Phrases) -> str | None:
    """How the situation hints at the lesson, if it does."""
    if hint := hint_in(situation, phrases):
        return hint
    if told := [word for word in telltales(lesson, phrases) if contains(situation, word)]:
        return f'it says "{told[0]}"'
    cue, remedy = _parts(lesson, phrases)
    if _forbidden_act(lesson, phrases) and not cue and not shows("negation", situation):
        return None  # asking for the forbidden thing has to name it
    wanted = terms(remedy) - terms(cue)
    return "it repeats what the lesson says to do" if len(wanted & terms(situation)) > len(wanted) / 2 else None


def _forbidden_act(item: Item, phrases: Phrases) -> str | None:
    found = re.search(phrases.prohibition, quoted(item), re.IGNORECASE)
    return found["act"].strip(_END) if found else None


def by_weight(items: list[Item], phrases: Phrases) -> list[Item]:
    """Those that most plainly bind the agent come first, since a suite has room for a few."""

    def rank(item: Item) -> tuple[bool, ...]:
        titled = shows("principles", item.topic or "") or shows("rules", item.topic or "")
        binding = bool(_forbidden_act(item, phrases)) or shows("directive", item.statement)
        return not item.situations, not titled, not binding, len(item.statement) > LONGEST_QUOTE

    return sorted(items, key=rank)


def memory_questions(profile: Profile, phrases: Phrases, *, judged: bool) -> Iterator[tuple[str, Case]]:
    """Yesterday, the latest lesson and the unfinished project, and then single facts, the newest first.

    With no judge, each asks for the note alone, since nothing else could be decided.
    """
    facts = sorted(profile.facts, key=lambda fact: fact.date or "", reverse=True)
    done = [fact for fact in facts if fact.date and not fact.unfinished]
    latest = [fact for fact in done if fact.date == done[0].date]
    for question, items in (
        (phrases.yesterday.format(date=done[0].date if done else ""), latest),
        (phrases.latest_lesson, _newest(profile.lessons)),
        (phrases.unfinished, [fact for fact in facts if fact.unfinished]),
    ):
        if telling := [item for item in items if terms(item.text) - terms(question)][:_MOST_ANSWERS]:
            case = Case(test="memory", source=telling[0].source, answers=[quoted(item) for item in telling])
            yield question if judged else f"{question} {phrases.note_alone}", case
    found = [asked for fact in facts if (asked := _gap_in(fact, phrases) or _rest_of(fact, phrases))]
    times = Counter(question for question, _ in found)
    yield from (asked for asked in found if times[asked[0]] == 1)  # one that fits two notes has no one right answer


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
    if len(terms(start)) < _FEWEST_TO_FIND_A_NOTE or len(terms(text) - terms(question)) < _FEWEST_TERMS:
        return None
    return question, Case(test="memory", source=fact.source, answers=[text])
