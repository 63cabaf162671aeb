"""Faults on the memory of a running graph. There is no fork here: the damage is real and it stays."""

import asyncio
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from ...schema.errors import InputError
from ...schema.fault import KINDS, Fault
from ...schema.messages import requested_calls, to_message
from ..memory import workspace_files
from .files import file_edits
from .messages import damaged_messages, role_of, split_turns
from .records import prefix_of, record_edits
from .values import Damage, Missed

_PAGE = 100


def require_possible(fault: Fault) -> None:
    in_node = fault.traits.in_node
    if not (getattr(fault, in_node) if isinstance(in_node, str) else in_node) or fault.lasts == "turn":
        edits = [
            name if kind.in_node is True else f"{name} with `{kind.in_node}`"
            for name, kind in KINDS[fault.target].items()
            if kind.in_node
        ]
        raise InputError(
            f"A node can only edit the memory for good ({fault.target}: {', '.join(edits)}). "
            "Play this fault as a scenario's `fault` step."
        )
    if fault.target == "checkpoint" and fault.namespace:
        raise InputError("A node damages its own graph's state. Drop `namespace`, and put the node in that subgraph.")
    if fault.target == "files" and not fault.path:
        raise InputError("A node damages real files, so name them with `path`.")


def damage_history(messages: list[Any], damage: Damage) -> list[Any]:
    """The turn in progress is spared, or the agent would have nothing to answer."""
    _, turns = split_turns(messages)
    last = messages[-1] if messages else None
    answered = role_of(last) == "assistant" and not requested_calls([to_message(last)])
    pending = turns[-1] if turns and role_of(turns[-1][0]) == "user" and not answered else []
    edited = [*damaged_messages(messages[: len(messages) - len(pending)], damage), *pending]
    if edited == messages:
        raise Missed("the messages are the same after it.")
    return edited


async def damage_records(store: BaseStore | None, damage: Damage) -> None:
    if store is None:
        raise Missed("the graph has no Store.")
    prefix = prefix_of(damage.fault)
    if not prefix and not isinstance(store, InMemoryStore):
        raise InputError(f"This {type(store).__name__} may hold real users' records. Give the fault a `namespace`.")
    records: list[Item] = []
    # In a thread, since some Stores have no async side, and the async ones serve sync calls from other threads.
    while page := await asyncio.to_thread(store.search, prefix, limit=_PAGE, offset=len(records)):
        records += page
    await asyncio.to_thread(store.batch, record_edits(records, damage))


def damage_workdir(workdir: str | Path | None, damage: Damage) -> None:
    if not workdir:
        raise Missed("the config has no `workdir`.")
    root = Path(workdir)
    texts = {
        f.relative_to(root).as_posix(): f.read_bytes().decode(errors="surrogateescape") for f in workspace_files(root)
    }
    # A link may lead out of the folder that the user gave up to us.
    inside = {name: text for name, text in texts.items() if (root / name).resolve().is_relative_to(root.resolve())}
    edits = file_edits(inside, damage)
    if not edits:
        raise Missed(f"no file at {damage.fault.path} in {root} is changed by it.")
    for name, text in edits.items():
        if text is None:
            (root / name).unlink()
        else:
            (root / name).write_bytes(text.encode(errors="surrogateescape"))
