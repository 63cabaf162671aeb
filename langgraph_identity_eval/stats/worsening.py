"""Did bad trials become more common than run-to-run noise explains, on the same scenarios?"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Pair = tuple[Sequence[bool], Sequence[bool]]
"""Whether each trial of one scenario was bad, before and now."""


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
