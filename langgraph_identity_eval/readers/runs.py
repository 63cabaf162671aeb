"""The inputs and outputs of LangChain's runs, as LangSmith, OpenLLMetry and OpenInference keep them."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._util.errors import InputError, opening_of
from .._util.tables import column_name
from .fields import answer_in, folded, order_of, question_in, thread_of
from .rows import Row, names_of_tools, tool_messages

_UPDATE = "LangGraphUpdateState"
"""The run of `update_state`. What it changed shows in the next run's state."""
_ID_LENGTH = 36


def fill_run(row: Row, inputs: Any, outputs: Any, key: str) -> None:
    """Read what a graph or a chain was given and what it gave. An unknown shape becomes the row's `problem`."""
    row.kind, row.is_finished = "run", bool(outputs)
    row.asked = _sent(inputs, key)
    state = folded(outputs).get(column_name(key))
    broke_off = not outputs and bool(row.asked or column_name(key) in folded(inputs))
    row.is_chat = isinstance(state, list) or broke_off
    answer = answer_in(outputs) if outputs and not isinstance(state, list) else state or []
    if answer is None or not (row.asked or row.is_chat):
        row.problem = (
            f"{row.where}: neither {opening_of(inputs)} nor {opening_of(outputs)} has a list named `{key}`, and they "
            "are no question and answer. If the list has another name, give that as --key."
        )
    row.messages = answer or []


def _sent(inputs: Any, key: str) -> list[Any]:
    """Return the messages in a run's input, in any of the forms that `add_messages` takes."""
    given = folded(inputs).get(column_name(key))
    if given is None or isinstance(given, str):
        question = given or question_in({"inputs": inputs}, key)
        return [] if question is None else [{"role": "user", "content": question}]
    if not isinstance(given, list) or (len(given) == 2 and given[0] in ("user", "human")):
        given = [given]
    return [{"role": "user", "content": one} if isinstance(one, str) else one for one in given]


def fill_model(row: Row, inputs: Any, outputs: Any) -> None:
    """Read what a model was sent and what it answered."""
    row.kind = "model"
    sent = folded(inputs).get("messages")
    if isinstance(sent, list):
        is_batch = bool(sent) and isinstance(sent[0], list) and not isinstance(next(iter(sent[0]), ""), str)
        row.asked = sent[0] if is_batch else sent
    row.messages = (answer_in(outputs) if outputs else None) or []


def is_run(data: Any) -> bool:
    """Tell a run that was exported from LangSmith from a row of a log."""
    return isinstance(data, Mapping) and bool(data.get("run_type")) and bool(data.get("trace_id"))


def exported_rows(run: Mapping[str, Any], where: str, key: str) -> Iterator[Row]:
    """Yield the rows of a run in a file, and of the child runs that it holds."""
    row = row_of_run(run, where, key)
    row.form, row.shows_calls = "exported runs", bool(row.parents)
    yield row
    for child in run.get("child_runs") or []:
        yield from exported_rows(child, where, key)


def row_of_run(run: Mapping[str, Any], where: str, key: str) -> Row:
    """Read one of LangSmith's runs."""
    row = Row(where, thread_of(run), [], str(run["trace_id"]), order_of(run, where), "other")
    row.span = str(run["id"]) if run.get("id") else None
    row.parents = [step[-_ID_LENGTH:] for step in str(run.get("dotted_order") or "").split(".")[:-1]]
    if not row.parents and run.get("parent_run_id"):
        row.parents = [row.trace or "", str(run["parent_run_id"])]
    elif not row.parents and row.span not in (None, row.trace):
        row.parents = [row.trace or ""]
    extra, kind = run.get("extra") or {}, str(run["run_type"]).lower()
    if kind == "tool":
        row.kind, row.messages = "tool", _call_of(run)
    elif kind == "llm":
        fill_model(row, run.get("inputs"), run.get("outputs"))
        row.offered = names_of_tools((extra.get("invocation_params") or {}).get("tools"))
    elif not row.parents and run.get("name") != _UPDATE:
        fill_run(row, run.get("inputs"), run.get("outputs"), key)
    return row


def _call_of(run: Mapping[str, Any]) -> list[Any]:
    args, result, error = run.get("inputs") or {}, run.get("outputs") or None, run.get("error")
    if list(args) == ["input"]:  # LangChain's tracer may keep the arguments as Python's text of them
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parsed = ast.literal_eval(args["input"]) if isinstance(args["input"], str) else args["input"]
            args = json.loads(json.dumps(parsed)) if isinstance(parsed, dict) else args
    if result and list(result) == ["output"]:
        result = result["output"]
    failed = bool(error) and not str(error).startswith("GraphInterrupt")  # a pause is traced as an error too
    if failed and result is None:
        result = str(error).splitlines()[0]
    call_id = (run.get("extra") or {}).get("tool_call_id")
    with suppress(InputError):
        return tool_messages(run["name"], args, call_id, result, failed)
    return tool_messages(run["name"], args, call_id, json.dumps(result), failed)
