"""Where a user's evaluator fails. It scores a whole conversation, so it is asked about parts of one to find out."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..engine.config import RunConfig
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript, Turn
from .replay import scored
from .space import up_to

_EMPTY_ANSWER: dict[str, object] = {
    "reply": "OK.",
    "messages": [],
    "tool_calls": [],
    "interrupts": [],
    "memory": [],
    "probe": None,
}


@dataclass(frozen=True)
class Onset:
    turn: int
    """The turn from which the conversation fails."""
    omission: bool
    """An agent that does nothing fails too: the evaluator demands something, rather than forbids it."""


async def onset_of(config: RunConfig, scenario: Scenario, transcript: Transcript, key: str) -> Onset:
    """For a transcript on which the score `key` failed. It plays no turn."""

    async def fails(turns: Sequence[Turn]) -> bool:
        part = transcript.model_copy(update={"turns": list(turns), "usage": {}})
        scores = await scored(config, up_to(scenario, len(turns)), [part])
        return any(score.key == key and score.outcome == "fail" for score in scores)

    turns = transcript.turns
    omission = await fails([turn.model_copy(update=_EMPTY_ANSWER) for turn in turns])
    low, high = 0, len(turns)
    while high - low > 1:  # the first `high` turns fail, and the first `low` do not
        middle = high - 1 if high == len(turns) else (low + high) // 2
        low, high = (low, middle) if await fails(turns[:middle]) else (middle, high)
    # What is missing from the very start is wanted by the end.
    return Onset(len(turns) if omission and high == 1 else high, omission)
