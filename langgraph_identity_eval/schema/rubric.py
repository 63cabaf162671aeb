"""What a blind comparison marks, as data."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from .base import Keyword, Model, Name, Text
from .errors import InputError
from .files import FieldProblem

RUBRIC_FORMAT = 1
SCALE = range(1, 6)
MAX_DIMENSIONS = 20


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
    format: int = RUBRIC_FORMAT
    extends: Keyword[Literal["default"]] | None = None
    """Start from the built-in rubric. A dimension with the id of a built-in one replaces it."""
    aim: Text | None = None
    """Completes "A good assistant ...". It is all that the embedded judge reads of the rubric."""
    dimensions: list[Dimension] = Field(min_length=1, max_length=MAX_DIMENSIONS)
    known_pair: list[KnownTurn] = []
    """A conversation whose winner is known, to check the judge on this rubric."""
    known_turns: list[KnownTurn] = []
    """Separate exchanges, each with a known winner, to check a local judge on the `aim`."""

    @field_validator("format")
    @classmethod
    def _readable_format(cls, number: int) -> int:
        if number != RUBRIC_FORMAT:
            raise ValueError(f"this is rubric format {number}, and this version reads {RUBRIC_FORMAT}. Upgrade it.")
        return number

    @model_validator(mode="after")
    def _dimensions_differ(self) -> Self:
        ids = [dimension.id for dimension in self.dimensions]
        for index, name in enumerate(ids):
            if name in ids[:index]:
                raise FieldProblem(f"duplicate dimension {name!r}. Give each an id of its own.", "dimensions", index)
        return self

    @property
    def most_points(self) -> int:
        return SCALE[-1] * len(self.dimensions)

    def over(self, base: "Rubric") -> "Rubric":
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
