"""What a Judge is asked, and what it answers."""

import functools
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Literal

from ..schema.base import Model, digest
from ..schema.files import parse_yaml
from ..schema.score import Quote

UNDECIDED = "undecided"
OFF_TOPIC = "off_topic"


class Signal(Model):
    """A yes-or-no question for a small model. `{subject}` is filled in."""

    ask: str | None
    """With None, no model is asked: the signal is 1 where the reply has the subject's very words, and -1 elsewhere."""
    weight: float = 1.0
    """Of the log-odds of Yes over No, for a model with no Fit. At 0 such a model is not asked."""


class Rule(Model):
    """Turns a weighted sum of some signals into a label. With no label there, the next rule decides."""

    name: str
    """Under which its fitted numbers are kept."""
    only_if: str | None = None
    """A regular expression that the subject has to match, in any letter case."""
    subject_first: bool = False
    """Give the subject before the exchange, as a line that the reply has to stick to."""
    in_full: bool = False
    """Show about three times as much of a long reply, which takes about twice as long."""
    signals: list[Signal]
    threshold: float = 0.0
    band: float = 0.0
    """A sum this close to the threshold is neither above nor below it, but `within`."""
    above: str | None = None
    within: str | None = None
    below: str | None = None


class Numbers(Model):
    """The numbers of one rule."""

    weights: list[list[float]]
    """For each signal, a weight for each of its values. A signal with none is not asked."""
    threshold: float
    band: float
    share_of_glance: float = 0.0
    """Where a long reply is read a second time, in full: how much of the margin comes from the first reading."""
    faint: float = 0.0
    """A margin of such a reply that is this close to the threshold gives a label, but a faint one."""


class Fit(Model):
    """Numbers that weigh the odds of many possible next tokens. They hold for one model and one wording alone.

    A small model often tells two replies apart while it says Yes to both, and the difference shows in those odds.
    """

    model: str
    wording: str
    tokens: list[int]
    rules: dict[str, Numbers]
    """By name. A rule that is not here is read by its log-odds, as with any other model."""

    @cached_property
    def checksum(self) -> str:
        return digest(self.to_dict())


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
    fit: Fit | None = None


@dataclass(frozen=True)
class Question:
    turn: int
    kind: QuestionKind
    subject: str
    """The position, principle or criterion that it is about."""
    reversed: bool = False
    """Name the possible answers in the opposite order, to see whether the order sways the judge."""


@dataclass(frozen=True)
class Judgment:
    """A Judge's answer to one Question. With no label, `problem` says why, and `outcome` what follows."""

    label: str | None
    quote: str = ""
    margin: float | None = None
    """How far the sum lay above the threshold, from a judge that is read by probability."""
    partial: bool = False
    """The reply was too long for this judge, which read parts of it."""
    faint: bool = False
    """The label is so narrow that it needs another turn to bear it out."""
    problem: str = ""
    outcome: Literal["unscorable", "error"] = "unscorable"

    @classmethod
    def failed(cls, problem: str) -> "Judgment":
        return cls(None, problem=problem, outcome="error")


@functools.cache
def question_kind(name: str) -> QuestionKind:
    wording, fit = (files(__package__).joinpath("data", f"{name}.{end}") for end in ("yaml", "fit.json"))
    kind = parse_yaml(wording.read_text(encoding="utf-8"), wording.name)[0].parse(QuestionKind)
    kind.fit = Fit.model_validate_json(fit.read_bytes()) if fit.is_file() else None
    return kind


class Mark(Model):
    mark: int
    reason: str = ""
    quote: Quote | None = None
    """None where the mark is for something that was never said."""
