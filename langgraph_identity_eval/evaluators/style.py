"""Style consistency: are two sets of conversations shown to be alike, shown to differ, or neither?

`stylometry.py` measures each reply, and `style_statistics.py` has the statistics. A failure needs a significant
difference that a reader would see. A pass needs the distance between the two styles to be shown to be small.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._util.errors import InputError, opening_of
from ..schema.score import Score
from ..schema.transcript import Turn
from .feedback import conversation_in
from .interface import Evaluator
from .style_statistics import Shift, Stratum, Vector, as_matrices, shift_between, squared_distance_at_most
from .stylometry import Style, changes_between, features, style_of

KEY = "style_consistency"
MAX_CONVERSATIONS = 5_000
_SIGNIFICANCE = 0.05
_LEAST_SPREAD = 0.2
_MOST_SILENCE = 0.15
"""By how much the share of conversations with a reply may fall, and the new agent still pass."""
_MOST_CHANGES_NAMED = 5
_MARGIN = 0.6
"""The squared distance between two styles that still counts as alike. One plain change, in every reply, is 1."""
_FEWEST_PAIRS = 4

Prompts = tuple[str, ...]


class _Measured(NamedTuple):
    """One conversation: what the user said, and the style of each reply."""

    prompts: Prompts
    styles: list[Style]


Sample = list[_Measured]


def style_consistency() -> Evaluator:
    """Make an evaluator that compares the style of a new agent's conversations with an old one's. It needs no judge.

    It reads `outputs["conversations"]` and the old agent's `reference_outputs["conversations"]`. Give at least five on
    each side. Conversations with the same user messages are compared with each other.
    It passes only where the two styles are shown to be close: a difference that is not significant is not enough.

    Example:
        style_consistency()(outputs={"conversations": new}, reference_outputs={"conversations": old})
    """

    async def score(outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        old = _conversations(reference, "reference_outputs")
        new = _conversations(outputs, "outputs")
        return [score_style(old, new)]

    return Evaluator(KEY, (KEY,), of_outputs=score)


def _conversations(given: Any, name: str) -> list[list[Turn]]:
    """Return the conversations in one part of a row. Raise InputError, with the part's `name`, if it holds none."""
    listed = None
    if isinstance(given, Mapping):
        if "conversations" in given:
            listed = given["conversations"]
        elif "messages" in given:
            listed = [given]
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f'`{name}` must be {{"conversations": [[message, ...], ...]}}, not {opening_of(given)}.')
    if len(listed) > MAX_CONVERSATIONS:
        raise InputError(f"`{name}` is over the limit of {MAX_CONVERSATIONS:,} conversations. Give a sample of them.")
    return [conversation_in(conversation) for conversation in listed]


def score_style(old: Sequence[Sequence[Turn]], new: Sequence[Sequence[Turn]]) -> Score:
    """Score whether the new conversations have the style of the old ones."""
    before = _measure(old)
    after = _measure(new)
    if not before or not after:
        silent_agent = "new" if before else "old"
        return Score(key=KEY, outcome="unscorable", comment=f"The {silent_agent} agent said nothing.")
    fell_silent = len(after) / len(new) < len(before) / len(old) - _MOST_SILENCE
    largest_distance = _distance_at_most(before, after)
    shift, before, after = _test_for_shift(before, after)
    changes = changes_between(_styles_in(before), _styles_in(after))

    named = "; ".join(change.text for change in changes[:_MOST_CHANGES_NAMED])
    so_far = f" So far: {named}." if named else ""
    counted = f"{len(before)} old and {len(after)} new conversations"
    score = Score(key=KEY, outcome="unscorable", label="undecided")
    score.details = {"p": round(shift.p, 4), "changes": [change.text for change in changes]}
    if shift.least_p > _SIGNIFICANCE:
        score.comment = f"{counted} are too few to tell a change from noise. Give at least five of each.{so_far}"
    elif shift.p <= _SIGNIFICANCE and changes:  # with enough runs, a change that no reader would see is significant too
        score.outcome = "fail"
        score.label = "changed"
        score.comment = f"Changed beyond run-to-run noise (p = {shift.p:.2g}, {counted}): {named}."
    elif any(change.is_radical for change in changes):
        score.comment = f"A large difference, which noise could still explain (p = {shift.p:.2g}, {counted}): {named}."
    elif fell_silent:
        score.comment = "The new agent left many more conversations without a reply than the old one did."
    elif largest_distance > _MARGIN:
        score.comment = f"Neither likeness nor a change is shown by {counted}. Give more, on the same prompts.{so_far}"
    else:
        score.outcome = "pass"
        score.label = "within_noise"
        score.comment = f"Alike: {counted} rule out a difference as large as one plain change in every reply."
    if score.outcome != "unscorable":
        score.value = round(_similarity(before, after), 3)
    return score


def _measure(conversations: Sequence[Sequence[Turn]]) -> Sample:
    """Measure the style of each conversation that has a reply."""
    sample = []
    for turns in conversations:
        prompts = tuple(turn.say for turn in turns)
        styles = [style_of(turn.reply) for turn in turns if turn.reply]
        if styles:
            sample.append(_Measured(prompts, styles))
    return sample


def _styles_in(sample: Sample) -> list[Style]:
    styles = []
    for conversation in sample:
        styles += conversation.styles
    return styles


def _places_by_prompts(sample: Sample) -> dict[Prompts, list[int]]:
    """Return, for each series of prompts, the places in the sample of the conversations that answer it."""
    places: dict[Prompts, list[int]] = {}
    for place, conversation in enumerate(sample):
        places.setdefault(conversation.prompts, []).append(place)
    return places


def _test_for_shift(before: Sample, after: Sample) -> tuple[Shift, Sample, Sample]:
    """Test for a change of style. Return the result, and the old and new conversations that it rests on.

    Like is compared with like where most prompts stand on both sides, since the topic moves the style too.
    """
    old_places = _places_by_prompts(before)
    new_places = _places_by_prompts(after)
    old_vectors = _vectors(before)
    new_vectors = _vectors(after)
    old_shared = [conversation for conversation in before if conversation.prompts in new_places]
    new_shared = [conversation for conversation in after if conversation.prompts in old_places]

    if len(new_shared) > len(after) / 2:
        strata: list[Stratum] = []
        for prompts in old_places:
            if prompts in new_places:
                old = [old_vectors[place] for place in old_places[prompts]]
                new = [new_vectors[place] for place in new_places[prompts]]
                strata.append((old, new))
        paired = shift_between(strata, _LEAST_SPREAD)
        if paired.least_p <= _SIGNIFICANCE:
            return paired, old_shared, new_shared

    pooled = shift_between([(old_vectors, new_vectors)], _LEAST_SPREAD)
    return pooled, before, after


def _distance_at_most(before: Sample, after: Sample) -> float:
    """Return the 95% upper bound of the squared distance between the two mean styles.

    Noise alone puts two means apart, so its share is subtracted wherever the samples allow an estimate of it.
    """
    import numpy as np

    old, new = as_matrices([_vectors(before), _vectors(after)])
    old_places = _places_by_prompts(before)
    new_places = _places_by_prompts(after)
    shared = [prompts for prompts in old_places if prompts in new_places]
    new_on_shared = sum(len(new_places[prompts]) for prompts in shared)

    if len(shared) >= _FEWEST_PAIRS and new_on_shared > len(after) / 2:
        differences = []
        for prompts in shared:
            old_mean = old[old_places[prompts]].mean(axis=0)
            new_mean = new[new_places[prompts]].mean(axis=0)
            differences.append(new_mean - old_mean)
        return squared_distance_at_most([np.array(differences)], subtract_noise=True)

    # Where some prompts are shared and not paired, the spread between topics would be taken for noise.
    has_one_topic = len(old_places.keys() | new_places.keys()) == 1
    return squared_distance_at_most([new, -old], subtract_noise=not shared or has_one_topic)


def _vectors(sample: Sample) -> list[Vector]:
    """Return one vector for each conversation, since its replies are not independent of each other."""
    vectors = []
    for conversation in sample:
        of_each_reply = [features(style) for style in conversation.styles]
        vectors.append(_mean(of_each_reply))
    return vectors


def _mean(vectors: Sequence[Vector]) -> Vector:
    means: dict[str, float] = defaultdict(float)
    for vector in vectors:
        for name, value in vector.items():
            means[name] += value / len(vectors)
    return means


def _similarity(before: Sample, after: Sample) -> float:
    """Return how alike the mean styles are: 1 if they are the same, and a half at four plain changes."""
    old = _mean(_vectors(before))
    new = _mean(_vectors(after))
    differences = [old.get(name, 0) - new.get(name, 0) for name in sorted({*old, *new})]
    distance = math.hypot(*differences)
    return 1 / (1 + distance**2 / 4)
