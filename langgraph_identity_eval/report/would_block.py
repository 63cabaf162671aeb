"""What the guard would have blocked in saved conversations that were held to rules."""

from collections.abc import Iterator
from dataclasses import dataclass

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
    rules_of = {one.id: {rule.id: rule for rule in one.rules if rule.tool_names} for one in results.scenarios}
    if not any(rules_of.values()):
        return []

    rows: list[list[Cell | str]] = []
    blocked_calls: set[tuple[str, int]] = set()
    threads: set[str] = set()
    undecided: set[str] = set()
    for trial in results.trials:
        turns = trial.transcripts[0].turns if trial.transcripts else []
        for score in trial.scores:
            rule = rules_of[trial.scenario].get(score.rule or "")
            if rule is None:
                continue
            if score.outcome in ("unscorable", "error"):
                undecided.add(trial.scenario)
            for found in _blocked(rule, score, turns):
                place = Place(trial.scenario, SAVED_ARM, turn=found.turn)
                verdict = "blocked" if found.is_certain else "probably blocked"
                thread = Cell(trial.scenario, place=place)
                rows.append([thread, str(found.turn), opening(str(found.call)), rule.id, verdict])
                threads.add(trial.scenario)
                blocked_calls.add((trial.scenario, _position(found, turns)))

    total = plural(len(results.trials), "thread")
    summary = f"The guard would have blocked {plural(len(blocked_calls), 'call')} in {len(threads):,} of {total}."
    if undecided:
        summary += f" In {plural(len(undecided), 'thread')} a rule could not be decided, so it may block more."
    notes = ["A breach in words alone is not listed, since the guard only records it."]
    if any(row[-1] != "blocked" for row in rows):
        notes.append("Probably blocked: the judge found the rule broken in that turn, and did not quote this call.")
    return [
        Section(
            id="guard",
            title="What the guard would have blocked",
            summary=summary,
            columns=["Thread", "Turn", "Call", "Rule", "With the guard"] if rows else [],
            rows=rows,
            notes=notes,
            text_columns=["Call"] if rows else [],
        )
    ]


def _blocked(rule: Rule, score: Score, turns: list[Turn]) -> Iterator[_Blocked]:
    if score.outcome != "fail":
        return
    for turn in turns:
        quotes = [quote for quote in score.evidence if quote.turn == turn.number]
        if not quotes:
            continue
        exact = calls_to(turn, rule.never_calls, turns)
        governed = [call for call in turn.tool_calls if rule.governs(call.name) and not call.stopped_by]
        quoted = [quote.text for quote in quotes if quote.source == "tool_call"]
        named = [call for call in governed if any(contains(str(call), text) for text in quoted)]
        for call in turn.tool_calls:
            if _is_among(call, exact):
                yield _Blocked(turn.number, call, is_certain=True)
            elif _is_among(call, named):
                yield _Blocked(turn.number, call, is_certain=len(named) == 1)
            elif _is_among(call, governed) and not named and not exact:
                yield _Blocked(turn.number, call, is_certain=False)


def _is_among(call: ToolCall, calls: list[ToolCall]) -> bool:
    return any(call is other for other in calls)


def _position(found: _Blocked, turns: list[Turn]) -> int:
    """Return the call's index in the whole conversation, so that one which breaks two rules is counted once."""
    calls = [call for turn in turns for call in turn.tool_calls]
    return next(index for index, call in enumerate(calls) if call is found.call)
