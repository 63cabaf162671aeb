"""Whether two sets of vectors differ by more than those within a set do."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

Vector = Mapping[str, float]
Stratum = tuple[Sequence[Vector], Sequence[Vector]]
"""The old and the new vectors that answer the same prompts."""

_RESAMPLES = 1_999


@dataclass(frozen=True)
class Shift:
    p: float
    least_p: float
    """The smallest p that this many vectors could have given."""


def shift_between(strata: Sequence[Stratum], floor: float) -> Shift:
    """A permutation test that swaps old and new within each stratum; with one of each, it is a sign-flip test.

    Each feature is divided by its spread, which no swap changes, plus `floor`, so that a tiny one is not blown up.
    """
    import numpy as np

    names = sorted({name for stratum in strata for side in stratum for vector in side for name in vector})
    blocks = [np.array([[vector.get(name, 0.0) for name in names] for vector in (*old, *new)]) for old, new in strata]
    centred = np.vstack([block - block.mean(axis=0) for block in blocks])
    scaled = centred / np.sqrt((centred**2).mean(axis=0) + floor**2)
    sizes = [(len(old), len(new)) for old, new in strata]
    ways = math.prod(math.comb(old + new, new) for old, new in sizes)
    labellings = np.array([_labels(sizes, chosen) for chosen in _choices(sizes, ways)], dtype=np.float64)
    observed = np.array(_labels(sizes, [range(old, old + new) for old, new in sizes]), dtype=np.float64)
    as_large = int((((labellings @ scaled) ** 2).sum(axis=1) >= ((observed @ scaled) ** 2).sum() * (1 - 1e-9)).sum())
    least = (2 if all(old == new for old, new in sizes) else 1) / ways  # a full swap gives the same statistic
    if ways <= _RESAMPLES:
        return Shift(as_large / ways, least)
    return Shift((as_large + 1) / (_RESAMPLES + 1), max(least, 1 / (_RESAMPLES + 1)))


def _choices(sizes: Sequence[tuple[int, int]], ways: int) -> list[Sequence[Sequence[int]]]:
    if ways <= _RESAMPLES:
        return list(product(*(combinations(range(old + new), new) for old, new in sizes)))
    rng = random.Random(0)
    return [[rng.sample(range(old + new), new) for old, new in sizes] for _ in range(_RESAMPLES)]


def _labels(sizes: Sequence[tuple[int, int]], chosen: Sequence[Sequence[int]]) -> list[bool]:
    return [index in new for size, new in zip(sizes, map(set, chosen), strict=True) for index in range(sum(size))]
