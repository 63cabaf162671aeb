"""The comparison part of a report."""

from ..schema.results import Results
from .section import Section


def comparison_sections(results: Results) -> list[Section]:
    return []
