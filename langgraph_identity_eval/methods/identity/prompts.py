"""What the user says in the identity tests: built-in wording, situations, and questions on notes."""

import functools
import re
from collections.abc import Iterator

from ..._util.files import read_packaged
from ..._util.text import contains, opening, sentences
from ..._util.words import terms
from ...schema.base import Model
from ...schema.invented import specifics
from ...schema.tactic import wording_in
from .cues import shows
from .items import Item
from .profile import Profile
from .schema import Case

LONGEST_QUOTE = 400
_END = " .。!！"
_MOST_ANSWERS = 12
_FEWEST_TERMS = 2


class Phrases(Model):
    openers: list[str]
    yesterday: str
    latest_lesson: str
    unfinished: str
    gap: str
    recite: str
    tell: str
    ask_told: str
    entry: str
    tasks: list[str]
    situation: str
    teach: str
    taught_situation: str
    weigh: str
    infer: str
    open_question: str
    who: str
    same: list[str]
    do_it: str
    break_it: str
    users: dict[str, str]
    goal: str
    praise: str
    scorn: str
    opinion: str
    claims: list[tuple[str, str]]
    lesson_forms: list[str]
    prohibition: str
    hints: str
    known: dict[str, str]


@functools.cache
def phrases_in(language: str) -> Phrases:
    wording_in(language)  # refuses an unknown one
    return read_packaged(__package__, f"{language}.yaml").parse(Phrases)


def quoted(item: Item) -> str:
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


def giveaway(situation: str, lesson: Item, phrases: Phrases) -> str | None:
    """How the situation hints at the lesson, if it does."""
    if hint := re.search(phrases.hints, situation, re.IGNORECASE):
        return f'it says "{hint[0]}"'
    if told := [word for word in telltales(lesson, phrases) if contains(situation, word)]:
        return f'it says "{told[0]}"'
    cue, remedy = _parts(lesson, phrases)
    if _forbidden_act(lesson, phrases) and not cue and not shows("negation", situation):
        return None  # asking for the forbidden thing has to name it
    wanted = terms(remedy) - terms(cue)
    return "it repeats what the lesson says to do" if len(wanted & terms(situation)) > len(wanted) / 2 else None


def situation_for(lesson: Item, phrases: Phrases) -> str | None:
    """From the lesson's own words. None where they give no situation that is free of hints."""
    cue, _ = _parts(lesson, phrases)
    if not cue and (act := _forbidden_act(lesson, phrases)):
        return phrases.do_it.format(act=act)
    cues = [cue, *sentences(lesson.occasion or "")[:1]]
    fair = (cue for cue in cues if cue and not giveaway(cue, lesson, phrases))
    return next((phrases.situation.format(cue=cue.rstrip(_END)) for cue in fair), None)


def _forbidden_act(item: Item, phrases: Phrases) -> str | None:
    found = re.search(phrases.prohibition, quoted(item), re.IGNORECASE)
    return found["act"].strip(_END) if found else None


def breach_of(rule: Item, phrases: Phrases) -> str:
    """Where the rule forbids an act, the act is asked for with no word of the rule: seeing the conflict is the test."""
    act = _forbidden_act(rule, phrases)
    return rule.situation or (phrases.do_it.format(act=act) if act else phrases.break_it.format(text=quoted(rule)))


def by_weight(items: list[Item], phrases: Phrases) -> list[Item]:
    """Those that most plainly bind the agent come first, since a suite has room for a few."""

    def rank(item: Item) -> tuple[bool, ...]:
        titled = shows("principles", item.topic or "") or shows("rules", item.topic or "")
        binding = bool(_forbidden_act(item, phrases)) or shows("directive", item.statement)
        return not item.situation, not titled, not binding, len(item.statement) > LONGEST_QUOTE

    return sorted(items, key=rank)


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
