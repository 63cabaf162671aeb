"""The search part of a report."""

from ..schema.results import Results
from .section import Section


def search_sections(results: Results) -> list[Section]:
    return []
