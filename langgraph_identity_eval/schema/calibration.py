"""How often a judge agreed with a set of labels."""

from datetime import date
from typing import Literal

from .base import Model

Range = tuple[float, float, float]
"""An estimate, and the ends of its 95% interval."""
Share = tuple[int, int]
"""So many, of so many."""


class Accuracy(Model):
    """On one kind of question. A reply without a reading counts as wrong."""

    kind: str
    replies: int
    balanced_accuracy: Range | None
    """None where all the replies have one label."""
    kappa: Range | None
    wrong_passes: Share
    """Of the replies that should fail."""
    wrong_fails: Share
    """Of the replies that should pass."""
    unscorable: int
    length_bias: Range | None
    """How much more often longer replies are passed than shorter ones of the same label."""


class Disagreement(Model):
    name: str
    turn: int
    about: str
    reply: str
    label: str
    reading: str


class Calibration(Model):
    format: Literal[1] = 1
    judge: str
    version: str
    """Changes with the judge's prompts and thresholds."""
    source: str
    """The labels, by name."""
    measured: date
    kinds: list[Accuracy]
    order_changes: Share
    """The readings that changed when the possible answers were named in the opposite order."""
    errors: int = 0
    problem: str = ""
    """The first error."""
    disagreements: list[Disagreement] = []
    """Wrong passes first."""
