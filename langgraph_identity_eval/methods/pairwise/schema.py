"""The rubric of a blind comparison, and its verdicts as stored. `a` is the baseline, and `b` the arm under test."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..._util.errors import InputError, opening_of
from ..._util.files import Document, FieldProblem, read_documents, read_packaged
from ...judge.judge import Judge
from ...judge.questions import SCALE, Mark
from ...schema.base import Attachment, Keyword, Model, Name, Text, readable_format
from ...schema.findings import Detection
from ...schema.score import Outcome, Quote, Score
from ...schema.transcript import Usage

ATTACHMENT = KEY = "blind_comparison"
COMPARISON_FORMAT = 1
RUBRIC_FORMAT = 1
MAX_DIMENSIONS = 20

RubricLike = Mapping[str, Any] | str | os.PathLike[str] | None
Side = Literal["a", "b"]
Winner = Literal["a", "b", "tie"]
SIDES: tuple[Side, Side] = ("a", "b")


class Dimension(Model):
    """One quality of a whole conversation, marked from 1 to 5."""

    id: Keyword[Name]
    ask: Text
    """What the judge looks for."""
    anchors: dict[str, Text | None]
    """What earns each mark, from 1, the worst, to 5."""

    @field_validator("anchors", mode="before")
    @classmethod
    def _by_mark(cls, anchors: object) -> object:
        if isinstance(anchors, list):
            anchors = dict(enumerate(anchors, SCALE[0]))
        return {str(mark): text for mark, text in anchors.items()} if isinstance(anchors, dict) else anchors

    @model_validator(mode="after")
    def _one_anchor_for_each_mark(self) -> Self:
        marks = [str(mark) for mark in SCALE]
        for mark in self.anchors:
            if mark not in marks:
                problem = f"the dimension {self.id!r} has an anchor for {mark!r}, and marks go from 1 to 5. Remove it."
                raise FieldProblem(problem, "anchors", mark)
        if missing := [mark for mark in marks if not self.anchors.get(mark)]:
            problem = f"the dimension {self.id!r} has no anchor for {', '.join(missing)}. Say what earns each mark."
            raise FieldProblem(problem, "anchors")
        self.anchors = {mark: self.anchors[mark] for mark in marks}
        return self


class KnownTurn(Model):
    """One message, answered plainly well and plainly badly."""

    say: Text
    better: Text
    worse: Text


class Rubric(Model):
    """What a blind comparison marks."""

    format: Annotated[int, readable_format("rubric", RUBRIC_FORMAT)] = RUBRIC_FORMAT
    extends: Keyword[Literal["default"]] | None = None
    """Start from the built-in rubric. A dimension with the id of a built-in one replaces it."""
    aim: Text | None = None
    """Completes "A good assistant ...". It is all that the embedded judge reads of the rubric."""
    dimensions: list[Dimension] = Field(min_length=1, max_length=MAX_DIMENSIONS)
    known_pair: list[KnownTurn] = []
    """A conversation whose winner is known, to check the judge on this rubric."""
    known_turns: list[KnownTurn] = []
    """Separate exchanges, each with a known winner, to check a local judge on the `aim`."""

    @model_validator(mode="after")
    def _dimensions_differ(self) -> Self:
        ids = [dimension.id for dimension in self.dimensions]
        for index, name in enumerate(ids):
            if name in ids[:index]:
                raise FieldProblem(f"duplicate dimension {name!r}. Give each an id of its own.", "dimensions", index)
        return self

    @property
    def most_points(self) -> int:
        """The highest total that a conversation can get."""
        return SCALE[-1] * len(self.dimensions)

    def over(self, base: "Rubric") -> "Rubric":
        """Return the base rubric with this one's dimensions added, or put in place of those with the same id."""
        dimensions = {dimension.id: dimension for dimension in (*base.dimensions, *self.dimensions)}
        if len(dimensions) > MAX_DIMENSIONS:
            raise InputError(
                f"With the {len(base.dimensions)} that it extends, the rubric has {len(dimensions)} dimensions, over "
                f"the limit of {MAX_DIMENSIONS}. Remove some, or leave out `extends`."
            )
        aim = self.aim or base.aim
        # The built-in exchanges say nothing of how a judge reads another aim.
        known_turns = [*(base.known_turns if aim == base.aim else []), *self.known_turns]
        own = {"aim": aim, "known_pair": self.known_pair or base.known_pair, "known_turns": known_turns}
        return base.model_copy(update={**own, "dimensions": list(dimensions.values())})


@functools.cache
def default_rubric() -> Rubric:
    """Load the built-in rubric."""
    return read_packaged(__package__, "rubric.yaml").parse(Rubric)


def load_rubric(source: RubricLike, judge: Judge | None = None) -> Rubric:
    """Loads a rubric from a file or a dict, or the built-in one for None. Refuses one that this judge cannot use."""
    if source is None:
        return default_rubric()
    if isinstance(source, Mapping):
        documents = [Document(dict(source), "the rubric")]
    elif isinstance(source, str | os.PathLike):
        documents = read_documents(Path(source).expanduser())
    else:
        raise InputError(f"`rubric` must be a path or a dict, not {opening_of(source)}.")
    if len(documents) != 1:
        raise InputError(f"{source} holds {len(documents)} rubrics. Write one, with its `dimensions`.")
    rubric = documents[0].parse(Rubric)
    rubric = rubric.over(default_rubric()) if rubric.extends else rubric
    if judge and not judge.capabilities.grades_rubrics and not rubric.aim:
        raise InputError(
            f"{documents[0].where()}: the embedded judge reads only a rubric's `aim`, and this has none. "
            'Add one that completes "A good assistant ...", or use a hosted judge.'
        )
    return rubric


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
        """Add up one side's marks over both orders."""
        given = {name: [order.marks[side][name].mark for order in orders] for name in orders[0].marks[side]}
        means = {name: fmean(marks) for name, marks in given.items()}
        return cls(marks=means, total=sum(means.values()), strict=sum(map(min, given.values())))


class Verdict(Model):
    """The result on one pair of conversations."""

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
        """The result for `b`. An undecided pair has none: it is not a tie."""
        if not self.is_decided:
            return None
        return {"b": "win", "tie": "tie", "a": "loss", None: None}[self.winner]

    def without_marks(self, problem: str) -> "Verdict":
        """Return the verdict with its marks withdrawn, for this reason."""
        orders = [order.model_copy(update={"marks": {}}) for order in self.orders]
        return self.model_copy(update={"tallies": {}, "gaps": {}, "orders": orders, "problem": problem})


class Pair(Model):
    """One trial of each arm, on one scenario."""

    scenario: str
    repeat: int = 0
    verdict: Verdict
    findings: dict[Side, list[Detection]] = Field(default_factory=dict)


class Comparison(Attachment):
    """All the verdicts of one run."""

    NAME, FORMAT = ATTACHMENT, COMPARISON_FORMAT
    REMEDY = "Run the comparison again."

    run_id: str
    arms: dict[Side, str]
    judge: str
    rubric: Rubric
    warnings: list[str] = Field(default_factory=list)
    pairs: list[Pair]
    scores: list[Score]
    usage: list[Usage] = Field(default_factory=list)
    """What the judge used for the comparison and the findings."""
