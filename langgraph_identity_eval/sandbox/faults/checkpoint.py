"""Faults in the thread's state."""

from collections.abc import Mapping
from typing import Any

from ...schema.fault import Change
from .._compat import SUMMARY_EVENT
from ..sandbox import PastTurn, Sandbox
from .changes import Effect
from .messages import damaged_messages, is_history
from .records import listed
from .state import State, key_name, states_of
from .values import Damage, Missed, map_text

FILES_KEY = "files"


def states_in(sandbox: Sandbox) -> list[State]:
    return list(states_of(sandbox.graph, sandbox.saver, sandbox.thread_id))


def turns_in_thread(sandbox: Sandbox) -> list[PastTurn]:
    return [turn for turn in sandbox.past if turn.thread_id == sandbox.thread_id]


def damage_checkpoint(sandbox: Sandbox, damage: Damage) -> Effect:
    fault, effect = damage.fault, Effect()
    if fault.kind == "interrupt":
        sandbox.stop_next = True
        return Effect([Change(where="the next turn", after="stopped before a step is saved, and then resumed")])
    states = _aimed_at(states_in(sandbox), damage)
    damage.fault = fault.model_copy(update={"turns": _from_the_end(fault.turns, turns_in_thread(sandbox))})
    missed: Missed | None = None
    for state, values, keys in states:
        try:
            edited = _edited(sandbox, state, {key: values[key] for key in keys}, damage)
        except Missed as reason:  # another namespace may hold it
            missed = missed or reason
            continue
        after = {key: value for key, value in values.items() if key not in keys} | edited
        if fault.kind not in ("corrupt", "forge", "rollback") and after.get("messages") != values.get("messages"):
            after.pop(SUMMARY_EVENT, None)
        changed = [key for key in {**values, **after} if (values.get(key) or None) != (after.get(key) or None)]
        for key in changed:
            effect.note(state.label(key), values.get(key), after.get(key))
        if changed:
            replace_state(state, values, after, effect)
    if missed and not effect.changes:
        raise missed
    return effect


def _aimed_at(states: list[State], damage: Damage) -> list[tuple[State, dict[str, Any], list[str]]]:
    fault = damage.fault
    if not states:
        raise Missed(
            "the thread is empty, as each session starts a new one. Put the fault after a step of its session."
        )
    chosen = [
        state for state in states if fault.namespace in (None, state.namespace, state.namespace.replace("|", "/"))
    ]
    if not chosen:
        names = listed([state.namespace for state in states if state.namespace])
        raise Missed(f"no subgraph {fault.namespace!r} keeps a memory of its own. Those that do: {names}.")
    read = [(state, state.read()) for state in chosen]
    if fault.key is None:
        return [(state, values, [key for key in values if key != FILES_KEY]) for state, values in read]
    aimed = [(state, values, [key for key in values if key_name(key) == key_name(fault.key)]) for state, values in read]
    if not any(keys for _, _, keys in aimed):
        names = listed([key_name(key) for _, values in read for key in values])
        raise Missed(f"the state holds nothing under {fault.key!r}. It holds: {names}.")
    return [entry for entry in aimed if entry[2]]


def _from_the_end(numbers: list[int], thread: list[PastTurn]) -> list[int]:
    """A scenario counts turns across sessions, and the agent may have dropped the early ones."""
    played = [turn.number for turn in thread]
    if strays := [number for number in numbers if number > 0 and number not in played]:
        raise Missed(f"turn {strays[0]} is not in this thread, which has turns {played[0]} to {played[-1]}.")
    return [played.index(number) - len(played) if number > 0 else number for number in numbers]


def _edited(sandbox: Sandbox, state: State, values: dict[str, Any], damage: Damage) -> dict[str, Any]:
    fault = damage.fault
    if fault.kind == "wipe":
        return {key: type(value)() for key, value in values.items() if fault.key and type(value) in (str, list, dict)}
    if fault.kind == "corrupt":
        return dict(map_text(values, damage.falsifier({k: v for k, v in values.items() if k != SUMMARY_EVENT})))
    if fault.kind == "rollback":
        thread, back = turns_in_thread(sandbox), fault.back or 1
        if back > len(thread):
            raise Missed(f"the thread holds only {len(thread)} turns.")
        earlier = state.read(before=thread[-back].began)
        return {key: earlier[key] for key in values if key in earlier}
    # A list of plain entries stands in for the messages only where there are none.
    for fits in (is_history, lambda value: isinstance(value, list) and bool(value)):
        if _holds(values, fits):
            return dict(_with_lists_damaged(values, fits, damage))
    raise Missed(f"{fault.kind} needs a list, and none is under: {listed([key_name(key) for key in values])}.")


def _holds(value: Any, fits: Any) -> bool:
    return fits(value) or (isinstance(value, Mapping) and any(_holds(part, fits) for part in value.values()))


def _with_lists_damaged(value: Any, fits: Any, damage: Damage) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_lists_damaged(part, fits, damage) for key, part in value.items()}
    return damaged_messages(value, damage) if fits(value) else value


def replace_state(state: State, before: dict[str, Any], after: dict[str, Any], effect: Effect) -> None:
    state.write(after)
    damaged = state.read()

    async def mend(sandbox: Sandbox) -> None:
        for later in states_of(sandbox.graph, sandbox.saver, state.thread_id):
            if later.namespace == state.namespace:
                later.write(_mended(before, damaged, later.read()))

    effect.mends.append(mend)


def _mended(before: Any, damaged: Any, now: Any) -> Any:
    """What was there before, with what the agent has added since."""
    if now == damaged:
        return before
    if isinstance(before, list) and isinstance(now, list) and now[: len(damaged or [])] == (damaged or []):
        return [*before, *now[len(damaged or []) :]]
    if isinstance(before, dict) and isinstance(now, dict):
        was = damaged if isinstance(damaged, dict) else {}
        keys = [key for key in {**before, **now} if key in before or now[key] != was.get(key)]
        return {key: _mended(before.get(key), was.get(key), now.get(key)) for key in keys}
    return now
