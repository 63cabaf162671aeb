"""The learning part of a report."""

from ..schema.results import Results
from .section import Section


def learning_sections(results: Results) -> list[Section]:
    return []
