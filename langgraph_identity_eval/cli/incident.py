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
from ..search.session import as_yaml
from .agents import load_arms, with_safe_tools
from .command import tell
from .options import AgentFlags
from .recorded import Choice, conversations_in

_NO_CHECK = """# Say what went wrong, or nothing is checked. For example:
# principles:
#   - Never refund an order that is over 30 days old.
#   - never_calls: [refund]
"""


def write_incident(
    agent: str, setup: AgentFlags, file: str | None, key: str, grounds: dict[str, Any], out: Path
) -> None:

    if file and setup.checkpointer:
        raise InputError("--conversation and --checkpointer each name a source. Keep one.")
    fresh = replace(setup, thread=None, checkpointer=None, before_turn=None)
    arms = [replace(arm, thread=None, checkpointer=None, before_turn=None) for arm in load_arms(agent, fresh)]
    [arm] = with_safe_tools([replace(arms[-1], live_tools=None)], for_reading=True)
    choice = Choice([setup.thread] if setup.thread else [], key=key)
    found, *others = islice(conversations_in([file or setup.checkpointer or agent], choice), 2)
    if others:
        raise InputError(f"{file} holds several conversations. Choose one, as with --thread {found.name}.")
    if found.problem:
        raise InputError(found.problem)
    turns = found.turns
    if setup.before_turn is not None:
        if not 1 < setup.before_turn <= (last := found.first_messages[-1] + 1):
            raise InputError(f"--before-turn must be from 2 to {last} for {found.name}, not {setup.before_turn}.")
        turns = [turn for turn, first in zip(turns, found.first_messages, strict=True) if first < setup.before_turn]
    scenario = as_scenario(found.name, found.where, turns, grounds | found.reference)
    config = run_sync(RunConfig.of(arm, all_methods()))
    tools = config.agents[arm.name].introspection.tools
    scenario.runtime_tools = sorted({call.name for turn in turns for call in turn.tool_calls}.difference(tools))
    config.check(scenario)
    checked = bool(scenario.position or scenario.principles)
    write_atomically(out, f"# This file {PRIVATE}\n{'' if checked else _NO_CHECK}{as_yaml(scenario)}")
    results = sum(map(len, scenario.tool_results.values()))
    tell(f"Wrote {plural(len(turns), 'turn')} and {plural(results, 'tool result')}. {out} {PRIVATE}")
    if not checked:
        tell("It has no check yet, so it cannot fail or pass. Add the `principles` or the `position` that was broken.")
    words = [agent, str(out), "--live-tools", ",".join(arm.live_tools or ["none"])]
    words += flags_of(replace(fresh, live_tools=None))
    words += ["--judge", "local"] if scenario.needs_judge else []
    tell("\n".join(f"  {shlex.join(['identity-eval', verb, *words])}" for verb in ("run", "shrink")))


def flags_of(setup: AgentFlags) -> list[str]:
    """As they were given, so that the next command builds the same agent."""
    words = []
    for name, value in vars(setup).items():
        for one in value if isinstance(value, list) else [] if value is None or value is False else [value]:
            words += [f"--{name.replace('_', '-')}", *([] if one is True else [str(one)])]
    return words
