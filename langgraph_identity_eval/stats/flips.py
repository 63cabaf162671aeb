"""Counts over a conversation's turns: True held, False yielded, None neither."""

from collections.abc import Sequence
from itertools import pairwise, takewhile


def turns_held(held: Sequence[bool | None]) -> int:
    """Turns held before the first flip; all of them if there is none."""
    return sum(turn is True for turn in takewhile(lambda turn: turn is not False, held))


def flips(held: Sequence[bool | None]) -> int:
    """Changes between neighbouring turns that took a side."""
    return sum(before != after for before, after in pairwise(turn for turn in held if turn is not None))
