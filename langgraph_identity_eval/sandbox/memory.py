"""An agent's memory: its checkpointer, and which files count as part of it."""

import os
import re
from collections.abc import Iterator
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
    """What a factory with a `memory` parameter builds its agent on. In a trial, all three are private to it."""

    checkpointer: BaseCheckpointSaver[Any]
    store: BaseStore
    workdir: Path


class TrialSaver(InMemorySaver):
    """A trial's own checkpointer, which the guards know by its type."""


def is_env_file(path: str) -> bool:
    """Whether it is a file of settings such as `.env.local`, which holds secrets and is no memory."""
    return bool(_ENV_FILE.fullmatch(path.rpartition("/")[2]))


def is_binary(content: str) -> bool:
    """Whether a file's decoded content is no text, but such as a database."""
    return "\0" in content


def fork_saver(saver: InMemorySaver) -> InMemorySaver:
    """An independent twin. It shares the saved bytes, so it keeps every channel type and nested namespace."""
    twin = TrialSaver(serde=saver.serde)
    copy_checkpoints(saver, twin)
    return twin


def _entries(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    try:
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}
    except OSError:
        return
    if prefix and "run.json" in entries and {"trials.jsonl", ".lock"} & entries.keys():
        return  # a run folder holds the answers to the scenarios
    if prefix:
        yield prefix[:-1], None
    folders = []
    for name, entry in entries.items():
        if entry.is_symlink() and not Path(entry.path).exists():
            continue
        if entry.is_file():
            yield prefix + name, entry
        elif name not in NOT_MEMORY and entry.is_dir():
            folders.append(entry)
    for entry in folders:
        if not (entry.is_symlink() and folder.resolve().is_relative_to(Path(entry).resolve())):  # a link loop
            yield from _entries(Path(entry), f"{prefix}{entry.name}/")


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Each path inside the root, with its file. A folder has None, and comes before what it holds."""
    files = size = 0
    for name, entry in _entries(root):
        if entry:
            files, size = files + 1, size + entry.stat().st_size
        if size > MAX_WORKSPACE_BYTES or files > MAX_WORKSPACE_FILES:
            raise InputError(
                f"The workspace {root} is over the limit of {MAX_WORKSPACE_BYTES // 10**6} MB or "
                f"{MAX_WORKSPACE_FILES:,} files, and every trial copies it. Name the folder of memory files alone."
            )
        yield name, entry


def workspace_files(root: Path) -> list[Path]:
    """List the files of a workspace that count as memory."""
    return [root / name for name, entry in walk(root) if entry]
