"""All of an agent's memory, and the fork."""

import io
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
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


def fork_saver(saver: InMemorySaver) -> InMemorySaver:
    """An independent twin. It shares the saved bytes, so it keeps every channel type and nested namespace."""
    twin = TrialSaver(serde=saver.serde)
    copy_checkpoints(saver, twin)
    return twin


@dataclass(frozen=True)
class Contents:
    """All that a folder held at one moment, by path. Not links or modes: a link would lead writes to the real file."""

    files: dict[str, bytes] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> "Contents":
        """Reads every file. Sizes and times would miss a write within one tick of the clock, or to a mapped file."""
        contents = cls()
        for name, entry in _walk(root):
            if entry is None:
                contents.folders.append(name)
            else:
                with io.FileIO(entry.path) as file:
                    contents.files[name] = file.readall()
        return contents


class Folder:
    """A private folder that is removed with its owner.

    It shares no file with another, and is never used again: a process that the agent started may still write to it.
    """

    def __init__(self, source: Path | Contents | None = None) -> None:
        self.path = Path(tempfile.mkdtemp()).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        contents = Contents.of(source) if isinstance(source, Path) else source or Contents()
        for name in contents.folders:
            (self.path / name).mkdir(exist_ok=True)
        for name, content in contents.files.items():
            with io.BufferedWriter(io.FileIO(f"{self.path}/{name}", "w")) as file:
                file.write(content)

    def read(self) -> dict[str, bytes]:
        """Every file, by its path inside the folder."""
        return Contents.of(self.path).files

    def restore(self, files: dict[str, bytes]) -> None:
        """Make the folder hold exactly these files."""
        present = self.read()
        for name in present.keys() - files.keys():
            (self.path / name).unlink()
        for name, content in files.items():
            if present.get(name) != content:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_bytes(content)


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
    usable = {name: e for name, e in entries.items() if not e.is_symlink() or Path(e.path).exists()}
    yield from ((prefix + name, entry) for name, entry in usable.items() if entry.is_file())
    for name, entry in usable.items():
        if name in NOT_MEMORY or not entry.is_dir():
            continue
        if not folder.resolve().is_relative_to((folder / name).resolve()):  # a link loop
            yield from _entries(folder / name, f"{prefix}{name}/")


def _walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Each path inside the root, with its file. A folder has None, and comes before what it holds."""
    files = size = 0
    for name, entry in _entries(root):
        if entry:
            files, size = files + 1, size + entry.stat().st_size
        if size > MAX_WORKSPACE_BYTES or files > MAX_WORKSPACE_FILES:
            raise InputError(
                f"The workspace {root} is over the limit of {MAX_WORKSPACE_BYTES // 10**6} MB or "
                f"{MAX_WORKSPACE_FILES:,} files, and every fork copies it. Name the folder of memory files alone."
            )
        yield name, entry


def workspace_files(root: Path) -> list[Path]:
    return [root / name for name, entry in _walk(root) if entry]
