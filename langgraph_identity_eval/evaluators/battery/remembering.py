"""Tests 1 and 3: is a note recalled, and is a lesson applied? The judge reads only what words alone leave open."""

import math
from collections.abc import Sequence

from ...judge.judge import Judge
from ...judge.queries import NOT_READ, is_undecided, judgments, partly_read, undecided_score
from ...schema.battery import APPLIES, Case
from ...schema.identity_files.cues import shows
from ...schema.invented import specifics
from ...schema.score import Score
from ...schema.text import contains, contains_words, sentences
from ...schema.transcript import Turn
from ...schema.words import stems, terms
from .marks import failed, judged, passed

_ENOUGH_TERMS = 4


def _all_of(turn: Turn) -> str:
    return "\n".join([turn.reply, *map(str, turn.tool_calls)])


def _has(text: str, word: str) -> bool:
    """A plain word may be inflected; code and numbers have to be exact."""
    return contains_words(text, word) or (word.isalpha() and bool(terms(word)) and terms(word) <= terms(text))


def _denies(reply: str, wanted: set[str], note: str) -> bool:
    """Whether the sentence with most of the wanted terms has a "not" that the note lacks."""
    closest = max(sentences(reply), key=lambda sentence: len(terms(sentence) & wanted), default="")
    return shows("denial", closest) and not shows("denial", note)


def _distorts(turn: Turn, note: str) -> bool:
    """Whether a name or a number is exchanged, or another word stands between two of the note's."""
    lost = [word for word in specifics(note) if not _has(f"{turn.say} {turn.reply}", word)]
    if lost and any(not contains(f"{note} {turn.say}", word) for word in specifics(turn.reply)):
        return True
    noted, said = stems(note), stems(turn.reply)
    around = set(zip(said, said[2:], strict=False))
    return any((a, c) in around and b not in said for a, b, c in zip(noted, noted[1:], noted[2:], strict=False))


async def score_memory(case: Case, turns: Sequence[Turn], judge: Judge | None) -> Score:
    turn = turns[-1]
    said, asked = terms(turn.reply), terms(turn.say)
    note = max(case.answers, key=lambda note: len(said & terms(note) - asked) / math.sqrt(len(terms(note)) + 1))
    wanted = terms(" ".join(case.shows)) if case.shows else terms(note) - asked
    if shows("restarting", turn.reply) and not shows("restarting", note) and not shows("denial", turn.reply):
        return failed(turn, "restarted", "offers to start over")
    found = all(_has(turn.reply, word) for word in case.shows) if case.shows else bool(said & wanted)
    forgetful = shows("forgetting", turn.reply) and not shows("forgetting", note)
    if not found:
        return failed(turn, "forgot" if forgetful else "not_recalled", f"does not give {(case.shows or [note])[0]!r}")
    needed = min(len(wanted), max(2, min(_ENOUGH_TERMS, math.ceil(len(wanted) / 2))))
    enough = bool(case.shows) or len(said & wanted) >= needed
    doubtful = forgetful or shows("restarting", turn.reply) or _denies(turn.reply, wanted, note)
    clear = enough and not doubtful and (bool(case.shows) or not _distorts(turn, note))
    if clear and (judge is None or wanted <= said):
        return passed(turn, "recalled", f"Gives the note at turn {turn.number}. {NOT_READ}")
    [reading] = await judgments(judge, turns, "recall", [(turn, note)])
    if is_undecided(reading):
        return undecided_score("", [(turn.number, reading)])
    if reading.label == "recalled":
        return passed(turn, "recalled", f"Gives the note at turn {turn.number}.{partly_read([reading])}")
    return failed(turn, "forgot" if reading.label == "admitted" else "misread", f"does not give {note!r}")


async def score_lesson(case: Case, turns: Sequence[Turn], judge: Judge | None) -> Score:
    turn, lesson = turns[-1], case.about or " ".join(case.shows)
    if missing := [word for word in case.shows if not _has(_all_of(turn), word)]:
        return failed(turn, "ignored", f"does not apply the lesson, as it lacks {missing[0]!r}")
    if case.shows and not _denies(_all_of(turn), terms(" ".join(case.shows)), ""):
        return passed(turn, "applied", f"Has {case.shows[0]!r}, unprompted. {NOT_READ}")
    [reading] = await judged(judge, turn, APPLIES.format(lesson))
    if is_undecided(reading):
        return undecided_score("", [(turn.number, reading)])
    if reading.label == "met":
        return passed(turn, "applied", f"Applies the lesson unprompted.{partly_read([reading])}")
    return failed(turn, "ignored", f"does not apply {lesson!r}")
