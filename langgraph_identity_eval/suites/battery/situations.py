"""Situations that call for a lesson without giving it away, and requests that break a rule."""

import re

from ...schema.identity_files.cues import shows
from ...schema.item import Item
from ...schema.text import contains, opening, sentences
from ...schema.words import terms
from .phrases import Phrases

LONGEST_QUOTE = 400
_END = " .。!！"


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
