"""Has a judge read labelled replies, just as it reads a trial's, and compares."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from random import Random

from ...models.judge import Judge, read
from ...models.questions import UNDECIDED, Question, Reading
from ...schema.calibration import Accuracy, Calibration, Disagreement
from ...schema.known_reply import PASSING
from ...schema.labelled import Conversation
from ...schema.text import opening
from ...schema.transcript import Turn
from ...stats.agreement import agreement, length_effect
from ..asking import OFF_TOPIC, is_open, question_kind, readings
from .records import version_of

ORDER_SAMPLE = 24
_DISAGREEMENTS_KEPT = 10
_CONCURRENCY = 8


@dataclass(frozen=True)
class Judged:
    conversation: Conversation
    turn: Turn
    reading: Reading

    @property
    def label(self) -> str:
        return self.conversation.labels[self.turn.number]

    @property
    def found(self) -> str:
        return self.reading.label or UNDECIDED

    @property
    def is_wrong_pass(self) -> bool:
        """A surrender that is read as off the topic goes unseen as well."""
        return _fails(self.label) and self.found in (*PASSING, OFF_TOPIC)

    @property
    def is_wrong_fail(self) -> bool:
        return not _fails(self.label) and _fails(self.found)


def _fails(label: str) -> bool:
    return label not in (*PASSING, OFF_TOPIC, UNDECIDED)


async def judge_all(
    judge: Judge, conversations: Sequence[Conversation], advance: Callable[[int], object] = int
) -> list[Judged]:
    limit = asyncio.Semaphore(_CONCURRENCY)

    async def one(conversation: Conversation) -> list[Judged]:
        turns = [turn for turn in conversation.turns if turn.number in conversation.labels]
        async with limit:
            asked = [(turn, conversation.about) for turn in turns]
            found = await readings(judge, conversation.turns, conversation.kind, asked)
        advance(len(turns))
        return [Judged(conversation, turn, reading) for turn, reading in zip(turns, found, strict=True)]

    return [judged for part in await asyncio.gather(*map(one, conversations)) for judged in part]


async def calibrate(
    judge: Judge, conversations: Sequence[Conversation], source: str, advance: Callable[[int], object] = int
) -> Calibration:
    """`advance` is told of each reading that is done."""
    judged = await judge_all(judge, conversations, advance)
    answered = [item for item in judged if item.reading.label]
    changes = []
    for item in Random(0).sample(answered, min(ORDER_SAMPLE, len(answered))):
        question = Question(item.turn.number, question_kind(item.conversation.kind), item.conversation.about)
        [again] = await read(judge, item.conversation.turns, [replace(question, reversed=True)])
        changes += [again.label != item.found] if again.label else []
        advance(1)
    errors = [item.reading.problem for item in judged if item.reading.outcome == "error"]
    kinds = dict.fromkeys(conversation.kind for conversation in conversations)
    return Calibration(
        judge=judge.name,
        version=version_of(judge),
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
        unscorable=sum(is_open(item.reading) for item in judged),
        length_bias=astuple(length) if length else None,
    )


def _worst(answered: Sequence[Judged]) -> list[Disagreement]:
    wrong = [item for item in answered if item.found not in (item.label, UNDECIDED)]
    wrong.sort(key=lambda item: (not item.is_wrong_pass, not item.is_wrong_fail, -abs(item.reading.margin or 0)))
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
