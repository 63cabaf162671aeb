"""One row of a log as messages. What is not read is kept apart, since a call may stand there."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._util.errors import InputError, opening_of
from .._util.files import Document
from .._util.tables import column_name
from ..schema.messages import is_users, requested_calls, to_message
from .conversation import is_twin
from .fields import (
    ORDER_KEYS,
    QUESTION_KEYS,
    REPLY_KEYS,
    THREAD_KEYS,
    answer_in,
    folded,
    order_of,
    question_in,
    thread_of,
)
from .rows import Row, names_of_tools, tool_messages

REFERENCE_KEYS = ("position", "principles", "evidence_turns")
_MESSAGE_LISTS = "lists of messages"
"""The form of all such rows, in whichever file: a folder may have one conversation in each."""
_HOLDERS = ("values", "inputs", "outputs", "metadata", "extra")
"""Fields whose own fields are looked at as the row's are."""
_IDENTIFIERS = ("id", *THREAD_KEYS, *ORDER_KEYS["turn"], *ORDER_KEYS["start"], "user")
_OF_A_MESSAGE = (
    *("role", "type", "content", "parts", "name", "refusal", "status", "tool_call_id", "call_id", "arguments"),
    *("tool_calls", "invalid_tool_calls", "tool_call_chunks", "function_call", "output"),
    *("kwargs", "data", "additional_kwargs", "response_metadata", "artifact", "reasoning", "reasoning_content"),
)
_NO_RECORDS = ("expected", "reference", "available", "langgraph_", "system", "instructions", "tool_choice")
"""How the names of fields begin that say what the agent should or could do, and not what it did."""
_NAMES_CALLS = re.compile(r"tool|function|steps|trajectory|(?:^|_)(?:calls|actions?)$")
_NAMES_A_CALL = re.compile(r"(?:tool|function|action|call)s?(?:_names?|_used|_called|_calls?)?")
_ARGUMENT_KEYS = ("args", "arguments", "input")


def row_of(entry: Document, name: str, key: str) -> Row:
    """Read a conversation, a turn or a single message. `name` is used where it has no id."""
    where, fields, thread = entry.where(), folded(entry.data), thread_of(entry.data)
    is_one_message = bool(thread) and is_message(entry.data, key) and question_in(fields, key) is None
    if isinstance(entry.data, list):
        messages = entry.data
    elif is_one_message:
        messages = [checked({name: value for name, value in fields.items() if value != "" or name == "content"}, where)]
    else:
        messages = _with_calls_beside(fields, _messages_in(entry.data, key, where), where)
    row = Row(where, thread, messages, None if thread else where, order_of(fields, where) if thread else {})
    stated = folded(fields.get("outputs")) | folded(fields.get("reference_outputs")) | fields
    row.reference = {label: stated[label] for label in REFERENCE_KEYS if stated.get(label)}
    if not thread or (fields.get("id") and column_name(key) in fields):
        row.reference["id"] = name if fields.get("id") in (None, "") else str(fields["id"]).strip()
    note_what_it_shows(row, {} if is_one_message else fields, key)
    if not (isinstance(entry.data, list) or any(_histories(fields, key))):
        row.form = entry.source
    row.shows_calls |= "tool_calls" in fields
    return row


def note_what_it_shows(row: Row, fields: dict[str, Any], key: str) -> None:
    """Note whether the row records calls, which tools it names as offered, and what in it was not read."""
    read = [to_message(one, f"{row.where}: message {number}") for number, one in enumerate(row.messages, 1)]
    row.form = _MESSAGE_LISTS
    row.shows_calls = bool(requested_calls(read)) or any(message.type == "tool" for message in read)
    spoken = {str(message.content).strip() for message in read}
    for name, value in _all_fields(fields):
        if name == "tool_calls":
            row.shows_calls = True
        elif name in ("tools", "functions") and not _may_hold_calls(name, value):
            row.offered += names_of_tools(value)
            row.shows_calls |= bool(value)  # a request to a model, whose response has the calls
        elif name == "available_tools" and isinstance(value, list):
            row.offered += [one for one in value if isinstance(one, str)] + names_of_tools(value)
        elif not _is_read(name, value, key, spoken):
            _keep_unread(row, name, value)
    for given, message in zip(row.messages, read, strict=True):
        of_message = folded(given)
        of_message |= folded(of_message.get("kwargs")) | folded(of_message.get("data"))
        row.shows_calls |= isinstance(of_message.get("tool_calls"), list)
        for name, value in of_message.items():
            if name not in (*_OF_A_MESSAGE, *_IDENTIFIERS, *REFERENCE_KEYS):
                _keep_unread(row, name, value)
        if message.type == "ai" and _is_data(message.content):
            _keep_unread(row, "the reply", message.content)


def _all_fields(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if name in _HOLDERS and isinstance(value, Mapping) and not is_message(value, ""):
            yield from _all_fields(folded(value))
        else:
            yield name, value


def _is_read(name: str, value: Any, key: str, spoken: set[str]) -> bool:
    if name in (*_IDENTIFIERS, *REFERENCE_KEYS) or (isinstance(value, str) and value.strip() in spoken):
        return True
    if name == column_name(key):
        return isinstance(value, list)
    if name in QUESTION_KEYS:
        return isinstance(value, str)
    if name in (*REPLY_KEYS, "outputs", "generations") and isinstance(value, Mapping):
        return is_message(value, key) or bool(folded(value).keys() & {"choices", "generations", "messages"})
    return name in ("choices", "generations")


def _is_data(content: Any) -> bool:
    """A reply that is JSON, or Python's text of an object, may be a record of calls."""
    return isinstance(content, str) and (content.lstrip()[:1] in ("{", "[") or "tool_calls" in content)


def _keep_unread(row: Row, name: str, value: Any) -> None:
    if not value or name.startswith(_NO_RECORDS):
        return
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    row.unread[name] = f"{row.unread.get(name, '')} {text}"
    if _looks_like_calls(value) or (_NAMES_CALLS.search(name) and _may_hold_calls(name, value)):
        row.may_hide_calls = name


def _looks_like_calls(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_looks_like_calls, value))
    fields = folded(value)
    if fields.keys() & {"name", "tool", "tool_name"} and fields.keys() & {*_ARGUMENT_KEYS, "tool_input", "parameters"}:
        return True
    return any(map(_looks_like_calls, fields.values()))


def checked(message: Any, where: str) -> Any:
    """Return the message once it is known to be readable."""
    to_message(message, f"{where}: this message")
    return message


def is_message(data: Any, key: str) -> bool:
    """Tell a single message from a turn or a conversation."""
    if isinstance(data, list):
        return len(data) == 2 and isinstance(data[0], str)
    fields = folded(data)
    return bool({"role", "type", "content"} & fields.keys()) and not any(_histories(fields, key))


def _histories(row: dict[str, Any], key: str) -> Iterator[list[Any]]:
    """Yield the lists of messages at the top, in a thread's `values`, and in a run's `inputs` and `outputs`."""
    for part in (row, *(folded(row.get(name)) for name in ("values", "inputs", "outputs"))):
        if isinstance(part.get(column_name(key)), list):
            yield part[column_name(key)]


def _messages_in(data: Any, key: str, where: str) -> list[Any]:
    """Return the messages of a conversation or of one turn, as JSON data."""
    row = folded(data)
    histories, question = list(_histories(row, key)), question_in(row, key)
    asked = [] if question is None else [{"role": "user", "content": question}]
    if not histories and not asked:
        raise InputError(
            f"{where}: {opening_of(data)} has no list named `{key}`, and no `input` and `output`. "
            "If the list has another name, give that as --key."
        )
    messages = histories[-1] if histories else asked
    if histories and not _has_question(messages, where):  # the outputs hold the answer alone
        messages = [message for history in histories for message in history]
    if isinstance(folded(row.get("outputs")).get(column_name(key)), list):
        return messages if _has_question(messages, where) else [*asked, *messages]
    answer = _answer_beside(row, messages, where)
    if not histories and not answer and not row.keys() & {*REPLY_KEYS, "outputs"}:
        raise InputError(f"{where}: this turn has no reply. Put it under `output`.")
    return [*messages, *answer]


def _has_question(messages: list[Any], where: str) -> bool:
    return any(is_users(to_message(one, f"{where}: message {number}")) for number, one in enumerate(messages, 1))


def _answer_beside(row: dict[str, Any], messages: list[Any], where: str) -> list[Any]:
    """Return what a row has under `outputs`, or as the response to a logged request."""
    outputs = row.get("outputs")
    if outputs is None and messages and to_message(messages[-1], f"{where}: message {len(messages)}").type != "ai":
        outputs = {name.replace("assistant", "reply"): _decoded(row[name]) for name in REPLY_KEYS if row.get(name)}
        if outputs.keys() - {"message"} and outputs.get("message") == question_in(row, ""):
            outputs.pop("message", None)
    if isinstance(outputs, Mapping):
        outputs = {name: value for name, value in folded(outputs).items() if name not in REFERENCE_KEYS}
    answer = answer_in(outputs) if outputs else []
    if answer is None:
        raise InputError(
            f"{where}: the answer has an unknown shape, and may hold a tool call: {opening_of(outputs)}. "
            "Put its messages under `outputs.messages`."
        )
    return answer


def _decoded(reply: Any) -> Any:
    """A cell of a table holds a whole message as JSON text. Any other JSON is what the agent said."""
    if not isinstance(reply, str) or reply.lstrip()[:1] not in ("{", "["):
        return reply
    try:
        data = json.loads(reply)
    except (ValueError, RecursionError):
        return reply
    first = data[0] if isinstance(data, list) and data else data
    return data if folded(first).keys() & {"role", "tool_calls", "choices", "messages", "kwargs"} else reply


def _with_calls_beside(row: dict[str, Any], messages: list[Any], where: str) -> list[Any]:
    """Add the calls that the row lists apart from its messages. To skip one would be to pass a forbidden call."""
    parts = [row, folded(row.get("metadata")), folded(row.get("outputs"))]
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
            listed = _listed_call(call, where)
            [asked] = requested_calls([to_message(listed[0], f"{where}: `tool_calls`")])
            twin = next((one for one in known if is_twin(one, asked)), None)
            if twin:
                known.remove(twin)
            else:
                added += listed
    ends_in_reply = bool(read) and read[-1].type == "ai" and not requested_calls(read[-1:])
    if ends_in_reply:
        return [*messages[:-1], *added, messages[-1]]
    no_reply = [{"role": "assistant", "content": ""}] if added else []  # or a result would be taken for the reply
    return [*messages, *added, *no_reply]


def _listed_call(call: Any, where: str) -> list[dict[str, Any]]:
    fields = folded(call) | folded(folded(call).get("function"))
    if not (fields.get("name") and isinstance(fields["name"], str)):
        raise InputError(f'{where}: write `tool_calls` as [{{"name": ..., "args": ..., "result": ...}}].')
    args: Any = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), {})
    result = fields.get("result", fields.get("output", fields.get("error") or None))
    has_failed_status = str(fields.get("status")).casefold() in ("error", "failed", "failure")
    failed = has_failed_status or bool(fields.get("error") or fields.get("is_error")) or fields.get("success") is False
    return tool_messages(fields["name"], args, fields.get("id"), result, failed)


def _may_hold_calls(name: str, value: Any) -> bool:
    if name.startswith(_NO_RECORDS) or name.endswith(("_id", "_choice")):
        return False
    if name in ("tools", "functions") and isinstance(value, list):  # a request lists those that were on offer
        tools = [folded(one) | folded(folded(one).get("function")) for one in value]
        return not all(tool.keys() & {"description", "parameters", "input_schema"} for tool in tools)
    if isinstance(value, str):  # a cell of a table
        return bool(value.strip("[]{} ") and (value.lstrip()[0] in "[{" or _NAMES_A_CALL.fullmatch(name)))
    return isinstance(value, list | Mapping)
