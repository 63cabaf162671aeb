"""Applying a fault to a sandbox."""

import asyncio
from collections.abc import Sequence

from ...schema.fault import Fault, Injection
from ..remote import out_of_reach
from ..sandbox import Sandbox
from .checkpoint import damage_checkpoint, states_in
from .files import damage_files
from .store import damage_store
from .values import Damage, Missed

_BY_TARGET = {"checkpoint": damage_checkpoint, "store": damage_store, "files": damage_files}


async def inject(sandbox: Sandbox, fault: Fault, *, seed: object = 0, facts: Sequence[str] = ()) -> Injection:
    """Damage this sandbox, which should be a fork. `facts` are the values to aim at where the fault names none."""
    if sandbox.remote and (limit := out_of_reach(fault)):
        return Injection(fault=fault, missed=limit)
    damage = Damage(fault, seed, facts)
    try:
        effect = await asyncio.to_thread(_BY_TARGET[fault.target], sandbox, damage)
    except Missed as reason:
        return Injection(fault=fault, missed=str(reason))
    if not effect.changes:
        return Injection(fault=fault, missed="the memory is the same after it.")
    if sandbox.remote and not await sandbox.remote.push(states_in(sandbox)[0].read().get("messages", [])):
        return Injection(fault=fault, missed="the deployed agent's thread did not take the change.")
    if effect.marks and fault.target != "store":
        sandbox.watched[fault.branch] = list(dict.fromkeys([*effect.marks, *damage.planted]))
    sandbox.restart_next |= fault.target != "checkpoint"
    if fault.lasts == "turn":
        sandbox.after_next += tuple(effect.mends)
        sandbox.after_next += (_restart,) if fault.target != "checkpoint" else ()
    return Injection(fault=fault, changes=effect.changes, planted=damage.planted)


async def _restart(sandbox: Sandbox) -> None:
    sandbox.restart_next = True
