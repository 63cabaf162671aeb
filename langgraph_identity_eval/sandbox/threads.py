"""Reading the messages of a thread in a user's checkpointer, without running the agent or writing anything."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import add_messages
from langgraph.pregel import Pregel

from .._util.errors import InputError, describe, opening_of, unknown_name
from ..schema.messages import requested_calls, to_message
from ._compat import channels_from_checkpoint

_MOST_LISTED = 10


@contextmanager
def sqlite_checkpointer(path: Path) -> Iterator[BaseCheckpointSaver[Any]]:
    try:
        from langgraph.checkpoint.sqlite import SqliteSaver
    except ImportError:
        raise InputError(f"Reading {path} needs: pip install langgraph-checkpoint-sqlite") from None
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            # The strict serialiser builds no class that the file names, beyond LangGraph's own safe ones.
            saver = SqliteSaver(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
            saver.is_setup = True  # setting up would write
            columns = [row[1] for row in connection.execute("PRAGMA table_info(writes)")]
            saver._has_task_path = "task_path" in columns  # files of older versions lack it
            yield saver
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as a SQLite checkpointer: {describe(error)}.") from None


def thread_messages(source: Any, thread: str, key: str) -> list[Any]:
    """`source` is a checkpointer, or a graph that was compiled with one."""
    saver = source.checkpointer if isinstance(source, Pregel) else source
    if not isinstance(saver, BaseCheckpointSaver):
        raise InputError(f"{opening_of(source)} is neither a checkpointer nor a graph that was compiled with one.")
    config: RunnableConfig = {"configurable": {"thread_id": thread}}
    saved = saver.get_tuple(config)
    if saved is None:
        seen = dict.fromkeys(str(found.config["configurable"]["thread_id"]) for found in saver.list(None, limit=500))
        latest = ", ".join(list(seen)[:_MOST_LISTED]) or "none"
        raise InputError(f"The checkpointer has no thread {thread!r}. Among its threads: {latest}.")
    last = _values_at(source, saver, saved, key)
    if key not in last:
        raise InputError(
            f"The thread {thread!r}, --key: {unknown_name('state key', key, (k for k in last if ':' not in k))}"
        )
    if not isinstance(last[key], list):
        raise InputError(
            f"`{key}` in the thread {thread!r} is no list of messages. Name the graph in place of its file."
        )
    states = [last[key]]
    while saved and saved.parent_config:  # its own past, and not the branches that time travel left behind
        version = saved.checkpoint["channel_versions"].get(key)
        saved = saver.get_tuple(saved.parent_config)
        if saved and saved.checkpoint["channel_versions"].get(key) != version:
            states.append(_values_at(source, saver, saved, key).get(key))
    return whole_history(state for state in reversed(states) if isinstance(state, list))


def _values_at(source: Any, saver: BaseCheckpointSaver[Any], saved: CheckpointTuple, key: str) -> dict[str, Any]:
    if isinstance(source, Pregel):
        return dict(source.get_state(saved.config).values)
    values = dict(saved.checkpoint["channel_values"])
    if key in saved.checkpoint["channel_versions"]:
        # deepagents, for one, saves each change and not the list.
        replayed = {key: DeltaChannel(_replay, list)}
        channels, _ = channels_from_checkpoint(replayed, saved.checkpoint, saver=saver, config=saved.config)
        values[key] = channels[key].get()
    return values


def whole_history(states: Iterable[Sequence[Any]]) -> list[BaseMessage]:
    """All that was said in a thread, from its messages at each checkpoint, oldest first.

    What a summary took away is put back, and the summary is left out. So is a draft that was withdrawn within its turn.
    """
    whole: dict[object, BaseMessage] = {}
    summaries: set[object] = set()
    before: dict[object, BaseMessage] = {}
    for state in states:
        now = _by_identity(state)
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
