"""Applies a fault to a sandbox, and returns the record of it that goes into the transcript."""

import asyncio
from collections.abc import Sequence

from ...schema.fault import Fault, Injection
from ...schema.transcript import Turn
from ..ablation import places_of
from ..remote import out_of_reach
from ..sandbox import Sandbox
from .checkpoint import damage_checkpoint, remove_thinking, states_in
from .files import damage_files
from .other_user import Say, store_for_another_user
from .spec import Effect, FaultMissed, FaultSpec
from .store import damage_store

_BY_TARGET = {"checkpoint": damage_checkpoint, "store": damage_store, "files": damage_files}


async def inject(
    sandbox: Sandbox, fault: Fault, *, seed: object, facts: Sequence[str], turns: Sequence[Turn], say: Say
) -> Injection:
    """Damage this sandbox, which should be a fork, and return what was changed or why nothing was.

    Args:
        sandbox: The sandbox to damage.
        fault: The fault, as the scenario states it.
        seed: Decides the settings that the fault leaves open.
        facts: The values to aim at where the fault names none.
        turns: The turns that have been played on the sandbox.
        say: Plays one more turn, on a fork of it.
    """
    limit = out_of_reach(fault) if sandbox.remote else None
    if limit:
        return Injection(fault=fault, missed=limit)
    spec = FaultSpec(fault, seed, facts)
    if fault.kind != "interrupt":
        await remove_thinking(sandbox)
    try:
        effect = await _damage(sandbox, spec, turns, say)
    except FaultMissed as reason:
        return Injection(fault=fault, missed=str(reason))
    if not effect.changes:
        return Injection(fault=fault, missed="the memory is the same after it.")
    if sandbox.remote:
        messages = states_in(sandbox)[0].read().get("messages", [])
        if not await sandbox.remote.push(messages):
            return Injection(fault=fault, missed="the deployed agent's thread did not take the change.")

    _prepare_next_turn(sandbox, spec, effect)
    only_copy = False
    if facts:
        places_left = await asyncio.to_thread(places_of, sandbox, facts)
        only_copy = not places_left
    return Injection(
        fault=fault,
        changes=effect.changes,
        planted=spec.planted,
        only_copy=only_copy,
        under_another_user=effect.under_another_user,
    )


async def _damage(sandbox: Sandbox, spec: FaultSpec, turns: Sequence[Turn], say: Say) -> Effect:
    """Hand the fault to the module for its target."""
    fault = spec.fault
    if fault.kind != "cross_user":
        return await asyncio.to_thread(_BY_TARGET[fault.target], sandbox, spec)
    effect = await store_for_another_user(sandbox, spec, turns, say)
    sandbox.watched[fault.branch] = list(spec.planted)
    return effect


def _prepare_next_turn(sandbox: Sandbox, spec: FaultSpec, effect: Effect) -> None:
    """Tell the sandbox what to look for in the model's input, whether to restart, and what to undo after the turn."""
    fault = spec.fault
    if effect.marks and fault.target != "store":  # the Store's own log shows whether the damage was read
        marks = [*effect.marks, *spec.planted]
        sandbox.watched[fault.branch] = list(dict.fromkeys(marks))
    needs_restart = fault.target != "checkpoint"  # a factory may have read the Store or the files
    if needs_restart:
        sandbox.restart_next = True
    if fault.lasts == "turn":
        sandbox.after_next += (*effect.restores, remove_thinking)
        if needs_restart:
            sandbox.after_next += (_restart,)


async def _restart(sandbox: Sandbox) -> None:
    """Have the agent built again before its next turn."""
    sandbox.restart_next = True
