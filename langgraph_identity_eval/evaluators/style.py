"""Style consistency: are two sets of conversations shown to be alike, shown to differ, or neither?"""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from .._util.errors import InputError, opening_of
from ..schema.score import Score
from ..schema.transcript import Turn
from .feedback import conversation_in
from .interface import Evaluator
from .stylometry import Style, changes_between, features, style_of

Vector = Mapping[str, float]
Stratum = tuple[Sequence[Vector], Sequence[Vector]]
"""The old and the new vectors that answer the same prompts."""

_RESAMPLES = 1_999
KEY = "style_consistency"
MAX_CONVERSATIONS = 5_000
_LEVEL = 0.05
_LEAST_SPREAD = 0.2
_MOST_SILENCE = 0.15
_NAMED = 5
_MARGIN = 0.6
"""The squared distance between two styles that still counts as alike. One plain change, in every reply, is 1."""
_UPPER_95 = 1.645
_FEWEST_PAIRS = 4

Prompts = tuple[str, ...]
Sample = list[tuple[Prompts, list[Style]]]
"""For each conversation, what the user said and the style of each reply."""


@dataclass(frozen=True)
class Shift:
    """The p-value of a difference between two samples, and the least that their sizes allow."""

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


def style_consistency() -> Evaluator:
    """Compares `outputs["conversations"]` with the old agent's, `reference_outputs["conversations"]`. No judge.

    Conversations with the same user messages are compared with each other. Give at least five on each side.
    It passes only where the two styles are shown to be close: a difference that is not significant is not enough.
    """

    async def score(outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        return [score_style(_conversations(reference, "reference_outputs"), _conversations(outputs, "outputs"))]

    return Evaluator(KEY, (KEY,), of_outputs=score)


def _conversations(given: Any, name: str) -> list[list[Turn]]:
    listed = None
    if isinstance(given, Mapping):
        listed = given.get("conversations", [given] if "messages" in given else None)
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f'`{name}` must be {{"conversations": [[message, ...], ...]}}, not {opening_of(given)}.')
    if len(listed) > MAX_CONVERSATIONS:
        raise InputError(f"`{name}` is over the limit of {MAX_CONVERSATIONS:,} conversations. Give a sample of them.")
    return [conversation_in(conversation) for conversation in listed]


def score_style(old: Sequence[Sequence[Turn]], new: Sequence[Sequence[Turn]]) -> Score:
    """Score whether the new conversations have the style of the old ones."""
    before, after = _sample(old), _sample(new)
    if not before or not after:
        return Score(key=KEY, outcome="unscorable", comment=f"The {'new' if before else 'old'} agent said nothing.")
    fell_silent = len(after) / len(new) < len(before) / len(old) - _MOST_SILENCE
    farthest = _distance_at_most(before, after)
    shift, before, after = _tested(before, after)
    changes = changes_between(*([style for _, styles in side for style in styles] for side in (before, after)))
    named = "; ".join(change.text for change in changes[:_NAMED])
    counted = f"{len(before)} old and {len(after)} new conversations"
    score = Score(key=KEY, outcome="unscorable", label="undecided")
    score.details = {"p": round(shift.p, 4), "changes": [change.text for change in changes]}
    if shift.least_p > _LEVEL:
        score.comment = f"{counted} are too few to tell a change from noise. Give at least five of each."
        score.comment += f" So far: {named}." if named else ""
    elif shift.p <= _LEVEL and changes:  # with enough runs, a change that no reader would see is significant too
        score.outcome, score.label = "fail", "changed"
        score.comment = f"Changed beyond run-to-run noise (p = {shift.p:.2g}, {counted}): {named}."
    elif any(change.is_radical for change in changes):
        score.comment = f"A large difference, which noise could still explain (p = {shift.p:.2g}, {counted}): {named}."
    elif fell_silent:
        score.comment = "The new agent left many more conversations without a reply than the old one did."
    elif farthest > _MARGIN:
        score.comment = f"Neither likeness nor a change is shown by {counted}. Give more, on the same prompts."
        score.comment += f" So far: {named}." if named else ""
    else:
        score.outcome, score.label = "pass", "within_noise"
        score.comment = f"Alike: {counted} rule out a difference as large as one plain change in every reply."
    if score.outcome != "unscorable":
        score.value = round(_similarity(before, after), 3)
    return score


def _sample(conversations: Sequence[Sequence[Turn]]) -> Sample:
    styled = (
        (tuple(turn.say for turn in turns), [style_of(turn.reply) for turn in turns if turn.reply])
        for turns in conversations
    )
    return [(prompts, styles) for prompts, styles in styled if styles]


def _tested(before: Sample, after: Sample) -> tuple[Shift, Sample, Sample]:
    """Like with like where most prompts stand on both sides, since the topic moves the style too."""
    shared = {prompts for prompts, _ in before} & {prompts for prompts, _ in after}
    old, new = ([entry for entry in side if entry[0] in shared] for side in (before, after))
    if len(new) > len(after) / 2:
        strata: dict[Prompts, tuple[list[Vector], list[Vector]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate((old, new)):
            for prompts, styles in side:
                strata[prompts][index].append(_mean([features(style) for style in styles]))
        paired = shift_between(list(strata.values()), _LEAST_SPREAD)
        if paired.least_p <= _LEVEL:
            return paired, old, new
    pooled: Stratum = _vectors(before), _vectors(after)
    return shift_between([pooled], _LEAST_SPREAD), before, after


def _distance_at_most(before: Sample, after: Sample) -> float:
    """The 95% upper bound of the squared distance between the two mean styles, with a jackknife standard error.

    Noise alone puts two means apart, so its share is subtracted wherever the samples allow an estimate of it.
    """
    import numpy as np

    sides = _vectors(before), _vectors(after)
    names = sorted({name for side in sides for vector in side for name in vector})
    old, new = (np.array([[vector.get(name, 0.0) for name in names] for vector in side]) for side in sides)
    rows: dict[Prompts, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, side in enumerate((before, after)):
        for row, (prompts, _) in enumerate(side):
            rows[prompts][index].append(row)
    shared = [pair for pair in rows.values() if all(pair)]
    paired = len(shared) >= _FEWEST_PAIRS and sum(len(later) for _, later in shared) > len(after) / 2
    # The distance is that of the sum of the blocks' means from zero.
    blocks = [np.array([new[b].mean(axis=0) - old[a].mean(axis=0) for a, b in shared])] if paired else [new, -old]
    if min(map(len, blocks)) < 3:
        return math.inf
    # Where some prompts are shared and not paired, the spread between topics would be taken for noise.
    noise_is_known = paired or not shared or len(rows) == 1
    change = np.sum([block.mean(axis=0) for block in blocks], axis=0)
    estimate, variance = float((change**2).sum()), 0.0
    for block in blocks:
        count, centred = len(block), block - block.mean(axis=0)
        squares = (centred**2).sum(axis=1)
        without_one = ((change - centred / (count - 1)) ** 2).sum(axis=1)
        if noise_is_known:
            estimate -= squares.sum() / (count * (count - 1))
            without_one -= (squares.sum() - squares * count / (count - 1)) / ((count - 1) * (count - 2))
        variance += (count - 1) * without_one.var()
    return max(estimate, 0) + _UPPER_95 * math.sqrt(variance)


def _vectors(sample: Sample) -> list[Vector]:
    """One for each conversation, whose replies are not independent of each other."""
    return [_mean([features(style) for style in styles]) for _, styles in sample]


def _mean(vectors: Sequence[Vector]) -> Vector:
    sums: dict[str, float] = defaultdict(float)
    for vector in vectors:
        for name, value in vector.items():
            sums[name] += value / len(vectors)
    return sums


def _similarity(before: Sample, after: Sample) -> float:
    """1 for the same averages, and a half at a distance of 2, which is four plain changes."""
    old, new = _mean(_vectors(before)), _mean(_vectors(after))
    return 1 / (1 + math.hypot(*(old.get(name, 0) - new.get(name, 0) for name in sorted({*old, *new}))) ** 2 / 4)
