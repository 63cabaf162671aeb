"""Applying a fault: to a sandbox, or in place to a running graph's memory, where the damage is real and stays."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from ..._util.errors import InputError
from ...schema.fault import KINDS, Fault, Injection
from ...schema.messages import requested_calls, to_message
from ...schema.transcript import Turn
from ..ablation import places_of
from ..histories import without_thinking
from ..memory import workspace_files
from ..remote import out_of_reach
from ..sandbox import Sandbox
from .checkpoint import damage_checkpoint, remove_thinking, states_in
from .files import damage_files, file_edits
from .messages import damaged_messages, role_of, split_turns
from .other_user import Say, store_for_another_user
from .spec import FaultMissed, FaultSpec
from .store import damage_store, prefix_of, record_edits

_BY_TARGET = {"checkpoint": damage_checkpoint, "store": damage_store, "files": damage_files}
_PAGE = 100


async def inject(
    sandbox: Sandbox, fault: Fault, *, seed: object, facts: Sequence[str], turns: Sequence[Turn], say: Say
) -> Injection:
    """Damage this sandbox, which should be a fork.

    `facts` are the values to aim at where the fault names none. `turns` have been played on the sandbox, and `say`
    plays one more on a fork of it.
    """
    if sandbox.remote and (limit := out_of_reach(fault)):
        return Injection(fault=fault, missed=limit)
    spec = FaultSpec(fault, seed, facts)
    if fault.kind != "interrupt":
        await remove_thinking(sandbox)
    try:
        if fault.kind == "cross_user":
            effect = await store_for_another_user(sandbox, spec, turns, say)
            sandbox.watched[fault.branch] = list(spec.planted)
        else:
            effect = await asyncio.to_thread(_BY_TARGET[fault.target], sandbox, spec)
    except FaultMissed as reason:
        return Injection(fault=fault, missed=str(reason))
    if not effect.changes:
        return Injection(fault=fault, missed="the memory is the same after it.")
    if sandbox.remote and not await sandbox.remote.push(states_in(sandbox)[0].read().get("messages", [])):
        return Injection(fault=fault, missed="the deployed agent's thread did not take the change.")
    if effect.marks and fault.target != "store":
        sandbox.watched[fault.branch] = list(dict.fromkeys([*effect.marks, *spec.planted]))
    sandbox.restart_next |= fault.target != "checkpoint"
    if fault.lasts == "turn":
        sandbox.after_next += (*effect.restores, remove_thinking)
        sandbox.after_next += (_restart,) if fault.target != "checkpoint" else ()
    return Injection(
        fault=fault,
        changes=effect.changes,
        planted=spec.planted,
        only_copy=bool(facts) and not await asyncio.to_thread(places_of, sandbox, facts),
        under_another_user=effect.under_another_user,
    )


async def _restart(sandbox: Sandbox) -> None:
    sandbox.restart_next = True


def require_possible(fault: Fault) -> None:
    """Refuse a fault that only a sandbox can apply, and a node cannot."""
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


def damage_history(messages: list[Any], spec: FaultSpec) -> list[Any]:
    """The turn in progress is spared, or the agent would have nothing to answer."""
    _, turns = split_turns(messages)
    last = messages[-1] if messages else None
    answered = role_of(last) == "assistant" and not requested_calls([to_message(last)])
    pending = turns[-1] if turns and role_of(turns[-1][0]) == "user" and not answered else []
    edited = [*damaged_messages(messages[: len(messages) - len(pending)], spec), *pending]
    if edited == messages:
        raise FaultMissed("the messages are the same after it.")
    return list(without_thinking(edited))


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
    texts = {
        f.relative_to(root).as_posix(): f.read_bytes().decode(errors="surrogateescape") for f in workspace_files(root)
    }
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
