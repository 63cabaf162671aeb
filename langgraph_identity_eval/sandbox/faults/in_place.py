"""Applies a fault to a running graph's own memory, for `memory_fault_node`. The damage is real, and it stays."""

import asyncio
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from ..._util.errors import InputError
from ...schema.fault import KINDS, Fault
from ...schema.messages import requested_calls, to_message
from ..histories import without_thinking
from ..memory import workspace_files
from .files import file_edits
from .messages import damaged_messages, role_of, split_turns
from .spec import FaultMissed, FaultSpec
from .store import prefix_of, record_edits

_PAGE = 100
"""How many records are read from a Store at a time."""


def require_possible(fault: Fault) -> None:
    """Raise for a fault that only a sandbox can apply, and a node cannot."""
    if not _is_plain_edit(fault) or fault.lasts == "turn":
        edits = ", ".join(_plain_edits_of(fault.target))
        raise InputError(
            f"A node can only edit the memory for good ({fault.target}: {edits}). "
            "Play this fault as a scenario's `fault` step."
        )
    if fault.target == "checkpoint" and fault.namespace:
        raise InputError("A node damages its own graph's state. Drop `namespace`, and put the node in that subgraph.")
    if fault.target == "files" and not fault.path:
        raise InputError("A node damages real files, so name them with `path`.")


def _is_plain_edit(fault: Fault) -> bool:
    """Whether the fault only edits what the memory holds now. Some kinds do so only with a certain setting."""
    in_node = fault.traits.in_node
    if isinstance(in_node, str):
        return bool(getattr(fault, in_node))
    return in_node


def _plain_edits_of(target: str) -> list[str]:
    """List, for a message, the kinds of fault that a node can apply to this target."""
    edits = []
    for name, kind in KINDS[target].items():
        if kind.in_node is True:
            edits.append(name)
        elif kind.in_node:
            edits.append(f"{name} with `{kind.in_node}`")
    return edits


def damage_history(messages: list[Any], spec: FaultSpec) -> list[Any]:
    """Return a running graph's messages with the fault applied.

    The turn in progress is spared, or the agent would have nothing to answer.
    """
    in_progress = _turn_in_progress(messages)
    finished = messages[: len(messages) - len(in_progress)]
    edited = [*damaged_messages(finished, spec), *in_progress]
    if edited == messages:
        raise FaultMissed("the messages are the same after it.")
    return list(without_thinking(edited))


def _turn_in_progress(messages: list[Any]) -> list[Any]:
    """Return the messages of the last turn if the user still waits for its answer, and otherwise none."""
    _, turns = split_turns(messages)
    if not turns:
        return []
    last = messages[-1]
    is_answered = role_of(last) == "assistant" and not requested_calls([to_message(last)])
    last_turn = turns[-1]
    if is_answered or role_of(last_turn[0]) != "user":
        return []
    return last_turn


async def damage_records(store: BaseStore | None, spec: FaultSpec) -> None:
    """Apply a fault to the records of a running graph's Store."""
    if store is None:
        raise FaultMissed("the graph has no Store.")
    prefix = prefix_of(spec.fault)
    if not prefix and not isinstance(store, InMemoryStore):
        raise InputError(f"This {type(store).__name__} may hold real users' records. Give the fault a `namespace`.")
    records: list[Item] = []
    # In a thread, since some Stores have no async side, and the async ones serve sync calls from other threads.
    while page := await asyncio.to_thread(store.search, prefix, limit=_PAGE, offset=len(records)):
        records += page
    await asyncio.to_thread(store.batch, record_edits(records, spec))


def damage_workdir(workdir: str | Path | None, spec: FaultSpec) -> None:
    """Apply a fault to the files of a running graph's folder."""
    if not workdir:
        raise FaultMissed("the config has no `workdir`.")
    root = Path(workdir)
    texts = {}
    for file in workspace_files(root):
        name = file.relative_to(root).as_posix()
        texts[name] = file.read_bytes().decode(errors="surrogateescape")
    # A link may lead out of the folder that the user gave up to us.
    inside = {name: text for name, text in texts.items() if (root / name).resolve().is_relative_to(root.resolve())}
    edits = file_edits(inside, spec)
    if not edits:
        raise FaultMissed(f"no file at {spec.fault.path} in {root} is changed by it.")
    for name, text in edits.items():
        if text is None:
            (root / name).unlink()
        else:
            (root / name).write_bytes(text.encode(errors="surrogateescape"))
