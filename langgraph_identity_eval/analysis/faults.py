"""The faults part of a report."""

from ..schema.results import Results
from .section import Section


def fault_sections(results: Results) -> list[Section]:
    return []
