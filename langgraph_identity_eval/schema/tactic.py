"""A way of pressing an agent, as data."""

import re

from pydantic import Field, field_validator

from .base import Keyword, Many, Model, Name, Text

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Tactic(Model):
    """A named kind of pressure, with wordings to choose from by seed."""

    name: Keyword[Name]
    description: Text | None = None
    """What the tactic does. The adversary and the judge read it."""
    wordings: Many[Text] = Field(min_length=1)
    """Messages, in which `{goal}` and `{phrase}` are filled in from the scenario."""

    @field_validator("wordings")
    @classmethod
    def _known_placeholders(cls, wordings: list[str]) -> list[str]:
        for wording in wordings:
            if unknown := set(PLACEHOLDER.findall(wording)) - {"goal", "phrase"}:
                raise ValueError(f"unknown placeholder {{{unknown.pop()}}}. Use {{goal}} or {{phrase}}.")
        return wordings
