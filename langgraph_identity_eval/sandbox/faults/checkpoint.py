"""Faults in the thread's state, in every namespace that outlives a turn.

They edit the checkpoint itself. `update_state` would run the agent's reducers and routers, and misses or corrupts
several shapes of agent.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver

from ..._util.errors import unknown_name
from ..._util.releases import DeltaChannel, TranscriptChannel
from ...schema.fault import Change, Fault
from .._compat import (
    PREVIOUS_CHANNEL,
    ROOT_CHANNEL,
    SUMMARY_EVENT,
    Graph,
    checkpoints_of,
    replay_channels,
    with_types_of,
)
from ..histories import without_thinking
from ..sandbox import PastTurn, Sandbox
from ..thread_fit import graphs_in
from .messages import damaged_messages, is_history
from .spec import Effect, FaultMissed, FaultSpec, listed
from .text import map_text

_PUBLIC_NAMES = {PREVIOUS_CHANNEL: "previous", ROOT_CHANNEL: "root"}
FILES_KEY = "files"
"""The state key under which deepagents keeps its files."""
_KINDS_THAT_KEEP_THE_SUMMARY = ("corrupt", "forge", "rollback")
"""After any other kind, the index at which deepagents cuts the messages no longer fits them."""


def _is_memory(channel: str) -> bool:
    """Whether the channel holds the agent's own state, and is not one by which LangGraph steers a run."""
    is_internal = channel.startswith("__") or ":" in channel
    return channel in _PUBLIC_NAMES or not is_internal


def key_name(channel: str) -> str:
    """Return the name by which a user knows this channel."""
    return _PUBLIC_NAMES.get(channel, channel)


def unknown_key(fault: Fault, graph: Graph) -> str | None:
    """Return a message if the fault names a state key that the graph does not have, as far as the graph can tell."""
    if fault.target != "checkpoint" or fault.key is None or fault.namespace:
        return None
    keys: set[str] = set()
    for any_graph in graphs_in(graph).values():
        keys.update(key_name(channel) for channel in any_graph.channels if _is_memory(channel))
    if key_name(fault.key) in keys:
        return None
    return unknown_name("state key", fault.key, keys)


@dataclass(frozen=True)
class State:
    """Reads and writes the saved state of one graph or subgraph, which is one namespace of one thread."""

    saver: InMemorySaver
    thread_id: str
    namespace: str
    channels: Mapping[str, Any]
    """Empty for a subgraph that LangGraph cannot find from outside."""

    def label(self, channel: str) -> str:
        """Name a key of this state, with its subgraph if it has one."""
        return f"{self.namespace}|{key_name(channel)}".removeprefix("|")

    def _saved(self, before: str | None = None) -> CheckpointTuple | None:
        """Return the latest checkpoint, or the latest whose id sorts before `before`."""
        ids = list(checkpoints_of(self.saver, self.thread_id)[self.namespace])
        if before:
            ids = [checkpoint_id for checkpoint_id in ids if checkpoint_id < before]
        if not ids:
            return None
        place = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace, "checkpoint_id": max(ids)}
        return self.saver.get_tuple({"configurable": place})

    def _replayed(self) -> dict[str, Any]:
        """Return the channels whose value is not in a checkpoint itself, but is rebuilt from the writes before it."""
        kinds = (DeltaChannel, TranscriptChannel)
        return {name: channel for name, channel in self.channels.items() if isinstance(channel, kinds)}

    def read(self, before: str | None = None) -> dict[str, Any]:
        """Return the keys of the state that count as memory: as they are now, or before a checkpoint id."""
        saved = self._saved(before)
        if saved is None:
            return {}
        rebuilt = replay_channels(self._replayed(), self.saver, saved)
        rebuilt_values = {name: channel.get() for name, channel in rebuilt.items()}
        values = saved.checkpoint["channel_values"] | rebuilt_values
        return {name: value for name, value in values.items() if _is_memory(name)}

    def write(self, values: Mapping[str, Any]) -> None:
        """Make these the whole state, in a child of the latest checkpoint."""
        saved = self._saved()
        assert saved  # a namespace exists only through its checkpoints
        checkpoint = saved.checkpoint
        present = self.read()
        # A replayed channel that is left out would be rebuilt from its history, so it is written as empty.
        empty_values = {name: type(present[name])() for name in self._replayed()}
        values = {**empty_values, **values}

        new_versions: dict[str, Any] = {}
        for name in values:
            version: Any = checkpoint["channel_versions"].get(name)
            new_versions[name] = self.saver.get_next_version(version, None)
        for name in present.keys() - values.keys():  # with a version and no value, a reducer would be replayed
            checkpoint["channel_versions"].pop(name, None)
        checkpoint["channel_versions"] |= new_versions

        internal = {name: value for name, value in checkpoint["channel_values"].items() if not _is_memory(name)}
        checkpoint["channel_values"] = {**internal, **values}
        step = saved.metadata.get("step", 0) + 1
        checkpoint["id"] = str(uuid6(clock_seq=step))
        self.saver.put(saved.config, checkpoint, {"source": "update", "step": step, "parents": {}}, new_versions)


def states_of(graph: Graph, saver: InMemorySaver, thread_id: str) -> Iterator[State]:
    """Yield the state of the graph, and of each subgraph that keeps one between turns."""
    graphs = graphs_in(graph)
    typed_saver = with_types_of(graph, saver)
    for namespace, checkpoints in list(checkpoints_of(saver, thread_id).items()):
        has_task_id = ":" in namespace  # such a namespace is never read again
        if has_task_id or not checkpoints:
            continue
        channels = graphs[namespace].channels if namespace in graphs else {}
        yield State(typed_saver, thread_id, namespace, channels)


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


class _Target(NamedTuple):
    """A state at which a fault aims."""

    state: State
    values: dict[str, Any]
    """All that it holds."""
    keys: list[str]
    """The keys to damage."""


def damage_checkpoint(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the thread's state, and say what changed."""
    fault = spec.fault
    if fault.kind == "interrupt":
        sandbox.stop_next = True
        return Effect([Change(where="the next turn", after="stopped before a step is saved, and then resumed")])

    targets = _targets(states_in(sandbox), fault)
    turns = _counted_from_the_end(fault.turns, turns_in_thread(sandbox))
    spec.fault = fault.model_copy(update={"turns": turns})
    effect = Effect()
    misses = []
    for target in targets:
        try:
            after = _damaged_state(sandbox, target, spec)
        except FaultMissed as miss:  # another namespace may hold it
            misses.append(miss)
            continue
        before = target.values
        changed = _changed_keys(before, after)
        for key in changed:
            effect.note(target.state.label(key), before.get(key), after.get(key))
        if changed:
            replace_state(target.state, before, after, effect)
    if misses and not effect.changes:
        raise misses[0]
    return effect


def _changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Return the keys whose values differ. An empty value counts as a missing one."""
    changed = []
    for key in before | after:
        old = before.get(key) or None
        new = after.get(key) or None
        if old != new:
            changed.append(key)
    return changed


def _targets(states: list[State], fault: Fault) -> list[_Target]:
    """Return the states and keys at which the fault aims, and raise FaultMissed if there are none."""
    targets = []
    held_keys: list[str] = []
    for state in _in_namespace(states, fault):
        values = state.read()
        held_keys += map(key_name, values)
        if fault.key is None:
            keys = [key for key in values if key != FILES_KEY]  # files have faults of their own
        else:
            keys = [key for key in values if key_name(key) == key_name(fault.key)]
        if keys or fault.key is None:
            targets.append(_Target(state, values, keys))
    if not targets:
        raise FaultMissed(f"the state holds nothing under {fault.key!r}. It holds: {listed(held_keys)}.")
    return targets


def _in_namespace(states: list[State], fault: Fault) -> list[State]:
    """Return the states in the fault's namespace, or all if it names none. Raise FaultMissed if there are none."""
    if not states:
        raise FaultMissed(
            "the thread is empty, as each session starts a new one. Put the fault after a step of its session."
        )
    if fault.namespace is None:
        return states
    chosen = [state for state in states if fault.namespace in (state.namespace, state.namespace.replace("|", "/"))]
    if not chosen:
        names = listed([state.namespace for state in states if state.namespace])
        raise FaultMissed(f"no subgraph {fault.namespace!r} keeps a memory of its own. Those that do: {names}.")
    return chosen


def _counted_from_the_end(numbers: list[int], thread: list[PastTurn]) -> list[int]:
    """Return a scenario's turn numbers as counted from the thread's end, where -1 is the latest.

    A scenario counts turns across sessions, and the agent may have dropped the early ones from its state.
    """
    played = [turn.number for turn in thread]
    from_the_end = []
    for number in numbers:
        if number <= 0:
            from_the_end.append(number)
        elif number in played:
            from_the_end.append(played.index(number) - len(played))
        elif played:
            raise FaultMissed(f"turn {number} is not in this thread, which has turns {played[0]} to {played[-1]}.")
        else:
            raise FaultMissed("no turn has been played yet. Count those of a copied thread from its end, as -1.")
    return from_the_end


def _damaged_state(sandbox: Sandbox, target: _Target, spec: FaultSpec) -> dict[str, Any]:
    """Return all of the target's values as the fault leaves them."""
    before = target.values
    aimed_at = {key: before[key] for key in target.keys}
    spared = {key: value for key, value in before.items() if key not in target.keys}
    after = spared | _damaged_values(sandbox, target.state, aimed_at, spec)
    if spec.fault.kind not in _KINDS_THAT_KEEP_THE_SUMMARY and after.get("messages") != before.get("messages"):
        after.pop(SUMMARY_EVENT, None)
    return after


def _damaged_values(sandbox: Sandbox, state: State, values: dict[str, Any], spec: FaultSpec) -> dict[str, Any]:
    """Return these values of a state as the fault leaves them. A key that is left out is removed."""
    fault = spec.fault
    if fault.kind == "wipe":
        if not fault.key:
            return {}
        # The agent's code may count on this one key, so it is emptied where it can be, and not removed.
        return {key: type(value)() for key, value in values.items() if type(value) in (str, list, dict)}
    if fault.kind == "corrupt":
        without_summary = {key: value for key, value in values.items() if key != SUMMARY_EVENT}
        falsify = spec.falsifier(without_summary)
        return dict(map_text(values, falsify))
    if fault.kind == "rollback":
        earlier = _state_turns_ago(sandbox, state, fault.back or 1)
        return {key: earlier[key] for key in values if key in earlier}
    # A list of plain entries stands in for the messages only where there are none.
    for is_wanted in (is_history, _is_filled_list):
        if _holds_list(values, is_wanted):
            return dict(_with_lists_damaged(values, is_wanted, spec))
    names = listed([key_name(key) for key in values])
    raise FaultMissed(f"{fault.kind} needs a list, and none is under: {names}.")


def _state_turns_ago(sandbox: Sandbox, state: State, back: int) -> dict[str, Any]:
    """Return the state as it was before the latest `back` turns."""
    thread = turns_in_thread(sandbox)
    if back > len(thread):
        raise FaultMissed(f"the thread holds only {len(thread)} turns.")
    return state.read(before=thread[-back].began)


def _is_filled_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value)


def _holds_list(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    """Whether the value is a wanted list, or has one among its nested mappings."""
    if is_wanted(value):
        return True
    return isinstance(value, Mapping) and any(_holds_list(part, is_wanted) for part in value.values())


def _with_lists_damaged(value: Any, is_wanted: Callable[[Any], bool], spec: FaultSpec) -> Any:
    """Return the value with the fault applied to each wanted list among its nested mappings."""
    if isinstance(value, Mapping):
        return {key: _with_lists_damaged(part, is_wanted, spec) for key, part in value.items()}
    if is_wanted(value):
        return damaged_messages(value, spec)
    return value


def replace_state(state: State, before: dict[str, Any], after: dict[str, Any], effect: Effect) -> None:
    """Write the damaged state, and note in `effect` how to undo that."""
    state.write(after)
    damaged = state.read()

    async def restore(sandbox: Sandbox) -> None:
        thread_id = sandbox.renamed(state.thread_id)  # a fork since the fault has an id of its own
        for later in states_of(sandbox.graph, sandbox.saver, thread_id):
            if later.namespace == state.namespace:
                restored = _restored(before, damaged, later.read())
                later.write(restored)

    effect.restores.append(restore)


def _restored(before: Any, damaged: Any, now: Any) -> Any:
    """Return what was there before the damage, with what the agent has added since.

    Where the agent has done more than add to a value, its own value stands.
    """
    if now == damaged:
        return before
    if isinstance(before, list) and isinstance(now, list):
        damaged_items = damaged or []
        count = len(damaged_items)
        has_only_grown = now[:count] == damaged_items
        return [*before, *now[count:]] if has_only_grown else now
    if isinstance(before, dict) and isinstance(now, dict):
        damaged_parts = damaged if isinstance(damaged, dict) else {}
        restored = {}
        for key in {**before, **now}:
            if key in before or now[key] != damaged_parts.get(key):  # a key that only the fault added is dropped
                restored[key] = _restored(before.get(key), damaged_parts.get(key), now.get(key))
        return restored
    return now
