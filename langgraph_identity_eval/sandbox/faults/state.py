"""Reading and replacing the values of a thread, in every namespace that outlives a turn.

`update_state` would run the agent's reducers and routers, and misses or corrupts several shapes of agent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from ...schema.errors import unknown_name
from ...schema.fault import Fault
from .._compat import Graph, channels_from_checkpoint, checkpoints_of, with_types_of

_PUBLIC_NAMES = {"__previous__": "previous", "__root__": "root"}


def _is_memory(channel: str) -> bool:
    return channel in _PUBLIC_NAMES or not (channel.startswith("__") or ":" in channel)


def key_name(channel: str) -> str:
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
        saved = self._saved(before)
        if saved is None:
            return {}
        rebuilt, _ = channels_from_checkpoint(self._replayed(), saved.checkpoint, saver=self.saver, config=saved.config)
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
    graphs = _graphs(graph)
    knowing = with_types_of(graph, saver)
    for namespace, checkpoints in list(checkpoints_of(saver, thread_id).items()):
        if checkpoints and ":" not in namespace:  # one with a task's id in it is never read again
            yield State(knowing, thread_id, namespace, graphs[namespace].channels if namespace in graphs else {})
