"""A faulted branch of a conversation."""

from collections.abc import Sequence

from ..sandbox.faults.injector import inject
from ..schema.fault import Fault
from .conversation import Conversation


async def faulted_fork(
    clean: Conversation, fault: Fault, session_index: int, *, seed: int = 0, facts: Sequence[str] = ()
) -> Conversation:
    """A new branch with the fault applied, and recorded in its transcript. `facts` are what later steps ask for."""
    sandbox = await clean.enter(session_index)
    twin = await clean.fork(fault.branch)
    try:
        damaged = await twin.enter(session_index)
        # Not the arm: arms must meet the same damage to be comparable.
        chance = seed, clean.scenario.id, clean.transcript.repeat
        twin.transcript.fault = await inject(damaged, fault, seed=chance, facts=facts)
    except BaseException:
        await twin.close()
        raise
    sandbox.watched |= damaged.watched
    return twin
