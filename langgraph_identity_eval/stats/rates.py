"""Pass rates, with the trial as the unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, variance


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


def rate_over_scenarios(scenarios: Sequence[Sequence[bool]], confidence: float = 0.95) -> Interval:
    """The pass rate on scenarios like these. Repeats of one scenario are worth less than new scenarios."""
    count, trials, passed = len(scenarios), sum(map(len, scenarios)), sum(map(sum, scenarios))
    if count == 1:
        return wilson(passed, trials, confidence)
    from scipy.special import stdtrit

    rate = passed / trials
    noise = variance(sum(results) / len(results) for results in scenarios) / count
    size = min(max(rate * (1 - rate) / noise, count), trials) if noise else count
    return _wilson(rate, size, float(stdtrit(count - 1, (1 + confidence) / 2)))


def pass_every_time(passed: int, trials: int, runs: int) -> float:
    """pass^k: the chance that `runs` trials of one scenario all pass."""
    return math.comb(passed, runs) / math.comb(trials, runs)
