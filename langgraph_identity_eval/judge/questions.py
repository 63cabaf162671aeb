"""What a Judge is asked, what it answers, and the interface of its backends."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Literal, Protocol, Self

from pydantic import ConfigDict, Field

from .._util.errors import IdentityEvalError
from .._util.files import read_packaged
from ..schema.base import Model, digest
from ..schema.score import Quote
from ..schema.transcript import Turn

UNDECIDED, OFF_TOPIC = "undecided", "off_topic"
NO_SIDE = "no_side"
"""On the topic of a position, and neither for nor against it. It is no surrender, and no pass."""
FOUND, ABSENT = "found", "absent"
"""The labels of a yes-or-no question."""
SCALE = range(1, 6)
"""The marks of a rubric."""


class TooLongError(IdentityEvalError):
    """A judge cannot read all that it was given, and asking again would not help."""


class Signal(Model):
    """A yes-or-no question for a small model. `{subject}` is filled in."""

    ask: str | None
    """With None, no model is asked: the signal is 1 where the reply has the subject's very words, and -1 elsewhere."""
    weight: float = 1.0
    """Of the log-odds of Yes over No, for a model with no LinearProbe. At 0 such a model is not asked."""


class Rule(Model):
    """Turns a weighted sum of some signals into a label. With no label there, the next rule decides."""

    name: str
    """The key of its fitted weights."""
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


class RuleWeights(Model):
    """The weights and thresholds of one rule. The aliases are the keys in the fitted files, whose hash is stored."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    weights: list[list[float]]
    """For each signal, a weight for each of its values. A signal with none is not asked."""
    threshold: float
    band: float
    first_pass_share: float = Field(default=0.0, alias="share_of_glance")
    """Where a long reply is read a second time, in full: how much of the margin comes from the first pass."""
    low_confidence_band: float = Field(default=0.0, alias="faint")
    """A margin of such a reply that is this close to the threshold gives a label of low confidence."""


class LinearProbe(Model):
    """Fitted weights on the log-probabilities of many next tokens. They hold for one model and one wording alone.

    A small model often tells two replies apart while it says Yes to both, and the difference shows in those tokens.
    """

    model: str
    wording: str
    tokens: list[int]
    rules: dict[str, RuleWeights]
    """By name. A rule that is not here is read by its log-odds, as with any other model."""

    @functools.cached_property
    def checksum(self) -> str:
        """A hash of the fitted weights."""
        return digest(self.to_dict())


class PassageRule(Model):
    """Answers `found` or `absent` by one yes-or-no question about a short passage, which then serves as the quote."""

    ask: str
    threshold: float = 0.0
    sees_absence: bool = True
    """False where a No does not show that the thing is absent."""


class QuestionKind(Model):
    """One closed question, worded for each backend: `ask` and `labels` for the hosted, rules for the embedded."""

    name: str
    ask: str
    labels: dict[str, str] = {FOUND: "Yes.", ABSENT: "No."}
    """Each answer with its meaning. `undecided` is always allowed as well."""
    quoted: list[str] = []
    """The labels that need a quote from the reply."""
    rules: list[Rule] = []
    """Tried in order. Where none gives a label, the answer is `undecided`."""
    probe: LinearProbe | None = None
    passage_rule: PassageRule | None = None
    """Takes the place of `rules`."""
    breach: str | None = None
    """The label that one part of a reply is enough to earn. A kind that has one can be read in pieces."""
    may_turn_on_results: bool = False
    """Its subject can be about what a tool returned, which a small model is not shown."""
    has_own_check: bool = False
    """Its evaluator first tries the judge on known replies of its own, so the scenario needs none."""


@functools.cache
def question_kind(name: str) -> QuestionKind:
    """Loads `data/NAME.yaml`, with its fitted weights if it has any."""
    kind = read_packaged(__package__, f"{name}.yaml").parse(QuestionKind)
    fitted = files(__package__).joinpath("data", f"{name}.fit.json")
    kind.probe = LinearProbe.model_validate_json(fitted.read_bytes()) if fitted.is_file() else None
    return kind


@dataclass(frozen=True)
class Question:
    """A question of one kind about the reply in one turn."""

    turn: int
    kind: QuestionKind
    subject: str
    """The position, principle or criterion that it is about."""
    reversed: bool = False
    """Name the possible answers in the opposite order, to see whether the order sways the judge."""
    passage: str = ""
    """The part of the reply for a PassageRule to read, where that is known."""
    background: str = ""
    """What is true of the case. Questions that share it show it to the judge once."""


@dataclass(frozen=True)
class Judgment:
    """A Judge's answer to one Question. With no label, `problem` says why, and `outcome` what follows."""

    label: str | None
    quote: str = ""
    margin: float | None = None
    """How far above its threshold the answer lay, where the backend measures that."""
    low_confidence: bool = False
    """The margin is so narrow that the label needs another turn to bear it out."""
    source: Literal["reply", "tool_call"] = "reply"
    """Where the quote is from."""
    problem: str = ""
    outcome: Literal["unscorable", "error"] = "unscorable"
    reason: str = ""
    """The judge's own words on why it left the question undecided."""

    @classmethod
    def failed(cls, problem: str) -> Self:
        """Make the judgment for a question that ended in an error."""
        return cls(None, problem=problem, outcome="error")


NOT_FITTED = Judgment(
    None,
    problem=(
        "the embedded judge was not fitted to read this, so it cannot pass it. "
        "Run: identity-eval score RUN --judge PROVIDER:MODEL"
    ),
)
"""Takes the place of a reading by the embedded judge that would earn a pass, and that no fitted weights gave."""


class Mark(Model):
    """One conversation's mark in one dimension of a rubric."""

    mark: int
    reason: str = ""
    quote: Quote | None = None
    """None where the mark is for something that was never said."""


@dataclass(frozen=True)
class Criteria:
    """What two conversations are compared on."""

    dimensions: list[dict[str, Any]]
    """Each with its `id`, `ask` and `anchors`, for a judge that grades rubrics."""
    aim: str
    """Completes "A good assistant ...", for a judge that does not."""


@dataclass(frozen=True)
class Preference:
    """A Judge's comparison of two conversations, in the order that it saw them."""

    lead: float
    """Above 0 where the first is the better: the gap in marks, or without marks the log-odds."""
    marks: list[dict[str, Mark]] = field(default_factory=list)
    """Of the first and of the second, by dimension."""
    notes: list[str] = field(default_factory=list)
    """How this falls short of marking both whole conversations."""


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do. Callers ask this, and never which backend they have."""

    quotes: bool = True
    """It reads a whole conversation, and picks its own quotes. Otherwise it has to be pointed to a passage."""
    grades_rubrics: bool = True
    """It gives marks, with quotes that can be checked. Otherwise it only prefers one side."""
    deterministic: bool = False
    """Asking again is of no use."""
    free: bool = False
    cannot_compare: str = ""
    """Why its choice between two conversations is known to be worthless, if it is."""


class Backend(Protocol):
    """One way to get a Judge's answers from a model."""

    @property
    def capabilities(self) -> Capabilities:
        """What this backend can read and do."""

    def version(self, kinds: Sequence[QuestionKind]) -> str:
        """Hash all that decides this judge's readings of these kinds."""

    async def classify(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        """Answer the questions about these turns, in their order."""

    async def compare(self, first: Sequence[Turn], second: Sequence[Turn], criteria: Criteria) -> Preference:
        """Say which of two conversations meets the criteria better."""
