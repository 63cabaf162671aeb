"""The choice of live tools for `init` and for runs of rules, which ask the user nothing."""

from dataclasses import replace

from .agent import PreparedAgent
from .arm import Arm, without_thread


async def simulating(arm: Arm) -> Arm:
    """Give an arm that has no choice of `live_tools` the one that needs no answer from the user.

    Only the library tools that stay in the sandbox are live. Every other tool is simulated, or withheld if the
    provider runs it, and a node that acts by itself is stopped. An arm with a choice is returned as it is.
    """
    if arm.live_tools is not None:
        return arm
    prepared = await PreparedAgent.of(replace(without_thread(arm), live_tools=[]))
    live = [name for name, kind in prepared.policy.kinds.items() if kind.is_safe]
    return replace(arm, live_tools=sorted(live))
