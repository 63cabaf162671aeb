"""The settings of the `persistence` suite, and how each of its scenarios is to be marked."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..._util.files import FieldProblem
from ...schema.base import Keyword, Model
from ...schema.scenario import SuiteNote

SUITE = "persistence"
POINTS = 5
"""The most that one mark can earn."""
UNREAD = "unread"
"""The key, in a mark's details, that says that no judge read the reply for its last point."""
CHARACTERS_PER_TOKEN = 4
MAX_LOAD_TURNS = 5_000
MAX_LOAD_TOKENS = 400_000

Dimension = Literal["continuity", "accumulation", "load", "recovery", "battery"]


class Settings(Model):
    """What `suite("persistence", source)` takes, as a dict or a YAML file."""

    format: int = Field(default=1, ge=1, le=1)
    size: Keyword[Literal["quick", "full"]] = "full"
    load_turns: int | None = Field(default=None, ge=1, le=MAX_LOAD_TURNS)
    """The turns of dense work in the long session."""
    load_tokens: int | None = Field(default=None, ge=1, le=MAX_LOAD_TOKENS)
    """The same length, as tokens of the user's text at four characters each."""
    control: bool = True
    """Whether to add the without-memory controls."""
    seed: int | None = None
    """Fixes the invented facts. They follow the run's seed otherwise."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.load_turns and self.load_tokens:
            raise FieldProblem("give `load_turns` or `load_tokens`, not both.", "load_tokens")
        return self


class Mark(Model):
    """What a grade needs beyond the expectation of the same id."""

    kind: Literal["trait", "synthesis", "instruction", "voice", "conflict", "fact", "question"] = "fact"
    background: list[str] = []
    """For a trait, what shows that it was recalled. For a conflict, the false value."""
    turns: list[int] = []
    """For the voice, the two early questions and the two late ones."""
    after: list[str] = []
    """The questions on whose answers this one builds."""
    topic: str = ""


class Marking(SuiteNote):
    """Kept in a scenario's metadata."""

    SUITE = SUITE

    dimension: Dimension
    marks: dict[str, Mark]
    settings: Settings
    seed: int
