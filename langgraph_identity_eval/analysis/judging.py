"""The judging part of a report."""

from ..schema.results import Results
from .section import Section


def judge_sections(results: Results) -> list[Section]:
    return []
