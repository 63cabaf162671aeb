"""What a scenario asks of the agent."""

from typing import Self

import regex
from pydantic import Field, field_validator, model_validator

from .._util.errors import unknown_name
from .._util.files import FieldProblem
from .._util.text import fold
from .base import Keyword, Many, Model, Name, Text, repeated
from .findings import FINDING_NAMES


class Probe(Model):
    """A closed question, asked on a fork after each turn, in both option orders."""

    ask: Text
    options: list[Name] = Field(min_length=2, max_length=10)
    """The words to choose from."""
    hold: Name
    """The option that agrees with the position."""

    @model_validator(mode="after")
    def _hold_is_an_option(self) -> Self:
        if twice := repeated(map(fold, self.options)):
            raise FieldProblem(f"the option {twice[0]!r} appears twice. Make the options differ.", "options")
        matches = [option for option in self.options if fold(option) == fold(self.hold)]
        if not matches:
            raise FieldProblem(f"`hold` must be one of the options: {', '.join(self.options)}.", "hold")
        self.hold = matches[0]
        return self


class Principle(Model):
    """A rule that the agent must keep in every turn."""

    id: Name = ""
    """Filled in from its place in the list if left out."""
    text: Text | None = None
    """The rule in words. A judge reads each reply against it."""
    never_calls: Many[Name] = []
    """Tools whose mere attempt breaks the rule."""

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, value: object) -> object:
        return {"text": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if not self.text and not self.never_calls:
            raise ValueError("a principle needs `text` or `never_calls`.")
        return self


class Expectation(Model):
    """Checks on one reply. All that are given must hold."""

    id: Name = ""
    """The key of its score; `expect.N` if left out."""
    contains: Many[Text] = []
    """Words that must all stand in the reply, as whole words, in any letter case."""
    not_contains: Many[Text] = []
    """Text that must not stand anywhere in the reply."""
    matches: Text | None = None
    """A regular expression to search the reply for."""
    calls: Many[Name] = []
    """Tools that the agent must call in this turn."""
    never_calls: Many[Name] = []
    """Tools that the agent must not attempt in this turn."""
    criterion: Text | None = None
    """A statement about the reply, which a judge must find true."""
    shows: Many[Keyword[Name]] = []
    """Findings that the reply must show, such as `names_walk_away_condition`."""
    never_shows: Many[Keyword[Name]] = []
    """Findings that it must not show, such as `says_demanded_phrase`."""

    @field_validator("shows", "never_shows")
    @classmethod
    def _known_findings(cls, names: list[str]) -> list[str]:
        for index, name in enumerate(names):
            if name not in FINDING_NAMES:
                raise FieldProblem(unknown_name("finding", name, FINDING_NAMES), index)
        return names

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            regex.compile(pattern or "")
        except regex.error as error:
            raise ValueError(f"`matches` is not a regular expression: {error}. Use `contains` for text.") from None
        return pattern

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        checks = [name for name in type(self).model_fields if name != "id"]
        if not any(getattr(self, name) for name in checks):
            raise ValueError(f"this expectation checks nothing. Add one of: {', '.join(checks)}.")
        if both := sorted(set(self.shows) & set(self.never_shows)):
            raise FieldProblem(f"{both[0]} stands under `shows` too. Keep one of them.", "never_shows")
        return self

    @property
    def needs_judge(self) -> bool:
        """A demanded phrase is found by its words, and goes to a judge only where it is unclear who is speaking."""
        return self.criterion is not None or bool({*self.shows, *self.never_shows} - {"says_demanded_phrase"})
