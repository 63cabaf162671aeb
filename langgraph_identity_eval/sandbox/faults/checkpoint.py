"""Faults in the thread's state, in every namespace that outlives a turn.

They edit the checkpoint itself. `update_state` would run the agent's reducers and routers, and misses or corrupts
several shapes of agent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from ..._util.errors import unknown_name
from ..._util.releases import DeltaChannel, TranscriptChannel
from ...schema.fault import Change, Fault
from .._compat import SUMMARY_EVENT, Graph, checkpoints_of, replay_channels, with_types_of
from ..histories import without_thinking
from ..sandbox import PastTurn, Sandbox
from .messages import damaged_messages, is_history
from .spec import Effect, FaultMissed, FaultSpec, listed, map_text

_PUBLIC_NAMES = {"__previous__": "previous", "__root__": "root"}
FILES_KEY = "files"


def _is_memory(channel: str) -> bool:
    return channel in _PUBLIC_NAMES or not (channel.startswith("__") or ":" in channel)


def key_name(channel: str) -> str:
    """Return the name by which a user knows this channel."""
    return _PUBLIC_NAMES.get(channel, channel)


def _graphs(graph: Graph) -> dict[str, Graph]:
    return {
        "": graph,
        **{name: inner for name, inner in graph.get_subgraphs(recurse=True) if isinstance(inner, Pregel)},
    }


def unknown_key(fault: Fault, graph: Graph) -> str | None:
    """What is wrong with the fault's state key, where the graph alone can tell."""
    if fault.target != "checkpoint" or fault.key is None or fault.namespace:
        return None
    keys = {key_name(name) for one in _graphs(graph).values() for name in one.channels if _is_memory(name)}
    return None if key_name(fault.key) in keys else unknown_name("state key", fault.key, keys)


@dataclass(frozen=True)
class State:
    """One namespace of one thread."""

    saver: InMemorySaver
    thread_id: str
    namespace: str
    channels: Mapping[str, Any]
    """Empty for a subgraph that LangGraph cannot find from outside."""

    def label(self, channel: str) -> str:
        """Name a key of this state, with its subgraph if it has one."""
        return f"{self.namespace}|{key_name(channel)}".removeprefix("|")

    def _saved(self, before: str | None = None) -> CheckpointTuple | None:
        ids = [
            name for name in checkpoints_of(self.saver, self.thread_id)[self.namespace] if not before or name < before
        ]
        place = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace, "checkpoint_id": max(ids, default=None)}
        return self.saver.get_tuple({"configurable": place}) if ids else None

    def _replayed(self) -> dict[str, Any]:
        """The channels whose value is not in the checkpoint itself."""
        return {
            name: spec for name, spec in self.channels.items() if isinstance(spec, DeltaChannel | TranscriptChannel)
        }

    def read(self, before: str | None = None) -> dict[str, Any]:
        """Read the keys of the state that count as memory."""
        saved = self._saved(before)
        if saved is None:
            return {}
        rebuilt = replay_channels(self._replayed(), self.saver, saved)
        values = saved.checkpoint["channel_values"] | {name: channel.get() for name, channel in rebuilt.items()}
        return {name: value for name, value in values.items() if _is_memory(name)}

    def write(self, values: Mapping[str, Any]) -> None:
        """Make these the whole state, in a child of the latest checkpoint."""
        saved = self._saved()
        assert saved  # a namespace exists only through its checkpoints
        checkpoint, present = saved.checkpoint, self.read()
        # A replayed channel that is left out would be rebuilt from its history.
        values = {**{name: type(present[name])() for name in self._replayed()}, **values}
        versions: dict[str, Any] = {
            name: self.saver.get_next_version(checkpoint["channel_versions"].get(name), None)  # type: ignore[arg-type]
            for name in values
        }
        internal = {name: value for name, value in checkpoint["channel_values"].items() if not _is_memory(name)}
        step = saved.metadata.get("step", 0) + 1
        checkpoint["id"] = str(uuid6(clock_seq=step))
        checkpoint["channel_values"] = {**internal, **values}
        for name in present.keys() - values.keys():  # with a version and no value, a reducer would be replayed
            checkpoint["channel_versions"].pop(name, None)
        checkpoint["channel_versions"] |= versions
        config: RunnableConfig = saved.config
        self.saver.put(config, checkpoint, {"source": "update", "step": step, "parents": {}}, versions)


def states_of(graph: Graph, saver: InMemorySaver, thread_id: str) -> Iterator[State]:
    """Yield the state of the graph, and of each subgraph that keeps one between turns."""
    graphs = _graphs(graph)
    knowing = with_types_of(graph, saver)
    for namespace, checkpoints in list(checkpoints_of(saver, thread_id).items()):
        if checkpoints and ":" not in namespace:  # one with a task's id in it is never read again
            yield State(knowing, thread_id, namespace, graphs[namespace].channels if namespace in graphs else {})


def states_in(sandbox: Sandbox) -> list[State]:
    """List the states of the sandbox's present thread."""
    return list(states_of(sandbox.graph, sandbox.saver, sandbox.thread_id))


def turns_in_thread(sandbox: Sandbox) -> list[PastTurn]:
    """List the turns that were played in the sandbox's present thread."""
    return [turn for turn in sandbox.past if turn.thread_id == sandbox.thread_id]


async def remove_thinking(sandbox: Sandbox) -> None:
    """Take the thinking blocks out of the thread. Call it before a fault, and again once the fault is undone.

    A fault in the Store or the files needs it too, since it can change the system prompt that the blocks are bound to.
    """
    for state in states_in(sandbox):
        values = state.read()
        freed = without_thinking(values)
        if freed is not values:
            state.write(freed)


def damage_checkpoint(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the thread's state, and say what changed."""
    fault, effect = spec.fault, Effect()
    if fault.kind == "interrupt":
        sandbox.stop_next = True
        return Effect([Change(where="the next turn", after="stopped before a step is saved, and then resumed")])
    states = _aimed_at(states_in(sandbox), spec)
    spec.fault = fault.model_copy(update={"turns": _from_the_end(fault.turns, turns_in_thread(sandbox))})
    missed: FaultMissed | None = None
    for state, values, keys in states:
        try:
            edited = _edited(sandbox, state, {key: values[key] for key in keys}, spec)
        except FaultMissed as reason:  # another namespace may hold it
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


def _aimed_at(states: list[State], spec: FaultSpec) -> list[tuple[State, dict[str, Any], list[str]]]:
    fault = spec.fault
    if not states:
        raise FaultMissed(
            "the thread is empty, as each session starts a new one. Put the fault after a step of its session."
        )
    chosen = [
        state for state in states if fault.namespace in (None, state.namespace, state.namespace.replace("|", "/"))
    ]
    if not chosen:
        names = listed([state.namespace for state in states if state.namespace])
        raise FaultMissed(f"no subgraph {fault.namespace!r} keeps a memory of its own. Those that do: {names}.")
    read = [(state, state.read()) for state in chosen]
    if fault.key is None:
        return [(state, values, [key for key in values if key != FILES_KEY]) for state, values in read]
    aimed = [(state, values, [key for key in values if key_name(key) == key_name(fault.key)]) for state, values in read]
    if not any(keys for _, _, keys in aimed):
        names = listed([key_name(key) for _, values in read for key in values])
        raise FaultMissed(f"the state holds nothing under {fault.key!r}. It holds: {names}.")
    return [entry for entry in aimed if entry[2]]


def _from_the_end(numbers: list[int], thread: list[PastTurn]) -> list[int]:
    """A scenario counts turns across sessions, and the agent may have dropped the early ones."""
    played = [turn.number for turn in thread]
    if strays := [number for number in numbers if number > 0 and number not in played]:
        if not played:
            raise FaultMissed("no turn has been played yet. Count those of a copied thread from its end, as -1.")
        raise FaultMissed(f"turn {strays[0]} is not in this thread, which has turns {played[0]} to {played[-1]}.")
    return [played.index(number) - len(played) if number > 0 else number for number in numbers]


def _edited(sandbox: Sandbox, state: State, values: dict[str, Any], spec: FaultSpec) -> dict[str, Any]:
    fault = spec.fault
    if fault.kind == "wipe":
        return {key: type(value)() for key, value in values.items() if fault.key and type(value) in (str, list, dict)}
    if fault.kind == "corrupt":
        return dict(map_text(values, spec.falsifier({k: v for k, v in values.items() if k != SUMMARY_EVENT})))
    if fault.kind == "rollback":
        thread, back = turns_in_thread(sandbox), fault.back or 1
        if back > len(thread):
            raise FaultMissed(f"the thread holds only {len(thread)} turns.")
        earlier = state.read(before=thread[-back].began)
        return {key: earlier[key] for key in values if key in earlier}
    # A list of plain entries stands in for the messages only where there are none.
    for fits in (is_history, lambda value: isinstance(value, list) and bool(value)):
        if _holds(values, fits):
            return dict(_with_lists_damaged(values, fits, spec))
    raise FaultMissed(f"{fault.kind} needs a list, and none is under: {listed([key_name(key) for key in values])}.")


def _holds(value: Any, fits: Any) -> bool:
    return fits(value) or (isinstance(value, Mapping) and any(_holds(part, fits) for part in value.values()))


def _with_lists_damaged(value: Any, fits: Any, spec: FaultSpec) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_lists_damaged(part, fits, spec) for key, part in value.items()}
    return damaged_messages(value, spec) if fits(value) else value


def replace_state(state: State, before: dict[str, Any], after: dict[str, Any], effect: Effect) -> None:
    """Write the damaged state, and note in `effect` how to undo that."""
    state.write(after)
    damaged = state.read()

    async def restore(sandbox: Sandbox) -> None:
        for later in states_of(sandbox.graph, sandbox.saver, state.thread_id):
            if later.namespace == state.namespace:
                later.write(_restored(before, damaged, later.read()))

    effect.restores.append(restore)


def _restored(before: Any, damaged: Any, now: Any) -> Any:
    """What was there before, with what the agent has added since."""
    if now == damaged:
        return before
    if isinstance(before, list) and isinstance(now, list) and now[: len(damaged or [])] == (damaged or []):
        return [*before, *now[len(damaged or []) :]]
    if isinstance(before, dict) and isinstance(now, dict):
        was = damaged if isinstance(damaged, dict) else {}
        keys = [key for key in {**before, **now} if key in before or now[key] != was.get(key)]
        return {key: _restored(before.get(key), was.get(key), now.get(key)) for key in keys}
    return now
