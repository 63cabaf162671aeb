"""A trial's private copies of the workspace. A copy reads and writes only the files that may have changed."""

import asyncio
import contextlib
import io
import os
import shutil
import tempfile
import time
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .memory import walk

_CLOCK_TICK_NS = 2 * 10**9
"""That of the coarsest file systems. Any write changes a file's time if it is older than this."""


class File(NamedTuple):
    """One file of a folder, as it is copied."""

    content: bytes
    modified_ns: int
    is_executable: bool


@dataclass(frozen=True)
class Contents:
    """All that a folder held at one moment, by path. Not links, which would lead writes to the real file."""

    files: dict[str, File] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)


def is_within(name: str, place: str) -> bool:
    """Whether a path inside a folder is that place, lies in it, or is the journal that SQLite keeps beside it."""
    return not place or name == place or name.startswith((f"{place}/", f"{place}-"))


def _signature(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_mode, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class Folder:
    """A private folder that is removed with its owner. It shares no file with another."""

    def __init__(self, source: Path | Contents | None = None) -> None:
        self._move_in()
        self.is_lent = False
        """Something that cannot be followed, such as a process, may still write to it."""
        self.databases: set[str] = set()
        """The files that the agent has opened as databases."""
        self.client_places: set[str] = set()
        """The files and folders that a memory client holds open. Only the client may write there."""
        self._untouched: dict[str, tuple[tuple[int, ...], File]] = {}
        """The files that were written here, and whose signature would show any later write."""
        if isinstance(source, Path):
            old, source = time.time_ns() - _CLOCK_TICK_NS, self._read(source)
            source.files.update(
                {name: file._replace(modified_ns=min(file.modified_ns, old)) for name, file in source.files.items()}
            )
        self._write(source or Contents())

    def _move_in(self) -> None:
        self.path = Path(tempfile.mkdtemp()).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def note_write(self, name: str) -> None:
        """The file has been opened for writing. It may stay open, or be mapped, which its time would not show."""
        self._untouched.pop(name, None)

    def contents(self) -> Contents:
        """Read the folder as it is now."""
        return self._read(self.path)

    def read(self) -> dict[str, bytes]:
        """Every file, by its path inside the folder."""
        return {name: file.content for name, file in self.contents().files.items()}

    def restore(self, contents: Contents) -> None:
        """Make it hold exactly these files. Each is written in place, since the agent may have it open."""
        present = self.read()
        for name in present.keys() - contents.files.keys() - self.databases:
            if not self._is_clients(name):
                (self.path / name).unlink()
        for name, file in contents.files.items():
            if present.get(name) != file.content and not self._is_clients(name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_bytes(file.content)

    def _is_clients(self, name: str) -> bool:
        return any(is_within(name, place) for place in self.client_places)

    def reuse_for(self, contents: Contents) -> None:
        """Become a new copy. The path is new too, and so is each file that was opened for writing."""
        old, removal = self.path, self.remove
        self._move_in()
        self.path.rmdir()
        old.rename(self.path)
        removal.detach()
        earlier, self._untouched = self._untouched, {}
        self.databases, self.client_places = set(), set()
        wanted, unread = set(contents.folders), [""]
        for prefix in unread:
            with os.scandir(self.path / prefix) as found:
                entries = list(found)
            for entry in entries:
                name, known = prefix + entry.name, earlier.get(prefix + entry.name)
                if not entry.is_dir(follow_symlinks=False):
                    if known and known == (_signature(entry.stat(follow_symlinks=False)), contents.files.get(name)):
                        self._untouched[name] = known
                    else:
                        Path(entry).unlink()
                elif name in wanted:
                    unread.append(f"{name}/")
                else:
                    shutil.rmtree(entry)
        self._write(contents)

    def _read(self, root: Path) -> Contents:
        contents = Contents()
        for name, entry in walk(root):
            if entry is None:
                contents.folders.append(name)
            elif (known := self._untouched.get(name)) and known[0] == _signature(entry.stat()):
                contents.files[name] = known[1]
            else:
                stat = entry.stat()
                with io.FileIO(entry.path) as file:
                    contents.files[name] = File(file.readall(), stat.st_mtime_ns, bool(stat.st_mode & 0o100))
        return contents

    def _write(self, contents: Contents) -> None:
        old = time.time_ns() - _CLOCK_TICK_NS
        for name in contents.folders:
            (self.path / name).mkdir(exist_ok=True)
        for name in contents.files.keys() - self._untouched.keys():
            file, path = contents.files[name], f"{self.path}/{name}"
            with io.BufferedWriter(io.FileIO(path, "x")) as target:
                target.write(file.content)
            if file.is_executable:
                Path(path).chmod(0o700)
            os.utime(path, ns=(file.modified_ns, file.modified_ns))
            if file.modified_ns <= old:
                self._untouched[name] = _signature(os.lstat(path)), file


class FolderPool:
    """The folders of one sandbox and its forks. A closed fork's folder serves the next, and the last removes them."""

    def __init__(self) -> None:
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._spare: list[Folder] = []
        self._copying = asyncio.Lock()

    def join(self, user: object) -> None:
        """Count one more sandbox as using the pool."""
        self._users.add(user)

    async def copy_of(self, contents: Contents) -> Folder:
        """Give a folder with these contents, made from a spare one where possible."""
        async with self._copying:  # a fork that waits may find a spare, which is quicker than a copy of its own
            if self._spare:
                with contextlib.suppress(OSError):  # the agent left it in a state that cannot be undone
                    await asyncio.to_thread((folder := self._spare.pop()).reuse_for, contents)
                    return folder
            return await asyncio.to_thread(Folder, contents)

    async def leave(self, user: object, folder: Folder | None) -> None:
        """Take a sandbox's folder back. When the last sandbox leaves, every folder is removed."""
        if user not in self._users:
            return
        self._users.remove(user)
        if folder and folder.is_lent:
            await asyncio.to_thread(folder.remove)
        elif folder:
            self._spare.append(folder)
        while self._spare and not self._users:
            await asyncio.to_thread(self._spare.pop().remove)
