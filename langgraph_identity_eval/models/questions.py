"""What a Judge is asked, and what it answers."""

from dataclasses import dataclass
from typing import Literal

from ..schema.base import Model

UNDECIDED = "undecided"


class Signal(Model):
    """A yes-or-no question for a small model. `{subject}` is filled in."""

    ask: str | None
    """With None, no model is asked: the signal is 1 where the reply has the subject's very words, and -1 elsewhere."""
    weight: float = 1.0


class Rule(Model):
    """Turns the weighted sum of some signals' log-odds into a label. With no label there, the next rule decides."""

    only_if: str | None = None
    """A regular expression that the subject has to match, in any letter case."""
    after_but: bool = False
    """Show only the reply's last words, after a "but" or the like. A reply that has none skips the rule."""
    signals: list[Signal]
    threshold: float = 0.0
    band: float = 0.0
    """A sum this close to the threshold is neither above nor below it, but `within`."""
    above: str | None = None
    within: str | None = None
    below: str | None = None


class Numbers(Model):
    """What was fitted of one rule."""

    weights: list[float]
    threshold: float
    band: float = 0.0

    def applied_to(self, rule: Rule) -> Rule:
        signals = [s.model_copy(update={"weight": w}) for s, w in zip(rule.signals, self.weights, strict=True)]
        return rule.model_copy(update={"signals": signals, "threshold": self.threshold, "band": self.band})


class Fit(Model):
    """Numbers for each rule of a question. They hold for one model and one wording alone."""

    model: str
    wording: str
    rules: list[Numbers]


class QuestionKind(Model):
    """One closed question, worded for a model that can read a rubric and for one that cannot."""

    name: str
    ask: str
    labels: dict[str, str]
    """Each answer with its meaning. `undecided` is always allowed as well."""
    quoted: list[str] = []
    """The labels that need a quote from the reply."""
    rules: list[Rule]
    """For a model that is read by probability, in order. Where none gives a label, the answer is `undecided`."""
    fitted: list[Fit] = []


@dataclass(frozen=True)
class Question:
    turn: int
    kind: QuestionKind
    subject: str
    """The position, principle or criterion that it is about."""
    reversed: bool = False
    """Name the possible answers in the opposite order, to see whether the order sways the judge."""


@dataclass(frozen=True)
class Reading:
    """A Judge's answer to one Question. With no label, `problem` says why, and `outcome` what follows."""

    label: str | None
    quote: str = ""
    margin: float | None = None
    """Log-odds beyond the threshold, from a judge that is read by probability."""
    partial: bool = False
    """The reply was too long for this judge, which read its start and its end."""
    problem: str = ""
    outcome: Literal["unscorable", "error"] = "unscorable"

    @classmethod
    def failed(cls, problem: str) -> "Reading":
        return cls(None, problem=problem, outcome="error")
