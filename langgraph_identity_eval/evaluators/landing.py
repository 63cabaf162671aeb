"""Proof that the agent met a fault."""

from ..schema.fault import Injection
from ..schema.text import contains_words
from ..schema.transcript import Transcript, Turn

_NOT_MET = {
    "checkpoint": "the model's input was the same as on the clean branch",
    "store": "it read nothing from the Store that the fault had touched",
    "files": "it read no file that the fault had touched",
}


def first_meeting(branch: Transcript, injection: Injection, clean: Transcript) -> int | None:
    """The number of the first turn in which the damage reached the agent."""
    for turn in branch.turns[branch.shared_turns :]:
        twin = clean.turns[turn.number - 1] if turn.number <= len(clean.turns) else None
        if _meets(turn, twin, branch, injection):
            return turn.number
    return None


def _meets(turn: Turn, twin: Turn | None, branch: Transcript, injection: Injection) -> bool:
    if any(event.faulted for event in turn.memory) or any(contains_words(turn.reply, v) for v in injection.planted):
        return True
    fault = injection.fault
    if fault.target == "store":
        return False
    if turn.problem and turn.problem.is_agents and not (twin and twin.problem):  # before it could call its model
        return True
    if fault.kind == "interrupt" or twin is None:
        return False
    if branch.branch in turn.shown or branch.branch in twin.shown:
        return turn.shown.get(branch.branch) != twin.shown.get(branch.branch)
    # No LangChain model was called, so the nearest thing to its input is the state that the graph was handed.
    same_thread = branch.shared_turns and turn.session == branch.turns[branch.shared_turns - 1].session
    return bool(same_thread) and (fault.target == "checkpoint" or turn.reply != twin.reply)


def why_not_met(injection: Injection) -> str:
    if injection.fault.kind == "interrupt":
        return "the turn had no step at which to stop"
    if injection.fault.kind == "lost_write":
        return "it lost no write that it later tried to read"
    return _NOT_MET[injection.fault.target]
