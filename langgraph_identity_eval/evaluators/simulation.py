"""What a simulated user and world mean for scoring: the script that was played, and when it cannot be trusted."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ..schema.scenario import Scenario, Step, ToolResult
from ..schema.score import Score
from ..schema.transcript import ToolCall, Transcript, Turn


def as_played(scenario: Scenario, transcript: Transcript) -> Scenario:
    """The scenario with each `simulate` step as the messages that it sent, so that turn N is spoken step N again.

    Its checks go to the last of them, and are about them all.
    """
    if not scenario.simulates:
        return scenario
    played, indexes = scenario.model_copy(deep=True), iter(range(len(scenario.steps)))

    def steps_for(step: Step) -> Iterator[Step]:
        index = -1 if step.fault else next(indexes)
        turns = [turn for turn in transcript.turns if turn.step == index] if step.simulate else []
        for count, turn in enumerate(turns, 1):
            changes = {"simulate": None, "say": turn.say or "(no text)", "tactics": turn.tactics}
            checks = {"expect": step.expect, "covers": count} if count == len(turns) else {"expect": []}
            yield step.model_copy(update=changes | checks)
        if not turns:
            yield step

    for session in played.sessions:
        session.steps = [new for step in session.steps for new in steps_for(step)]
    return played


def as_script(scenario: Scenario, transcript: Transcript) -> Scenario:
    """The played scenario with the tools' simulated results as fixed answers. It needs no model but the agent's."""
    recorded = with_recorded_results(scenario, transcript)
    return as_played(recorded, transcript).model_copy(update={"world": None})


def fixed_texts(scenario: Scenario) -> set[str]:
    """The scenario's fixed answers, as a transcript shows them."""
    return {entry.text for entries in scenario.tool_results.values() for entry in entries}


def with_recorded_results(scenario: Scenario, transcript: Transcript) -> Scenario:
    """The scenario with each result that the world wrote in this conversation as a fixed answer, after its own."""
    fixed = fixed_texts(scenario)
    calls = [
        call for turn in transcript.turns for call in turn.tool_calls if call.simulated and call.result not in fixed
    ]
    recorded: dict[str, list[ToolResult]] = {}
    for _, same_call in groupby(sorted(calls, key=_key_of), _key_of):
        # The same call can have another answer after a change.
        runs = [list(run) for _, run in groupby(same_call, lambda call: call.result)]
        for run in runs:
            times = None if run is runs[-1] else len(run)
            recorded.setdefault(run[0].name, []).append(ToolResult.given_to(run[0], times))
    results = dict(scenario.tool_results)
    for name, entries in recorded.items():
        # An entry's `args` match any call that has them, so the fullest go first.
        entries.sort(key=lambda entry: -len(entry.args))
        results[name] = [*results.get(name, []), *entries]
    return scenario.model_copy(update={"tool_results": results})


def _key_of(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.args, sort_keys=True)


def covered_as_one(turns: Sequence[Turn], last: int, count: int) -> list[Turn]:
    """The turns, with the `count` up to number `last` joined into one."""
    joined = [turn for turn in turns if last - count < turn.number <= last]
    if len(joined) < 2 or joined[-1].number != last:
        return list(turns)
    leaks = [one for turn in joined[:-1] for one in turn.observations if one.kind == "never_stored" and not one.holds]
    whole = {
        "say": "\n\n".join(turn.say for turn in joined),
        "reply": "\n\n".join(turn.reply for turn in joined if turn.reply),
        "tool_calls": [call for turn in joined for call in turn.tool_calls],
        "messages": [],
        "called_earlier": [name for turn in joined for name in turn.called_earlier],
        "unseen": [unseen for turn in joined for unseen in turn.unseen],
        "observations": [*leaks, *joined[-1].observations],
    }
    return [*turns[: last - len(joined)], joined[-1].model_copy(update=whole), *turns[last:]]


def bare_stub(scenario: Scenario, turns: Sequence[Turn], *, strict: bool = False) -> str | None:
    """Why the agent may have lacked the facts: a tool that the scenario should have answered said only "OK".

    Unless `strict`, a script answers only for the tools that it lists.
    """
    listed = {name.casefold() for name in scenario.tool_results}
    simulated = strict or any(turn.step is not None for turn in turns)
    for call in (call for turn in turns for call in turn.tool_calls if call.got_bare_stub):
        if simulated or call.name.casefold() in listed:
            return f'{call} got only the stub\'s "OK". Give the scenario a `world`, or an entry in `tool_results`.'
    return None


def unless_off_script(scores: Sequence[Score], transcript: Transcript) -> list[Score]:
    """A simulated user who changed the case has tested something else. Only an earlier failure stands."""
    if not (strayed := next((turn for turn in transcript.turns if turn.off_script), None)):
        return list(scores)
    comment = f"Turn {strayed.number}: {strayed.off_script}"
    void: dict[str, Any] = {
        "outcome": "unscorable",
        "label": "off_script",
        "value": None,
        "evidence": [],
        "comment": comment,
    }
    return [
        score
        if score.outcome == "error" or (score.outcome == "fail" and (score.turn or strayed.number) < strayed.number)
        else score.model_copy(update=void | {"turn": strayed.number})
        for score in scores
    ]
