"""An agent's memory: its checkpointer, and which files count as part of it."""

import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore

from .._util.errors import InputError
from ._compat import copy_checkpoints

MAX_WORKSPACE_BYTES = 200_000_000
MAX_WORKSPACE_FILES = 20_000
NOT_MEMORY = (".git", ".venv", "node_modules", "__pycache__")
_ENV_FILE = re.compile(r"\.env(rc|[._-].*)?|.*\.env", re.IGNORECASE)


@dataclass(frozen=True)
class Memory:
    """What a factory with a `memory` parameter builds its agent on. In a trial, all three parts are private to it.

    Args:
        checkpointer: The saver to compile the graph with.
        store: The Store to give to the graph, and to any tool that takes one.
        workdir: A folder for the agent's files. It starts as a copy of the arm's `workspace`, if there is one.

    Example:
        ```python
        def make_agent(memory: Memory):
            tools = [create_manage_memory_tool(("memories",), store=memory.store)]
            return create_agent(model, tools, checkpointer=memory.checkpointer, store=memory.store)


        run = evaluate(make_agent, "scenarios/", live_tools=["manage_memory"])
        ```
    """

    checkpointer: BaseCheckpointSaver[Any]
    store: BaseStore
    workdir: Path


class TrialSaver(InMemorySaver):
    """A trial's own checkpointer, which the guards know by its type."""


def is_env_file(path: str) -> bool:
    """Whether it is a file of settings such as `.env.local`, which holds secrets and is no memory."""
    return bool(_ENV_FILE.fullmatch(path.rpartition("/")[2]))


def is_binary(content: str) -> bool:
    """Whether a file's decoded content is not text, as that of a database is not."""
    return "\0" in content


def fork_saver(saver: InMemorySaver) -> InMemorySaver:
    """Return an independent twin. It shares the saved bytes, so it keeps every channel type and nested namespace."""
    twin = TrialSaver(serde=saver.serde)
    copy_checkpoints(saver, twin)
    return twin


def _entries(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Yield what `walk` yields for one folder, whose path from the root is `prefix`."""
    try:
        with os.scandir(folder) as listing:
            sorted_entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    entries = {entry.name: entry for entry in sorted_entries}
    if prefix:
        if _is_run_folder(entries):  # it holds the answers to the scenarios
            return
        yield prefix.removesuffix("/"), None

    subfolders = []
    for name, entry in entries.items():
        is_broken_link = entry.is_symlink() and not Path(entry.path).exists()
        if is_broken_link:
            continue
        if entry.is_file():
            yield prefix + name, entry
        elif name not in NOT_MEMORY and entry.is_dir():
            subfolders.append(entry)
    for entry in subfolders:
        is_link_loop = entry.is_symlink() and folder.resolve().is_relative_to(Path(entry).resolve())
        if not is_link_loop:
            yield from _entries(Path(entry), f"{prefix}{entry.name}/")


def _is_run_folder(names: Container[str]) -> bool:
    """Whether a folder with entries of these names is one of our saved runs."""
    return "run.json" in names and ("trials.jsonl" in names or ".lock" in names)


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Yield each path inside the root, with its file. A folder has None, and comes before what it holds.

    Raises an InputError as soon as the files are too many or too large.
    """
    files = 0
    size = 0
    for name, entry in _entries(root):
        if entry:
            files += 1
            size += entry.stat().st_size
        if size > MAX_WORKSPACE_BYTES or files > MAX_WORKSPACE_FILES:
            raise InputError(
                f"The workspace {root} is over the limit of {MAX_WORKSPACE_BYTES // 10**6} MB or "
                f"{MAX_WORKSPACE_FILES:,} files, and every trial copies it. Name the folder of memory files alone."
            )
        yield name, entry


def workspace_files(root: Path) -> list[Path]:
    """List the files of a workspace that count as memory."""
    return [root / name for name, entry in walk(root) if entry]
