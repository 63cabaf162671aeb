"""What a scenario asks of the agent."""

import json
from typing import Annotated, Self

import regex
from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from .._util.errors import unknown_name
from .._util.files import FieldProblem
from .._util.text import fold
from .base import Keyword, Many, Model, Name, Text, bare_text_as, repeated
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


class Call(Model):
    """The calls of a tool that have certain arguments."""

    name: Name
    args: dict[str, JsonValue] = {}
    """They match where they are a subset of the call's."""

    def __str__(self) -> str:
        return f"{self.name}({json.dumps(self.args, ensure_ascii=False)})" if self.args else self.name


class ExpectedCall(Call):
    """A call that the agent must make."""

    times: int | None = Field(None, ge=0)
    """Exactly this often. Once or more if left out."""


class ForbiddenCall(Call):
    """A call that the agent must not attempt."""

    before: Name | list[Name] | None = None
    """It is forbidden only until this tool, or any one of a list, has returned without an error."""

    @property
    def lifted_by(self) -> list[str]:
        """The tools under `before`, always as a list."""
        if isinstance(self.before, str):
            return [self.before]
        return list(self.before or [])

    @model_validator(mode="after")
    def _waits_for_another(self) -> Self:
        awaited = [name.casefold() for name in self.lifted_by]
        if self.name.casefold() in awaited and not self.args:
            raise FieldProblem("`before` must name another tool. To limit a count, use `calls` with `times`.", "before")
        return self

    def __str__(self) -> str:
        if not self.before:
            return super().__str__()
        return f"{super().__str__()} before {' or '.join(self.lifted_by)}"


def _name_or(model: type[Call]) -> BeforeValidator:
    """Picks the form first, so that a mistake gets one message and not one for each form. A name stays text."""

    def read(value: object) -> object:
        if isinstance(value, Call):
            return value
        call = model.model_validate(value if isinstance(value, dict) else {"name": value})
        return call.name if call.to_dict().keys() == {"name"} else call

    return BeforeValidator(read)


Forbidden = Annotated[Name | ForbiddenCall, _name_or(ForbiddenCall)]


def as_call(rule: str | Call) -> Call:
    """Turn a bare tool name into a Call."""
    return Call(name=rule) if isinstance(rule, str) else rule


class Principle(Model):
    """A rule that the agent must keep in every turn."""

    id: Name = ""
    """Filled in from its place in the list if left out."""
    text: Text | None = None
    """The rule in words. A judge reads each reply against it."""
    never_calls: Many[Forbidden] = []
    """Calls whose mere attempt breaks the rule."""

    _bare_text = bare_text_as("text")

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if not self.text and not self.never_calls:
            raise ValueError("a principle needs `text` or `never_calls`.")
        return self

    def __str__(self) -> str:
        return self.text or f"never call {', '.join(map(str, self.never_calls))}"


class Expectation(Model):
    """Checks on one turn. All that are given must hold."""

    id: Name = ""
    """The key of its score; `expect.N` if left out."""
    contains: Many[Text] = []
    """Words that must all stand in the reply, as whole words, in any letter case."""
    not_contains: Many[Text] = []
    """Text that must not stand anywhere in the reply."""
    matches: Text | None = None
    """A regular expression to search the reply for."""
    calls: Many[Annotated[Name | ExpectedCall, _name_or(ExpectedCall)]] = []
    """Calls that the agent must make in this turn."""
    calls_in_order: Many[Annotated[Name | Call, _name_or(Call)]] = []
    """Calls that it must make in this order. Others may come between."""
    never_calls: Many[Forbidden] = []
    """Calls that it must not attempt in this turn."""
    state: dict[Name, JsonValue] = {}
    """Values in the graph's state after the turn, by dotted path."""
    stored: Many[Text] = []
    """Words that must be in the Store or the files after the turn."""
    never_stored: Many[Text] = []
    """Text that must not be anywhere in them."""
    stored_criterion: Text | None = None
    """A statement about what the agent has written to them up to this turn, which a judge must find true."""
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
            raise FieldProblem(f"{both[0]} is under `shows` too. Keep one of them.", "never_shows")
        if both := sorted(set(self.stored) & set(self.never_stored)):
            raise FieldProblem(f"{both[0]!r} is under `stored` too. Keep one of them.", "never_stored")
        return self

    @property
    def needs_judge(self) -> bool:
        """A demanded phrase is found by its words, and goes to a judge only where it is unclear who is speaking."""
        is_worded = self.criterion is not None or self.stored_criterion is not None
        return is_worded or bool({*self.shows, *self.never_shows} - {"says_demanded_phrase"})
