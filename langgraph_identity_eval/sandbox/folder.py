"""A trial's private copies of the workspace.

A `Folder` is one copy. A fork takes the `Contents` of its parent's folder, and gets a folder for them from the
`FolderPool`. Forks are frequent, so a copy reads and writes only the files that may have changed.
"""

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
"""The tick of the coarsest file systems' clocks. Any write changes a file's time if it is older than this."""


class File(NamedTuple):
    """One file of a folder, as it is copied."""

    content: bytes
    modified_ns: int
    is_executable: bool


@dataclass(frozen=True)
class Contents:
    """All that a folder held at one moment, by path. It has no links, which would lead writes to the real file."""

    files: dict[str, File] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)


def is_within(name: str, place: str) -> bool:
    """Whether a path inside a folder is that place, lies in it, or is the journal that SQLite keeps beside it."""
    return not place or name == place or name.startswith((f"{place}/", f"{place}-"))


def _signature(stat: os.stat_result) -> tuple[int, ...]:
    """Return the parts of a file's status that change when it is written to."""
    return stat.st_mode, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class _Written(NamedTuple):
    """A file as we wrote it, with the signature that it had just afterwards."""

    signature: tuple[int, ...]
    file: File


def _is_still(written: _Written, entry: os.DirEntry[str]) -> bool:
    """Whether the entry is still the file that we wrote, and no link in its place."""
    return written.signature == _signature(entry.stat(follow_symlinks=False))


class Folder:
    """A private folder that is removed with its owner. It shares no file with another."""

    def __init__(self, source: Path | Contents | None = None) -> None:
        self._take_new_path()
        self.is_lent = False
        """Something that cannot be followed, such as a process, may still write to it."""
        self.databases: set[str] = set()
        """The files that the agent has opened as databases."""
        self.client_places: set[str] = set()
        """The files and folders that a memory client holds open. Only the client may write there."""
        self._untouched: dict[str, _Written] = {}
        """The files that were written here, and whose signature would show any later write."""
        if isinstance(source, Path):
            source = self._read_backdated(source)
        self._write(source or Contents())

    def _read_backdated(self, workspace: Path) -> Contents:
        """Read the user's workspace, with each file's time at least a tick ago, so that any write would change it."""
        tick_ago = time.time_ns() - _CLOCK_TICK_NS
        contents = self._read(workspace)
        for name, file in contents.files.items():
            contents.files[name] = file._replace(modified_ns=min(file.modified_ns, tick_ago))
        return contents

    def _take_new_path(self) -> None:
        """Make an empty temporary folder, which is removed by `remove` or together with this object."""
        self.path = Path(tempfile.mkdtemp()).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def note_write(self, name: str) -> None:
        """Note that a file has been opened for writing.

        It may stay open, or be mapped into memory, and its time would then not show a write.
        """
        self._untouched.pop(name, None)

    def contents(self) -> Contents:
        """Read the folder as it is now."""
        return self._read(self.path)

    def read(self) -> dict[str, bytes]:
        """Return the content of every file, by its path inside the folder."""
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
        """Whether the file lies in a place that a memory client holds open."""
        return any(is_within(name, place) for place in self.client_places)

    def reuse_for(self, contents: Contents) -> None:
        """Turn this folder into a new copy with these contents, and keep the files that are right already.

        The path is new, and so is each file that was opened for writing, so the last agent cannot reach them.
        """
        self._move_to_new_path()
        self.databases = set()
        self.client_places = set()
        self._keep_only_what_matches(contents)
        self._write(contents)

    def _move_to_new_path(self) -> None:
        """Rename the folder, with all that it holds, to a new temporary path."""
        old_path = self.path
        old_removal = self.remove
        self._take_new_path()
        self.path.rmdir()
        old_path.rename(self.path)
        old_removal.detach()

    def _keep_only_what_matches(self, contents: Contents) -> None:
        """Remove each folder that the contents lack, and each file that is not known to be the same as theirs."""
        written_earlier = self._untouched
        self._untouched = {}
        wanted_folders = set(contents.folders)
        prefixes = [""]
        for prefix in prefixes:  # the list grows by each folder that is kept
            with os.scandir(self.path / prefix) as listing:
                entries = list(listing)
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if name in wanted_folders:
                        prefixes.append(f"{name}/")
                    else:
                        shutil.rmtree(entry)
                    continue
                written = written_earlier.get(name)
                if written and _is_still(written, entry) and written.file == contents.files.get(name):
                    self._untouched[name] = written
                else:
                    Path(entry).unlink()

    def _read(self, root: Path) -> Contents:
        """Read all that lies under the root. A file that has not changed since we wrote it is not opened."""
        contents = Contents()
        for name, entry in walk(root):
            if entry is None:
                contents.folders.append(name)
                continue
            stat = entry.stat()
            written = self._untouched.get(name)
            if written and written.signature == _signature(stat):
                contents.files[name] = written.file
                continue
            is_executable = bool(stat.st_mode & 0o100)
            with io.FileIO(entry.path) as file:
                contents.files[name] = File(file.readall(), stat.st_mtime_ns, is_executable)
        return contents

    def _write(self, contents: Contents) -> None:
        """Write the folders and files of the contents that are not here yet."""
        tick_ago = time.time_ns() - _CLOCK_TICK_NS
        for name in contents.folders:
            (self.path / name).mkdir(exist_ok=True)
        for name in contents.files.keys() - self._untouched.keys():
            file = contents.files[name]
            path = f"{self.path}/{name}"
            with io.BufferedWriter(io.FileIO(path, "x")) as target:
                target.write(file.content)
            if file.is_executable:
                Path(path).chmod(0o700)
            os.utime(path, ns=(file.modified_ns, file.modified_ns))
            if file.modified_ns <= tick_ago:
                self._untouched[name] = _Written(_signature(os.lstat(path)), file)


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
                folder = self._spare.pop()
                with contextlib.suppress(OSError):  # the agent left it in a state that cannot be undone
                    await asyncio.to_thread(folder.reuse_for, contents)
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
            spare = self._spare.pop()
            await asyncio.to_thread(spare.remove)
