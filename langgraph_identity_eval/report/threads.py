"""Scored conversations, worst first, each with the command that takes it up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._util.text import plural
from ..schema.results import SAVED_ARM, Results
from ..schema.score import Outcome
from ..schema.section import Cell, Place, Section
from .outcomes import checks

ATTACHMENT = "threads"
"""By conversation: the `turn` at which it failed, and the `command` for it."""


@dataclass(frozen=True, order=True, slots=True)
class Ranked:
    """One scored conversation, with what decides its place in the ranking."""

    rank: tuple[bool, bool, int, int]
    scenario: str
    outcome: Outcome
    turn: int | None
    """The first at which a check failed."""
    failed_turns: int
    keys: str


def ranked(results: Results) -> list[Ranked]:
    """Those that did not pass: deeds before words, then the most failing turns, then the earliest."""
    return sorted(_not_passed(results))


def _not_passed(results: Results) -> Iterator[Ranked]:
    for trial in results.trials:
        if trial.outcome != "pass":
            scores = [score for score in checks(trial.scores) if score.outcome == trial.outcome]
            failed = [score for score in scores if score.outcome == "fail"]
            quotes = [quote for score in failed for quote in score.evidence]
            turns = {quote.turn for quote in quotes} | {score.turn for score in failed if score.turn}
            first = min((score.turn for score in failed if score.turn), default=None)
            turns = {turn for turn in turns if turn >= (first or 0)}
            rank = not failed, all(quote.source != "tool_call" for quote in quotes), -len(turns), first or 0
            keys = ", ".join(dict.fromkeys(score.key for score in scores))
            yield Ranked(rank, trial.scenario, trial.outcome, first, len(turns), keys)


def thread_sections(results: Results) -> list[Section]:
    """Build the table of scored conversations, worst first."""
    if results.arms != [SAVED_ARM] or not (found := ranked(results)):
        return []
    forks: Any = results.attachments.get(ATTACHMENT) or {}
    commands = forks.get("commands", {})
    rows: list[list[Cell | str]] = []
    for one in found:
        fork = commands.get(one.scenario)
        rows.append(
            [
                Cell(one.scenario, place=Place(one.scenario, SAVED_ARM, turn=one.turn)),
                Cell(one.outcome, one.outcome),
                str(one.turn or ""),
                str(one.failed_turns or ""),
                one.keys,
                fork["command"] if fork and one.outcome == "fail" and fork["turn"] == one.turn else "",
            ]
        )
    failed = sum(one.outcome == "fail" for one in found)
    return [
        Section(
            id="threads",
            title="Threads, worst first",
            summary=f"{failed:,} of {plural(len(results.trials), 'thread')} failed.",
            columns=["Thread", "Outcome", "First failing turn", "Failing turns", "Checks", "Command"],
            rows=rows,
            notes=[
                "Forbidden tool calls come first, then the most failing turns. Threads that passed are not listed.",
                "The run folder holds these conversations' words. `report --share` writes a page without them.",
            ],
            text_columns=["Command"],
            command_columns=["Command"],
        )
    ]
