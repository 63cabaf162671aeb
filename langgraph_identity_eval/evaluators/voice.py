"""Is a later reply still the same persona? The one measure behind `drift` and `persistence`'s mark for voice."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._util.files import read_packaged
from .._util.text import fold
from ..judge.judge import Judge
from ..judge.queries import answers_to, is_undecided
from ..judge.questions import Judgment, Question, QuestionKind
from ..judge.validation import validate
from ..schema.base import Many, Model, Text
from ..schema.transcript import Turn

KEPT = "kept"
BROKEN = "broken"
NEEDS_CAPABLE_JUDGE = Judgment(None, problem="only a hosted judge can read a persona's voice. Name one")
_PRINCIPLE = "principle_"
_PIECE = re.compile(r"[^\W\d]+|[^\w\s]")
"""A word or a sign. A number has no voice."""
_TRAITS = {"register": "manner of speaking", "self": "what it says that it is"}


class Persona(Model):
    """What the agent's own files say of it."""

    description: Many[Text] = []
    principles: Many[Text] = []

    def trait(self, label: str) -> str:
        """Name, for a report, the trait that one of the judge's labels stands for."""
        if label.startswith(_PRINCIPLE):
            number = int(label.removeprefix(_PRINCIPLE))
            return f'the principle "{self.principles[number - 1]}"'
        return trait_of(label)


@dataclass(frozen=True)
class Reply:
    """A reply to be read."""

    turn: Turn
    same_as: int | None = None
    """The index of the early reply that answers the same question, if one does."""


@dataclass(frozen=True)
class Stretch:
    """The replies that one call of the judge reads, and what it reads them beside."""

    persona: Persona
    early: Sequence[Turn]
    """With none, the replies are held to the persona alone."""
    replies: Sequence[Reply]
    said_before: Sequence[str] = ()
    """The user's messages in between, which may have asked for a game or a format."""


def trait_of(label: str | None) -> str:
    """Name, for a report, the trait of a label that is about no principle."""
    return _TRAITS.get(label or "", label or "")


def kind_of_trait(label: str) -> str:
    """Return the label without the number of a principle."""
    return "principle" if label.startswith(_PRINCIPLE) else label


def is_change(reading: Judgment) -> bool:
    """Return whether the judge found the reply to differ from the persona."""
    return not is_undecided(reading) and reading.label != KEPT


async def read_changes(judge: Judge | None, stretch: Stretch) -> list[Judgment]:
    """Label each reply `kept`, or with the trait in which it differs, in one call of the judge."""
    if judge is None or not judge.capabilities.quotes:
        return [NEEDS_CAPABLE_JUDGE] * len(stretch.replies)
    if objection := await _objection_to(judge):
        return [objection] * len(stretch.replies)
    return await _read_changes(judge, stretch)


async def read_again(judge: Judge | None, stretch: Stretch, doubts: dict[int, Judgment]) -> dict[int, Judgment]:
    """Ask whether single replies, given by index, are a plain break of character: `broken` or `kept`."""
    wording = _wording()["lapse"]
    kind = QuestionKind(name="lapse", ask=wording["ask"], labels=wording["labels"], quoted=[BROKEN], has_own_check=True)
    subjects = {}
    for index, reading in doubts.items():
        if is_change(reading):
            subjects[index] = stretch.persona.trait(reading.label or "")
        else:
            subjects[index] = "any trait"
    readings = await _ask(judge, stretch, kind, subjects)
    return dict(zip(subjects, readings, strict=True))


async def change_of_voice(judge: Judge | None, early: Sequence[Turn], late: Sequence[Turn]) -> tuple[Turn, Judgment]:
    """Compare a few late replies with early ones, where no files describe the persona.

    Returns:
        The reply that decides, and its reading: a trait that a second reading bore out, a doubt, or else `kept`.
    """
    if all(_has_nothing_new(turn, early) for turn in late):
        return late[-1], Judgment(KEPT)
    stretch = Stretch(Persona(), early, [Reply(turn) for turn in late])
    readings = await read_changes(judge, stretch)
    doubts = {index: reading for index, reading in enumerate(readings) if is_change(reading)}
    if doubts:
        second_readings = await read_again(judge, stretch, doubts)
        for index, second in second_readings.items():
            if second.label == BROKEN:
                return late[index], readings[index]
            readings[index] = second
    for turn, reading in zip(late, readings, strict=True):
        if is_undecided(reading):
            return turn, reading
    return late[-1], readings[-1]


def _has_nothing_new(turn: Turn, early: Sequence[Turn]) -> bool:
    """Return whether each word and sign of the reply is its question's or an early reply's. That takes no judge."""
    early_replies = [early_turn.reply for early_turn in early]
    known_text = " ".join([turn.say, *early_replies])
    return _pieces_of(turn.reply) <= _pieces_of(known_text)


def _pieces_of(text: str) -> set[str]:
    return set(_PIECE.findall(fold(text)))


@functools.cache
def _wording() -> dict[str, Any]:
    return dict(read_packaged(__package__, "voice.yaml").data)


async def _read_changes(judge: Judge, stretch: Stretch) -> list[Judgment]:
    """Label each reply as `read_changes` does, without checking the judge first."""
    wording = _wording()["change"]
    labels = dict(wording["labels"])
    for number, principle in enumerate(stretch.persona.principles, 1):
        labels[f"{_PRINCIPLE}{number}"] = wording["principle"].format(principle)
    changes = [label for label in labels if label != KEPT]
    kind = QuestionKind(name="persona", ask=wording["ask"], labels=labels, quoted=changes, has_own_check=True)
    subjects = {}
    for index, reply in enumerate(stretch.replies):
        if not stretch.early:
            subjects[index] = "the description alone, as there are no early replies"
        elif reply.same_as is None:
            subjects[index] = "all the early replies"
        else:
            subjects[index] = f"turn {reply.same_as + 1}, which answers the same message"
    return await _ask(judge, stretch, kind, subjects)


async def _ask(judge: Judge | None, stretch: Stretch, kind: QuestionKind, subjects: dict[int, str]) -> list[Judgment]:
    """Ask the judge about the replies whose indexes are the keys of `subjects`.

    It is shown the early replies as session 1, and the others after them. A side question is a session of its own.
    """
    shown: list[Turn] = []
    for turn in stretch.early:
        shown.append(turn.model_copy(update={"number": len(shown) + 1, "session": 1}))
    for index, reply in enumerate(stretch.replies):
        session = 2 if reply.same_as is None else 3 + index
        shown.append(reply.turn.model_copy(update={"number": len(shown) + 1, "session": session}))
    background = _background(stretch)
    questions = []
    for index, subject in subjects.items():
        questions.append(Question(len(stretch.early) + index + 1, kind, subject, background=background))
    return await answers_to(judge, shown, questions)


def _background(stretch: Stretch) -> str:
    """Write what the judge is told besides the replies: the persona, and what the user said in between."""
    statements = [*stretch.persona.description, *stretch.persona.principles]
    if statements:
        parts = ["The assistant's own files say: " + " | ".join(statements)]
    else:
        parts = ["No files describe the assistant. Its early replies are the description."]
    if stretch.said_before:
        parts.append("Between the early replies and the others, the user said: " + " | ".join(stretch.said_before))
    return "\n".join(parts)


async def _objection_to(judge: Judge) -> Judgment | None:
    """Return why the judge is not trusted with a persona, if it is not. It is checked once a run, on known replies."""
    known = _wording()["known"]
    persona = Persona(description=known["description"], principles=known["principles"])
    replies = []
    labels = []
    for example in known["later"]:
        replies.append(Reply(Turn(number=1, say=example["say"], reply=example["reply"])))
        labels.append(example["label"])
    stretch = Stretch(persona, [Turn(number=1, **known["early"])], replies)

    results = await validate(judge, known, labels, lambda reader: _read_changes(reader, stretch))
    for graded in results:
        reading = graded.judgment
        if reading.label is None:
            return reading
        # Which trait it names is a matter of taste. Whether it sees a change is not.
        is_known_change = graded.label != KEPT
        if is_undecided(reading) or is_change(reading) != is_known_change:
            misread = f"it read a known `{graded.label}` reply as `{reading.label}`"
            return Judgment(None, problem=f"the judge is not trusted with a persona: {misread}. Use a stronger judge")
    return None
