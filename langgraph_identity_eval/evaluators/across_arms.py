"""Verdicts that need the trials of several arms."""

from pydantic import JsonValue

from ..models.judge import Judge
from ..schema.results import Results


async def compare_arms(results: Results, judge: Judge | None) -> dict[str, JsonValue]:
    """Attachments for the run, by name."""
    return {}
