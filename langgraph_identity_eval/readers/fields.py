"""What the fields of a row mean: its thread, its place in the order, its question and its answer."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import BaseMessage

from .._util.errors import InputError, opening_of
from .._util.tables import column_name

THREAD_KEYS = ("thread_id", "conversation_id", "session_id")
ORDER_KEYS = {
    "turn": ("turn", "turn_number", "turn_index"),
    "start": ("start_time", "timestamp", "created_at", "time"),
}
QUESTION_KEYS = ("input", "question", "prompt", "query", "user_message", "user")
_ANSWER_KEYS = ("messages", "message", "output", "response", "answer", "completion", "reply", "result", "text")
REPLY_KEYS = (*_ANSWER_KEYS[1:], "assistant", "choices")
_MAY_HOLD_CALLS = re.compile("call|step|action|trajectory|tools_used")


def folded(data: Any) -> dict[str, Any]:
    """Return a mapping with its keys as column names, so that `Thread ID` is `thread_id`. Anything else is empty."""
    if not isinstance(data, Mapping):
        return {}
    return {column_name(str(key)): value for key, value in data.items()}


def answer_in(outputs: Any) -> list[Any] | None:
    """Return the messages of an answer as models, chains and graphs give it, or None for an unknown shape."""
    if isinstance(outputs, str):
        return [{"role": "assistant", "content": outputs}]
    if isinstance(outputs, list | tuple):
        return list(outputs)
    fields = folded(outputs)
    if isinstance(outputs, BaseMessage) or fields.keys() & {"role", "kwargs"} or fields.keys() >= {"type", "data"}:
        return [outputs]
    if fields.keys() & {"content", "tool_calls"}:
        return [{"type": "ai", **fields}]
    for name in ("choices", "generations"):  # of several, the first is the one that a user is shown
        if isinstance(fields.get(name), list) and fields[name]:
            first = fields[name][0]
            first = folded(first[0] if isinstance(first, list) and first else first)
            return answer_in(folded(first.get("kwargs")) or first)
    key = next((name for name in _ANSWER_KEYS if fields.get(name) is not None), None)
    beside = [value for name, value in fields.items() if _MAY_HOLD_CALLS.search(name)]
    has_calls_beside = any(value and isinstance(value, list | Mapping) for value in beside)
    if key == "messages" or (key and not has_calls_beside):
        return answer_in(fields[key])
    values = list(fields.values())
    if len(values) == 1 and isinstance(values[0], str):
        return answer_in(values[0])
    return None


def question_in(row: dict[str, Any], key: str) -> str | None:
    """Return what the user asked, where a row has it as text."""
    inputs = folded(row.get("inputs"))
    has_both = row.get("message") and any(map(row.get, REPLY_KEYS[1:]))  # then `user` is who wrote the message
    found = [row.get(name) for name in QUESTION_KEYS[:-1]]
    found.append(row.get("message" if has_both else "user"))
    found += [inputs.get(name) for name in (key, *QUESTION_KEYS, "message", "text")]
    found.append(row.get("inputs"))
    if len(inputs) == 1:
        found += inputs.values()
    return next((text for text in found if isinstance(text, str)), None)


def thread_of(data: Any) -> str | None:
    """Return the thread's id, from the top of a row or from its metadata."""
    row = folded(data)
    metadata = folded(folded(row.get("extra")).get("metadata")) | folded(row.get("metadata"))
    found = [row.get("thread_id"), *map(metadata.get, THREAD_KEYS)]
    is_run = row.keys() & {"run_type", "dotted_order", "trace_id"}  # whose `session_id` is its project
    if not (is_run or row.keys() >= {"id", "messages"}):
        found += map(row.get, THREAD_KEYS)
    return next((str(name).strip() for name in found if name is not None and str(name).strip()), None)


def order_of(data: Any, where: str) -> dict[str, float]:
    """Return a row's `turn` and `start` as numbers, as far as it gives them."""
    row, order = folded(data), {}
    for kind, names in ORDER_KEYS.items():
        name = next((name for name in names if row.get(name) not in (None, "")), None)
        if name is None:
            continue
        number = _number(str(row[name]).strip())
        if math.isfinite(number):
            order[kind] = number
        elif "turn" not in order:
            raise InputError(
                f"{where}: `{name}` puts the rows in order, and {opening_of(row[name])} is neither a number "
                "nor an ISO time such as 2026-03-09T14:30. Write it so, or leave it out of every row."
            )
    return order


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        time = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return math.nan
