"""Reading the messages of a thread in a user's checkpointer, without running the agent or writing anything."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import add_messages
from langgraph.pregel import Pregel

from .._util.errors import InputError, unknown_name
from .._util.releases import DeltaChannel
from ..schema.messages import is_users, requested_calls, to_message
from ._compat import replay_channels
from .checkpointers import Reader, open_checkpointer

_MOST_LISTED = 10


def thread_messages(source: Any, thread: str, key: str = "messages") -> list[Any]:
    """All that was said in a thread. `source` is an open Reader, or anything that `open_checkpointer` takes."""
    with nullcontext(source) if isinstance(source, Reader) else open_checkpointer(source) as reader:
        head = head_of(reader, thread)
        channels = source.channels if isinstance(source, Pregel) else {}
        if key not in head.checkpoint["channel_versions"]:
            keys = (name for name in head.checkpoint["channel_versions"] if ":" not in name and name[:2] != "__")
            raise InputError(f"The thread {thread!r}, --key: {unknown_name('state key', key, keys)}")
        if not isinstance(value_at(reader, head, key, channels), list):
            raise InputError(
                f"`{key}` in the thread {thread!r} is no list of messages. Name the graph in place of its file."
            )
        return whole_history(state for _, state in lineage(reader, head, key, channels))


def head_of(reader: Reader, thread: str) -> CheckpointTuple:
    saved = reader.get_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": ""}})
    if saved is None:
        latest = ", ".join(itertools.islice(reader.thread_ids(), _MOST_LISTED)) or "none"
        raise InputError(f"The checkpointer has no thread {thread!r}. Among its threads: {latest}.")
    return saved


def lineage(
    reader: Reader, head: CheckpointTuple, key: str, channels: Mapping[str, Any]
) -> list[tuple[CheckpointTuple, list[Any]]]:
    """Each checkpoint with its messages, oldest first: the head's own past, and not what time travel left behind."""
    steps: list[tuple[CheckpointTuple, list[Any]]] = []
    saved: CheckpointTuple | None = head
    while saved:
        version = saved.checkpoint["channel_versions"].get(key)
        is_same = steps and version == steps[-1][0].checkpoint["channel_versions"].get(key)
        state = steps[-1][1] if is_same else value_at(reader, saved, key, channels)
        steps.append((saved, state if isinstance(state, list) else []))
        saved = reader.get_tuple(saved.parent_config) if saved.parent_config else None
    return steps[::-1]


def value_at(reader: Reader, saved: CheckpointTuple, key: str, channels: Mapping[str, Any]) -> Any:
    """`channels` are the graph's, where it is known."""
    if isinstance(value := saved.checkpoint["channel_values"].get(key), list):
        return value
    if key not in saved.checkpoint["channel_versions"]:
        return None
    # deepagents, for one, saves each change and not the list.
    spec = {key: channels.get(key) or DeltaChannel(_replay, list)}
    channel = replay_channels(spec, reader, saved)[key]
    return channel.get() if channel.is_available() else None


def whole_history(states: Iterable[Sequence[Any]], arrivals: list[int] | None = None) -> list[BaseMessage]:
    """All that was said in a thread, from its messages at each checkpoint, oldest first.

    What a summary took away is put back, and the summary is left out. So is a draft that was withdrawn within its turn.
    `arrivals` is given, for each of the user's messages, the index of the state in which it first stood.
    """
    whole: dict[object, BaseMessage] = {}
    summaries: set[object] = set()
    before: dict[object, BaseMessage] = {}
    first_seen: dict[object, int] = {}
    last: Sequence[Any] = []
    for step, state in enumerate(states):
        only_grew, known, last = state[: len(last)] == last, len(last), state
        added = _by_identity(state[known:]) if only_grew else {}
        if only_grew and before.keys().isdisjoint(added):  # as most do: it spares a long thread quadratic work
            before |= added
            whole |= {key: message for key, message in added.items() if key not in summaries}
            first_seen.update((key, step) for key in added if key not in first_seen)
            continue
        now = _by_identity(state)
        first_seen.update((key, step) for key in now if key not in first_seen)
        keys = list(now)
        if before.keys() - now.keys():
            summaries.update(keys[: next((index for index, key in enumerate(keys) if key in before), 0)])
            asked = [key for key, message in before.items() if message.type == "human"][-1:]
            if asked and asked[0] in now:
                for key in list(before)[list(before).index(asked[0]) :]:
                    if key not in now and before[key].type == "ai" and not requested_calls([before[key]]):
                        whole.pop(key, None)
        whole |= {key: message for key, message in now.items() if key not in summaries}
        before = now
    if arrivals is not None:
        arrivals += [first_seen[key] for key, message in whole.items() if is_users(message)]
    return list(whole.values())


def _by_identity(state: Sequence[Any]) -> dict[object, BaseMessage]:
    found: dict[object, BaseMessage] = {}
    copies: Counter[object] = Counter()
    for number, value in enumerate(state, 1):
        message = to_message(value, f"The thread's message {number}")
        key = message.id or repr(message)
        copies[key] += 1
        found[key, copies[key]] = message
    return found


def _replay(messages: Any, changes: Sequence[Any]) -> Any:
    for change in changes:
        messages = add_messages(messages, change)
    return messages
