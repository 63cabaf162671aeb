"""The two statistics behind `style.py`: a test for a difference between samples, and a bound on its size.

NumPy is imported inside the functions, so that importing the evaluators does not load it.
"""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Matrix = NDArray[np.float64]

Vector = Mapping[str, float]
"""The features of a style, by name. One that is left out is 0."""
Stratum = tuple[Sequence[Vector], Sequence[Vector]]
"""The old and the new vectors that answer the same prompts."""
Sizes = Sequence[tuple[int, int]]
"""For each stratum, how many old and how many new vectors it has."""
Split = Sequence[Sequence[int]]
"""For each stratum, the places of the vectors that are taken to be the new ones."""

_RESAMPLES = 1_999
_ROUNDING = 1e-9
_UPPER_95 = 1.645
_FEWEST_FOR_JACKKNIFE = 3


@dataclass(frozen=True)
class Shift:
    """The p-value of a difference between two samples, and the least that their sizes allow."""

    p: float
    least_p: float
    """The smallest p that this many vectors could have given."""


def shift_between(strata: Sequence[Stratum], floor: float) -> Shift:
    """Test for a difference between the old and the new vectors, by swapping them within each stratum.

    This is a permutation test. With one vector on each side of each stratum, it is a sign-flip test.

    Args:
        strata: The vectors, grouped by the prompts that they answer.
        floor: Is added to each feature's spread, so that scaling does not blow up a feature that hardly varies.
    """
    import numpy as np

    scaled = _standardized(strata, floor)
    sizes = [(len(old), len(new)) for old, new in strata]
    split_count = math.prod(math.comb(old + new, new) for old, new in sizes)
    is_exhaustive = split_count <= _RESAMPLES
    splits = _every_split(sizes) if is_exhaustive else _random_splits(sizes)
    true_split = [range(old, old + new) for old, new in sizes]

    # The statistic is the squared length of the sum of the vectors that a split takes to be new.
    labellings = np.array([_labels(sizes, split) for split in splits], dtype=np.float64)
    true_labelling = np.array(_labels(sizes, true_split), dtype=np.float64)
    statistics = ((labellings @ scaled) ** 2).sum(axis=1)
    observed = ((true_labelling @ scaled) ** 2).sum()
    as_large = int((statistics >= observed * (1 - _ROUNDING)).sum())

    # Where the sides are of one size, swapping them whole gives the same statistic as the true split.
    is_balanced = all(old == new for old, new in sizes)
    fewest_as_large = 2 if is_balanced else 1
    least_p = fewest_as_large / split_count
    if is_exhaustive:
        return Shift(as_large / split_count, least_p)
    return Shift((as_large + 1) / (_RESAMPLES + 1), max(least_p, 1 / (_RESAMPLES + 1)))


def _standardized(strata: Sequence[Stratum], floor: float) -> "Matrix":
    """Return one row for each vector, centred on its stratum and divided by each feature's spread.

    No swap within a stratum changes either.
    """
    import numpy as np

    groups = [[*old, *new] for old, new in strata]
    blocks = as_matrices(groups)
    centred = np.vstack([block - block.mean(axis=0) for block in blocks])
    spread = np.sqrt((centred**2).mean(axis=0) + floor**2)
    scaled: Matrix = centred / spread
    return scaled


def as_matrices(groups: Sequence[Sequence[Vector]]) -> list["Matrix"]:
    """Return one matrix for each group, with a row for each vector. They all have the same columns."""
    import numpy as np

    names: set[str] = set()
    for group in groups:
        for vector in group:
            names.update(vector)
    columns = sorted(names)

    matrices = []
    for group in groups:
        rows = [_row(vector, columns) for vector in group]
        matrices.append(np.array(rows))
    return matrices


def _row(vector: Vector, columns: Iterable[str]) -> list[float]:
    return [vector.get(name, 0.0) for name in columns]


def _every_split(sizes: Sizes) -> list[Split]:
    choices_by_stratum = [combinations(range(old + new), new) for old, new in sizes]
    return list(product(*choices_by_stratum))


def _random_splits(sizes: Sizes) -> list[Split]:
    rng = random.Random(0)  # the same samples always get the same p
    splits: list[Split] = []
    for _ in range(_RESAMPLES):
        splits.append([rng.sample(range(old + new), new) for old, new in sizes])
    return splits


def _labels(sizes: Sizes, split: Split) -> list[bool]:
    """Return, for each vector of each stratum in turn, whether the split takes it to be new."""
    labels = []
    for (old, new), places in zip(sizes, split, strict=True):
        taken_as_new = set(places)
        labels += [place in taken_as_new for place in range(old + new)]
    return labels


def squared_distance_at_most(blocks: Sequence["Matrix"], *, subtract_noise: bool) -> float:
    """Return the 95% upper bound of the squared length of the sum of the blocks' means.

    The standard error is the jackknife's. The bound is infinite where a block has too few rows for that.

    Args:
        blocks: Independent samples, each with a row for each observation.
        subtract_noise: Take off the share by which noise alone would put the sum away from zero.
    """
    import numpy as np

    if min(map(len, blocks)) < _FEWEST_FOR_JACKKNIFE:
        return math.inf
    change = np.sum([block.mean(axis=0) for block in blocks], axis=0)
    estimate = float((change**2).sum())
    variance = 0.0
    for block in blocks:
        count = len(block)
        centred = block - block.mean(axis=0)
        # For each row, the estimate as it would be without that row.
        leave_one_out = ((change - centred / (count - 1)) ** 2).sum(axis=1)
        if subtract_noise:
            squares = (centred**2).sum(axis=1)
            squares_without_row = squares.sum() - squares * count / (count - 1)
            estimate -= squares.sum() / (count * (count - 1))
            leave_one_out -= squares_without_row / ((count - 1) * (count - 2))
        variance += (count - 1) * leave_one_out.var()
    return max(estimate, 0) + _UPPER_95 * math.sqrt(variance)
