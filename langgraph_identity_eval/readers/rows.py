"""The rows of a log and the spans of a trace, sorted into their threads."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

from ..schema.messages import to_message

Kind = Literal["log", "run", "model", "tool", "other"]


@dataclass
class Row:
    """A part of a thread: a row of a log, which may repeat any of the history before it, or a span of a trace."""

    where: str
    thread: str | None
    """Where it is None, another row of the same trace may name it."""
    messages: list[Any]
    """As JSON data. A span has here what it gave, and a tool's span its call and result."""
    trace: str | None = None
    order: dict[str, float] = field(default_factory=dict)
    """Its `turn`, `start` and `end`, as far as it gives them."""
    kind: Kind = "log"
    """A `run` is of a graph or a chain. An `other` span only tells which spans lie inside which."""
    asked: list[Any] = field(default_factory=list)
    """The messages that a span was given."""
    span: str | None = None
    parents: list[str] = field(default_factory=list)
    """The spans that it is known to lie inside, the nearest last."""
    is_chat: bool = True
    """Whether a run answered with messages, and not with some other value."""
    is_finished: bool = True
    """Whether a run has outputs."""
    offered: list[str] = field(default_factory=list)
    """The tools that it says the model was offered."""
    unread: dict[str, str] = field(default_factory=dict)
    """The text of each field that was not read."""
    may_hide_calls: str | None = None
    """The name of such a field that looks like a list of calls."""
    form: str | None = None
    """For a row that need not record calls, the name of all rows that were written in the same way."""
    shows_calls: bool = False
    """Whether it proves that rows of its form record calls."""
    reference: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it could not be read."""


def tool_messages(name: str, args: Any, call_id: str | None, result: Any, failed: bool = False) -> list[dict[str, Any]]:
    """Write a call and its result as messages, for sources that keep them apart from the conversation.

    The result may itself be a ToolMessage as JSON data.
    """
    if isinstance(result, dict) and "tool_call_id" in _fields_of(result):
        message = _fields_of(result)
        result, call_id = message.get("content", ""), message["tool_call_id"] or call_id
        failed = failed or message.get("status") == "error"
        if isinstance(result, list):
            result = to_message({"role": "user", "content": result}).text
    call = {"role": "assistant", "tool_calls": [{"name": name, "args": args, "id": call_id}]}
    if result is None and not failed:
        return [call]
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    status = "error" if failed else "success"
    return [call, {"role": "tool", "content": text, "tool_call_id": call_id or name, "status": status}]


def _fields_of(message: dict[str, Any]) -> dict[str, Any]:
    """LangChain saves a message's fields at the top, under `kwargs` or under `data`."""
    for key in ("kwargs", "data"):
        inner = message.get(key)
        if isinstance(inner, dict):
            return inner
    return message


def names_of_tools(definitions: Any) -> list[str]:
    """List the names in the definitions of tools that a request to a model holds."""
    names = []
    for definition in definitions if isinstance(definitions, list) else []:
        function = definition.get("function", definition) if isinstance(definition, dict) else None
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            names.append(function["name"])
    return names


def by_thread(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield the rows of each thread in order. All rows are taken before the first thread is given.

    They wait in a temporary database, so that memory holds one thread at a time, however the source mixes them.
    """
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE rows (thread TEXT, trace TEXT, data TEXT)")
        values = ((row.thread, row.trace, json.dumps(vars(row))) for row in rows)
        spool.executemany("INSERT INTO rows VALUES (?, ?, ?)", values)
        spool.execute("CREATE INDEX of_trace ON rows (trace)")
        mixed = "SELECT trace FROM rows WHERE trace IS NOT NULL GROUP BY trace HAVING count(DISTINCT thread) > 1"
        for (trace,) in spool.execute(mixed).fetchall():
            _give_outermost_thread(spool, trace)
        spool.executescript("""
            CREATE TABLE traces (trace TEXT PRIMARY KEY, thread TEXT);
            INSERT INTO traces SELECT trace, coalesce(min(thread), trace) FROM rows GROUP BY trace;
            UPDATE rows SET thread = (SELECT thread FROM traces WHERE trace = rows.trace) WHERE thread IS NULL;
            CREATE INDEX threads ON rows (thread);
        """)
        for (thread,) in spool.execute("SELECT thread FROM rows GROUP BY thread ORDER BY min(rowid)"):
            found = spool.execute("SELECT data FROM rows WHERE thread = ? ORDER BY rowid", (thread,))
            yield _in_order([Row(**json.loads(data)) for (data,) in found])


def _give_outermost_thread(spool: sqlite3.Connection, trace: str) -> None:
    """A sub-agent may have a thread's id of its own. What it does still happens in the thread that called it."""
    found = spool.execute("SELECT rowid, data FROM rows WHERE trace = ?", (trace,)).fetchall()
    rows = {place: Row(**json.loads(data)) for place, data in found}
    spans = {row.span: row for row in rows.values() if row.span}
    for place, row in rows.items():
        named = [one.thread for one in (row, *spans_around(row, spans)) if one.thread]
        if named:
            data = json.dumps(vars(row) | {"thread": named[-1]})
            spool.execute("UPDATE rows SET thread = ?, data = ? WHERE rowid = ?", (named[-1], data, place))


def spans_around(row: Row, spans: dict[str, Row]) -> list[Row]:
    """List the spans that a span lies inside, the nearest first."""
    around: dict[str, Row] = {}
    while parent := next((name for name in reversed(row.parents) if name in spans and name not in around), None):
        row = around[parent] = spans[parent]
    return list(around.values())


def _in_order(rows: list[Row]) -> list[Row]:
    """Sort by what every row states, or else leave them as they were written. A span comes before those inside it."""
    stated = [name for name in ("turn", "start") if all(name in row.order for row in rows)]

    def place(row: Row) -> list[float]:
        return [*(row.order[name] for name in stated), -row.order.get("end", 0) if "start" in stated else 0]

    return sorted(rows, key=place)
