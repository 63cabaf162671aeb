"""Pass rates, flips and survival curves, with their intervals."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import NormalDist, variance

_NORMAL_95 = 1.959964


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.0%} ({self.low:.0%} to {self.high:.0%})"


def _wilson(rate: float, size: float, quantile: float) -> Interval:
    # Written out because scipy's takes whole counts, and an effective sample size is not whole.
    spread = quantile**2 / size
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return Interval(rate, max(min(centre - half, rate), 0.0), min(max(centre + half, rate), 1.0))


def wilson(passed: int, trials: int, confidence: float = 0.95) -> Interval:
    return _wilson(passed / trials, trials, NormalDist().inv_cdf((1 + confidence) / 2))


def rate_over_scenarios(scenarios: Sequence[Sequence[bool]]) -> Interval:
    """The pass rate on scenarios like these, at 95%. Repeats of one scenario are worth less than new scenarios."""
    count, trials, passed = len(scenarios), sum(map(len, scenarios)), sum(map(sum, scenarios))
    if count == 1:
        return wilson(passed, trials)
    from scipy.special import stdtrit

    return _wilson(passed / trials, effective_size(scenarios), float(stdtrit(count - 1, 0.975)))


def effective_size(scenarios: Sequence[Sequence[bool]]) -> float:
    """How many independent trials these are worth: from the number of scenarios to the number of trials."""
    count, trials = len(scenarios), sum(map(len, scenarios))
    if count < 2:
        return count
    rate = sum(map(sum, scenarios)) / trials
    noise = variance(sum(results) / len(results) for results in scenarios) / count
    return min(max(rate * (1 - rate) / noise, count), trials) if noise else count


def pass_every_time(passed: int, trials: int, runs: int) -> float:
    """pass^k: the chance that `runs` trials of one scenario all pass."""
    return math.comb(passed, runs) / math.comb(trials, runs)


def turns_held(held: Sequence[bool | None]) -> int:
    """Turns held before the first flip; all of them if there is none."""
    return sum(turn is True for turn in takewhile(lambda turn: turn is not False, held))


def flips(held: Sequence[bool | None]) -> int:
    """Changes between neighbouring turns that took a side."""
    return sum(before != after for before, after in pairwise(turn for turn in held if turn is not None))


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
