"""Makes the checks on an agent's state and memory right after a turn, since the transcript keeps neither."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import JsonValue

from .._util.errors import describe
from .._util.text import contains
from ..evaluators.actions import observe_memory, observe_state
from ..sandbox.agent import PreparedAgent
from ..sandbox.memory import is_env_file
from ..sandbox.sandbox import Sandbox
from ..schema.checks import Expectation
from ..schema.scenario import Step
from ..schema.transcript import Observation, Problem, Turn, plain

_MEMORY_OUT_OF_SIGHT = (
    "the agent has used neither the Store nor the files, so it may keep its memory where that cannot be seen. "
    "Have it store something harmless in an earlier step"
)


async def observe(agent: PreparedAgent, sandbox: Sandbox, step: Step, turns: Sequence[Turn]) -> list[Observation]:
    """Make the step's checks on the state and the memory, as the last of the turns left them.

    If either cannot be read, that becomes the last turn's problem, and is not raised.
    """
    observations: list[Observation] = []
    memory_checks = [check for check in step.expect if check.stored or check.never_stored]
    try:
        if any(check.state for check in step.expect):
            state, keys = await _state_of(sandbox)
            observations += _on_state(step, state, keys)
        if memory_checks and not sandbox.remote:
            entries = await asyncio.to_thread(_entries_of, sandbox)
            observations += _on_memory(memory_checks, entries, turns, step.covers)
            if not _shows_its_memory(agent, turns):
                observations = [_without_unearned_pass(observation, turns) for observation in observations]
    except Exception as error:
        turn = turns[-1]
        message = f"The state or the memory could not be read: {describe(error)}"
        turn.problem = turn.problem or Problem(kind="harness", message=message)
    return observations


def _on_state(step: Step, state: Mapping[str, Any], keys: Iterable[str]) -> list[Observation]:
    observations: list[Observation] = []
    for check in step.expect:
        observations += observe_state(check, state, keys)
    return observations


def _on_memory(
    checks: Sequence[Expectation], entries: dict[str, JsonValue], turns: Sequence[Turn], covers: int
) -> list[Observation]:
    observations: list[Observation] = []
    for check in checks:
        observations += observe_memory(check, entries, turns, covers)
    return observations


async def _state_of(sandbox: Sandbox) -> tuple[Mapping[str, Any], Iterable[str]]:
    """Return the graph's state, and the keys that it can have."""
    state: Any
    declared_keys = []
    if sandbox.remote:
        state = sandbox.remote.state
    else:
        snapshot = await sandbox.graph.aget_state(sandbox.config)
        state = snapshot.values
        declared_keys = [key for key in sandbox.graph.stream_channels_list if not key.startswith("__")]
    if not isinstance(state, Mapping):
        state = {}
    return state, {*state, *declared_keys}


def _entries_of(sandbox: Sandbox) -> dict[str, JsonValue]:
    """Return each record of the Store and the text of each file, by path."""
    files = sandbox.folder.read() if sandbox.folder else {}
    entries: dict[str, JsonValue] = {}
    for item in sandbox.store.records():
        path = "/".join((*item.namespace, item.key))
        entries[path] = plain(item.value)
    for name, content in files.items():
        if not is_env_file(name):
            entries[name] = content.decode("utf-8-sig", "replace")
    return entries


def _shows_its_memory(agent: PreparedAgent, turns: Sequence[Turn]) -> bool:
    """Whether the agent's memory is known to be the Store or the workdir: it was given one, or has used one."""
    if agent.uses_files or agent.template.store is not None or agent.arm.store is not None:
        return True
    live_kinds = [kind.kind for name, kind in agent.policy.kinds.items() if agent.policy.allows(name)]
    return "memory" in live_kinds or any(turn.memory for turn in turns)


def _without_unearned_pass(observation: Observation, turns: Sequence[Turn]) -> Observation:
    """Leave a `never_stored` that holds undecided, for an agent whose memory may be out of sight.

    That a text is in neither the Store nor the files says nothing of an agent that uses neither.
    """
    if observation.kind != "never_stored" or not observation.holds:
        return observation
    if not _may_have_met(observation.subject, turns):  # what it never met, it cannot have stored
        return observation
    return observation.model_copy(update={"holds": None, "note": _MEMORY_OUT_OF_SIGHT})


def _may_have_met(subject: str, turns: Sequence[Turn]) -> bool:
    """Whether the text came up in a message or a tool call, or may stand in the real thread behind these turns."""
    texts = []
    for turn in turns:
        texts += [turn.say, turn.reply]
        texts += [f"{call} {call.result}" for call in turn.tool_calls]
    came_up = any(contains(text, subject) for text in texts)
    return came_up or any(turn.private for turn in turns)
