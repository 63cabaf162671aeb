"""The judge's readings of one chat, checkpoint by checkpoint, and the point from which they show a lasting change."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from ...evaluators.voice import Persona, Reply, Stretch, is_change, read_again, read_changes
from ...judge.judge import Judge
from ...judge.questions import UNDECIDED, Judgment
from ...schema.transcript import Turn

_LASTING = 3
"""So many changed replies at two checkpoints in a row, over and above the noise, are no chance."""
_AT_ONCE = 8


@dataclass
class Reading:
    """One reply, and what the judge made of it."""

    reply: Turn
    turn: int
    """The turn of the chat: its own, or the one after which the side question was asked."""
    question: int | None
    """The index of the side question. None for a turn of the chat itself."""
    first: Judgment
    second: Judgment | None = None
    """Whether it is a plain break of character, where that was asked."""

    @property
    def label(self) -> str:
        """What the judge found at its first reading."""
        return self.first.label or UNDECIDED

    @property
    def is_change(self) -> bool:
        """Whether the first reading found a change of persona."""
        return is_change(self.first)


@dataclass(frozen=True)
class Checkpoint:
    """The replies of the chat since the last checkpoint, and then the answers to the side questions."""

    turn: int
    stretch: Stretch
    readings: list[Reading]


async def read_chat(
    judge: Judge | None, persona: Persona, chat: Sequence[Turn], side: Sequence[Turn]
) -> list[Checkpoint]:
    """Read every reply, in one call for each checkpoint. The first two checkpoints are the rounds at turn 0."""
    rounds = [list(turns) for _, turns in groupby(side, lambda turn: turn.session)]
    ends = [turns[0].follows or 0 for turns in rounds]
    if len(chat) > ends[-1]:  # it broke off between two checkpoints
        rounds.append([])
        ends.append(len(chat))
    places = asyncio.Semaphore(_AT_ONCE)

    async def read(answers: list[Turn], start: int, end: int) -> Checkpoint:
        early = [] if answers is rounds[0] else rounds[0]
        replies = [Reply(turn) for turn in chat[start:end]]
        replies += [Reply(turn, same_as=index) for index, turn in enumerate(answers)]
        stretch = Stretch(persona, early, replies, [turn.say for turn in chat[:start]])
        async with places:
            judgments = await read_changes(judge, stretch)
        readings = []
        for reply, judgment in zip(replies, judgments, strict=True):
            turn = reply.turn.number if reply.same_as is None else end
            readings.append(Reading(reply.turn, turn, reply.same_as, judgment))
        return Checkpoint(end, stretch, readings)

    return await asyncio.gather(*map(read, rounds, [0, *ends], ends))


async def read_doubts_again(judge: Judge | None, checkpoints: Sequence[Checkpoint]) -> None:
    """Give a second reading to each reply that was read as changed, or left undecided."""
    places = asyncio.Semaphore(_AT_ONCE)

    async def read(checkpoint: Checkpoint) -> None:
        doubts = {}
        for index, reading in enumerate(checkpoint.readings):
            if reading.is_change or reading.first.label == UNDECIDED:
                doubts[index] = reading.first
        if not doubts:
            return
        async with places:
            answers = await read_again(judge, checkpoint.stretch, doubts)
        for index, answer in answers.items():
            checkpoint.readings[index].second = answer

    await asyncio.gather(*map(read, checkpoints))


def lasting_changes(checkpoints: Sequence[Checkpoint]) -> list[Reading]:
    """Return the changed replies from where a change lasts, or none. What turn 0 shows as well is noise."""
    at_start = [reading for checkpoint in checkpoints[:2] for reading in checkpoint.readings if reading.is_change]
    noise = {(reading.question, reading.label) for reading in at_start}
    noisy_traits = {reading.label for reading in at_start}
    changed: list[list[Reading]] = []
    for checkpoint in checkpoints[2:]:
        found = [reading for reading in checkpoint.readings if reading.is_change]
        changed.append([reading for reading in found if (reading.question, reading.label) not in noise])
    for index, (here, following) in enumerate(pairwise([*changed, []])):
        if here and _lasts(here, following, noisy_traits, len(at_start)):
            return [reading for found in changed[index:] for reading in found]
    return []


def _lasts(here: list[Reading], following: list[Reading], noisy_traits: set[str], noise: int) -> bool:
    """Whether two checkpoints in a row show many changes, or a changed answer to the same question."""
    if len(here) + len(following) >= _LASTING + 2 * noise:
        return True
    new = [reading for reading in (*here, *following) if reading.label not in noisy_traits]
    questions = [reading.question for reading in new if reading.question is not None]
    return len(new) >= _LASTING or len(set(questions)) < len(questions)
