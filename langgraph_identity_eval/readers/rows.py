"""Threads out of logs that have one row for each turn, message, model call or tool call."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..schema.messages import is_users, requested_calls, to_message, visible_text
from ..schema.transcript import ToolCall

Exchange = list[BaseMessage]
"""A message of the user's, and all that follows it up to the next."""


@dataclass
class Row:
    """A part of a thread. It may repeat any of the history before it."""

    where: str
    thread: str | None
    """Where it is None, another row of the same trace may name it."""
    messages: list[Any]
    """As JSON data."""
    trace: str | None = None
    order: dict[str, float] = field(default_factory=dict)
    """Its `turn`, `start` and `end`, as far as it gives them."""
    is_tool: bool = False
    reference: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it could not be read."""


def tool_messages(name: str, args: Any, call_id: str | None, result: Any) -> list[dict[str, Any]]:
    """A call and its result, for logs that keep them apart from the messages."""
    call = {"role": "assistant", "tool_calls": [{"name": name, "args": args, "id": call_id}]}
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return [call] if result is None else [call, {"role": "tool", "content": text, "tool_call_id": call_id or name}]


def by_thread(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Rows wait in a temporary database, so that memory holds one thread at a time, however the log mixes them."""
    with closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE rows (thread TEXT, trace TEXT, data TEXT)")
        spool.executemany("INSERT INTO rows VALUES (?, ?, ?)", ((r.thread, r.trace, json.dumps(vars(r))) for r in rows))
        spool.executescript("""
            CREATE TABLE traces (trace TEXT PRIMARY KEY, thread TEXT);
            INSERT INTO traces SELECT trace, coalesce(min(thread), trace) FROM rows GROUP BY trace;
            UPDATE rows SET thread = (SELECT thread FROM traces WHERE trace = rows.trace) WHERE thread IS NULL;
            CREATE INDEX threads ON rows (thread);
        """)
        for (thread,) in spool.execute("SELECT thread FROM rows GROUP BY thread ORDER BY min(rowid)"):
            found = spool.execute("SELECT data FROM rows WHERE thread = ? ORDER BY rowid", (thread,))
            yield _in_order([Row(**json.loads(data)) for (data,) in found])


def _in_order(rows: list[Row]) -> list[Row]:
    """By what every row states, or else as they were written. A span comes before those inside it."""
    known = [name for name in ("turn", "start", "end") if all(name in row.order for row in rows)]
    return sorted(rows, key=lambda row: [-row.order[name] if name == "end" else row.order[name] for name in known])


def joined(rows: Sequence[Row]) -> list[BaseMessage]:
    """The thread's messages, each once. A row inside another, such as a sub-agent's, adds only its tool calls."""
    thread: list[Exchange] = []
    outer: Row | None = None
    inner: list[tuple[int, Row]] = []
    for row in rows:
        if row.is_tool or (outer and _is_inside(row, outer)):
            inner.append((max(len(thread) - 1, 0), row))
        else:
            _add(thread, _exchanges(row), same_trace=bool(outer and row.trace and row.trace == outer.trace))
            outer = row
    for index, group in itertools.groupby(inner, lambda pair: pair[0]) if thread else ():
        _add_calls(thread[index], [row for _, row in group])
    return [message for exchange in thread for message in exchange]


def _is_inside(row: Row, outer: Row) -> bool:
    timed = "end" in row.order and "end" in outer.order
    return timed and row.trace is not None and row.trace == outer.trace and row.order["end"] <= outer.order["end"]


def _exchanges(row: Row) -> list[Exchange]:
    found: list[Exchange] = []
    for number, value in enumerate(row.messages, 1):
        message = to_message(value, f"{row.where}: message {number}")
        if message.type != "system" and message.additional_kwargs.get("lc_source") != "summarization":
            if is_users(message) or not found:
                found.append([])
            found[-1].append(message)
    return found


def _add(thread: list[Exchange], row: list[Exchange], *, same_trace: bool) -> None:
    """A row's last exchange is new, unless it goes on with the thread's last. Those before it may be history."""
    place, fresh = len(thread) - 1, 0
    for index in reversed(range(len(row) - 1)):
        places = itertools.chain([index] if index < len(thread) else [], reversed(range(len(thread))))
        if (found := next((at for at in places if _lines_up(thread, at, row, index)), None)) is not None:
            thread[found] = max(thread[found], row[index], key=len)  # history may lack the calls, or alone have them
            place, fresh = found + 1, index + 1
            break
    new = row[fresh:]
    if new and 0 <= place == len(thread) - 1 and _goes_on(thread[-1], new[0], same_trace=same_trace):
        more = new.pop(0)
        known = [_mark(message) for message in thread[-1]] if is_users(more[0]) or len(more) > 1 else []
        thread[-1] += [message for message in more if _mark(message) not in known]
    thread += new


def _mark(message: BaseMessage) -> object:
    calls = [(call.name, call.args, call.id) for call in requested_calls([message])]
    return message.type, visible_text(message), calls, getattr(message, "tool_call_id", None)


def _lines_up(thread: list[Exchange], at: int, row: list[Exchange], index: int) -> bool:
    """Words can recur, so without an id all that the row has before them must be the thread's too."""
    if row[index][0].id and row[index][0].id == thread[at][0].id:
        return True
    return index <= at and all(map(_is_same, thread[at - index : at + 1], row))


def _is_same(known: Exchange, other: Exchange) -> bool:
    if any(visible_text(known[end]) != visible_text(other[end]) for end in (0, -1)):
        return False
    calls = [[str(call) for call in requested_calls(exchange)] for exchange in (known, other)]
    return not all(calls) or calls[0] == calls[1]


def _goes_on(known: Exchange, other: Exchange, *, same_trace: bool) -> bool:
    """As a resumed interrupt does, or the next model call of a turn."""
    if not is_users(other[0]) or (known[0].id and known[0].id == other[0].id):
        return True
    waits = bool(known[1:]) and (not isinstance(known[-1], AIMessage) or bool(requested_calls(known[-1:])))
    return (same_trace or waits) and list(map(_mark, known)) == list(map(_mark, other[: len(known)]))


def _add_calls(exchange: Exchange, rows: Sequence[Row]) -> None:
    """To miss one would be to pass a forbidden call. Each tool row is a call; a model's row repeats earlier ones."""
    unclaimed = requested_calls(exchange)
    for row in sorted(rows, key=lambda row: not row.is_tool):
        known = unclaimed if row.is_tool else requested_calls(exchange)
        for call in requested_calls(message for last in _exchanges(row)[-1:] for message in last):
            twin = next((one for one in known if is_twin(one, call)), None)
            at = (
                len(exchange) - 1 if exchange[-1].type == "ai" and not requested_calls(exchange[-1:]) else len(exchange)
            )
            if twin is None:
                exchange[at:at] = map(to_message, tool_messages(call.name, call.args, call.id, call.result))
                continue
            known.remove(twin)
            if twin.result is None and call.result is not None:
                exchange.insert(at, ToolMessage(call.result, tool_call_id=twin.id or twin.name))


def is_twin(one: ToolCall, other: ToolCall) -> bool:
    return one.name == other.name and (one.id == other.id if one.id and other.id else one.args == other.args)
