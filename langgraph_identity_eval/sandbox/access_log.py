"""Logs what an agent reads from its Store and its files, and what it writes to them.

Each sandbox has one `AccessLog`. The trial's Store (store.py), the audit hook (real_files.py) and the database guards
(databases.py) report to it, and its events become each turn's `memory`. A fault marks here what it has damaged, so
that a later read of that place shows that the agent met the fault.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langgraph.store.base import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp

from ..schema.base import digest
from ..schema.transcript import MemoryEvent, plain
from .folder import Folder, is_within
from .memory import is_binary, is_env_file, walk
from .scope import entered

MAX_RECORDED_BYTES = 20_000
NONE_SHOWN = digest([])[:12]
"""The `prompt_fingerprint` of prompts that hold none of the marks."""
_BINARY = "(not text)"
_FILE_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "os.remove", "os.rename"})
LENDING_EVENTS = frozenset(
    {
        "subprocess.Popen",
        "os.system",
        "os.fork",
        "os.forkpty",
        "os.posix_spawn",
        "os.spawn",
        "os.chdir",
        "sqlite3.connect",
    }
)
"""After these, files can be written where no audit hook sees it."""

Address = tuple[tuple[str, ...], str]
"""A record's namespace and key."""


def covers(op: Op, address: Address) -> bool:
    """Whether a read asks for the place where this record is, or was."""
    if isinstance(op, SearchOp):
        namespace = address[0]
        return namespace[: len(op.namespace_prefix)] == tuple(op.namespace_prefix)
    return isinstance(op, GetOp) and (op.namespace, op.key) == address


def items_in(result: Result) -> list[Item]:
    """Return the records among a Store operation's result."""
    results = result if isinstance(result, list) else [result]
    return [item for item in results if isinstance(item, Item)]


def read_event(op: Op, outcome: Any, *, faulted: bool) -> MemoryEvent:
    """Return the event for a read that gave no record: a miss, a failure or a list of namespaces."""
    namespace = getattr(op, "namespace", None) or getattr(op, "namespace_prefix", ())
    return MemoryEvent(
        target="store",
        op=outcome,
        namespace=list(namespace),
        key=getattr(op, "key", None),
        query=getattr(op, "query", None),
        faulted=faulted,
    )


class AccessLog:
    """The events of one sandbox since its last turn ended."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder = folder
        self.events: list[MemoryEvent] = []
        self.overwritten: dict[str, bytes | None] = {}
        """What each file held before the turn in progress wrote to it."""
        self.damaged_records: set[tuple[Address, bool]] = set()
        """Where a fault has been, and whether it left a record there."""
        self.damaged_files: set[str] = set()
        self._reads: dict[Address, tuple[object, MemoryEvent]] = {}
        """The value and the event of each record's latest read. Reading it again costs no new event."""
        self._workdir = folder.path if folder else Path()
        self._roots: set[str] = set()
        """The ways in which the path of a file in the workdir can begin."""
        if folder:
            self._roots = {f"{folder.path}{os.sep}", f"{folder.path.resolve()}{os.sep}"}

    def note_store(self, op: Op, result: Result, *, faulted: bool) -> None:
        """Note one operation on the Store, with what it returned."""
        if isinstance(op, PutOp):
            self.note_write(op, "delete" if op.value is None else "write")
            return
        if isinstance(op, ListNamespacesOp):
            self.events.append(read_event(op, "list", faulted=faulted))
            return
        faulted = faulted or self._asks_for_lost_record(op)
        query = getattr(op, "query", None)
        reads = [self._read_of(item, query, faulted) for item in items_in(result)]
        self.events += reads or [read_event(op, "miss", faulted=faulted)]

    def _asks_for_lost_record(self, op: Op) -> bool:
        """Whether the read asks for a place from which a fault has taken a record."""
        return any(not has_record and covers(op, address) for address, has_record in self.damaged_records)

    def _read_of(self, item: Item, query: str | None, faulted: bool) -> MemoryEvent:
        """Return the event for a read of this record. That of its last read is used again where it still fits."""
        address = (item.namespace, item.key)
        faulted = faulted or (address, True) in self.damaged_records
        last_value, event = self._reads.get(address, (None, None))
        if event is None or last_value is not item.value:
            value = plain(item.value)
            event = MemoryEvent(target="store", op="read", value=value, namespace=list(item.namespace), key=item.key)
        if event.query != query or event.faulted != faulted:
            event = event.model_copy(update={"query": query, "faulted": faulted})
        self._reads[address] = (item.value, event)
        return event

    def note_write(self, op: PutOp, outcome: Any) -> None:
        """Note a write or a deletion. One that went through mends any damage at that address."""
        address = op.namespace, op.key
        self.events.append(
            MemoryEvent(target="store", op=outcome, namespace=list(op.namespace), key=op.key, value=plain(op.value))
        )
        if outcome != "lost_write":  # what is read there from now on is the agent's own
            self.damaged_records -= {(address, True), (address, False)}

    def note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note an audit event, if it is about a file in the trial's folder."""
        folder = self._folder
        if not folder:
            return
        if event in LENDING_EVENTS:
            folder.is_lent = True
        if event not in _FILE_EVENTS:
            return
        paths = arguments[:2] if event == "os.rename" else arguments[:1]
        for path in paths:
            name = self._name_of(path)
            if name is None:
                continue
            if event in ("os.listdir", "os.scandir"):
                self._note_listing(name)
            elif event == "open":
                self._note_open(folder, name, flags=arguments[2])
            else:  # it is removed or renamed
                self._before_write(folder, name)

    def _note_listing(self, name: str) -> None:
        """Note that a folder is listed, but only if a fault has taken a file out of it."""
        for file in self.damaged_files:
            parent = file.rpartition("/")[0]
            if parent == name and not (self._workdir / file).exists():
                self.events.append(MemoryEvent(target="files", op="list", key=name, faulted=True))
                return

    def _note_open(self, folder: Folder, name: str, flags: int) -> None:
        """Note that a file is about to be opened: for writing, for reading or for both."""
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._before_write(folder, name)
        can_read_old_content = not flags & (os.O_WRONLY | os.O_TRUNC)
        if can_read_old_content and not (self._workdir / name).is_dir():
            content = self._content(name, MAX_RECORDED_BYTES)
            op = "miss" if content is None else "read"
            self._add_file_event(name, op, content, faulted=name in self.damaged_files)

    def _before_write(self, folder: Folder, name: str) -> None:
        """Keep what a file holds, unless this turn has written to it already."""
        folder.note_write(name)
        if name not in self.overwritten:
            self.overwritten[name] = self._content(name)

    def note_client(self, places: Sequence[Path]) -> None:
        """Note that a memory client has opened these files or folders of the workdir."""
        for name in map(self._name_of, places):
            if self._folder and name is not None:
                self._folder.client_places.add(name)
                self._folder.is_lent = True

    def note_database(self, place: Path, *, may_write: bool) -> None:
        """Note the use of a database in this file or folder. It reads and writes where no audit hook sees it."""
        where = self._name_of(place)
        if self._folder is None or where is None:
            return
        self._folder.databases.add(where)
        if not may_write:
            faulted = any(is_within(name, where) for name in self.damaged_files)
            event = MemoryEvent(target="files", op="read", key=where, value=_BINARY, faulted=faulted)
            if event not in self.events:
                self.events.append(event)
        elif where not in self.overwritten:
            with entered(None):
                names = [name for name, entry in walk(self._workdir) if entry and is_within(name, where)]
            for name in names:
                self._before_write(self._folder, name)

    def settle_files(self) -> dict[str, bytes | None]:
        """Record the turn's writes, now that they are complete, and return what the changed files held before."""
        touched = self.overwritten
        self.overwritten = {}
        now = {name: self._content(name) for name in touched}
        changed = {name: before for name, before in touched.items() if now[name] != before}
        for name in changed:
            op = "delete" if now[name] is None else "write"
            self._add_file_event(name, op, now[name], faulted=False)
        return changed

    def forget_writes(self) -> None:
        """Drop the writes that were noted so far, and keep the reads."""
        self.overwritten = {}
        self.events = [event for event in self.events if event.op not in ("write", "delete")]

    def _add_file_event(self, name: str, op: Any, content: bytes | None, *, faulted: bool) -> None:
        """Add an event with the start of the file's text. A file of secrets gets none, unless a fault aims at it."""
        if is_env_file(name) and name not in self.damaged_files:
            return
        text = None
        if content is not None:
            text = content[:MAX_RECORDED_BYTES].decode("utf-8-sig", "replace")
            if is_binary(text):
                text = _BINARY
        self.events.append(MemoryEvent(target="files", op=op, key=name, value=text, faulted=faulted))

    def _name_of(self, path: object) -> str | None:
        """Return a path as it is named inside the workdir, or None if it lies elsewhere."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        full_path = os.path.normpath(os.fsdecode(path)) + os.sep  # so that the workdir itself matches too
        for root in self._roots:
            if full_path.startswith(root):
                return full_path[len(root) : -1].replace(os.sep, "/")
        return None

    def _content(self, name: str, limit: int = -1) -> bytes | None:
        """Return a file's bytes, or None if it cannot be read. Our own read is not logged."""
        try:
            with entered(None), (self._workdir / name).open("rb") as file:
                return file.read(limit)
        except OSError:
            return None


def prompt_fingerprint(marks: Sequence[str], prompts: Sequence[str]) -> str:
    """Return a hash of which marks stand in the prompts, how often and in what order.

    The rest of a prompt, such as a date, is ignored.
    """
    longest_first = sorted(marks, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    sequences = {tuple(pattern.findall(prompt)) for prompt in prompts}
    sequences.discard(())
    return digest(sorted(sequences))[:12]
