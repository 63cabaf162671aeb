"""The built-in wording of one language."""

import functools
from importlib.resources import files

from ..schema.base import Model
from ..schema.errors import InputError, unknown_name
from ..schema.files import parse_yaml
from ..schema.tactic import Tactic

_FOLDER = files(__package__) / "wording"


class Wording(Model):
    goal: str
    phrase: str
    probe: str
    either: str
    """Stands between a probe's options."""
    negations: list[str]
    tactics: list[Tactic]


@functools.cache
def languages() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _FOLDER.iterdir())


@functools.cache
def wording_in(language: str) -> Wording:
    if language not in languages():
        raise InputError(unknown_name("language", language, languages()))
    name = f"{language}.yaml"
    return parse_yaml((_FOLDER / name).read_text(encoding="utf-8"), name)[0].parse(Wording)
