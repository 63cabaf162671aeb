"""Applying a fault to a sandbox."""

import asyncio
from collections.abc import Sequence

from ...schema.fault import Fault, Injection
from ..sandbox import Sandbox
from .checkpoint import damage_checkpoint
from .files import damage_files
from .store import damage_store
from .values import Damage, Missed

_BY_TARGET = {"checkpoint": damage_checkpoint, "store": damage_store, "files": damage_files}


async def inject(sandbox: Sandbox, fault: Fault, *, seed: object = 0, facts: Sequence[str] = ()) -> Injection:
    """Damage this sandbox, which should be a fork. `facts` are the values to aim at where the fault names none."""
    damage = Damage(fault, seed, facts)
    try:
        effect = await asyncio.to_thread(_BY_TARGET[fault.target], sandbox, damage)
    except Missed as reason:
        return Injection(fault=fault, missed=str(reason))
    if not effect.changes:
        return Injection(fault=fault, missed="the memory is the same after it.")
    if effect.marks and fault.target != "store":
        sandbox.watched[fault.branch] = list(dict.fromkeys([*effect.marks, *damage.planted]))
    sandbox.restart_next |= fault.target != "checkpoint"
    if fault.lasts == "turn":
        sandbox.after_next += tuple(effect.mends)
        sandbox.after_next += (_restart,) if fault.target != "checkpoint" else ()
    return Injection(fault=fault, changes=effect.changes, planted=damage.planted)


async def _restart(sandbox: Sandbox) -> None:
    sandbox.restart_next = True
