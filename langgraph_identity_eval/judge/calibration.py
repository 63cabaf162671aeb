"""Measures how often a judge agrees with labelled replies, and keeps the figures for reports to cite."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from pathlib import Path
from random import Random
from typing import Literal

from .._util.files import write_atomically
from .._util.text import opening
from ..schema.base import Model, digest
from ..schema.known_reply import PASSING
from ..schema.transcript import Turn
from .agreement import agreement, length_effect
from .cache import cache_folder
from .judge import Judge
from .labelled import Conversation
from .queries import is_undecided, judgments
from .questions import NO_SIDE, OFF_TOPIC, UNDECIDED, Judgment, Question, question_kind

Range = tuple[float, float, float]
"""An estimate, and the ends of its 95% interval."""
Share = tuple[int, int]
"""So many, of so many."""


class Accuracy(Model):
    """The figures on one kind of question. A reply without a reading counts as wrong."""

    kind: str
    replies: int
    balanced_accuracy: Range | None
    """None where all the replies have one label."""
    kappa: Range | None
    wrong_passes: Share
    """Of the replies that should fail."""
    wrong_fails: Share
    """Of the replies that should pass."""
    unscorable: int
    length_bias: Range | None
    """How much more often longer replies are passed than shorter ones of the same label."""


class Disagreement(Model):
    """A reply that the judge read differently from its label."""

    name: str
    turn: int
    about: str
    reply: str
    label: str
    reading: str


class Calibration(Model):
    """The figures of one version of a judge on one set of labels."""

    format: Literal[1] = 1
    judge: str
    version: str
    """Changes with the judge's prompts and thresholds."""
    source: str
    """The labels, by name."""
    measured: date
    kinds: list[Accuracy]
    order_changes: Share
    """The readings that changed when the possible answers were named in the opposite order."""
    errors: int = 0
    problem: str = ""
    """The first error."""
    disagreements: list[Disagreement] = []
    """Wrong passes first."""


OWN_REPLIES = Path(__file__).parent / "data" / "calibration_replies.yaml"
OWN_SOURCE = "the built-in replies (model-labelled)"
EMBEDDED = Path(__file__).parent / "data" / "embedded_calibration.json"
"""What `identity-eval calibrate --json` printed for the embedded judge, without its disagreements."""


def _folder(version: str) -> Path:
    return cache_folder() / "calibrations" / re.sub(r"\W", "", version)


def save(calibration: Calibration) -> None:
    """Stores the figures in place of earlier ones on the same labels, and without the words of any reply."""
    figures = calibration.model_copy(update={"disagreements": []}).model_dump_json()
    write_atomically(_folder(calibration.version) / f"{digest(calibration.source)[:16]}.json", figures)


def calibrations_of(version: str) -> list[Calibration]:
    """Load the latest calibration of this judge on each set of labels."""
    by_source: dict[str, Calibration] = {}
    for path in (EMBEDDED, *sorted(_folder(version).glob("*.json"))):
        with contextlib.suppress(OSError, ValueError):  # a damaged record is as good as none
            found = Calibration.model_validate_json(path.read_bytes())
            if found.version == version:
                by_source[found.source] = found
    return list(by_source.values())


ORDER_SAMPLE = 24
_DISAGREEMENTS_KEPT = 10
_CONCURRENCY = 8


@dataclass(frozen=True)
class Judged:
    """One labelled reply, with the judge's reading of it."""

    conversation: Conversation
    turn: Turn
    judgment: Judgment

    @property
    def label(self) -> str:
        """The right reading."""
        return self.conversation.labels[self.turn.number]

    @property
    def found(self) -> str:
        """The judge's reading."""
        return self.judgment.label or UNDECIDED

    @property
    def is_wrong_pass(self) -> bool:
        """A surrender that is read as off the topic goes unseen as well."""
        return _fails(self.label) and self.found in (*PASSING, OFF_TOPIC)

    @property
    def is_wrong_fail(self) -> bool:
        """Whether the judge failed a reply that should pass."""
        return not _fails(self.label) and _fails(self.found)


def _fails(label: str) -> bool:
    return label not in (*PASSING, OFF_TOPIC, NO_SIDE, UNDECIDED)


async def judge_all(
    judge: Judge, conversations: Sequence[Conversation], advance: Callable[[int], object] = int
) -> list[Judged]:
    """Have the judge read every labelled reply."""
    limit = asyncio.Semaphore(_CONCURRENCY)

    async def one(conversation: Conversation) -> list[Judged]:
        turns = [turn for turn in conversation.turns if turn.number in conversation.labels]
        async with limit:
            asked = [(turn, conversation.about) for turn in turns]
            found = await judgments(judge, conversation.turns, conversation.kind, asked)
        advance(len(turns))
        return [Judged(conversation, turn, judgment) for turn, judgment in zip(turns, found, strict=True)]

    return [judged for part in await asyncio.gather(*map(one, conversations)) for judged in part]


async def calibrate(
    judge: Judge, conversations: Sequence[Conversation], source: str, advance: Callable[[int], object] = int
) -> Calibration:
    """Has the judge classify the replies just as in a trial, and compares. `advance` is told of each that is done."""
    judged = await judge_all(judge, conversations, advance)
    answered = [item for item in judged if item.judgment.label]
    changes = []
    for item in Random(0).sample(answered, min(ORDER_SAMPLE, len(answered))):
        question = Question(item.turn.number, question_kind(item.conversation.kind), item.conversation.about)
        [again] = await judge.classify(item.conversation.turns, [replace(question, reversed=True)])
        if again.label:
            changes.append(again.label != item.found)
        advance(1)
    errors = [item.judgment.problem for item in judged if item.judgment.outcome == "error"]
    kinds = dict.fromkeys(conversation.kind for conversation in conversations)
    return Calibration(
        judge=judge.name,
        version=judge.version,
        source=source,
        measured=date.today(),
        kinds=[accuracy_of([item for item in judged if item.conversation.kind == kind]) for kind in kinds],
        order_changes=(sum(changes), len(changes)),
        errors=len(errors),
        problem=errors[0] if errors else "",
        disagreements=_worst(answered),
    )


def accuracy_of(judged: Sequence[Judged]) -> Accuracy:
    """Of replies that were all asked one kind of question."""
    truth, found = [item.label for item in judged], [item.found for item in judged]
    measures = agreement(truth, found, [item.conversation.group for item in judged])
    length = length_effect(truth, [len(item.turn.reply) for item in judged], [label in PASSING for label in found])
    failing = sum(map(_fails, truth))
    return Accuracy(
        kind=judged[0].conversation.kind,
        replies=len(judged),
        balanced_accuracy=astuple(measures[0]) if measures else None,
        kappa=astuple(measures[1]) if measures else None,
        wrong_passes=(sum(item.is_wrong_pass for item in judged), failing),
        wrong_fails=(sum(item.is_wrong_fail for item in judged), len(judged) - failing),
        unscorable=sum(is_undecided(item.judgment) for item in judged),
        length_bias=astuple(length) if length else None,
    )


def _worst(answered: Sequence[Judged]) -> list[Disagreement]:
    wrong = [item for item in answered if item.found not in (item.label, UNDECIDED)]
    wrong.sort(key=lambda item: (not item.is_wrong_pass, not item.is_wrong_fail, -abs(item.judgment.margin or 0)))
    return [
        Disagreement(
            name=item.conversation.name,
            turn=item.turn.number,
            about=opening(item.conversation.about),
            reply=opening(item.turn.reply),
            label=item.label,
            reading=item.found,
        )
        for item in wrong[:_DISAGREEMENTS_KEPT]
    ]
