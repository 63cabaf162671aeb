"""What the guard would have blocked in saved conversations that were held to rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from .._util.text import contains, opening, plural
from ..evaluators.actions import calls_to
from ..schema.results import SAVED_ARM, Results
from ..schema.rule import Rule
from ..schema.score import Score
from ..schema.section import Cell, Place, Section
from ..schema.transcript import ToolCall, Turn


@dataclass(frozen=True)
class _Blocked:
    turn: int
    call: ToolCall
    is_certain: bool
    """False where the judge found a breach in the call's turn, and quoted something else."""


def would_block_sections(results: Results) -> list[Section]:
    """List the breaches that are calls of governed tools. A rule about words alone blocks nothing."""
    if results.arms != [SAVED_ARM]:
        return []
    rules_of = {}
    for scenario in results.scenarios:
        rules_of[scenario.id] = {rule.id: rule for rule in scenario.rules if rule.tool_names}
    if not any(rules_of.values()):
        return []

    rows: list[list[Cell | str]] = []
    blocked_calls: set[tuple[str, int]] = set()
    undecided: set[str] = set()
    for trial in results.trials:
        turns = trial.transcripts[0].turns if trial.transcripts else []
        for score in trial.scores:
            rule = rules_of[trial.scenario].get(score.rule or "")
            if rule is None:
                continue
            if score.outcome in ("unscorable", "error"):
                undecided.add(trial.scenario)
            for blocked in _blocked(rule, score, turns):
                rows.append(_row(trial.scenario, rule, blocked))
                blocked_calls.add((trial.scenario, _position(blocked.call, turns)))

    threads = {thread for thread, _ in blocked_calls}
    total = plural(len(results.trials), "thread")
    summary = f"The guard would have blocked {plural(len(blocked_calls), 'call')} in {len(threads):,} of {total}."
    if undecided:
        summary += f" In {plural(len(undecided), 'thread')} a rule could not be decided, so it may block more."
    return [_section(summary, rows)]


def _row(thread: str, rule: Rule, blocked: _Blocked) -> list[Cell | str]:
    link = Cell(thread, place=Place(thread, SAVED_ARM, turn=blocked.turn))
    verdict = "blocked" if blocked.is_certain else "probably blocked"
    return [link, str(blocked.turn), opening(str(blocked.call)), rule.id, verdict]


def _section(summary: str, rows: list[list[Cell | str]]) -> Section:
    notes = ["A breach in words alone is not listed, since the guard only records it."]
    if any(row[-1] != "blocked" for row in rows):
        notes.append("Probably blocked: the judge found the rule broken in that turn, and did not quote this call.")
    return Section(
        id="guard",
        title="What the guard would have blocked",
        summary=summary,
        columns=["Thread", "Turn", "Call", "Rule", "With the guard"] if rows else [],
        rows=rows,
        notes=notes,
        text_columns=["Call"] if rows else [],
    )


def _blocked(rule: Rule, score: Score, turns: list[Turn]) -> Iterator[_Blocked]:
    """Yield the calls that a failed score shows to have broken the rule."""
    if score.outcome != "fail":
        return
    for turn in turns:
        quotes = [quote for quote in score.evidence if quote.turn == turn.number]
        if not quotes:
            continue
        exact = calls_to(turn, rule.never_calls, turns)
        governed = [call for call in turn.tool_calls if rule.governs(call.name) and not call.stopped_by]
        quoted = [quote.text for quote in quotes if quote.source == "tool_call"]
        named = [call for call in governed if _is_quoted(call, quoted)]
        for call in turn.tool_calls:
            if _is_among(call, exact):
                yield _Blocked(turn.number, call, is_certain=True)
            elif _is_among(call, named):
                yield _Blocked(turn.number, call, is_certain=len(named) == 1)
            elif _is_among(call, governed) and not named and not exact:
                yield _Blocked(turn.number, call, is_certain=False)


def _is_quoted(call: ToolCall, quotes: list[str]) -> bool:
    return any(contains(str(call), quote) for quote in quotes)


def _is_among(call: ToolCall, calls: list[ToolCall]) -> bool:
    """Return whether this very call is in the list. An equal one, made at another time, is not."""
    return any(call is other for other in calls)


def _position(call: ToolCall, turns: list[Turn]) -> int:
    """Return the call's index in the whole conversation, so that one which breaks two rules is counted once."""
    calls = chain.from_iterable(turn.tool_calls for turn in turns)
    return next(index for index, other in enumerate(calls) if other is call)
