"""The copy of a real thread that trials start from.

The thread is read once, through `readers`, and is never written to. The copy holds only the checkpoints that are needed
to go on: that of the root graph, and those of the subgraphs that have a memory of their own or are paused.
`thread_fit.py` checks that today's graph can load them.
"""

import asyncio
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple, PendingWrite, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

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
from ._compat import INTERRUPT, TRIGGER_PREFIX, Graph, TranscriptRef, with_types_of
from .arm import Arm, index_of
from .histories import without_thinking
from .memory import TrialSaver
from .store import TrialStore, copy_of
from .thread_fit import graphs_in, misfit_of_thread

MIRROR_NODE = "deployed_agent"
"""The one node of the local graph that stands for a deployed agent. See `remote.py`."""
_FIRST_ID = "00000000-0000-0000-0000-000000000000"
"""A checkpoint id that sorts before every real one."""

_Pause = Literal["interrupt", "breakpoint"]
_Step = tuple[CheckpointTuple, list[Any]]
"""A checkpoint, and the messages in its state."""


@dataclass(frozen=True, repr=False)
class _Head:
    """The checkpoint at which the root graph or one subgraph stands."""

    saved: CheckpointTuple
    deltas: Mapping[str, Any]
    """The history of each channel that saves its changes and not its value."""

    def put_into(self, saver: InMemorySaver, thread_id: str) -> None:
        """Write the checkpoint and its pending writes into a saver, under this thread id."""
        namespace = self.saved.config["configurable"]["checkpoint_ns"]
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        if self.deltas:
            config = self._put_deltas(saver, config)
        checkpoint = self.saved.checkpoint
        config = saver.put(config, checkpoint, self.saved.metadata, checkpoint["channel_versions"])

        writes_by_task: dict[str, list[tuple[str, Any]]] = {}
        for task_id, channel, value in self.saved.pending_writes or []:
            writes_by_task.setdefault(task_id, []).append((channel, value))
        for task_id, writes in writes_by_task.items():
            saver.put_writes(config, writes, task_id)

    def _put_deltas(self, saver: InMemorySaver, config: RunnableConfig) -> RunnableConfig:
        """Write one parent checkpoint from which the delta channels can be replayed, and return its config."""
        seeds = {name: history["seed"] for name, history in self.deltas.items() if "seed" in history}
        versions: Any = dict.fromkeys(seeds, _version_text(0))
        parent = empty_checkpoint()
        parent["id"] = _FIRST_ID
        parent["channel_values"] = seeds
        parent["channel_versions"] = versions
        config = saver.put(config, parent, {"source": "loop", "step": -1, "parents": {}}, versions)

        writes = []
        for history in self.deltas.values():
            writes += [(channel, value) for _, channel, value in history["writes"]]
        saver.put_writes(config, writes, "")
        return config


@dataclass(frozen=True, repr=False)
class ThreadCopy:
    """A real thread as it stood at one checkpoint."""

    record: ThreadRecord
    heads: Sequence[_Head]
    """The root's comes first. Empty before the first turn."""
    messages: Sequence[BaseMessage]
    pause: _Pause | None
    """How the thread may be paused. `breakpoint` says only that the graph has one, at which it may stand."""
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
        """Return all the data that the copy holds, in which `privacy.py` looks for private words."""
        contents = []
        for head in self.heads:
            contents.append((head.saved.checkpoint["channel_values"], head.saved.pending_writes, head.deltas))
        return contents


async def copy_thread(arm: Arm, graph: Graph, *, with_store: bool = False) -> ThreadCopy:
    """Read the real thread that `arm.thread` names, and return its copy.

    Args:
        arm: Says which thread to read, from where, and up to which turn.
        graph: The graph that will go on from the copy: the agent, or the mirror of a deployed one.
        with_store: Also copy the arm's `store_namespaces` from the database that holds the thread.
    """
    graphs_saver = None if isinstance(graph.checkpointer, TrialSaver) else graph.checkpointer
    source = _source_of_thread(arm, graph, graphs_saver)
    decoding_saver = graphs_saver if isinstance(graphs_saver, BaseCheckpointSaver) else InMemorySaver()
    serde = with_types_of(graph, decoding_saver).serde
    loop = asyncio.get_running_loop()

    def read() -> ThreadCopy:
        with open_checkpointer(source, serde, loop) as reader:
            thread = _copy(reader, arm, graph, without_password(source))
            if not (with_store and arm.store_namespaces):
                return thread
            real_store = reader.store(index_of(arm))
            store = run_sync(copy_of(real_store, arm.store_namespaces))
            return dataclasses.replace(thread, store=store)

    return await asyncio.to_thread(read)


def _source_of_thread(arm: Arm, graph: Graph, graphs_saver: Any) -> Any:
    """Return where the thread is kept: the arm's `checkpointer`, or else the graph's, or else the agent's server."""
    if arm.checkpointer is not None:
        source = arm.checkpointer
    elif graphs_saver is not None:
        source = graphs_saver
    else:
        source = arm.agent
    if isinstance(source, BaseCheckpointSaver):
        return with_types_of(graph, source)
    if arm.checkpointer is None and not arm.remote:
        raise InputError(
            f"The graph has no checkpointer to read the thread {arm.thread!r} from. Say where it is: "
            "Arm(..., checkpointer=) or --checkpointer, with a SQLite file, a Postgres URL or an Agent Server's URL."
        )
    return source


def _copy(reader: Reader, arm: Arm, graph: Graph, source: str) -> ThreadCopy:
    """Copy the thread as it stands, or as it stood before `arm.before_turn`. Raise if the graph cannot load it."""
    thread_id = str(arm.thread)
    is_mirror = MIRROR_NODE in graph.nodes and arm.remote
    record = ThreadRecord(id=thread_id, before_turn=arm.before_turn, source=source)
    root = head_of(reader, thread_id)
    key = _history_key(root)
    channels = {} if isinstance(reader, ServerReader) else graph.channels

    until = None  # where the copy ends in the past, the id of the first checkpoint that is left out
    if arm.before_turn:
        steps = lineage(reader, root, key, channels)
        start = _start_of_turn(arm.before_turn, steps, thread_id)
        if start == 0:
            return ThreadCopy(record, heads=[], messages=[], pause=None, store=None)
        root, _ = steps[start - 1]
        first_left_out, _ = steps[start]
        until = first_left_out.checkpoint["id"]

    subgraphs = [] if is_mirror else _subgraph_heads(reader, graph, root, until)
    heads = [_head(reader, saved, graph, is_past=until is not None) for saved in (root, *subgraphs)]
    messages = _messages_in(value_at(reader, root, key, channels))
    pause = _pause_at(root, graph)
    if is_mirror:
        if pause and until:
            raise InputError(f"A server cannot copy {record}, where it is paused. Test the agent's local code.")
        _point_at_mirror(heads[0].saved.checkpoint, is_paused=pause is not None)
    else:
        checkpoints = [head.saved for head in heads]
        misfit = misfit_of_thread(reader, graph, checkpoints, heads[0].deltas, key if messages else None)
        if misfit:
            raise InputError(f"Today's graph cannot load {record}: {misfit}")

    record.checkpoint = root.checkpoint["id"]
    record.messages = len(messages)
    record.size = sum(_size_of(message) for message in messages)
    return ThreadCopy(record, heads, messages, pause, store=None)


def _pause_at(root: CheckpointTuple, graph: Graph) -> _Pause | None:
    """Say how the thread may be paused at this checkpoint."""
    if _interrupts(root):
        return "interrupt"
    for inner in graphs_in(graph).values():
        if inner.interrupt_before_nodes or inner.interrupt_after_nodes:
            return "breakpoint"
    return None


def _point_at_mirror(checkpoint: Checkpoint, *, is_paused: bool) -> None:
    """Edit a server's checkpoint so that none of the server's nodes is due, and the mirror's is if it is paused."""
    values = checkpoint["channel_values"]
    for name in list(values):
        if name.startswith(TRIGGER_PREFIX):
            del values[name]
    if is_paused:
        trigger = TRIGGER_PREFIX + MIRROR_NODE
        values[trigger] = None
        checkpoint["channel_versions"][trigger] = _version_text(1)


def _size_of(message: BaseMessage) -> int:
    """Return the number of bytes in a message's text and tool calls."""
    text = f"{message.text}{getattr(message, 'tool_calls', '')}"
    return len(text.encode(errors="replace"))


def _messages_in(value: Any) -> list[BaseMessage]:
    """Return a state value as messages. The list is empty unless the value is a list of messages."""
    if not isinstance(value, list):
        return []
    try:
        return [to_message(entry) for entry in value]
    except InputError:
        return []


def _history_key(saved: CheckpointTuple) -> str:
    """Return the state key of the conversation: `messages`, or else the first key that holds messages."""
    if "messages" in saved.checkpoint["channel_versions"]:
        return "messages"
    for key, value in saved.checkpoint["channel_values"].items():
        if _messages_in(value):
            return key
    return "messages"


def _interrupts(saved: CheckpointTuple) -> list[Any]:
    """Return the interrupts that were raised at this checkpoint."""
    interrupts: list[Any] = []
    for _, channel, value in saved.pending_writes or []:
        if channel != INTERRUPT:
            continue
        if isinstance(value, list | tuple):
            interrupts.extend(value)
        else:
            interrupts.append(value)
    return interrupts


# Choosing the checkpoints


def _start_of_turn(turn: int, steps: Sequence[_Step], thread_id: str) -> int:
    """Return the index of this turn's first step. At the step before that, the thread waited for the turn."""
    arrivals = history_of(steps).arrivals_of_users_messages()
    if turn > len(arrivals):
        raise InputError(
            f"The thread {thread_id!r} has {plural(len(arrivals), 'turn')}, so there is no turn {turn} to stop before. "
            "Name an earlier one, or leave `before_turn` out to take the whole thread."
        )
    arrival = arrivals[turn - 1]
    previous_arrival = arrivals[turn - 2] if turn > 1 else -1
    if arrival == previous_arrival:
        raise InputError(
            f"Turn {turn} of the thread {thread_id!r} was saved together with the turn before it, so no checkpoint "
            f"lies between them. Stop before turn {arrivals.index(arrival) + 1}."
        )
    checkpoints = [saved for saved, _ in steps]
    start = _step_of_input(checkpoints, arrival, previous_arrival)
    if start == 0 and checkpoints[0].metadata.get("source") == "update":
        raise InputError(
            f"The thread {thread_id!r} was saved with turn {turn} already in it. Stop before a later turn."
        )
    return start


def _step_of_input(checkpoints: Sequence[CheckpointTuple], arrival: int, previous_arrival: int) -> int:
    """Return the index of the step at which a user's message came in.

    A node may add the message to the state some steps later, at `arrival`. So this looks back from there, as far as
    the arrival of the message before.
    """
    for index in reversed(range(previous_arrival + 1, arrival + 1)):
        if checkpoints[index].metadata.get("source") == "input":
            return index
    # There was no input, so it may have come as the answer to a pause.
    for index in reversed(range(max(previous_arrival, 0), arrival)):
        if _interrupts(checkpoints[index]):
            return index + 1
    return arrival


def _subgraph_heads(reader: Reader, graph: Graph, root: CheckpointTuple, until: str | None) -> list[CheckpointTuple]:
    """Return the head of each subgraph that keeps a memory of its own, or that the root is paused in."""
    thread_id = root.config["configurable"]["thread_id"]

    def load(namespace: str, checkpoint_id: str) -> Any:
        place = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return reader.get_tuple({"configurable": place})

    def is_wanted(namespace: str, checkpoint_id: str) -> bool:
        if checkpoint_id < root.checkpoint["id"]:  # ids sort by time
            return ":" not in namespace  # a subgraph with a task's id in its namespace has ended
        if until is None:
            return True
        # In a past turn only the pause is kept. What follows it is the next turn's work.
        if checkpoint_id >= until or not _interrupts(root):
            return False
        return bool(_interrupts(load(namespace, checkpoint_id)))

    latest: dict[str, str] = {}
    for namespace, checkpoint_id in sorted(_subgraph_checkpoints(reader, graph, thread_id)):
        if is_wanted(namespace, checkpoint_id):
            latest[namespace] = checkpoint_id
    return [load(namespace, checkpoint_id) for namespace, checkpoint_id in latest.items()]


def _subgraph_checkpoints(reader: Reader, graph: Graph, thread_id: str) -> list[tuple[str, str]]:
    """Return the namespace and the id of each checkpoint of the thread's subgraphs."""
    if not isinstance(reader, ServerReader):
        return reader.subgraph_checkpoints(thread_id)
    # A server has to be asked for each subgraph by name.
    places = []
    for name, subgraph in graphs_in(graph).items():
        if subgraph.checkpointer is True:
            places += [(name, checkpoint_id) for checkpoint_id in reader.history(thread_id, name)]
    return places


# Making a checkpoint stand alone


def _head(reader: Reader, saved: CheckpointTuple, graph: Graph, *, is_past: bool) -> _Head:
    """Copy a checkpoint, with all that it takes to load it without the rest of the thread."""
    checkpoint: Any = dict(saved.checkpoint)
    values = dict(checkpoint["channel_values"])
    for name, value in values.items():
        if isinstance(value, TranscriptRef):
            transcript = reader.get_transcript(config=saved.config, ref=value)
            values[name] = [entry.value for entry in transcript.entries]
    checkpoint["channel_versions"] = _as_text(checkpoint["channel_versions"])
    checkpoint["versions_seen"] = {node: _as_text(seen) for node, seen in checkpoint["versions_seen"].items()}
    deltas = _delta_histories(reader, saved, graph)
    writes = saved.pending_writes or []
    if is_past:
        writes = _writes_up_to_pause(writes)
    # A provider binds signed thinking to the prompt and tools of its time, and a fork is made to change them.
    checkpoint["channel_values"] = without_thinking(values)
    saved = saved._replace(checkpoint=checkpoint, pending_writes=without_thinking(writes))
    return _Head(saved, without_thinking(deltas))


def _delta_histories(reader: Reader, saved: CheckpointTuple, graph: Graph) -> Mapping[str, Any]:
    """Return the history of each delta channel that has been written, and whose value is not in the checkpoint."""
    delta_channels = {name for name, channel in graph.channels.items() if isinstance(channel, DeltaChannel)}
    delta_channels.update(saved.metadata.get("counters_since_delta_snapshot") or ())
    without_value = delta_channels - saved.checkpoint["channel_values"].keys()
    names = sorted(without_value & saved.checkpoint["channel_versions"].keys())
    if not names:
        return {}
    histories: Mapping[str, Any] = reader.get_delta_channel_history(config=saved.config, channels=names)
    return histories


def _writes_up_to_pause(writes: list[PendingWrite]) -> list[PendingWrite]:
    """Return the pending writes that a past checkpoint had while it waited for the next turn.

    These are its interrupts, and the results of the tasks that ended beside them. The answer to the pause, and all that
    came of it, belong to the next turn. With no pause, so do all the writes.
    """
    paused_tasks = {task_id for task_id, channel, _ in writes if channel == INTERRUPT}
    if not paused_tasks:
        return []
    kept = []
    for write in writes:
        task_id, channel, _ = write
        is_result = task_id not in paused_tasks and not channel.startswith("__")
        if channel == INTERRUPT or is_result:
            kept.append(write)
    return kept


def _as_text(versions: Mapping[str, Any]) -> dict[str, str]:
    """Return channel versions as text. Some savers count in numbers, which cannot be compared with the trial's."""
    texts = {}
    for name, version in versions.items():
        texts[name] = version if isinstance(version, str) else _version_text(int(version))
    return texts


def _version_text(number: int) -> str:
    """Write a channel's version as InMemorySaver does."""
    return f"{number:032}.0"
