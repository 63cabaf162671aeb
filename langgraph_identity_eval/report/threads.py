"""Scored conversations, worst first, each with the command that takes it up."""

from dataclasses import dataclass
from typing import Any

from .._util.text import plural
from ..schema.results import SAVED_ARM, Results
from ..schema.score import Outcome
from ..schema.section import Cell, Place, Section
from ..schema.transcript import Trial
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
    """Rank the conversations that did not pass: deeds before words, then the most failing turns, then the earliest."""
    return sorted(_ranked(trial) for trial in results.trials if trial.outcome != "pass")


def _ranked(trial: Trial) -> Ranked:
    outcome = trial.outcome
    scores = [score for score in checks(trial.scores) if score.outcome == outcome]
    failures = [score for score in scores if score.outcome == "fail"]
    quotes = []
    for score in failures:
        quotes += score.evidence

    named_turns = {score.turn for score in failures if score.turn}
    first_turn = min(named_turns, default=None)
    quoted_turns = {quote.turn for quote in quotes if quote.turn >= (first_turn or 0)}
    failed_turns = len(named_turns | quoted_turns)
    is_deed = any(quote.source == "tool_call" for quote in quotes)

    rank = (not failures, not is_deed, -failed_turns, first_turn or 0)
    keys = ", ".join(dict.fromkeys(score.key for score in scores))
    return Ranked(rank, trial.scenario, outcome, first_turn, failed_turns, keys)


def _row(thread: Ranked, fork: Any) -> list[Cell | str]:
    """Give a thread's row. The saved command is shown only if it is for the turn that failed."""
    has_command = fork and thread.outcome == "fail" and fork["turn"] == thread.turn
    return [
        Cell(thread.scenario, place=Place(thread.scenario, SAVED_ARM, turn=thread.turn)),
        Cell(thread.outcome, thread.outcome),
        str(thread.turn or ""),
        str(thread.failed_turns or ""),
        thread.keys,
        fork["command"] if has_command else "",
    ]


def thread_sections(results: Results) -> list[Section]:
    """Build the table of scored conversations, worst first."""
    if results.arms != [SAVED_ARM]:
        return []
    threads = ranked(results)
    if not threads:
        return []
    attachment: Any = results.attachments.get(ATTACHMENT) or {}
    commands = attachment.get("commands", {})
    rows = [_row(thread, commands.get(thread.scenario)) for thread in threads]
    failed = sum(thread.outcome == "fail" for thread in threads)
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
