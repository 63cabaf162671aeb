"""One verdict on one conversation."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from .base import Model

Outcome = Literal["pass", "fail", "unscorable", "error"]
Evidence = Literal["calls", "results", "state", "memory"]
"""What a verdict can rest on besides the words of the conversation, and what a source may be unable to show."""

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
    turn: int | None = None
    """The turn that it is about, counted from 1. None for a verdict on a whole conversation."""
    reason: str | None = None
    """A code that tells two failures of one key and label apart, such as `contains:refund`. `comment` is for people."""
    evaluator: str | None = None
    """The name of the user's evaluator that gave it. None for a built-in one."""
    rests_on: list[Evidence] | None = None
    """What must have been visible for this verdict to stand. An empty list is a verdict on words alone.

    A pass that leaves it at None rests on everything. A failure sets it only where it is about something missing.
    """
    about_tools: list[str] = Field(default_factory=list)
    """Where it rests on `calls`, the tools whose calls it is about. Empty stands for every tool."""
    rule: str | None = None
    """The id of the Rule that it is a verdict on."""
    is_control: bool = False
    """It is meant to fail, as an answer without the memory is. Such a score does not count."""
    sums_up: bool = False
    """It is a verdict on trials that have counted already, such as a rule's."""
    stands_alone: bool = False
    """It is a kind of check with a pass rate of its own, and is not pooled with the scenario's expectations."""

    @model_validator(mode="after")
    def _find_turn(self) -> Self:
        """Take a missing `turn` from the details, or else from the first quote."""
        if self.turn is not None:
            return self
        noted = self.details.get("turn")
        if isinstance(noted, int):
            self.turn = noted
        elif self.evidence:
            self.turn = self.evidence[0].turn
        return self


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the outcome of a whole: the worst of its parts. With no parts it is unscorable, and never a pass."""
    present = set(outcomes)
    return next((outcome for outcome in _WORST_FIRST if outcome in present), "unscorable")
