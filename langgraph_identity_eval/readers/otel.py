"""OpenTelemetry's GenAI conventions: spans and events, as OTLP JSON or as the SDK's console exporter writes them."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from .._util.errors import InputError, describe
from .rows import Row, tool_messages

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_THREAD_KEYS = ("gen_ai.conversation.id", "session.id", "thread_id")
_OTLP = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}
_MODEL_CALLS = ("chat", "generate_content", "text_completion")


def is_otel(data: Any) -> bool:
    if not isinstance(data, Mapping):
        return False
    is_span = "attributes" in data and bool(data.keys() & {"traceId", "trace_id", "context"})
    return is_span or bool(data.keys() & {*_OTLP, _INPUT, _OUTPUT}) or _INPUT in str(data.get("attributes"))


def otel_rows(data: Mapping[str, Any], where: str) -> Iterator[Row]:
    try:
        for record in _records(data):
            if row := _row(record, where):
                yield row
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{where}: this OpenTelemetry record cannot be read: {describe(error, 200)}. Export it as OTLP JSON, "
            "with no limit on the length of attributes."
        ) from None


def _records(data: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if not data.keys() & _OTLP.keys():
        yield data
    for name, (scopes, records) in _OTLP.items():
        for resource in data.get(name, []):
            yield from (record for scope in resource.get(scopes, []) for record in scope.get(records, []))


def _row(record: Mapping[str, Any], where: str) -> Row | None:
    found = dict(record)
    for holder in (record, *(record.get("events") or [])):
        given = holder.get("attributes") or {}
        found |= _decoded({"kvlistValue": {"values": given}}) if isinstance(given, list) else given
    thread = next((str(found[key]).strip() for key in _THREAD_KEYS if found.get(key) not in (None, "")), None)
    trace = found.get("traceId") or found.get("trace_id") or (found.get("context") or {}).get("trace_id")
    times = {
        "start": found.get("startTimeUnixNano") or found.get("start_time") or found.get("timeUnixNano"),
        "end": found.get("endTimeUnixNano") or found.get("end_time"),
    }
    order = {name: _seconds(time) for name, time in times.items() if time}
    row = Row(where, thread, [], trace or (None if thread else where), order)
    operation = found.get("gen_ai.operation.name")
    if operation == "execute_tool":
        args, call_id, result = (found.get(f"gen_ai.tool.call.{part}") for part in ("arguments", "id", "result"))
        row.messages, row.is_tool = tool_messages(found["gen_ai.tool.name"], args, call_id, result), True
    elif found.get(_INPUT) or found.get(_OUTPUT):
        asked, answers = (_messages(found.get(key) or []) for key in (_INPUT, _OUTPUT))
        # A model's outputs are its choices, and a user is shown the first. An agent's are its steps.
        row.messages = [*asked, *(answers[:1] if operation in _MODEL_CALLS else answers)]
    elif not (thread and trace):  # any span may be the one that names its trace's thread
        return None
    else:
        row.is_tool = True
    return row


def _messages(value: Any) -> list[Any]:
    messages = json.loads(value) if isinstance(value, str) else value
    if not isinstance(messages, list):
        raise TypeError("its messages are no list")
    return messages


def _seconds(time: str | int) -> float:
    return int(time) / 1e9 if str(time).isdigit() else datetime.fromisoformat(str(time)).timestamp()


def _decoded(value: Mapping[str, Any]) -> Any:
    """OTLP's AnyValue as plain data."""
    match next(iter(value.items()), (None, None)):
        case "kvlistValue", inner:
            return {pair["key"]: _decoded(pair.get("value", {})) for pair in inner.get("values", [])}
        case "arrayValue", inner:
            return [_decoded(item) for item in inner.get("values", [])]
        case "intValue", inner:
            return int(inner)
        case _, inner:
            return inner
