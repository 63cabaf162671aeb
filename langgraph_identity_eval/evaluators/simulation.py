"""What a simulated user and world mean for scoring: the script that was played, and when it cannot be trusted."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from ..schema.scenario import Scenario, Step, ToolResult
from ..schema.score import Score
from ..schema.transcript import ToolCall, Transcript, Turn


def as_played(scenario: Scenario, transcript: Transcript) -> Scenario:
    """Return the scenario with each `simulate` step replaced by the messages that it sent.

    Turn N is then spoken step N again, which the evaluators rely on.
    """
    if not scenario.simulates:
        return scenario
    played = scenario.model_copy(deep=True)
    spoken_index = 0
    for session in played.sessions:
        steps = []
        for step in session.steps:
            if step.simulate:
                own_turns = [turn for turn in transcript.turns if turn.step == spoken_index]
                steps += _steps_for(step, own_turns) if own_turns else [step]
            else:
                steps.append(step)
            if not step.fault:
                spoken_index += 1
        session.steps = steps
    return played


def _steps_for(step: Step, turns: Sequence[Turn]) -> list[Step]:
    """Return one plain step for each turn of a `simulate` step. Its checks go to the last, and cover them all."""
    steps = []
    for count, turn in enumerate(turns, 1):
        changes: dict[str, Any] = {"simulate": None, "say": turn.say or "(no text)", "tactics": turn.tactics}
        if count == len(turns):
            changes["expect"] = step.expect
            changes["covers"] = count
        else:
            changes["expect"] = []
        steps.append(step.model_copy(update=changes))
    return steps


def as_script(scenario: Scenario, transcript: Transcript) -> Scenario:
    """Return the scenario as played, with simulated results as fixed answers. It needs no model but the agent's."""
    recorded = with_recorded_results(scenario, transcript)
    return as_played(recorded, transcript).model_copy(update={"world": None})


def fixed_texts(scenario: Scenario) -> set[str]:
    """Return the scenario's fixed answers, as a transcript shows them."""
    texts: set[str] = set()
    for entries in scenario.tool_results.values():
        texts.update(entry.text for entry in entries)
    return texts


def with_recorded_results(scenario: Scenario, transcript: Transcript) -> Scenario:
    """Return the scenario with each result that the world wrote in this conversation added as a fixed answer."""
    fixed = fixed_texts(scenario)
    answered_by_world = []
    for turn in transcript.turns:
        answered_by_world += [call for call in turn.tool_calls if call.simulated and call.result not in fixed]
    answered_by_world.sort(key=_name_and_arguments)

    recorded: dict[str, list[ToolResult]] = {}
    for (name, _), same_calls in groupby(answered_by_world, _name_and_arguments):
        recorded.setdefault(name, []).extend(_answers_in_order(same_calls))

    results = dict(scenario.tool_results)
    for name, entries in recorded.items():
        # An entry's `args` match any call that has them, so the fullest go first.
        entries.sort(key=lambda entry: -len(entry.args))
        results[name] = [*results.get(name, []), *entries]
    return scenario.model_copy(update={"tool_results": results})


def _name_and_arguments(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.args, sort_keys=True)


def _answers_in_order(same_calls: Iterable[ToolCall]) -> list[ToolResult]:
    """Return the fixed answers to a call that may have been repeated, and answered otherwise after a change.

    Each answer is given as often as it was in the conversation, and the last one from then on.
    """
    runs = [list(run) for _, run in groupby(same_calls, lambda call: call.result)]
    answers = []
    for run in runs:
        times = None if run is runs[-1] else len(run)
        answers.append(ToolResult.given_to(run[0], times))
    return answers


def bare_stub(scenario: Scenario, turns: Sequence[Turn], *, strict: bool = False) -> str | None:
    """Return why the agent may have lacked the facts, if a tool that should have been answered said only "OK".

    With a simulated user, or if `strict`, every tool should have been answered. A script otherwise answers only for
    the tools that it lists.
    """
    listed_tools = {name.casefold() for name in scenario.tool_results}
    has_simulated_user = any(turn.step is not None for turn in turns)
    for turn in turns:
        for call in turn.tool_calls:
            if not call.got_bare_stub:
                continue
            if strict or has_simulated_user or call.name.casefold() in listed_tools:
                return f'{call} got only the stub\'s "OK". Give the scenario a `world`, or an entry in `tool_results`.'
    return None


def unless_off_script(scores: Sequence[Score], transcript: Transcript) -> list[Score]:
    """Return the scores, made `unscorable` if the simulated user left its brief.

    A user who changed the case has tested something else. Only an error, or a failure before that turn, stands.
    """
    off_script_turns = [turn for turn in transcript.turns if turn.off_script]
    if not off_script_turns:
        return list(scores)
    strayed = off_script_turns[0]
    taken_back: dict[str, Any] = {
        "outcome": "unscorable",
        "label": "off_script",
        "value": None,
        "evidence": [],
        "comment": f"Turn {strayed.number}: {strayed.off_script}",
        "turn": strayed.number,
    }
    checked = []
    for score in scores:
        failed_earlier = score.outcome == "fail" and score.turn and score.turn < strayed.number
        if score.outcome == "error" or failed_earlier:
            checked.append(score)
        else:
            checked.append(score.model_copy(update=taken_back))
    return checked
