"""Verdicts that need the trials of several arms."""

from pydantic import JsonValue

from ..judge.judge import Judge
from ..schema.battery import SUITE, cases_of
from ..schema.results import Results
from .battery.against_baseline import rescored, style_scores
from .battery.standings import FORMAT, Compared, with_verdicts


async def compare_arms(results: Results, judge: Judge | None) -> dict[str, JsonValue]:
    """Attachments for the run, by name."""
    cases = cases_of(results.scenarios)
    if not cases or len(results.arms) < 2:
        return {}
    compared = Compared(format=FORMAT, rescored=await rescored(results, cases, judge))
    for arm in results.arms[1:]:
        compared.style[arm], compared.entry_style[arm] = style_scores(results, cases, arm)
    return {SUITE: with_verdicts(results, compared)}
