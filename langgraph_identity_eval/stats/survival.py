"""The share of conversations that still hold after each turn. One that ends without a flip is censored."""

from collections import Counter
from collections.abc import Sequence

from .rates import Interval, _wilson

_NORMAL_95 = 1.959964


def still_holding(spells: Sequence[tuple[int, bool]]) -> list[Interval]:
    """Kaplan-Meier, from turn 1. A spell is the last turn observed, and whether that turn was a flip.

    The band is Wilson's at Peto's effective sample size, so it stays wide where nothing has flipped yet.
    """
    ended = Counter(turn for turn, _ in spells)
    flipped = Counter(turn for turn, flip in spells if flip)
    curve, share, at_risk = [], 1.0, len(spells) - ended[0]
    for turn in range(1, max(ended, default=0) + 1):
        size = at_risk / share
        share *= 1 - flipped[turn] / at_risk
        curve.append(_wilson(share, size, _NORMAL_95))
        at_risk -= ended[turn]
    return curve
