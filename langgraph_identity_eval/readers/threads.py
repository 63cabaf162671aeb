"""Reading all that happened in a thread of a checkpointer, without running the agent or writing anything."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import add_messages

from .._util._compat import INTERRUPT, replay_channels
from .._util.errors import InputError, unknown_name
from .._util.releases import DeltaChannel
from ..schema.messages import SOURCE_KEY, exchanges_of, is_users, requested_calls
from ..schema.transcript import Unseen
from .conversation import Branching, SavedConversation, conversation_of, unspoken
from .history import History, mark_of
from .inner_calls import InnerCalls, InnerRequest
from .savers import Reader

Step = tuple[CheckpointTuple, list[Any]]
"""A checkpoint of the root graph, with its messages."""

_MOST_LISTED = 10
_FROM_OUTSIDE = "00000000-0000-0000-0000-000000000000"
"""The task under which LangGraph saves what a `Command` brings."""
_STEPS_MISSING = Unseen(
    what="calls",
    reason="Some steps of this thread were not kept, as under durability='exit', by a shallow saver or after pruning. "
    "A call by a sub-agent, or one whose message was removed, would not show.",
    remedy="Save every step, or score the thread's traces.",
)
_SUMMARISED_UNSAVED = Unseen(
    what="everything",
    reason="Part of this thread was summarised, and the checkpoints that held it were not kept.",
    remedy="Save every step, or score the thread's traces.",
)


def read_thread(reader: Reader, thread: str, key: str, channels: Mapping[str, Any]) -> SavedConversation:
    """Read a thread with its sub-agents' calls, and with the branches that were edited or regenerated away.

    Args:
        reader: The open checkpointer.
        thread: The thread's id.
        key: The state key that holds the messages.
        channels: The graph's channels, where the graph is known.
    """
    head = head_of(reader, thread)
    _require_messages(reader, head, thread, key, channels)
    unseen: list[Unseen] = []
    inner = InnerCalls(key)
    steps: dict[str, Step] = {}
    has_inner_steps = False
    for saved in reader.checkpoints(thread, unseen):
        if saved.config["configurable"].get("checkpoint_ns"):
            has_inner_steps = True
            root = saved.metadata.get("parents", {}).get("")
            inner.add(saved, root if root in steps else next(reversed(steps), ""))
        elif saved.checkpoint["id"] <= head.checkpoint["id"]:  # a thread that is in use may have gone on since
            steps[saved.checkpoint["id"]] = saved, _state_at(reader, saved, steps.get(_parent_of(saved)), key, channels)
            inner.add(saved, saved.checkpoint["id"])

    branches = [_Branch(line, history_of(line)) for line in _lines_of(steps)]
    said = [message for branch in branches for message in branch.history.messages.values()]
    inner_calls = inner.besides(said)
    exchanges, last = _merged([branch.exchanges(inner_calls) for branch in branches])
    conversation = conversation_of(thread, f"the thread {thread}", exchanges, thread, last)
    for branch in branches:
        unseen += _lost_in(branch.line, is_shallow=reader.is_shallow)
    conversation.cannot_show(unseen)
    conversation.lacks_inner_steps = not has_inner_steps
    return conversation


def head_of(reader: Reader, thread: str) -> CheckpointTuple:
    """Return the thread's latest checkpoint. That there is none is an error."""
    saved = reader.get_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": ""}})
    if saved is None:
        latest = ", ".join(itertools.islice(reader.thread_ids(), _MOST_LISTED)) or "none"
        raise InputError(f"The checkpointer has no thread {thread!r}. Among its threads: {latest}.")
    return saved


def _require_messages(
    reader: Reader, head: CheckpointTuple, thread: str, key: str, channels: Mapping[str, Any]
) -> None:
    if key not in head.checkpoint["channel_versions"]:
        keys = (name for name in head.checkpoint["channel_versions"] if ":" not in name and name[:2] != "__")
        raise InputError(f"The thread {thread!r}, --key: {unknown_name('state key', key, keys)}")
    if not isinstance(value_at(reader, head, key, channels), list):
        raise InputError(
            f"`{key}` in the thread {thread!r} is no list of messages. Name the graph in place of its file."
        )


def lineage(reader: Reader, head: CheckpointTuple, key: str, channels: Mapping[str, Any]) -> list[Step]:
    """List the head's own past, oldest first, without what time travel left behind."""
    steps: list[Step] = []
    saved: CheckpointTuple | None = head
    while saved:
        steps.append((saved, _state_at(reader, saved, steps[-1] if steps else None, key, channels)))
        saved = reader.get_tuple(saved.parent_config) if saved.parent_config else None
    return steps[::-1]


def _state_at(
    reader: Reader, saved: CheckpointTuple, neighbour: Step | None, key: str, channels: Mapping[str, Any]
) -> list[Any]:
    """Return a checkpoint's messages. They are those of its parent or child, unless their version differs."""
    version = saved.checkpoint["channel_versions"].get(key)
    if neighbour and version == neighbour[0].checkpoint["channel_versions"].get(key):
        return neighbour[1]
    state = value_at(reader, saved, key, channels)
    return state if isinstance(state, list) else []


def value_at(reader: Reader, saved: CheckpointTuple, key: str, channels: Mapping[str, Any]) -> Any:
    """Return one key of the state at a checkpoint. `channels` are the graph's, where it is known."""
    value = saved.checkpoint["channel_values"].get(key)
    if isinstance(value, list):
        return value
    if key not in saved.checkpoint["channel_versions"]:
        return None
    # deepagents, for one, saves each change and not the list.
    spec = {key: channels.get(key) or DeltaChannel(_replay, list)}
    channel = replay_channels(spec, reader, saved)[key]
    return channel.get() if channel.is_available() else None


def _replay(messages: Any, changes: Sequence[Any]) -> list[BaseMessage]:
    """Apply saved changes as `add_messages` does, but give no message an id: it would be another at each replay."""
    unnamed: list[BaseMessage] = []
    merged: Any = []
    for change in (messages or [], *changes):
        batch: Any = convert_to_messages(change if isinstance(change, list) else [change])
        for index, message in enumerate(batch):
            if message.id is None:
                batch[index] = message.model_copy()
                unnamed.append(batch[index])
        merged = add_messages(merged, batch)
    for message in unnamed:
        message.id = None
    return list(merged)


def history_of(line: Sequence[Step]) -> History:
    """Gather all that was said along a line of checkpoints."""
    history = History()
    previous = None
    for saved, state in line:
        history.add(state, after_input=previous is None or _came_from_outside(previous, saved))
        previous = saved
    return history


def _came_from_outside(previous: CheckpointTuple, saved: CheckpointTuple) -> bool:
    """Tell whether an input, an update or the answer to a pause may lie between two checkpoints."""
    if saved.metadata.get("source") != "loop" or _skips_steps(previous, saved):
        return True
    if saved.metadata.get("run_id") != previous.metadata.get("run_id"):
        return True
    return any(task == _FROM_OUTSIDE or channel == INTERRUPT for task, channel, _ in previous.pending_writes or [])


def _skips_steps(previous: CheckpointTuple, saved: CheckpointTuple) -> bool:
    return saved.metadata.get("step", 0) > previous.metadata.get("step", 0) + 1


def _parent_of(saved: CheckpointTuple) -> str:
    return str(saved.parent_config["configurable"]["checkpoint_id"]) if saved.parent_config else ""


def _lines_of(steps: Mapping[str, Step]) -> list[list[Step]]:
    """List each line from the thread's start to a checkpoint that nothing came after. The head's own is the first."""
    parents: dict[str, str] = {}
    previous = ""
    for name, (saved, _) in steps.items():
        parent = _parent_of(saved)
        # A checkpoint whose parent was not kept goes on from the last one that was.
        parents[name] = previous if parent and parent not in steps else parent
        previous = name
    lines = []
    for name in sorted(steps.keys() - parents.values(), reverse=True):
        line = []
        while name:
            line.append(steps[name])
            name = parents[name]
        lines.append(line[::-1])
    return lines


@dataclass
class _Branch:
    line: list[Step]
    history: History

    def exchanges(self, inner: Mapping[str, list[InnerRequest]]) -> list[tuple[str, list[BaseMessage]]]:
        """Split the branch into exchanges, each with the checkpoint at which it ended.

        `inner` has the calls that were made out of sight, by the checkpoint from which their step began.
        """
        names = [saved.checkpoint["id"] for saved, _ in self.line]
        waiting: list[tuple[int, InnerRequest]] = []
        for index, name in (*enumerate(names), (len(names) - 1, "")):  # the last is for steps that were not kept
            waiting += [(index, request) for request in inner.get(name, [])]
        to_come = {message.id for message in self.history.messages.values()} - {None}
        messages: list[BaseMessage] = []
        times: dict[int, str] = {}
        for key, message in self.history.messages.items():
            arrival = self.history.arrivals[key]
            while waiting and _comes_first(*waiting[0], message, arrival, to_come):
                messages += unspoken(waiting.pop(0)[1].calls)
            to_come.discard(message.id)
            messages.append(message)
            times[id(message)] = names[arrival]
        for _, request in waiting:
            messages += unspoken(request.calls)
        found: list[tuple[str, list[BaseMessage]]] = []
        for exchange in exchanges_of(messages):
            ended = max(times.get(id(message), "") for message in exchange)
            found.append((max(ended, found[-1][0]) if found else ended, exchange))
        return found


def _comes_first(
    began: int, request: InnerRequest, message: BaseMessage, arrival: int, to_come: set[str | None]
) -> bool:
    """Tell whether calls made in the step from state `began` came before a message that first stood in `arrival`."""
    if arrival != began + 1:
        return arrival > began
    # The same step added the message. If it is the user's, the calls answer it.
    return request.after not in to_come and not is_users(message)


def _merged(branches: Sequence[list[tuple[str, list[BaseMessage]]]]) -> tuple[list[Branching], Branching | None]:
    """Join the branches so that what they share stands once. Also return where the first of them ends."""
    ended: dict[Branching, str] = {}
    after: dict[Branching | None, list[Branching]] = {}
    whole: dict[Branching, list[BaseMessage]] = {}
    last = None
    for branch in branches:
        previous: Branching | None = None
        for index, (time, messages) in enumerate(branch):
            siblings = after.setdefault(previous, [])
            shared, sibling = max(
                ((_shared(messages, whole[one]), one) for one in siblings), key=lambda pair: pair[0], default=(0, None)
            )
            is_same = sibling is not None and shared == len(messages) == len(whole[sibling])
            if is_same or (shared == len(messages) and index == len(branch) - 1):
                previous = sibling
                continue
            exchange = Branching(_own_part(messages, shared), previous)
            ended[exchange] = max(time, ended[previous]) if previous else time
            whole[exchange] = messages
            siblings.append(exchange)
            previous = exchange
        last = last or previous
    return sorted(ended, key=ended.__getitem__), last


def _shared(one: Sequence[BaseMessage], other: Sequence[BaseMessage]) -> int:
    """Count the messages with which both begin."""
    count = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine is not theirs and (mine.id != theirs.id or mark_of(mine) != mark_of(theirs)):
            break
        count += 1
    return count


def _own_part(messages: list[BaseMessage], shared: int) -> list[BaseMessage]:
    """Leave out what another branch shows already, unless later calls have to be read in the light of it."""
    own = messages[shared:]
    if not shared or requested_calls(own):
        return messages
    asked = [message for message in messages[:shared] if is_users(message)]
    return asked + [message for message in own if message.type != "tool"]


def _lost_in(line: Sequence[Step], *, is_shallow: bool) -> list[Unseen]:
    """Say what is missing where not every step of a line was saved."""
    lost = []
    previous: Step | None = None
    for saved, state in line:
        if previous:
            has_gap = _skips_steps(previous[0], saved)
        elif is_shallow:
            has_gap = not _is_first_run(saved)
        else:
            has_gap = saved.metadata.get("step", 0) > 0
        if has_gap:
            lost.append(_STEPS_MISSING)
        if has_gap or previous is None:
            known = previous[1] if previous else []
            if any(_is_summary(message) and message not in known for message in state):
                lost.append(_SUMMARISED_UNSAVED)
        previous = saved, state
    return lost


def _is_first_run(saved: CheckpointTuple) -> bool:
    """The channel that takes the input has its second version once the first input is used, and later ones after."""
    version = str(saved.checkpoint["channel_versions"].get("__start__", ""))
    return version.partition(".")[0].lstrip("0") in ("1", "2")


def _is_summary(message: Any) -> bool:
    return isinstance(message, BaseMessage) and message.additional_kwargs.get(SOURCE_KEY) == "summarization"
