"""What an agent reads from its Store and its files, and what it writes to them."""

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
        return address[0][: len(op.namespace_prefix)] == tuple(op.namespace_prefix)
    return isinstance(op, GetOp) and (op.namespace, op.key) == address


def items_in(result: Result) -> list[Item]:
    """Return the records among a Store operation's result."""
    return [item for item in (result if isinstance(result, list) else [result]) if isinstance(item, Item)]


def read_event(op: Op, outcome: Any, *, faulted: bool) -> MemoryEvent:
    """For a read that gave no entry."""
    return MemoryEvent(
        target="store",
        op=outcome,
        namespace=list(getattr(op, "namespace", None) or getattr(op, "namespace_prefix", ())),
        key=getattr(op, "key", None),
        query=getattr(op, "query", None),
        faulted=faulted,
    )


class AccessLog:
    """The events of one sandbox since its last turn ended."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder, workdir = folder, folder.path if folder else None
        self.events: list[MemoryEvent] = []
        self.overwritten: dict[str, bytes | None] = {}
        """What each file held before the turn in progress wrote to it."""
        self.damaged_records: set[tuple[Address, bool]] = set()
        """Where a fault has been, and whether it left a record there."""
        self.damaged_files: set[str] = set()
        self._reads: dict[Address, tuple[object, MemoryEvent]] = {}
        """The value and the event of each record's latest read. Reading it again costs no new event."""
        self._workdir = workdir or Path()
        self._roots = {f"{workdir}{os.sep}", f"{workdir.resolve()}{os.sep}"} if workdir else set()

    def note_store(self, op: Op, result: Result, *, faulted: bool) -> None:
        """Note one operation on the Store, with what it returned."""
        if isinstance(op, PutOp):
            self.note_write(op, "delete" if op.value is None else "write")
            return
        if isinstance(op, ListNamespacesOp):
            self.events.append(read_event(op, "list", faulted=faulted))
            return
        faulted = faulted or any(not left and covers(op, address) for address, left in self.damaged_records)
        found = [self._read_of(item, getattr(op, "query", None), faulted) for item in items_in(result)]
        self.events += found or [read_event(op, "miss", faulted=faulted)]

    def _read_of(self, item: Item, query: str | None, faulted: bool) -> MemoryEvent:
        address = item.namespace, item.key
        faulted = faulted or (address, True) in self.damaged_records
        value, event = self._reads.get(address, (None, None))
        if event is None or value is not item.value:
            place: dict[str, Any] = {"namespace": list(item.namespace), "key": item.key}
            event = MemoryEvent(target="store", op="read", value=plain(item.value), **place)
        if event.query != query or event.faulted != faulted:
            event = event.model_copy(update={"query": query, "faulted": faulted})
        self._reads[address] = item.value, event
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
        if self._folder and event in LENDING_EVENTS:
            self._folder.is_lent = True
        if event not in _FILE_EVENTS or not self._folder:
            return
        for path in arguments[: 2 if event == "os.rename" else 1]:
            if (name := self._name_of(path)) is None:
                continue
            if event in ("os.listdir", "os.scandir"):
                lost = (file for file in self.damaged_files if not (self._workdir / file).exists())
                if any(file.rpartition("/")[0] == name for file in lost):
                    self.events.append(MemoryEvent(target="files", op="list", key=name, faulted=True))
                continue
            flags = arguments[2] if event == "open" else os.O_WRONLY
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._folder.note_write(name)
                if name not in self.overwritten:
                    self.overwritten[name] = self._content(name)
            if not flags & (os.O_WRONLY | os.O_TRUNC) and not (self._workdir / name).is_dir():
                content = self._content(name, MAX_RECORDED_BYTES)
                self._add_file(name, "miss" if content is None else "read", content, name in self.damaged_files)

    def note_client(self, places: Sequence[Path]) -> None:
        """A memory client has opened these files or folders of the workdir."""
        for name in map(self._name_of, places):
            if self._folder and name is not None:
                self._folder.client_places.add(name)
                self._folder.is_lent = True

    def note_database(self, place: Path, *, may_write: bool) -> None:
        """A database in this file or folder is being used. It reads and writes where no audit hook sees it."""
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
                self._folder.note_write(name)
                if name not in self.overwritten:
                    self.overwritten[name] = self._content(name)

    def settle_files(self) -> dict[str, bytes | None]:
        """Record the turn's writes, now that they are complete. Returns what the changed files held before."""
        touched, self.overwritten = self.overwritten, {}
        now = {name: self._content(name) for name in touched}
        changed = {name: before for name, before in touched.items() if now[name] != before}
        for name in changed:
            self._add_file(name, "delete" if now[name] is None else "write", now[name], False)
        return changed

    def forget_writes(self) -> None:
        """Drop the writes that were noted so far, and keep the reads."""
        self.overwritten = {}
        self.events = [event for event in self.events if event.op not in ("write", "delete")]

    def _add_file(self, name: str, op: Any, content: bytes | None, faulted: bool) -> None:
        if is_env_file(name) and name not in self.damaged_files:
            return
        text = None if content is None else content[:MAX_RECORDED_BYTES].decode("utf-8-sig", "replace")
        if text and is_binary(text):
            text = _BINARY
        self.events.append(MemoryEvent(target="files", op=op, key=name, value=text, faulted=faulted))

    def _name_of(self, path: object) -> str | None:
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        full = os.path.normpath(os.fsdecode(path)) + os.sep
        root = next((root for root in self._roots if full.startswith(root)), None)
        return None if root is None else full[len(root) : -1].replace(os.sep, "/")

    def _content(self, name: str, limit: int = -1) -> bytes | None:
        try:
            with entered(None), (self._workdir / name).open("rb") as file:
                return file.read(limit)
        except OSError:
            return None


def prompt_fingerprint(marks: Sequence[str], prompts: Sequence[str]) -> str:
    """A hash of which marks stand in the prompts, how often and in what order. The rest, such as a date, is ignored."""
    pattern = re.compile("|".join(map(re.escape, sorted(marks, key=len, reverse=True))))
    return digest(sorted({tuple(pattern.findall(prompt)) for prompt in prompts} - {()}))[:12]
