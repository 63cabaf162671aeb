"""All of an agent's memory, and the fork."""

import copy
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore

from .._util.errors import InputError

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
    """An independent copy of a saver. Savers hold bytes, so it keeps every channel type and nested namespace."""
    return copy.deepcopy(saver, {id(saver.serde): saver.serde})


class Folder:
    """A private folder that is removed with its owner."""

    def __init__(self, source: Path | None = None) -> None:
        self.path = Path(tempfile.mkdtemp()).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        if source is not None:
            for file in workspace_files(source):
                target = self.path / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                # Contents, not links or modes: a copied link would lead writes to the user's real file.
                shutil.copyfile(file, target)
            for folder in _folders(source):
                (self.path / folder.relative_to(source)).mkdir(parents=True, exist_ok=True)

    def read(self) -> dict[str, bytes]:
        """Every file, by its path inside the folder."""
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in workspace_files(self.path)}

    def restore(self, files: dict[str, bytes]) -> None:
        """Make the folder hold exactly these files."""
        present = self.read()
        for name in present.keys() - files.keys():
            (self.path / name).unlink()
        for name, content in files.items():
            if present.get(name) != content:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_bytes(content)


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here != root and "run.json" in names and {"trials.jsonl", ".lock"} & {*names}:
            subfolders.clear()  # a run folder holds the answers to the scenarios
            continue
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name not in NOT_MEMORY and not here.resolve().is_relative_to((here / name).resolve())  # a link loop
        )
        yield here, sorted(names)


def _folders(root: Path) -> list[Path]:
    return [folder for folder, _ in _walk(root)]


def workspace_files(root: Path) -> list[Path]:
    files: list[Path] = []
    size = 0
    for folder, names in _walk(root):
        for file in (folder / name for name in names):
            if file.is_file():
                files.append(file)
                size += file.stat().st_size
            if size > MAX_WORKSPACE_BYTES or len(files) > MAX_WORKSPACE_FILES:
                raise InputError(
                    f"The workspace {root} is over the limit of {MAX_WORKSPACE_BYTES // 10**6} MB or "
                    f"{MAX_WORKSPACE_FILES:,} files, and every fork copies it. Name the folder of memory files alone."
                )
    return files
