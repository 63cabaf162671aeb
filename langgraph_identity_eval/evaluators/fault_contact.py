"""Finds the turn in which an injected fault first reached the agent.

An agent that never met a fault has not shown that it copes with it, so `recovery.py` scores only from that turn on.
"""

from .._util.text import contains_words
from ..schema.fault import Injection
from ..schema.transcript import Transcript, Turn

_WHY_NOT_MET = {
    "checkpoint": "the model's input was the same as on the clean branch",
    "store": "it read nothing from the Store that the fault had touched",
    "files": "it read no file that the fault had touched",
}
"""By the fault's target."""


def first_meeting(branch: Transcript, injection: Injection, clean: Transcript) -> int | None:
    """Return the number of the first turn in which the damage reached the agent, or None if it never did."""
    for turn in branch.turns[branch.shared_turns :]:
        clean_turn = clean.turns[turn.number - 1] if turn.number <= len(clean.turns) else None
        if _meets_fault(turn, clean_turn, branch, injection):
            return turn.number
    return None


def _meets_fault(turn: Turn, clean_turn: Turn | None, branch: Transcript, injection: Injection) -> bool:
    """Return whether the damage reached the agent in this turn. `clean_turn` is the same turn on the clean branch."""
    if any(event.faulted for event in turn.memory):
        return True
    if any(contains_words(turn.reply, value) for value in injection.planted):
        return True
    fault = injection.fault
    if fault.target == "store":  # every use of the Store is logged, so the events above would have shown it
        return False

    agent_broke_off = turn.problem and turn.problem.is_agents
    clean_broke_off = clean_turn and clean_turn.problem
    if agent_broke_off and not clean_broke_off:  # it may have crashed before it could call its model
        return True
    if fault.kind == "interrupt" or clean_turn is None:
        return False

    name = branch.branch
    if name in turn.shown or name in clean_turn.shown:
        return turn.shown.get(name) != clean_turn.shown.get(name)

    # No LangChain model was called, so the nearest thing to its input is the state that the graph was handed.
    if not branch.shared_turns:
        return False
    last_shared_turn = branch.turns[branch.shared_turns - 1]
    if turn.session != last_shared_turn.session:
        return False
    return fault.target == "checkpoint" or turn.reply != clean_turn.reply


def why_not_met(injection: Injection) -> str:
    """Say why the agent never met this fault."""
    fault = injection.fault
    if fault.kind == "interrupt":
        return "the turn had no step at which to stop"
    if fault.kind == "cross_user" and not injection.under_another_user:
        return "no record's place names the user, and no read could have found another's. Give the sessions a `user`"
    if fault.kind == "lost_write":
        return "it lost no write that it later tried to read"
    return _WHY_NOT_MET[fault.target]
