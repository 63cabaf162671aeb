"""Reading the messages of a thread in a user's checkpointer, without running the agent or writing anything."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import add_messages
from langgraph.pregel import Pregel

from .._util.errors import InputError, describe, opening_of, unknown_name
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
    values = source.get_state(config).values if isinstance(source, Pregel) else dict(saved.checkpoint["channel_values"])
    if not isinstance(source, Pregel) and key in saved.checkpoint["channel_versions"]:
        # deepagents, for one, saves each change and not the list.
        replayed = {key: DeltaChannel(_replay, list)}
        values[key] = channels_from_checkpoint(replayed, saved.checkpoint, saver=saver, config=saved.config)[0][
            key
        ].get()
    if key not in values:
        raise InputError(
            f"The thread {thread!r}, --key: {unknown_name('state key', key, (k for k in values if ':' not in k))}"
        )
    if not isinstance(values[key], list):
        raise InputError(
            f"`{key}` in the thread {thread!r} is no list of messages. Name the graph in place of its file."
        )
    return list(values[key])


def _replay(messages: Any, changes: Sequence[Any]) -> Any:
    for change in changes:
        messages = add_messages(messages, change)
    return messages
