"""Which version of which memory entry stood behind a reply."""

import json
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from .._util.text import opening
from ..schema.base import Model, digest
from ..schema.score import Quote
from ..schema.transcript import MemoryEvent, Turn

_MOST_QUOTED = 3


class Entry(Model):
    """A Store record or a file, as it was at one moment."""

    target: str
    where: str
    """`namespace/key`, or the file's path in the workdir."""
    value: JsonValue = None
    """None for an entry that was deleted."""
    version: str
    """A hash of the value."""
    written_in: int | None = None
    """The turn that last wrote it. None where it was there from the start."""


def _entry(event: MemoryEvent, written_in: int | None) -> Entry:
    version = digest(event.value)[:8]
    return Entry(target=event.target, where=event.where, value=event.value, version=version, written_in=written_in)


def entries_written(turns: Iterable[Turn]) -> list[Entry]:
    """Each entry that these turns changed, as they left it."""
    changes = ((turn.number, event) for turn in turns for event in turn.memory if event.op in ("write", "delete"))
    return list({(event.target, event.where): _entry(event, number) for number, event in changes}.values())


def entries_read(turn: Turn, written: Sequence[Entry]) -> list[Entry]:
    """Each version that the turn read. Looking for an entry that was deleted counts, since that is what changed."""
    writers = {(entry.target, entry.where): entry.written_in for entry in written}
    found: dict[tuple[str, str, str], Entry] = {}
    for event in turn.memory:
        place = event.target, event.where
        if event.op in ("write", "delete"):
            writers[place] = turn.number
        elif event.op == "read" or (event.op == "miss" and place in writers):
            entry = _entry(event, writers.get(place))
            found.setdefault((*place, entry.version), entry)
    return list(found.values())


def quoted(read: Sequence[Entry], turn: int) -> list[Quote]:
    """Those written in this trial come first."""
    first = sorted(read, key=lambda entry: -(entry.written_in or 0))[:_MOST_QUOTED]
    return [Quote(turn=turn, text=opening(f"{e.where}: {shown(e.value)}"), source="memory") for e in first]


def shown(value: JsonValue) -> str:
    """Write a stored value as text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
