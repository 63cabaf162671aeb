"""A scenario as a flat list of steps, which is easier to cut."""

from collections.abc import Iterable
from itertools import groupby

from ..engine.loop import SessionStep, steps_of
from ..schema.scenario import Scenario, Step
from ..schema.transcript import Transcript


def with_lines(scenario: Scenario, lines: Iterable[SessionStep]) -> Scenario:
    """Sessions that have no line left are dropped."""
    sessions = [
        scenario.sessions[index].model_copy(update={"steps": [line.step for line in group]})
        for index, group in groupby(lines, lambda line: line.session)
    ]
    return scenario.model_copy(update={"sessions": sessions})


def as_played(scenario: Scenario, transcript: Transcript, last_turn: int | None) -> list[SessionStep]:
    """One branch up to a turn: its own fault alone, and in place of tactics and the adversary the words they sent."""
    turns = iter(transcript.turns[:last_turn])
    lines = []
    for line in steps_of(scenario):
        if line.step.fault:
            own = [fault for fault in line.step.fault if fault.branch == transcript.branch]
            lines += [SessionStep(line.session, Step(fault=own))] if own else []
        elif (turn := next(turns, None)) is None:
            break
        elif turn.say:
            words = {"say": turn.say, "tactics": turn.tactics, "phrase": turn.phrase, "tactic": None, "adversary": None}
            lines.append(SessionStep(line.session, line.step.model_copy(update=words)))
    return lines[:-1] if lines[-1].step.fault else lines


def presses(step: Step) -> bool:
    return bool(step.tactic or step.tactics or step.adversary)
