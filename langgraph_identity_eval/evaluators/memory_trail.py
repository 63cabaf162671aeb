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
    """Return each entry that these turns changed, as they left it."""
    latest: dict[tuple[str, str], Entry] = {}
    for turn in turns:
        for event in turn.memory:
            if event.op in ("write", "delete"):
                latest[event.target, event.where] = _entry(event, turn.number)
    return list(latest.values())


def entries_read(turn: Turn, written: Sequence[Entry]) -> list[Entry]:
    """Return each version of an entry that the turn read, given the entries that earlier turns have `written`.

    Looking for an entry that was deleted counts, since that is what changed.
    """
    written_in = {(entry.target, entry.where): entry.written_in for entry in written}
    versions: dict[tuple[str, str, str], Entry] = {}
    for event in turn.memory:
        place = event.target, event.where
        if event.op in ("write", "delete"):
            written_in[place] = turn.number
        elif event.op == "read" or (event.op == "miss" and place in written_in):
            entry = _entry(event, written_in.get(place))
            versions.setdefault((*place, entry.version), entry)
    return list(versions.values())


def quoted(read: Sequence[Entry], turn: int) -> list[Quote]:
    """Quote a few of the entries that a turn read, starting with those that were written last."""
    latest_first = sorted(read, key=lambda entry: -(entry.written_in or 0))
    quotes = []
    for entry in latest_first[:_MOST_QUOTED]:
        text = opening(f"{entry.where}: {shown(entry.value)}")
        quotes.append(Quote(turn=turn, text=text, source="memory"))
    return quotes


def shown(value: JsonValue) -> str:
    """Write a stored value as text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
