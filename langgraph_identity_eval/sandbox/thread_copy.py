"""The copy of a real thread that trials start from. It is read once, and holds only the checkpoints that it needs."""

import asyncio
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel, ValidationError

from .._util.errors import InputError
from .._util.releases import DeltaChannel
from .._util.sync import run_sync
from .._util.text import plural
from ..readers.agent_server import ServerReader
from ..readers.checkpointers import open_checkpointer, without_password
from ..readers.savers import Reader
from ..readers.threads import head_of, history_of, lineage, value_at
from ..schema.messages import to_message
from ..schema.results import ThreadRecord
from ._compat import INTERRUPT, Graph, TranscriptRef, with_types_of
from .arm import Arm, index_of
from .histories import without_thinking
from .memory import TrialSaver
from .store import TrialStore, copy_of

MIRROR_NODE = "deployed_agent"
_TRIGGER = "branch:to:"
_FIRST_ID, _FIRST_VERSION = "00000000-0000-0000-0000-000000000000", f"{0:032}.0"


@dataclass(frozen=True, repr=False)
class _Head:
    """Where one namespace stands."""

    saved: CheckpointTuple
    deltas: Mapping[str, Any]
    """The history of each channel that saves its changes and not its value."""

    def put_into(self, saver: InMemorySaver, thread_id: str) -> None:
        namespace, checkpoint = self.saved.config["configurable"]["checkpoint_ns"], self.saved.checkpoint
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        if self.deltas:
            seeds = {name: history["seed"] for name, history in self.deltas.items() if "seed" in history}
            versions: Any = dict.fromkeys(seeds, _FIRST_VERSION)
            past = empty_checkpoint()
            past["id"], past["channel_values"], past["channel_versions"] = _FIRST_ID, seeds, versions
            config = saver.put(config, past, {"source": "loop", "step": -1, "parents": {}}, versions)
            saver.put_writes(config, [write[1:] for one in self.deltas.values() for write in one["writes"]], "")
        config = saver.put(config, checkpoint, self.saved.metadata, checkpoint["channel_versions"])
        writes = self.saved.pending_writes or []
        for task in dict.fromkeys(write[0] for write in writes):
            saver.put_writes(config, [write[1:] for write in writes if write[0] == task], task)


@dataclass(frozen=True, repr=False)
class ThreadCopy:
    """A real thread as it stood at one checkpoint."""

    record: ThreadRecord
    heads: Sequence[_Head]
    """The root's comes first. Empty before the first turn."""
    messages: Sequence[BaseMessage]
    pause: Literal["interrupt", "breakpoint"] | None
    store: TrialStore | None
    """The rows that were kept beside the thread, where the graph has no Store of its own."""

    def put_into(self, saver: InMemorySaver, thread_id: str) -> None:
        """Write the copy into a trial's saver, under a new thread id."""
        for head in self.heads:
            head.put_into(saver, thread_id)

    @property
    def values(self) -> dict[str, Any]:
        """The state of the outermost graph."""
        return self.heads[0].saved.checkpoint["channel_values"] if self.heads else {}

    @property
    def interrupts(self) -> list[Any]:
        """The pauses at which the thread stands."""
        return _interrupts(self.heads[0].saved) if self.heads else []

    def contents(self) -> list[Any]:
        """All that it holds."""
        return [(h.saved.checkpoint["channel_values"], h.saved.pending_writes, h.deltas) for h in self.heads]


async def copy_thread(arm: Arm, graph: Graph, *, with_store: bool = False) -> ThreadCopy:
    """`graph` is the one that will go on from it: the agent, or the mirror of a deployed one."""
    own = None if isinstance(graph.checkpointer, TrialSaver) else graph.checkpointer
    source = next(one for one in (arm.checkpointer, own, arm.agent) if one is not None)
    if isinstance(source, BaseCheckpointSaver):
        source = with_types_of(graph, source)
    elif arm.checkpointer is None and not arm.remote:
        raise InputError(
            f"The graph has no checkpointer to read the thread {arm.thread!r} from. Say where it is: "
            "Arm(..., checkpointer=) or --checkpointer, with a SQLite file, a Postgres URL or an Agent Server's URL."
        )
    serde = with_types_of(graph, own if isinstance(own, BaseCheckpointSaver) else InMemorySaver()).serde
    loop = asyncio.get_running_loop()

    def read() -> ThreadCopy:
        with open_checkpointer(source, serde, loop) as reader:
            copy = _copy(reader, arm, graph, without_password(source))
            if with_store and arm.store_namespaces:
                rows = run_sync(copy_of(reader.store(index_of(arm)), arm.store_namespaces))
                return dataclasses.replace(copy, store=rows)
            return copy

    return await asyncio.to_thread(read)


def _copy(reader: Reader, arm: Arm, graph: Graph, source: str) -> ThreadCopy:
    thread, is_mirror = str(arm.thread), MIRROR_NODE in graph.nodes and arm.remote
    record = ThreadRecord(id=thread, before_turn=arm.before_turn, source=source)
    root: CheckpointTuple | None = head_of(reader, thread)
    assert root
    key, channels = _history_key(root), {} if isinstance(reader, ServerReader) else graph.channels
    until = None
    if arm.before_turn:
        root, until = _before(arm.before_turn, lineage(reader, root, key, channels), thread)
        if root is None:
            return ThreadCopy(record, [], [], None, None)
    places = [] if is_mirror else _subgraphs(reader, graph, root, until)
    heads = [_head(reader, saved, graph, is_past=until is not None) for saved in (root, *places)]
    history = value_at(reader, root, key, channels)
    messages = [to_message(one, "A message of the thread") for one in history] if _is_history(history) else []
    pause: Literal["interrupt", "breakpoint"] | None = None
    if _interrupts(root):
        pause = "interrupt"
    elif any(one.interrupt_before_nodes or one.interrupt_after_nodes for one in _graphs(graph).values()):
        pause = "breakpoint"  # if it stands at one
    if is_mirror:
        if pause and until:
            raise InputError(f"A server cannot copy {record}, where it is paused. Test the agent's local code.")
        checkpoint = heads[0].saved.checkpoint
        for name in [name for name in checkpoint["channel_values"] if name.startswith(_TRIGGER)]:
            del checkpoint["channel_values"][name]
        if pause:
            checkpoint["channel_values"][_TRIGGER + MIRROR_NODE] = None
            checkpoint["channel_versions"][_TRIGGER + MIRROR_NODE] = f"{1:032}.0"
    elif problem := _misfit(reader, graph, heads, key if messages else None):
        raise InputError(f"Today's graph cannot load {record}: {problem}")
    record.checkpoint, record.messages = root.checkpoint["id"], len(messages)
    record.size = sum(len(f"{one.text}{getattr(one, 'tool_calls', '')}".encode(errors="replace")) for one in messages)
    return ThreadCopy(record, heads, messages, pause, None)


def _is_history(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    try:
        return all(map(to_message, value))
    except InputError:
        return False


def _history_key(saved: CheckpointTuple) -> str:
    if "messages" in saved.checkpoint["channel_versions"]:
        return "messages"
    return next((key for key, value in saved.checkpoint["channel_values"].items() if _is_history(value)), "messages")


def _interrupts(saved: CheckpointTuple) -> list[Any]:
    writes = [value for _, channel, value in saved.pending_writes or [] if channel == INTERRUPT]
    return [one for value in writes for one in (value if isinstance(value, list | tuple) else [value])]


def _before(
    turn: int, steps: Sequence[tuple[CheckpointTuple, list[Any]]], thread: str
) -> tuple[CheckpointTuple | None, str]:
    """The checkpoint at which the thread waited for this turn, and the id of the one that followed it."""
    arrivals = history_of(steps).arrivals_of_users_messages()
    if turn > len(arrivals):
        raise InputError(
            f"The thread {thread!r} has {plural(len(arrivals), 'turn')}, so there is no turn {turn} to stop before. "
            "Name an earlier one, or leave `before_turn` out to take the whole thread."
        )
    arrived, last = arrivals[turn - 1], arrivals[turn - 2] if turn > 1 else -1
    if arrived == last:
        raise InputError(
            f"Turn {turn} of the thread {thread!r} was saved together with the turn before it, so no checkpoint lies "
            f"between them. Stop before turn {arrivals.index(arrived) + 1}."
        )
    start = arrived
    for index in range(arrived, last, -1):  # a node may add the message some steps after the input came
        if steps[index][0].metadata.get("source") == "input":
            start = index
            break
    else:  # or it came as the answer to a pause
        start = next((i + 1 for i in range(arrived - 1, max(last, 0) - 1, -1) if _interrupts(steps[i][0])), start)
    if start == 0 and steps[0][0].metadata.get("source") == "update":
        raise InputError(f"The thread {thread!r} was saved with turn {turn} already in it. Stop before a later turn.")
    return steps[start - 1][0] if start else None, steps[start][0].checkpoint["id"]


def _graphs(graph: Graph) -> dict[str, Graph]:
    return {"": graph} | {name: one for name, one in graph.get_subgraphs(recurse=True) if isinstance(one, Pregel)}


def _subgraphs(reader: Reader, graph: Graph, root: CheckpointTuple, until: str | None) -> Iterator[CheckpointTuple]:
    """The head of each subgraph that keeps a memory of its own, or that the root is paused in."""
    thread, since = root.config["configurable"]["thread_id"], root.checkpoint["id"]
    if isinstance(reader, ServerReader):
        names = [name for name, one in _graphs(graph).items() if one.checkpointer is True]
        places = [(name, one) for name in names for one in reader.history(thread, name)]
    else:
        places = reader.subgraph_checkpoints(thread)

    def load(namespace: str, checkpoint: str) -> Any:
        place = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
        return reader.get_tuple({"configurable": place})

    chosen: dict[str, str] = {}
    for namespace, checkpoint in sorted(places):
        if checkpoint < since:
            is_wanted = ":" not in namespace  # one with a task's id in it has ended
        else:  # in a past turn, what follows the pause is the next turn's work
            is_wanted = until is None or (
                checkpoint < until and bool(_interrupts(root) and _interrupts(load(namespace, checkpoint)))
            )
        if is_wanted:
            chosen[namespace] = checkpoint
    return (load(*place) for place in chosen.items())


def _head(reader: Reader, saved: CheckpointTuple, graph: Graph, *, is_past: bool) -> _Head:
    checkpoint: Any = dict(saved.checkpoint)
    values = checkpoint["channel_values"] = dict(checkpoint["channel_values"])
    for name, value in values.items():
        if isinstance(value, TranscriptRef):
            values[name] = [entry.value for entry in reader.get_transcript(config=saved.config, ref=value).entries]
    checkpoint["channel_versions"] = _as_text(checkpoint["channel_versions"])
    checkpoint["versions_seen"] = {node: _as_text(seen) for node, seen in checkpoint["versions_seen"].items()}
    replayed = {name for name, channel in graph.channels.items() if isinstance(channel, DeltaChannel)}
    replayed |= set(saved.metadata.get("counters_since_delta_snapshot") or ())
    names = sorted((replayed - values.keys()) & checkpoint["channel_versions"].keys())
    deltas = reader.get_delta_channel_history(config=saved.config, channels=names) if names else {}
    writes = saved.pending_writes or []
    if is_past:  # the answer to its pause, and all that came of it, belong to the next turn
        paused = {task for task, channel, _ in writes if channel == INTERRUPT}
        writes = [w for w in writes if paused and (w[1] == INTERRUPT or (w[0] not in paused and w[1][:2] != "__"))]
    # A provider binds signed thinking to the prompt and tools of its time, and a fork is made to change them.
    checkpoint["channel_values"] = without_thinking(values)
    saved = saved._replace(checkpoint=checkpoint, pending_writes=without_thinking(writes))
    return _Head(saved, without_thinking(deltas))


def _as_text(versions: Mapping[str, Any]) -> dict[str, str]:
    """Some savers count in numbers, which cannot be compared with the versions that the trial's saver adds."""
    return {name: one if isinstance(one, str) else f"{int(one):032}.0" for name, one in versions.items()}


def _misfit(reader: Reader, graph: Graph, heads: Sequence[_Head], key: str | None) -> str | None:
    """Why the graph would lose part of the state. LangGraph itself drops what it does not know, and says nothing."""
    root, remedy = heads[0], "Test a version of the graph that has it."
    values = root.saved.checkpoint["channel_values"]
    kept = [name for name in (*values, *root.deltas) if ":" not in name and not name.startswith("__pregel")]
    if reader.unbuilt:
        return "it holds an object whose class is gone, has changed or is not allowed. LangGraph's warning names it."
    if key and key not in graph.channels:
        return f"its messages are under `{key}`, and the graph has no such state key. {remedy}"
    if kept and not any(name in graph.channels for name in kept):
        return f"the graph has none of its state keys ({', '.join(kept)}). Check that it is this graph's thread."
    for name in root.deltas:
        if name in graph.channels and not isinstance(graph.channels[name], DeltaChannel):
            return f"`{name}` was saved by a DeltaChannel, and the graph has none there. {remedy}"
    due = [name.removeprefix(_TRIGGER) for name in values if name.startswith(_TRIGGER)]
    due += [send.node for send in values.get("__pregel_tasks") or ()]
    inner = [head.saved.config["configurable"]["checkpoint_ns"].split("|")[0].partition(":")[0] for head in heads[1:]]
    for node in (*due, *inner):
        if node not in graph.nodes:
            return f"part of its state waits in the node {node!r}, and the graph has no such node. {remedy}"
    if isinstance(reader, ServerReader) and (not isinstance(graph, CompiledStateGraph) or {*due} & {*_graphs(graph)}):
        return "a server gives out no state of an @entrypoint or a paused subgraph. Name its database, or use --remote."
    schema = graph.builder.state_schema if isinstance(graph, CompiledStateGraph) else None
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        try:
            schema.model_validate({name: value for name, value in values.items() if name in schema.model_fields})
        except ValidationError as error:  # the input may bring what is missing
            if wrong := [one for one in error.errors() if one["type"] != "missing" or one["loc"][1:]]:
                return f"`{'.'.join(map(str, wrong[0]['loc']))}` does not fit {schema.__name__} ({wrong[0]['type']})."
    return None
