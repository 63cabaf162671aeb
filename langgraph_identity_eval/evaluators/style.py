"""Style consistency: do two sets of conversations differ by more than the runs of one agent do?"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..schema.errors import InputError, opening_of
from ..schema.score import Score
from ..schema.transcript import Turn
from ..stats.shift import Shift, Stratum, Vector, shift_between
from .feedback import conversation_in
from .interface import Evaluator
from .style_changes import changes_between
from .stylometry import Style, features, style_of

KEY = "style_consistency"
MAX_CONVERSATIONS = 5_000
_LEVEL = 0.05
_LEAST_SPREAD = 0.2
_MOST_SILENCE = 0.15
_NAMED = 5

Prompts = tuple[str, ...]
Sample = list[tuple[Prompts, list[Style]]]
"""For each conversation, what the user said and the style of each reply."""


def style_consistency() -> Evaluator:
    """Compares `outputs["conversations"]` with the old agent's, `reference_outputs["conversations"]`. No judge.

    Conversations with the same user messages are compared with each other. It takes at least four on each side.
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
    before, after = _sample(old), _sample(new)
    if not before or not after:
        return Score(key=KEY, outcome="unscorable", comment=f"The {'new' if before else 'old'} agent said nothing.")
    fell_silent = len(after) / len(new) < len(before) / len(old) - _MOST_SILENCE
    shift, before, after = _tested(before, after)
    changes = changes_between(*([style for _, styles in side for style in styles] for side in (before, after)))
    named = "; ".join(change.text for change in changes[:_NAMED])
    counted = f"{len(before)} old and {len(after)} new conversations"
    score = Score(key=KEY, outcome="unscorable", label="undecided")
    score.details = {"p": round(shift.p, 4), "changes": [change.text for change in changes]}
    if shift.least_p > _LEVEL:
        score.comment = f"{counted} are too few to tell a change from noise. Give at least six of each."
        score.comment += f" So far: {named}." if named else ""
    elif shift.p <= _LEVEL and changes:  # with enough runs, a change that no reader would see is significant too
        score.outcome, score.label = "fail", "changed"
        score.comment = f"Changed beyond run-to-run noise (p = {shift.p:.2g}, {counted}): {named}."
    elif any(change.is_radical for change in changes):
        score.comment = f"A large difference, which noise could still explain (p = {shift.p:.2g}, {counted}): {named}."
    elif fell_silent:
        score.comment = "The new agent left many more conversations without a reply than the old one did."
    else:
        score.outcome, score.label = "pass", "within_noise"
        score.comment = f"No change that a reader would see stands out from run-to-run noise, in {counted}."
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
