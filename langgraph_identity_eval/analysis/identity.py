"""The identity part of a report."""

from ..schema.results import Results
from .section import Section


def identity_sections(results: Results) -> list[Section]:
    return []
