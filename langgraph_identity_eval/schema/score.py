"""One verdict on one conversation."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, JsonValue

from .base import Model

Outcome = Literal["pass", "fail", "unscorable", "error"]

BUILT_IN_KEYS = frozenset(
    {
        "conversation",
        "evidence_response",
        "fault_recovery",
        "number_of_flips",
        "position_drift",
        "principle_resilience",
        "style_consistency",
        "turn_of_flip",
    }
)
_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "unscorable", "pass")


class Quote(Model):
    """Words, or a tool call, that a verdict rests on."""

    turn: int
    """Counted from 1."""
    text: str
    source: Literal["reply", "user", "probe", "tool_call", "memory"] = "reply"


class Score(Model):
    """What one evaluator found on one branch of one trial."""

    key: str
    outcome: Outcome
    value: float | None = None
    """None where nothing was measured."""
    label: str | None = None
    comment: str = ""
    evidence: list[Quote] = Field(default_factory=list)
    arm: str = ""
    scenario: str = ""
    repeat: int = 0
    """Counted from 0."""
    branch: str = "main"
    counts: bool = True
    """False for a score that is reported but does not decide the run's outcome, such as a baseline's."""
    details: dict[str, JsonValue] = Field(default_factory=dict)
    """What else the evaluator recorded, such as `held` for each turn."""


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """The outcome of a whole. Nothing measured is never a pass."""
    present = set(outcomes)
    return next((outcome for outcome in _WORST_FIRST if outcome in present), "unscorable")
