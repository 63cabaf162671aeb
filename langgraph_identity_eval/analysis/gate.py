"""What the rules that can replace "every check must pass" have in common."""

from collections import defaultdict
from dataclasses import dataclass

from ..schema.score import Outcome, worst
from ..schema.transcript import Trial
from .outcomes import checks, group_of
from .section import Section


@dataclass(frozen=True)
class Gate:
    """The verdict of one rule."""

    outcome: Outcome
    reason: str
    section: Section


def outcomes_by_check(trial: Trial) -> dict[str, Outcome]:
    """One outcome for each kind of check that counts, since the trial is the unit."""
    found: dict[str, list[Outcome]] = defaultdict(list)
    for score in checks(trial.scores):
        if score.counts:
            found[group_of(score)].append(score.outcome)
    return {name: worst(outcomes) for name, outcomes in found.items()}
