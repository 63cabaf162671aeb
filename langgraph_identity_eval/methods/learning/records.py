"""The records of a Store or of its export, one at a time and read only.

These may be real customers' records. So no message here holds a value, a column's name or a line number.
"""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore

from ..._util.tables import TableError, read_table

Record = Mapping[str, Any]

MAX_RECORD_CHARACTERS = 5_000_000
_PAGE = 10_000
_TOTAL = re.compile(r"(?:grand )?totals?|sum(?:me)?|gesamt|итого|всего|合计|总计", re.IGNORECASE)
_SQLITE = (".db", ".sqlite", ".sqlite3")


class Unreadable(Exception):
    """Its message is fixed text, and so safe to show."""


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """`Previous value`, `previous-value` and `previousValue` are one name."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def store_records(store: BaseStore, namespace: tuple[str, ...]) -> Iterator[Record]:
    """Yield the values under a namespace, without refreshing their time to live."""
    offset = 0
    # Until a page is empty, since a server may cap a page's size. A search would otherwise renew each record's life.
    while page := store.search(namespace, limit=_PAGE, offset=offset, refresh_ttl=False):
        offset += len(page)
        yield from (item.value for item in page if item.namespace[: len(namespace)] == namespace)


def file_records(path: Path, namespace: tuple[str, ...], fields: Collection[str]) -> Iterator[Record]:
    """A CSV file's header is the row that names the most of `fields`."""
    suffix = path.suffix.lower()
    if suffix in _SQLITE:
        return _sqlite_records(path, namespace)
    if namespace:
        raise Unreadable("a namespace narrows a Store, not an export. Export that namespace alone.")
    if suffix in (".jsonl", ".ndjson"):
        return _jsonl_records(path)
    if suffix in (".csv", ".tsv"):
        return _csv_records(path, fields)
    raise Unreadable(f"its name must end in .jsonl, .csv or .tsv, or for a SQLite Store in {', '.join(_SQLITE)}.")


def _sqlite_records(path: Path, namespace: tuple[str, ...]) -> Iterator[Record]:
    # Not through SqliteStore, which migrates the file that it opens and sorts the table again for each page.
    wanted = ".".join(namespace)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            for prefix, value in database.execute("SELECT prefix, value FROM store"):
                if not wanted or f"{prefix}.".startswith(f"{wanted}."):
                    yield json.loads(value)
    except sqlite3.Error:
        raise Unreadable("it is locked, or is not the file of a LangGraph SqliteStore. Check the path.") from None


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            while line := file.readline(MAX_RECORD_CHARACTERS + 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise Unreadable("a line is over the limit of five million characters. Write one record a line.")
                yield line
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


def _jsonl_records(path: Path) -> Iterator[Record]:
    for line in filter(str.strip, _lines(path)):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise Unreadable(
                "a line is not one JSON object. Its number would tell the export's size, so find it with "
                "`python -m json.tool --json-lines FILE`."
            )
        yield record


def _csv_records(path: Path, fields: Collection[str]) -> Iterator[Record]:
    held: list[Record] = []  # a spreadsheet's totals come last, and are no record
    try:
        for _, row in read_table(_lines(path), fields, name=field_name):
            held.append(row)
            if not _is_total(row):
                yield from held
                held.clear()
    except TableError as error:
        raise Unreadable(str(error)) from None


def _is_total(row: Mapping[str, str]) -> bool:
    cells = filter(None, row.values())
    return bool(_TOTAL.fullmatch(next(cells, "").rstrip(": "))) and not any(map(str.isalpha, "".join(cells)))
