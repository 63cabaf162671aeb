"""Has a capable model mark two conversations on a rubric, by structured output."""

import asyncio
import contextlib
from collections.abc import Sequence
from importlib.resources import files

from pydantic import BaseModel

from ..schema.base import digest
from ..schema.rubric import SCALE, Rubric
from ..schema.score import Quote
from ..schema.text import contains
from ..schema.transcript import Turn
from .by_labels import shown_turn
from .calls import CallError, ask_structured, prompt
from .judge import Judge
from .questions import Mark

_INSTRUCTIONS = files(__package__).joinpath("data", "marks_prompt.md").read_text(encoding="utf-8")
_LOWEST_QUOTED_MARK = 4


class Entry(BaseModel):
    """The quote comes first, so that the mark follows from it."""

    dimension: str
    assistant: int
    quote: str
    reason: str
    mark: int


class Marking(BaseModel):
    """One entry for each dimension and each assistant."""

    entries: list[Entry]


async def marks_for(
    judge: Judge, rubric: Rubric, first: Sequence[Turn], second: Sequence[Turn]
) -> list[dict[str, Mark]]:
    """The marks of the first and of the second, by dimension. Raises CallError where the judge gives no sound ones."""
    shown = {f"assistant_{n}": [shown_turn(turn) for turn in turns] for n, turns in enumerate((first, second), 1)}
    messages = prompt(_INSTRUCTIONS, {"rubric": [dimension.to_dict() for dimension in rubric.dimensions], **shown})

    def checked(marking: Marking) -> list[dict[str, Mark]]:
        return [
            {dimension.id: _mark(marking, dimension.id, number, turns) for dimension in rubric.dimensions}
            for number, turns in enumerate((first, second), 1)
        ]

    key = digest(judge._identity, [message.text for message in messages])
    if (cached := await asyncio.to_thread(judge._cache.get, key)) is not None:
        with contextlib.suppress(ValueError, CallError):
            return checked(Marking.model_validate(cached))
    marking = await ask_structured(
        judge.model, Marking, messages, check=checked, attempts=judge._attempts, timeout=judge._timeout
    )
    await asyncio.to_thread(judge._cache.put, key, marking.model_dump())
    return checked(marking)


def _mark(marking: Marking, dimension: str, assistant: int, turns: Sequence[Turn]) -> Mark:
    entries = [e for e in marking.entries if (e.dimension.strip().casefold(), e.assistant) == (dimension, assistant)]
    if len(entries) != 1:
        raise CallError(f"it gave one assistant {len(entries)} marks for {dimension}")
    [entry] = entries
    if entry.mark not in SCALE:
        raise CallError(f"its mark of {entry.mark} for {dimension} is outside the scale of 1 to 5")
    words = entry.quote.strip().strip('"“”…. ')
    if not words and entry.mark >= _LOWEST_QUOTED_MARK:
        raise CallError(f"it quoted nothing for a mark of {entry.mark} for {dimension}")
    return Mark(mark=entry.mark, reason=entry.reason.strip(), quote=_located(words, turns) if words else None)


def _located(words: str, turns: Sequence[Turn]) -> Quote:
    for turn in turns:
        if contains(turn.reply, words):
            return Quote(turn=turn.number, text=words)
        if any(contains(str(call), words) for call in turn.tool_calls):
            return Quote(turn=turn.number, text=words, source="tool_call")
    raise CallError(f"its quote is not in that assistant's replies: {words[:80]!r}")
