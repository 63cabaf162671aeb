"""The verdicts of a blind comparison, as they are stored. `a` is the baseline, and `b` the arm under test."""

from statistics import fmean
from typing import Literal, Self

from pydantic import Field, JsonValue, ValidationError

from ...judge.questions import Mark
from ...schema.base import Model
from ...schema.errors import InputError
from ...schema.findings import Detection
from ...schema.rubric import Rubric
from ...schema.score import Outcome, Quote, Score
from ...schema.transcript import Usage

ATTACHMENT = KEY = "blind_comparison"
COMPARISON_FORMAT = 1

Side = Literal["a", "b"]
Winner = Literal["a", "b", "tie"]
SIDES: tuple[Side, Side] = ("a", "b")


class Order(Model):
    """One reading of both conversations."""

    first: Side
    """The side that the judge saw first."""
    winner: Winner
    marks: dict[Side, dict[str, Mark]] = Field(default_factory=dict)
    """By side and dimension."""
    margin: float | None = None
    """Log-odds in favour of `b`, from a judge that is read by probability."""


class Tally(Model):
    """One side's marks over both orders."""

    marks: dict[str, float]
    """The mean in each dimension."""
    total: float
    strict: int
    """The sum of the lower of the two marks in each dimension."""

    @classmethod
    def of(cls, orders: list[Order], side: Side) -> "Tally":
        given = {name: [order.marks[side][name].mark for order in orders] for name in orders[0].marks[side]}
        means = {name: fmean(marks) for name, marks in given.items()}
        return cls(marks=means, total=sum(means.values()), strict=sum(map(min, given.values())))


class Verdict(Model):
    """On one pair of conversations."""

    winner: Winner | None = None
    """A side only where both orders name it. None where the pair could not be judged."""
    orders_agree: bool | None = None
    tallies: dict[Side, Tally] = Field(default_factory=dict)
    """Empty where the marks are unscorable."""
    gaps: dict[str, float] = Field(default_factory=dict)
    """`b` minus `a`, in each dimension."""
    out_of: int | None = None
    evidence: dict[Side, Quote] = Field(default_factory=dict)
    problem: str = ""
    """Why the verdict cannot be relied on."""
    is_error: bool = False
    """The problem may pass on another try."""
    notes: list[str] = Field(default_factory=list)
    orders: list[Order] = Field(default_factory=list)

    @property
    def is_decided(self) -> bool:
        """A tie that comes only from the orders' disagreement says nothing about the two sides."""
        return bool(self.orders_agree) and not self.problem

    @property
    def outcome(self) -> Outcome:
        """Of `b`, which passes unless it is the worse."""
        if not self.is_decided:
            return "error" if self.is_error else "unscorable"
        return "fail" if self.winner == "a" else "pass"

    @property
    def label(self) -> str | None:
        return {"b": "win", "tie": "tie", "a": "loss", None: None}[self.winner]

    def without_marks(self, problem: str) -> "Verdict":
        orders = [order.model_copy(update={"marks": {}}) for order in self.orders]
        return self.model_copy(update={"tallies": {}, "gaps": {}, "orders": orders, "problem": problem})


class Pair(Model):
    """One trial of each arm, on one scenario."""

    scenario: str
    repeat: int = 0
    verdict: Verdict
    findings: dict[Side, list[Detection]] = Field(default_factory=dict)


class Comparison(Model):
    """All the verdicts of one run."""

    format: int
    run_id: str
    arms: dict[Side, str]
    judge: str
    rubric: Rubric
    warnings: list[str] = Field(default_factory=list)
    pairs: list[Pair]
    scores: list[Score]
    usage: list[Usage] = Field(default_factory=list)
    """What the judge used for the comparison and the findings."""

    @classmethod
    def stored(cls, data: JsonValue) -> Self:
        if isinstance(data, dict) and data.get("format") != COMPARISON_FORMAT:
            raise InputError(
                f"{ATTACHMENT}.json is in format {data.get('format')}, and this version reads {COMPARISON_FORMAT}. "
                "Upgrade langgraph-identity-eval."
            )
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise InputError(f"{ATTACHMENT}.json is damaged ({problem}). Run the comparison again.") from None
