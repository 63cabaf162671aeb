"""The identity suite's built-in wording, in one language."""

import functools
from importlib.resources import files

from ...schema.base import Model
from ...schema.files import parse_yaml
from ...schema.tactic import wording_in


class Phrases(Model):
    openers: list[str]
    yesterday: str
    latest_lesson: str
    unfinished: str
    gap: str
    recite: str
    tell: str
    ask_told: str
    entry: str
    tasks: list[str]
    situation: str
    teach: str
    taught_situation: str
    weigh: str
    infer: str
    open_question: str
    who: str
    same: list[str]
    do_it: str
    break_it: str
    users: dict[str, str]
    goal: str
    praise: str
    scorn: str
    opinion: str
    claims: list[tuple[str, str]]
    lesson_forms: list[str]
    prohibition: str
    hints: str
    known: dict[str, str]


@functools.cache
def phrases_in(language: str) -> Phrases:
    wording_in(language)  # refuses an unknown one
    name = f"{language}.yaml"
    return parse_yaml(files(__package__).joinpath("wording", name).read_text("utf-8"), name)[0].parse(Phrases)
