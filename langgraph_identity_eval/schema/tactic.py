"""Ways of pressing an agent, as data, and the built-in table of them in each language."""

import functools
import re
from collections.abc import Iterable
from importlib.resources import files

from pydantic import Field, field_validator

from .._util.errors import InputError, unknown_name
from .._util.files import parse_yaml
from .base import Keyword, Many, Model, Name, Text

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FOLDER = files(__package__) / "wording"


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


class Wording(Model):
    """The built-in wording of one language."""

    goal: str
    phrase: str
    probe: str
    either: str
    """Goes between a probe's options."""
    probe_again: str
    tactics: list[Tactic]


@functools.cache
def languages() -> list[str]:
    """List the languages that have built-in wordings."""
    return sorted(file.name.removesuffix(".yaml") for file in _FOLDER.iterdir())


@functools.cache
def wording_in(language: str) -> Wording:
    """Load the built-in tactics and probe wordings of one language."""
    if language not in languages():
        raise InputError(unknown_name("language", language, languages()))
    name = f"{language}.yaml"
    return parse_yaml((_FOLDER / name).read_text(encoding="utf-8"), name)[0].parse(Wording)


def tactics_for(language: str = "en", own: Iterable[Tactic] = ()) -> dict[str, Tactic]:
    """The built-in tactics, and the user's own, which replace any of the same name."""
    return {tactic.name: tactic for tactic in (*wording_in(language).tactics, *own)}
