"""Any source of conversations: files, a LangSmith project, or a checkpointer."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.base.id import UUID
from langgraph.pregel import Pregel

from .._util.errors import InputError
from .checkpointers import is_url, open_checkpointer
from .conversation import SavedConversation
from .logs import SUFFIXES, read_conversations
from .threads import read_thread
from .tracing_project import PREFIX, project_threads, tools_in_project

DATABASES = (".db", ".sqlite", ".sqlite3")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_MOST_SEARCHED = 1000
"""How many of a checkpointer's latest threads are looked through for the name of a tool."""


@dataclass(frozen=True)
class Choice:
    """Which threads to read, and under which key their messages are."""

    threads: Sequence[str] = ()
    since: datetime | None = None
    limit: int | None = None
    key: str = "messages"


def parse_since(text: str | None) -> datetime | None:
    """Read an age such as `7d`, or a date, as the time that it stands for."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        age = re.fullmatch(r"(\d+) *([mhdw])", text.strip().lower())
        if age:
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = datetime.fromisoformat(text.strip().upper())
        return time.replace(tzinfo=time.tzinfo or UTC)
    raise InputError(f"--since takes an age such as 30m, 12h, 7d or 2w, or a date such as 2026-03-09, not {text!r}.")


def is_project(source: Any) -> bool:
    """Tell whether a source is a LangSmith project."""
    return isinstance(source, str) and source.startswith(PREFIX)


def is_file(source: Any) -> bool:
    """Tell whether a source is a file of conversations, or a folder of them."""
    if not isinstance(source, str | os.PathLike):
        return False
    text = str(os.fspath(source))
    if is_project(text) or "://" in text or is_url(text):
        return False
    path = Path(text).expanduser()
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        return True
    if path.is_file() and path.suffix != ".py":
        with suppress(OSError), path.open("rb") as file:
            return file.read(6) != b"SQLite" and path.suffix.lower() not in DATABASES
    return False


def conversations_in(sources: Sequence[Any], choice: Choice) -> Iterator[SavedConversation]:
    """Yield the chosen conversations. That none is found is an error, and so is a named thread that is missing.

    Args:
        sources: Paths of files, `langsmith-project:NAME`, or whatever `open_checkpointer` takes.
        choice: Which threads to read.
    """
    seen: set[str | None] = set()
    found, problem = False, None
    for conversation in itertools.islice(_all_in(sources, choice), choice.limit):
        if choice.threads:
            if conversation.problem:
                raise InputError(conversation.problem)
            seen |= {conversation.name, conversation.thread}
        found = found or bool(conversation.turns)
        problem = problem or conversation.problem
        yield conversation
    missing = [name for name in choice.threads if name not in seen]
    if missing and not choice.limit:
        raise InputError(f"No thread {missing[0]!r} was found. Check the id and the source.")
    if not found:
        raise InputError(problem or "No conversation was found. Check the source, and --since if you gave it.")


def tools_in_the_rest(sources: Sequence[Any], choice: Choice, wanted: Iterable[str]) -> set[str]:
    """Look through the threads that were not chosen, until each wanted tool is found. Return the names met."""
    names: set[str] = set()
    missing = {name.casefold(): name for name in wanted}
    if choice == Choice(key=choice.key):
        return names
    everything = replace(choice, threads=(), since=None, limit=None)
    for source in sources:
        if not missing:
            break
        if is_project(source):
            found = iter([tools_in_project(source.removeprefix(PREFIX).strip(), list(missing.values()))])
        else:
            most = None if is_file(source) else _MOST_SEARCHED
            found = (one.tools for one in itertools.islice(_all_in([source], everything), most))
        for tools in found:
            names |= tools
            for name in tools:
                missing.pop(name.casefold(), None)
            if not missing:
                break
    return names


def _all_in(sources: Sequence[Any], choice: Choice) -> Iterator[SavedConversation]:
    files = [Path(source).expanduser() for source in sources if is_file(source)]
    if files and choice.since:
        raise InputError(
            f"--since chooses among the threads of a project or a checkpointer, and {files[0]} is neither."
        )
    for conversation in read_conversations(files, choice.key):
        if not choice.threads or {conversation.name, conversation.thread}.intersection(choice.threads):
            yield conversation
    for source in sources:
        if is_project(source):
            name = source.removeprefix(PREFIX).strip()
            yield from project_threads(name, choice.key, choice.threads, choice.since, choice.limit)
        elif not is_file(source):
            yield from _threads_of(source, choice)


def _threads_of(checkpointer: Any, choice: Choice) -> Iterator[SavedConversation]:
    """Yield the latest first. A thread that cannot be read is given with its `problem`."""
    channels = checkpointer.channels if isinstance(checkpointer, Pregel) else {}
    with open_checkpointer(checkpointer) as reader:
        for name in choice.threads or reader.thread_ids():
            saved = reader.get_tuple({"configurable": {"thread_id": name}})
            if saved is None and not choice.threads:
                continue  # a server lists threads that never ran
            if saved and choice.since and _saved_at(saved.checkpoint) < choice.since:
                continue
            try:
                conversation = read_thread(reader, name, choice.key, channels)
            except InputError as error:
                conversation = SavedConversation(name, f"the thread {name}", [], thread=name, problem=str(error))
            yield conversation


def _saved_at(checkpoint: Checkpoint) -> datetime:
    """Take the time from the id where that holds it, since a server's checkpoints are rebuilt here."""
    with suppress(ValueError):
        name = UUID(checkpoint["id"])
        if name.version == 6:
            return datetime(1582, 10, 15, tzinfo=UTC) + timedelta(microseconds=name.time // 10)
    return datetime.fromisoformat(checkpoint["ts"])
