"""OpenTelemetry's spans and events, as OTLP JSON or as the SDK's console exporter writes them.

Three instrumentations of LangGraph are read: the official one, OpenLLMetry and OpenInference.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from .._util.errors import InputError, describe
from .rows import Row, names_of_tools, tool_messages
from .runs import fill_model, fill_run

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_THREAD_KEYS = ("gen_ai.conversation.id", "session.id", "thread_id", "traceloop.association.properties.thread_id")
_OTLP = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}
_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_GRAPH_RUNS = ("invoke_agent", "invoke_workflow")
_OF_OPENLLMETRY = {"gen_ai.workflow.nodes", "traceloop.span.kind"}
_OPENINFERENCE = "openinference.span.kind"
_HIDDEN = "__REDACTED__"
"""What OpenInference writes where it is told to keep no inputs or outputs."""
_OTHER_DIALECTS = {
    "langsmith.span.kind": "LangSmith's OpenTelemetry mode",
    "langfuse.observation.input": "Langfuse",
    "mlflow.spanInputs": "MLflow",
    "ai.prompt": "Vercel's AI SDK",
    "ai.prompt.messages": "Vercel's AI SDK",
    "gen_ai.prompt.0.content": "an older OpenLLMetry",
    "gen_ai.prompt": "an instrumentation that writes `gen_ai.prompt`",
}
"""By an attribute that gives them away."""


def is_otel(data: Any) -> bool:
    """Tell a span, an event or an OTLP export from a row of a log."""
    if not isinstance(data, Mapping):
        return False
    is_span = "attributes" in data and bool(data.keys() & {"traceId", "trace_id", "context"})
    return is_span or bool(data.keys() & {*_OTLP, _INPUT, _OUTPUT}) or _INPUT in str(data.get("attributes"))


def otel_rows(data: Mapping[str, Any], where: str, key: str) -> Iterator[Row]:
    """Yield a row for each span or event. `key` is the state key that holds the messages."""
    try:
        for record in _records(data):
            yield _row(record, where, key)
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
            for scope in resource.get(scopes, []):
                yield from scope.get(records, [])


def _row(record: Mapping[str, Any], where: str, key: str) -> Row:
    found = dict(record)
    for holder in (record, *(record.get("events") or [])):
        given = holder.get("attributes") or {}
        found |= _decoded({"kvlistValue": {"values": given}}) if isinstance(given, list) else given
    row = _placed(found, where)
    if _OPENINFERENCE in found:
        _read_openinference(row, found, key)
        return row
    if not (found.get(_INPUT) or found.get(_OUTPUT)):
        _refuse_other_dialects(found, where)
    operation = found.get("gen_ai.operation.name")
    row.offered = names_of_tools(_parsed(found.get("gen_ai.tool.definitions")))
    if operation == "execute_tool":
        _read_tool(row, found)
    elif found.get(_INPUT) or found.get(_OUTPUT):
        _read_messages(row, found, operation)
    elif operation in _GRAPH_RUNS and found.get("error.type") and not found.keys() & _OF_OPENLLMETRY:
        row.kind, row.is_finished = "run", False  # OpenLLMetry's span of that name has the graph's own inside it
    elif "traceloop.entity.input" in found and "traceloop.association.properties.langgraph_node" not in found:
        inputs, outputs = (_json(found.get(f"traceloop.entity.{side}")) for side in ("input", "output"))
        if isinstance(inputs, dict) and "inputs" in inputs:
            fill_run(row, inputs["inputs"], outputs.get("outputs") if isinstance(outputs, dict) else None, key)
    if row.kind == "run" and row.problem:  # it may be the user's own span around the graph's
        row.kind, row.problem = "other", None
    return row


def _read_messages(row: Row, found: Mapping[str, Any], operation: str | None) -> None:
    """Fill the row of a span that holds messages: a model's call, or a run of the whole agent."""
    row.asked = _messages(found.get(_INPUT))
    row.messages = _messages(found.get(_OUTPUT))
    if operation in _MODEL_CALLS:  # its outputs are choices, of which a user is shown the first
        row.kind = "model"
        row.messages = row.messages[:1]
    elif operation is None:
        row.kind = "model"
    else:
        row.kind = "run"
        row.is_finished = bool(row.messages)


def _placed(found: Mapping[str, Any], where: str) -> Row:
    """Make the row of a span with its thread, its trace and its times, and nothing in it yet."""
    context = found.get("context") or {}
    metadata = _parsed(found.get("metadata"))
    threads = [*map(found.get, _THREAD_KEYS), metadata.get("thread_id") if isinstance(metadata, dict) else None]
    thread = next((str(name).strip() for name in threads if name not in (None, "")), None)
    trace = _name(found.get("traceId") or found.get("trace_id") or context.get("trace_id"))
    row = Row(where, thread, [], trace or (None if thread else where), kind="other")
    times = {
        "start": found.get("startTimeUnixNano") or found.get("start_time"),
        "end": found.get("endTimeUnixNano") or found.get("end_time"),
    }
    span = _name(found.get("spanId") or found.get("span_id") or context.get("span_id"))
    parent = _name(found.get("parentSpanId") or found.get("parent_id") or found.get("parent_span_id"))
    event_time = found.get("timeUnixNano") or found.get("timestamp") or found.get("observedTimeUnixNano")
    if event_time and not times["start"]:  # an event bears the id of the span in which it happened
        times["start"], span, parent = event_time, None, span
    row.order = {name: _seconds(time) for name, time in times.items() if time}
    row.span, row.parents = span, [parent] if parent else []
    return row


def _refuse_other_dialects(found: Mapping[str, Any], where: str) -> None:
    for attribute, dialect in _OTHER_DIALECTS.items():
        if attribute in found:
            raise InputError(
                f"{where}: these spans were written by {dialect}, whose form is not read. Record the graph with "
                "opentelemetry-instrumentation-genai-langchain, a current OpenLLMetry or OpenInference, or score its "
                "checkpointer or its LangSmith project."
            )


def _read_tool(row: Row, found: Mapping[str, Any]) -> None:
    args = _parsed(found.get("gen_ai.tool.call.arguments"))
    call_id, result = found.get("gen_ai.tool.call.id"), found.get("gen_ai.tool.call.result")
    if isinstance(args, dict) and args.keys() >= {"input_str", "kwargs"}:  # OpenLLMetry wraps both
        call_id = call_id or args["kwargs"].get("tool_call_id")
        args = args["input_str"] if args.get("inputs") is None else args["inputs"]
        wrapped = _parsed(result)
        result = wrapped.get("output") if isinstance(wrapped, dict) else result
    _fill_tool(row, found, found["gen_ai.tool.name"], args, call_id, result)


def _fill_tool(row: Row, found: Mapping[str, Any], name: str, args: Any, call_id: str | None, result: Any) -> None:
    status = found.get("status") or {}
    code = status.get("code", status.get("status_code")) if isinstance(status, Mapping) else status
    failed = bool(found.get("error.type")) or str(code).upper() in ("2", "ERROR", "STATUS_CODE_ERROR")
    if failed and result is None:
        result = found.get("exception.message") or found.get("error.type") or "error"
    if "GraphInterrupt" in str(found.get("error.type") or found.get("exception.type")):
        result, failed = None, False  # it has only paused
    row.kind, row.messages = "tool", tool_messages(name, args, call_id, result, failed)


def _read_openinference(row: Row, found: Mapping[str, Any], key: str) -> None:
    inputs, outputs = _value_of(found, "input"), _value_of(found, "output")
    kind = str(found[_OPENINFERENCE]).upper()
    metadata = _parsed(found.get("metadata"))
    if kind == "TOOL":
        _fill_tool(row, found, found.get("tool.name") or found["name"], _parsed(inputs), None, outputs)
    elif kind == "LLM":
        fill_model(row, inputs, outputs)
        schemas = [value for name, value in found.items() if name.endswith(".tool.json_schema")]
        row.offered = names_of_tools([_parsed(schema) for schema in schemas])
    elif kind in ("CHAIN", "AGENT") and not (isinstance(metadata, dict) and "langgraph_node" in metadata):
        fill_run(row, inputs, outputs, key)
        if row.problem:  # it may be the user's own span around the graph's
            row.kind, row.problem = "other", None


def _value_of(found: Mapping[str, Any], side: str) -> Any:
    value = found.get(f"{side}.value")
    if value == _HIDDEN:
        return None
    return _json(value) if found.get(f"{side}.mime_type") == "application/json" else value


def _name(value: Any) -> str | None:
    """An id is text in an export, and a number in the SDK."""
    return None if value in (None, "") else str(value)


def _json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _parsed(value: Any) -> Any:
    """Return the data that a value stands for if it is JSON, and otherwise the value."""
    with suppress(ValueError):
        return _json(value)
    return value


def _messages(value: Any) -> list[Any]:
    messages = _json(value or [])
    if not isinstance(messages, list):
        raise TypeError("its messages are no list")
    return messages


def _seconds(time: str | int) -> float:
    if str(time).isdigit():
        return int(time) / 1e9
    return datetime.fromisoformat(str(time)).timestamp()


def _decoded(value: Mapping[str, Any]) -> Any:
    """Turn OTLP's AnyValue into plain data."""
    match next(iter(value.items()), (None, None)):
        case "kvlistValue", inner:
            return {pair["key"]: _decoded(pair.get("value", {})) for pair in inner.get("values", [])}
        case "arrayValue", inner:
            return [_decoded(item) for item in inner.get("values", [])]
        case "intValue", inner:
            return int(inner)
        case _, inner:
            return inner
