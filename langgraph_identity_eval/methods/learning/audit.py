"""A private audit: whether a memory shows any trace of confirmation, revision, application or evaluation."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from langgraph.store.base import BaseStore

from ..._util.errors import InputError, unknown_name
from ...schema.section import Section
from .records import Record, Unreadable, field_name, file_records, store_records

Presence = Literal["present", "absent", "not recorded"]

DEFAULT_FIELDS = {
    "confirmation": "confirmations",
    "revision": "previous_value",
    "application": "applications",
    "evaluation": "evaluations",
}
_CONCLUSIONS = {
    "confirmation": (
        "A stored choice was met again.",
        "That it is reliable, or that the cases were independent: a count of matches is not confidence.",
    ),
    "revision": (
        "A stored value was replaced.",
        "Why it changed, or that the latest choice is right for every similar case.",
    ),
    "application": (
        "A record was selected for use.",
        "That the use succeeded, or that it was of the current value: a counter can outlive a revision.",
    ),
    "evaluation": (
        "A record has an evaluation noted.",
        "That the check was run or passed, or that the memory improved a result.",
    ),
}
_ABSENT = ("No record shows it now.", "That it never happened: records can be lost, reset or never written.")
_NOT_RECORDED = ("No record has the mapped field.", "Anything. Check the mapping.")
_LIMITS = (
    "Kind of evidence: current state. This is a snapshot, not an experiment or a time series.",
    "The flags stand apart: they may come from different records, and do not add up to learning.",
    "Counters restore no order of events, and measure no accuracy, time saved or errors prevented.",
    "Open: any causal gain, how much evidence is enough, how long a record stays useful, and whether events are "
    "missing. For a controlled comparison, run `identity-eval learning`.",
)
# How databases and spreadsheets, in their several languages, write that a cell holds nothing.
_NOTHING = frozenset(
    {"", "-", "–", "—", "[]", "{}", "\\n", "null", "(null)", "none", "nil", "nan", "na", "n/a", "#n/a"}
    | {"false", "f", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь"}
)
_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?")
_FIELD = re.compile(r"\s*(?P<name>[^>]*[^>\s])\s*(?:>\s*(?P<above>\d+)\s*)?")
_VALUE = "value"
"""Where a Store's export keeps the record itself."""


@dataclass(frozen=True)
class Flag:
    """Whether one kind of trace is present, and what may be concluded from that."""

    presence: Presence
    shows: str
    does_not_show: str


@dataclass(frozen=True)
class Audit:
    """Four flags and fixed text. Nothing else of the records is in it."""

    flags: dict[str, Flag]

    def to_dict(self) -> dict[str, Any]:
        """Give the audit as plain data."""
        flags = {name: asdict(flag) for name, flag in self.flags.items()}
        return {"evidence": "current state", "flags": flags, "limits": list(_LIMITS)}

    def section(self) -> Section:
        """Give the audit as a table."""
        return Section(
            "audit",
            "Memory audit",
            columns=["trace", "observed", "what it shows", "what may not be concluded"],
            rows=[[name, flag.presence, flag.shows, flag.does_not_show] for name, flag in self.flags.items()],
            notes=list(_LIMITS),
        )


@dataclass(frozen=True)
class _Field:
    path: tuple[str, ...]
    above: int | None

    @classmethod
    def of(cls, trace: str, text: object) -> "_Field":
        if not isinstance(text, str) or not (found := _FIELD.fullmatch(text)):
            raise InputError(f"Map {trace} to a field's name, such as 'seen', 'stats.seen' or 'seen>1'.")
        return cls(tuple(field_name(found["name"]).split(".")), int(found["above"]) if found["above"] else None)

    def values(self, record: Record) -> list[Any]:
        return list(_values_at(record, self.path)) or list(_values_at(record, (_VALUE, *self.path)))

    def shown_by(self, value: Any) -> bool:
        if isinstance(value, str):
            text = value.strip().removeprefix("'").casefold()
            if text in _NOTHING:
                return False
            value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text
            if self.above is not None and re.fullmatch(r"[1-9]\d{0,2}(?:[.,\s']\d{3})+", text):
                value = int(re.sub(r"\D", "", text))  # a count is whole, so these separate thousands
        if isinstance(value, list | dict):
            value = len(value)
        if isinstance(value, int | float):
            return value > self.above if self.above is not None else abs(value) > 0
        if self.above is not None and value is not None:
            raise Unreadable("a field that is mapped with > holds something other than a number. Leave out the >.")
        return value is not None


def _values_at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            name = field_name(str(key))
            if name == path[0]:
                yield from _values_at(inner, path[1:])
            elif "." in name and name in (".".join(path), ".".join((_VALUE, *path))):  # a flattened export
                yield inner
    elif isinstance(value, list):
        for inner in value:
            yield from _values_at(inner, path)
    elif isinstance(value, str) and value.lstrip().startswith(("{", "[")):  # JSON in a cell
        try:
            inner = json.loads(value)
        except ValueError:
            return
        yield from _values_at(inner, path)


def audit(
    source: BaseStore | str | os.PathLike[str],
    fields: Mapping[str, str] | None = None,
    *,
    namespace: Sequence[str] | str = (),
) -> Audit:
    """Presence flags for a memory. No text, value, id or count leaves it, in an error either.

    Args:
        source: A Store, the file of a SQLite Store, or a JSONL or CSV export. It is only read.
        fields: The field that holds `confirmation`, `revision`, `application` or `evaluation`: a name, a dotted
            path, or `name>N` for a counter that starts at N.
        namespace: The part of a Store to read.
    """
    for trace in fields or {}:
        if trace not in DEFAULT_FIELDS:
            raise InputError(unknown_name("trace", trace, DEFAULT_FIELDS))
    mapped = {trace: _Field.of(trace, text) for trace, text in {**DEFAULT_FIELDS, **(fields or {})}.items()}
    prefix = tuple(filter(None, namespace.split("/")) if isinstance(namespace, str) else namespace)
    if not isinstance(source, BaseStore | str | os.PathLike):
        raise InputError(f"The audit reads a Store or a file, not a {type(source).__name__}.")
    try:
        found = _presence(_records(source, prefix, mapped.values()), mapped)
    except Unreadable as error:
        problem = str(error)
    except Exception as error:
        problem = f"reading it raised {type(error).__name__}, whose message is withheld. Check that you can read it."
    else:
        return Audit({trace: _flag(trace, presence) for trace, presence in found.items()})
    # Raised out here, so that it has no other exception as its context: that one may hold a record.
    raise InputError(f"{'The Store' if isinstance(source, BaseStore) else source} cannot be audited: {problem}")


def _records(
    source: BaseStore | str | os.PathLike[str], namespace: tuple[str, ...], fields: Iterable[_Field]
) -> Iterator[Record]:
    if isinstance(source, BaseStore):
        return store_records(source, namespace)
    path = Path(source).expanduser()
    if not path.is_file():
        raise Unreadable("no such file. Check the path.")
    names = {name for f in fields for name in (f.path[0], ".".join(f.path), ".".join((_VALUE, *f.path)))}
    return file_records(path, namespace, names | {_VALUE})


def _presence(records: Iterable[Record], mapped: dict[str, _Field]) -> dict[str, Presence]:
    found: dict[str, Presence] = dict.fromkeys(mapped, "not recorded")
    sought = dict(mapped)
    for record in records:
        for trace, field in list(sought.items()):
            if values := field.values(record):
                found[trace] = "absent"
                if any(map(field.shown_by, values)):
                    found[trace] = "present"
                    del sought[trace]
        if not sought:
            break
    return found


def _flag(trace: str, presence: Presence) -> Flag:
    return Flag(presence, *{"present": _CONCLUSIONS[trace], "absent": _ABSENT, "not recorded": _NOT_RECORDED}[presence])
