"""Conversations that were saved elsewhere: LangChain, OpenAI or OpenTelemetry messages in JSON, JSONL or CSV."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from .._util.errors import InputError, opening_of
from .._util.files import Document, read_documents, read_lines
from .._util.parsing import json_data
from .._util.tables import TableError, column_name, read_table
from ..schema.messages import is_users, requested_calls, to_message, turns_of
from ..schema.transcript import Turn
from .otel import is_otel, otel_rows
from .rows import Row, by_thread, is_twin, joined, tool_messages

MAX_BYTES = 200_000_000
"""Of a JSON file, or of one line of another."""
REFERENCE_KEYS = ("position", "principles", "evidence_turns")
SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_THREAD_KEYS = ("thread_id", "conversation_id", "session_id")
_ORDER_KEYS = {
    "turn": ("turn", "turn_number", "turn_index"),
    "start": ("start_time", "timestamp", "created_at", "time"),
}
_QUESTION_KEYS = ("input", "question", "prompt", "query", "user_message", "user")
_ANSWER_KEYS = ("messages", "message", "output", "response", "answer", "completion", "reply", "result", "text")
_REPLY_KEYS = (*_ANSWER_KEYS[1:], "assistant", "choices")
_NOT_CAPTURED = "Record them, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and export again."
_MAY_HOLD_CALLS = re.compile("call|step|action|trajectory|tools_used")
_NAMES_CALLS = re.compile(r"tool|function|steps|trajectory|(?:^|_)(?:calls|actions?)$")
_NAMES_A_CALL = re.compile(r"(?:tool|function|action|call)s?(?:_names?|_used|_called|_calls?)?")


@dataclass
class SavedConversation:
    name: str
    where: str
    turns: list[Turn]
    reference: dict[str, Any] = field(default_factory=dict)
    """What it says that it should be scored against."""
    thread: str | None = None
    """Its id in a checkpointer."""
    first_messages: list[int] = field(default_factory=list)
    """For each turn, the number of its first message among the user's. A user may write twice before a reply."""
    problem: str | None = None
    """Why it has no turns."""


def saved_conversation(name: str, where: str, messages: Sequence[Any], thread: str | None = None) -> SavedConversation:
    try:
        read = [to_message(message, f"message {number}") for number, message in enumerate(messages, 1)]
        turns = turns_of(read)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if not turns:
        raise InputError(f"{where}: this conversation has no message from the user. Add it, or take this one out.")
    sides = itertools.groupby(is_users(message) for message in read if message.type != "system")
    firsts = itertools.accumulate((len(list(run)) for by_user, run in sides if by_user), initial=1)
    return SavedConversation(name, where, turns, thread=thread, first_messages=list(firsts)[: len(turns)])


def read_conversations(paths: Sequence[Path], key: str = "messages") -> Iterator[SavedConversation]:
    """Files, or folders of them. Rows that share a thread's id make one conversation, in whichever file they are."""

    def rows() -> Iterator[Row]:
        for file in (file for path in paths for file in _files(path)):
            yield from _rows(file, key)

    return threads_in(rows())


def threads_in(rows: Iterable[Row], *, strict: bool = True) -> Iterator[SavedConversation]:
    """Unless `strict`, a thread that cannot be read is given with its `problem`."""
    for group in by_thread(rows):
        thread = next((row.thread for row in group if row.thread), None)
        if not (spoken := [row for row in group if not row.is_tool]):
            if strict and any(row.messages for row in group):
                raise InputError(f"{group[0].where}: this trace has tool calls and no messages. {_NOT_CAPTURED}")
            continue
        reference = {label: value for row in reversed(spoken) for label, value in row.reference.items()}
        own = reference.pop("id", None)
        name = (thread if spoken[1:] else own) or thread or str(spoken[0].trace)
        try:
            if problem := next((row.problem for row in group if row.problem), None):
                raise InputError(problem)
            messages = joined(group) if group[1:] else group[0].messages
            conversation = saved_conversation(name, spoken[0].where, messages, thread=thread)
        except InputError as error:
            if strict:
                raise
            conversation = SavedConversation(name, spoken[0].where, [], thread=thread, problem=str(error))
        conversation.reference = reference
        yield conversation


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in SUFFIXES[:2] and file.name[0] != "."]
        if not files:
            raise InputError(f"{path} is not a run folder, and holds no .json or .jsonl file.")
        return files
    if path.is_file() and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: conversations are read from {', '.join(SUFFIXES)} files, or from a checkpointer.")
    return [path]


def _entries(path: Path, key: str) -> Iterator[Document]:
    source, lines = str(path), read_lines(path, MAX_BYTES)
    if path.suffix.lower() == ".jsonl":
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        yield from (Document(json_data(line, source, n, typed=False), source, {(): n}) for n, line in numbered)
    elif path.suffix.lower() in (".csv", ".tsv"):
        columns = {*_THREAD_KEYS, *_QUESTION_KEYS, *_REPLY_KEYS, "role", "content", key}
        try:
            for number, cells in read_table(lines, columns, required=["thread_id"]):
                if not cells["thread_id"]:
                    raise TableError(number, "`thread_id` is empty. Give every row one.")
                if not any(cells[name] for name in cells if name != "thread_id"):
                    raise TableError(number, "this row has a `thread_id` and nothing else. Fill it in, or take it out.")
                yield Document({name: _cell(name, cells[name], key) for name in cells}, source, {(): number})
        except TableError as error:
            raise InputError(f"{path}:{error.line}: {error}") from None
    else:
        yield from read_documents(path, MAX_BYTES)


def _cell(name: str, text: str, key: str) -> Any:
    if name in (key, "tool_calls", "inputs", "outputs", "principles", "evidence_turns"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _rows(path: Path, key: str) -> Iterator[Row]:
    entries = _entries(path, key)
    top = list(itertools.islice(entries, 2))
    if len(top) == 1:
        top = top[0].entries()
    if not top:
        raise InputError(f'{path}:1: the file is empty. Write {{"{key}": [...]}}, one conversation to a line.')
    if _is_message(top[0].data, key) and not thread_of(top[0].data) and not is_otel(top[0].data):
        messages = [_checked(entry.data, entry.where()) for entry in itertools.chain(top, entries)]
        yield Row(str(path), None, messages, str(path), reference={"id": path.stem})
        return
    spoke = False
    for number, entry in enumerate(itertools.chain(top, entries), 1):
        name = f"{path.stem}.{number}" if top[1:] else path.stem
        for row in otel_rows(entry.data, entry.where()) if is_otel(entry.data) else [_row(entry, name, key)]:
            spoke |= not row.is_tool
            yield row
    if not spoke:
        raise InputError(f"{path}: no span or event has `gen_ai.input.messages`. {_NOT_CAPTURED}")


def _checked(message: Any, where: str) -> Any:
    to_message(message, f"{where}: this message")
    return message


def _folded(data: Any) -> dict[str, Any]:
    return {column_name(str(key)): value for key, value in data.items()} if isinstance(data, Mapping) else {}


def _is_message(data: Any, key: str) -> bool:
    if isinstance(data, list):
        return len(data) == 2 and isinstance(data[0], str)
    return bool({"role", "type", "content"} & _folded(data).keys()) and not any(_histories(_folded(data), key))


def _histories(row: dict[str, Any], key: str) -> Iterator[list[Any]]:
    """At the top, in a thread's `values`, or in the `inputs` and `outputs` of a LangSmith run or example."""
    for part in (row, *(_folded(row.get(name)) for name in ("values", "inputs", "outputs"))):
        if isinstance(part.get(column_name(key)), list):
            yield part[column_name(key)]


def answer_in(outputs: Any) -> list[Any] | None:
    """The messages of an answer as models, chains and graphs return it. None for a shape that is not known."""
    if isinstance(outputs, str):
        return [AIMessage(outputs)]
    if isinstance(outputs, list | tuple):
        return list(outputs)
    fields = _folded(outputs)
    if isinstance(outputs, BaseMessage) or fields.keys() & {"role", "kwargs"} or fields.keys() >= {"type", "data"}:
        return [outputs]
    if fields.keys() & {"content", "tool_calls"}:
        return [{"type": "ai", **fields}]
    for name in ("choices", "generations"):  # of several, the first is the one that a user is shown
        if isinstance(fields.get(name), list) and fields[name]:
            first = fields[name][0]
            first = _folded(first[0] if isinstance(first, list) and first else first)
            return answer_in(_folded(first.get("kwargs")) or first)
    key = next((name for name in _ANSWER_KEYS if fields.get(name) is not None), None)
    beside = [value for name, value in fields.items() if _MAY_HOLD_CALLS.search(name)]
    if key == "messages" or (key and not any(value and isinstance(value, list | Mapping) for value in beside)):
        return answer_in(fields[key])
    return answer_in(*fields.values()) if [type(value) for value in fields.values()] == [str] else None


def _answer_beside(row: dict[str, Any], messages: list[Any], where: str) -> list[Any]:
    """What a row has under `outputs`, or as the response to a logged request."""
    outputs = row.get("outputs")
    if outputs is None and messages and to_message(messages[-1], f"{where}: message {len(messages)}").type != "ai":
        outputs = {name.replace("assistant", "reply"): row[name] for name in _REPLY_KEYS if row.get(name)}
        if outputs.keys() - {"message"} and outputs.get("message") == _question_in(row, ""):
            outputs.pop("message", None)
    if isinstance(outputs, Mapping):
        outputs = {name: value for name, value in _folded(outputs).items() if name not in REFERENCE_KEYS}
    answer = answer_in(outputs) if outputs else []
    if answer is None:
        raise InputError(
            f"{where}: the answer has an unknown shape, and may hold a tool call: {opening_of(outputs)}. "
            "Put its messages under `outputs.messages`."
        )
    return answer


def thread_of(data: Any) -> str | None:
    """At the top of a row, or in its metadata. At the top of a LangSmith run, `session_id` is the project."""
    row = _folded(data)
    metadata = _folded(_folded(row.get("extra")).get("metadata")) | _folded(row.get("metadata"))
    found = [row.get("thread_id"), *map(metadata.get, _THREAD_KEYS)]
    if not (row.keys() & {"run_type", "dotted_order", "trace_id"} or row.keys() >= {"id", "messages"}):
        found += map(row.get, _THREAD_KEYS)
    return next((str(name).strip() for name in found if name is not None and str(name).strip()), None)


def order_of(data: Any, where: str) -> dict[str, float]:
    row, order = _folded(data), {}
    for kind, names in _ORDER_KEYS.items():
        if name := next((name for name in names if row.get(name) not in (None, "")), None):
            order[kind] = _number(str(row[name]).strip())
            if not math.isfinite(order[kind]):
                del order[kind]
                if kind == "turn" or "turn" not in order:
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


def messages_in(data: Any, key: str, where: str) -> list[Any]:
    """Of a conversation, or of one turn as a log or a trace keeps it. As JSON data."""
    row = _folded(data)
    if histories := list(_histories(row, key)):
        messages = histories[-1]
        if not any(to_message(one, f"{where}: message {n}").type == "human" for n, one in enumerate(messages, 1)):
            messages = [message for history in histories for message in history]  # the outputs hold the answer alone
    elif (question := _question_in(row, key)) is not None:
        messages = [{"role": "user", "content": question}]
    else:
        raise InputError(
            f"{where}: {opening_of(data)} has no list named `{key}`, and no `input` and `output`. "
            "If the list has another name, give that as --key."
        )
    if isinstance(_folded(row.get("outputs")).get(column_name(key)), list):
        if any(is_users(to_message(one)) for one in messages) or (question := _question_in(row, key)) is None:
            return _with_calls_beside(row, messages, where)
        return _with_calls_beside(row, [{"role": "user", "content": question}, *messages], where)
    answer = [one.model_dump() if isinstance(one, BaseMessage) else one for one in _answer_beside(row, messages, where)]
    if not histories and not answer and not row.keys() & {*_REPLY_KEYS, "outputs"}:
        raise InputError(f"{where}: this turn has no reply. Put it under `output`.")
    return _with_calls_beside(row, [*messages, *answer], where)


def _question_in(row: dict[str, Any], key: str) -> str | None:
    inputs = _folded(row.get("inputs"))
    has_both = row.get("message") and any(map(row.get, _REPLY_KEYS[1:]))  # then `user` is who wrote the message
    found = [
        *map(row.get, _QUESTION_KEYS[:-1]),
        row.get("message" if has_both else "user"),
        *map(inputs.get, (key, *_QUESTION_KEYS, "message", "text")),
    ]
    found += [row.get("inputs"), *(inputs.values() if len(inputs) == 1 else ())]
    return next((text for text in found if isinstance(text, str)), None)


def _with_calls_beside(row: dict[str, Any], messages: list[Any], where: str) -> list[Any]:
    """Adds the calls that the row lists apart from its messages. To skip one would be to pass a forbidden call."""
    parts = [row, _folded(row.get("metadata")), _folded(row.get("outputs"))]
    beside = [(name, value) for part in parts for name, value in part.items() if value and _NAMES_CALLS.search(name)]
    if not beside:
        return messages
    read = [to_message(one, f"{where}: message {number}") for number, one in enumerate(messages, 1)]
    known, added = requested_calls(read), []
    for name, value in beside:
        if name != "tool_calls":
            if not known and _may_hold_calls(name, value):
                raise InputError(
                    f"{where}: `{name}` may hold a tool call. List the calls under `tool_calls`, or leave it out."
                )
            continue
        for call in value if isinstance(value, list) else [None]:
            fields = _folded(call) | _folded(_folded(call).get("function"))
            if not (fields.get("name") and isinstance(fields["name"], str)):
                raise InputError(f'{where}: write `tool_calls` as [{{"name": ..., "args": ..., "result": ...}}].')
            args: Any = next((fields[key] for key in ("args", "arguments", "input") if key in fields), {})
            listed = tool_messages(fields["name"], args, fields.get("id"), fields.get("result", fields.get("output")))
            [asked] = requested_calls([to_message(listed[0], f"{where}: `tool_calls`")])
            if twin := next((one for one in known if is_twin(one, asked)), None):
                known.remove(twin)
            else:
                added += listed
    at = len(messages) - bool(read and read[-1].type == "ai" and not requested_calls(read[-1:]))
    return [*messages[:at], *added, *messages[at:]]


def _may_hold_calls(name: str, value: Any) -> bool:
    if name.startswith(("expected", "reference", "available", "langgraph_")) or name.endswith(("_id", "_choice")):
        return False
    if name in ("tools", "functions") and isinstance(value, list):  # a request lists those that were on offer
        tools = [_folded(one) | _folded(_folded(one).get("function")) for one in value]
        return not all(tool.keys() & {"description", "parameters", "input_schema"} for tool in tools)
    if isinstance(value, str):  # a cell of a table
        return bool(value.strip("[]{} ") and (value.lstrip()[0] in "[{" or _NAMES_A_CALL.fullmatch(name)))
    return isinstance(value, list | Mapping)


def _row(entry: Document, name: str, key: str) -> Row:
    where, row, thread = entry.where(), _folded(entry.data), thread_of(entry.data)
    if isinstance(entry.data, list):
        messages = entry.data
    elif thread and _is_message(entry.data, key) and _question_in(row, key) is None:
        messages = [_checked({name: value for name, value in row.items() if value != "" or name == "content"}, where)]
    else:
        messages = messages_in(entry.data, key, where)
    stated = _folded(row.get("outputs")) | _folded(row.get("reference_outputs")) | row
    reference = {label: stated[label] for label in REFERENCE_KEYS if stated.get(label)}
    if not thread or (row.get("id") and column_name(key) in row):
        reference["id"] = name if row.get("id") in (None, "") else str(row["id"]).strip()
    if thread:
        return Row(where, thread, messages, order=order_of(row, where), reference=reference)
    return Row(where, None, messages, where, reference=reference)
