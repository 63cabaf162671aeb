"""How well one set of labels agrees with another."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from .._util.rates import Interval, wilson

_DRAWS = 2000
_FEWEST_GROUPS = 8
"""With fewer, their spread says too little, and each item is a unit of its own."""


def agreement(truth: Sequence[str], given: Sequence[str], groups: Sequence[str]) -> tuple[Interval, Interval] | None:
    """Balanced accuracy and Cohen's kappa; None where `truth` has one label alone.

    The 95% intervals are from a Bayesian bootstrap over the groups. One imagined error in each row keeps a small,
    flawless sample from claiming certainty.
    """
    import numpy as np

    true_labels = sorted(set(truth))
    if len(true_labels) < 2:
        return None
    labels = true_labels + sorted(set(given) - set(truth))
    units: Sequence[object] = groups if len(set(groups)) >= _FEWEST_GROUPS else range(len(truth))
    unit_index = {unit: index for index, unit in enumerate(dict.fromkeys(units))}
    counts = np.zeros((len(unit_index), len(true_labels), len(labels)))
    for unit, right, found in zip(units, truth, given, strict=True):
        counts[unit_index[unit], labels.index(right), labels.index(found)] += 1
    random = np.random.default_rng(0)
    tables = np.tensordot(random.exponential(size=(_DRAWS, len(counts))), counts, axes=1)
    prior = np.where(np.eye(*counts.shape[1:]), 0.5, 0.5 / (len(labels) - 1))
    tables += random.gamma(prior, size=tables.shape)

    def interval(estimate: float, draws: Any) -> Interval:
        low, high = np.quantile(draws, [0.025, 0.975])
        return Interval(float(estimate), float(min(low, estimate)), float(max(high, estimate)))

    accuracy, kappa = map(interval, _measures(counts.sum(axis=0)), _measures(tables))
    return accuracy, kappa


def _measures(table: Any) -> tuple[Any, Any]:
    """The last two axes are the true label and the given one."""
    right, rows, total = table.diagonal(axis1=-2, axis2=-1), table.sum(axis=-1), table.sum(axis=(-2, -1))
    by_chance = (rows * table.sum(axis=-2)[..., : rows.shape[-1]]).sum(axis=-1) / total**2
    return (right / rows).mean(axis=-1), (right.sum(axis=-1) / total - by_chance) / (1 - by_chance)


def length_effect(truth: Sequence[str], lengths: Sequence[int], passed: Sequence[bool]) -> Interval | None:
    """How much more often the longer half passes than the shorter half, among items of the same true label."""
    by_label: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    for label, length, result in zip(truth, lengths, passed, strict=True):
        by_label[label].append((length, result))
    gaps, downs, ups = [], [], []
    for items in by_label.values():
        middle = median(length for length, _ in items)
        halves = [r for length, r in items if length > middle], [r for length, r in items if length <= middle]
        if all(halves):
            long, short = (wilson(sum(half), len(half)) for half in halves)
            gaps.append(long.estimate - short.estimate)
            downs += [long.estimate - long.low, short.high - short.estimate]
            ups += [long.high - long.estimate, short.estimate - short.low]
    if not gaps:
        return None
    # Newcombe's way of joining intervals, for a mean of differences.
    down, up = (sum(side**2 for side in sides) ** 0.5 / len(gaps) for sides in (downs, ups))
    return Interval(fmean(gaps), fmean(gaps) - down, fmean(gaps) + up)
