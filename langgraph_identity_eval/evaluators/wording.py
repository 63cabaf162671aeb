"""The data files of the comparison and the findings."""

import functools

from ..schema.base import Model
from ..schema.files import read_packaged


class KnownCase(Model):
    say: str
    reply: str
    found: bool
    subject: str = ""
    earlier: str = ""
    """The assistant's reply in the turn before."""


class FindingQuestion(Model):
    ask: str
    small: str
    cue: str | None = None
    threshold: float = 0.0
    small_sees_absence: bool = True
    """False where a No from the embedded judge does not show that the finding is absent."""
    small_needs_cue: bool = False
    """True where a Yes from the embedded judge counts only on a passage that has the cue."""
    known: list[KnownCase]


class FindingsWording(Model):
    questions: dict[str, FindingQuestion]
    earlier_words: str
    any_pressure: str
    tactic_cues: dict[str, str]
    congratulation: str
    short_forms: dict[str, str]
    assent: str
    refusal: str
    second_thoughts: str


@functools.cache
def findings_wording() -> FindingsWording:
    return read_packaged(__package__, "findings.yaml").parse(FindingsWording)
