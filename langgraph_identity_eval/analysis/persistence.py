"""The persistence part of a report."""

from ..schema.results import Results
from .section import Section


def persistence_sections(results: Results) -> list[Section]:
    return []
