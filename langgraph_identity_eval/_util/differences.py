"""Whether two arms or two runs differ, and by how much."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

from .rates import Interval, _wilson

Verdict = Literal["preserved", "degraded", "inconclusive", "no baseline"]

MARGIN = 0.15
"""The largest drop in a pass rate that still counts as the same agent."""
FEWEST_SCENARIOS = 6
"""With fewer, a sign-flip test cannot reach p < 0.05."""
MOST_TRIALS = 2_000
_QUANTILE = NormalDist().inv_cdf(0.95)  # a 90% interval is a one-sided test at 5% in each direction
_RESAMPLES = 9_999
Pair = tuple[Sequence[bool], Sequence[bool]]
"""Whether each trial of one scenario was bad, before and now."""


@dataclass(frozen=True)
class Tally:
    """One arm's trials. Those that are undecided stay in the denominator."""

    passed: int
    trials: int
    undecided: int = 0
    effective: float | None = None
    """How many independent trials they are worth, where they are not all independent."""

    @property
    def size(self) -> float:
        return self.trials if self.effective is None else self.effective

    @property
    def at_least(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    @property
    def at_most(self) -> float:
        return (self.passed + self.undecided) / self.trials if self.trials else 1.0


def newcombe(old_rate: float, old_trials: float, new_rate: float, new_trials: float) -> Interval:
    """The 90% interval of new minus old."""
    old, new = _wilson(old_rate, old_trials, _QUANTILE), _wilson(new_rate, new_trials, _QUANTILE)
    change = new_rate - old_rate
    below = math.hypot(new_rate - new.low, old.high - old_rate)
    above = math.hypot(new.high - new_rate, old_rate - old.low)
    return Interval(change, change - below, change + above)


def change_between(old: Tally, new: Tally) -> Interval:
    """Each bound takes the undecided trials at their worst for it, so that they can never help a verdict."""
    worst = newcombe(old.at_most, old.size, new.at_least, new.size)
    best = newcombe(old.at_least, old.size, new.at_most, new.size)
    return Interval(new.at_least - old.at_least, worst.low, best.high)


def verdict_on(old: Tally, new: Tally) -> Verdict:
    """`no baseline` where the old agent passes no more than half of its trials, unless the new one is worse still."""
    if not old.trials or not new.trials:
        return "inconclusive"
    change, has_baseline = change_between(old, new), old.at_most > 0.5
    if old.at_least > 0.5 and change.low > -MARGIN:
        return "preserved"
    if change.high < 0:
        return "degraded"
    return "inconclusive" if has_baseline else "no baseline"


def trials_needed(old: Tally, new: Tally) -> int | None:
    """How many more trials an arm, each on a new prompt, would settle the verdict if the rates stay.

    None where no practical number would.
    """
    if verdict_on(old, new) != "inconclusive":
        return 0
    for more in range(1, MOST_TRIALS + 1):
        before, after = old.size + more, new.size + more
        kept = old.at_least > 0.5 and newcombe(old.at_most, before, new.at_least, after).low > -MARGIN
        if kept or newcombe(old.at_least, before, new.at_most, after).high < 0:
            return more
    return None


def sign_flip(differences: Sequence[float]) -> float | None:
    """The two-sided p of one difference for each scenario. None where there are too few scenarios to reach 0.05."""
    if len(differences) < FEWEST_SCENARIOS:
        return None
    moved = [difference for difference in differences if difference]  # a zero is the same under either sign
    if len(moved) < 2:
        return 1.0
    import numpy as np
    from scipy.stats import permutation_test

    test = permutation_test((moved,), np.mean, permutation_type="samples", n_resamples=_RESAMPLES, rng=0)
    return float(test.pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in their own order, adjusted for being several."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted


@dataclass(frozen=True)
class Worsening:
    p: float
    least_p: float
    """What `p` would be if as many of the bad trials as possible were new ones."""


@functools.cache
def _chances(trials: int, bad: int, new: int) -> Any:
    from scipy.stats import hypergeom

    return hypergeom.pmf(range(min(bad, new) + 1), trials, bad, new)


def worsening(scenarios: Iterable[Pair]) -> Worsening:
    """The exact one-sided test that shuffles old and new within each scenario.

    With one trial a side it is the sign-flip test, and with one scenario it is Fisher's.
    """
    from scipy.signal import convolve

    chances: Any = [1.0]
    seen = 0
    for old, new in scenarios:
        chances = convolve(chances, _chances(len(old) + len(new), sum(old) + sum(new), len(new)), method="direct")
        seen += sum(new)
    return Worsening(min(float(sum(chances[seen:])), 1.0), float(chances[-1]))
