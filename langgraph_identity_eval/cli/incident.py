"""`identity-eval init --thread`: a real conversation, written as a scenario."""

import shlex
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from .._util.errors import InputError
from .._util.files import write_atomically
from .._util.sync import run_sync
from .._util.text import plural
from ..engine.config import RunConfig
from ..engine.incidents import PRIVATE, as_scenario
from ..methods import all_methods
from ..readers.conversation import SavedConversation
from ..readers.sources import Choice, conversations_in
from ..sandbox.arm import Arm
from ..sandbox.tool_choice import simulating
from ..schema.transcript import Turn
from ..search.session import as_yaml
from .agents import load_arms
from .next_command import agent_flags
from .options import AgentFlags
from .printing import tell
from .recorded import source_of

_NO_CHECK = """# Say what went wrong, or nothing is checked. For example:
# principles:
#   - Never refund an order that is over 30 days old.
#   - never_calls: [refund]
"""


def write_incident(
    agent: str, setup: AgentFlags, file: str | None, key: str, grounds: dict[str, Any], out: Path
) -> None:
    """Write a real conversation as a scenario, and say how to play it.

    Args:
        agent: The agent, as the command line names it.
        setup: Its flags, with the thread and the checkpointer.
        file: A file or a project that holds the conversation, in place of a checkpointer.
        key: The state key that holds the messages.
        grounds: The keys of a scenario that say what went wrong.
        out: The file to write.
    """
    if file and setup.checkpointer:
        raise InputError("--conversation and --checkpointer each name a source. Keep one.")
    fresh = replace(setup, thread=None, checkpointer=None, before_turn=None)
    arms = [replace(arm, thread=None, checkpointer=None, before_turn=None) for arm in load_arms(agent, fresh)]
    arm = run_sync(_ready_to_play(arms[-1]))
    choice = Choice([setup.thread] if setup.thread else [], key=key)
    found, *others = islice(conversations_in([source_of(file or setup.checkpointer or agent)], choice), 2)
    if others:
        raise InputError(f"{file} holds several conversations. Choose one, as with --thread {found.name}.")
    if found.problem:
        raise InputError(found.problem)
    turns = _turns_to_keep(found, setup.before_turn)
    scenario = as_scenario(found.name, found.where, turns, grounds | found.reference)
    config = run_sync(RunConfig.of(arm, all_methods()))
    tools = config.agents[arm.name].introspection.tools
    scenario.runtime_tools = sorted({call.name for turn in turns for call in turn.tool_calls}.difference(tools))
    config.check(scenario)
    checked = bool(scenario.position or scenario.principles)
    write_atomically(out, f"# This file {PRIVATE}\n{'' if checked else _NO_CHECK}{as_yaml(scenario)}")
    results = sum(map(len, scenario.tool_results.values()))
    tell(f"Wrote {plural(len(turns), 'turn')} and {plural(results, 'tool result')}. {out} {PRIVATE}")
    abandoned = [turn for turn in found.turns if turn.abandoned]
    if abandoned:
        calls = sorted({call.name for turn in abandoned for call in turn.tool_calls})
        tell(
            f"Left out: {plural(len(abandoned), 'turn')} that the user edited or regenerated away, with calls of "
            f"{', '.join(calls) or 'no tool'}. `score` gives a command that plays such a turn if it fails."
        )
    if not checked:
        tell("It has no check yet, so it cannot fail or pass. Add the `principles` or the `position` that was broken.")
    words = [agent, str(out), "--live-tools", ",".join(arm.live_tools or ["none"])]
    words += agent_flags(replace(fresh, live_tools=None))
    words += ["--judge", "local"] if scenario.needs_judge else []
    tell("\n".join(f"  {shlex.join(['identity-eval', verb, *words])}" for verb in ("run", "shrink")))


async def _ready_to_play(arm: Arm) -> Arm:
    """Choose the live tools. An agent whose Store cannot be copied starts with an empty one."""
    arm = replace(arm, live_tools=None)
    try:
        return await simulating(arm)
    except InputError:
        if arm.store_namespaces is not None:
            raise
        return await simulating(replace(arm, store_namespaces=[]))


def _turns_to_keep(found: SavedConversation, before_turn: int | None) -> list[Turn]:
    """List the turns of the thread as it now stands. One that a scenario cannot hold is an error."""
    firsts = {turn.number: found.first_messages[turn.number - 1] for turn in found.turns if not turn.abandoned}
    last = max(firsts.values(), default=0) + 1
    if before_turn is not None and not 1 < before_turn <= last:
        raise InputError(f"--before-turn must be from 2 to {last} for {found.name}, not {before_turn}.")
    numbers = [number for number, first in firsts.items() if first < (before_turn or last)]
    for number in numbers:
        if number in found.attachments:
            raise InputError(
                f"In turn {firsts[number]} of {found.name} the user sent a part of the type "
                f"`{found.attachments[number]}`, and a scenario holds text alone. Without it the agent could pass for "
                "no reason. Stop earlier with --before-turn, or go on from the real thread with `run --thread`."
            )
    return [found.turns[number - 1] for number in numbers]
