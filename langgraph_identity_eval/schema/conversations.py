"""Conversations that were saved elsewhere: LangChain or OpenAI-style JSON and JSONL."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from .._util.errors import InputError, opening_of
from .._util.files import Document, read_documents
from .messages import to_message, turns_of
from .transcript import Turn

MAX_BYTES = 200_000_000
REFERENCE_KEYS = ("position", "principles", "evidence_turns")
_SUFFIXES = (".json", ".jsonl")
_ID_KEYS = ("id", "thread_id")
_ANSWER_KEYS = ("messages", "message", "output", "response", "answer", "completion", "reply", "result", "text")
_MAY_HOLD_CALLS = re.compile("call|step|action|trajectory|tools_used")


@dataclass
class SavedConversation:
    name: str
    where: str
    turns: list[Turn]
    reference: dict[str, Any] = field(default_factory=dict)
    """What it says that it should be scored against."""


def saved_conversation(name: str, where: str, messages: list[Any]) -> SavedConversation:
    try:
        turns = turns_of(messages)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if not turns:
        raise InputError(f"{where}: this conversation has no message from the user. Add it, or take this one out.")
    return SavedConversation(name, where, turns)


def read_conversations(path: Path, key: str = "messages") -> list[SavedConversation]:
    """A file or a folder of files. Each holds one conversation's messages, or conversations as lists or objects."""
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES and file.name[0] != "."]
        if not files:
            raise InputError(f"{path} is not a run folder, and holds no .json or .jsonl file.")
        return [conversation for file in files for conversation in read_conversations(file, key)]
    if path.is_file() and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: conversations are read from .json and .jsonl files. A checkpointer needs --thread.")
    entries = read_documents(path, MAX_BYTES)
    if len(entries) == 1 and isinstance(entries[0].data, list):
        entries = [entries[0].child(index) for index in range(len(entries[0].data))]
    if not entries:
        raise InputError(f'{path}:1: the file is empty. Write {{"{key}": [...]}}, one conversation to a line.')
    if _is_message(entries[0].data, key):
        messages = [to_message(entry.data, f"{entry.where()}: this message") for entry in entries]
        return [saved_conversation(path.stem, str(path), messages)]
    names = [f"{path.stem}.{number}" for number in range(1, len(entries) + 1)] if entries[1:] else [path.stem]
    return [_conversation(entry, name, key) for entry, name in zip(entries, names, strict=True)]


def _folded(data: Any) -> dict[str, Any]:
    return {key.strip().casefold(): value for key, value in data.items()} if isinstance(data, Mapping) else {}


def _is_message(data: Any, key: str) -> bool:
    if isinstance(data, list):
        return len(data) == 2 and isinstance(data[0], str)
    return bool({"role", "type", "content"} & _folded(data).keys()) and not any(_histories(_folded(data), key))


def _histories(row: dict[str, Any], key: str) -> Iterator[list[Any]]:
    """At the top, in a thread's `values`, or in the `inputs` and `outputs` of a LangSmith run or example."""
    for part in (row, *(_folded(row.get(name)) for name in ("values", "inputs", "outputs"))):
        if isinstance(part.get(key.casefold()), list):
            yield part[key.casefold()]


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
        outputs = {name: row[name] for name in (*_ANSWER_KEYS[1:], "choices") if row.get(name)}
    if isinstance(outputs, Mapping):
        outputs = {name: value for name, value in _folded(outputs).items() if name not in REFERENCE_KEYS}
    answer = answer_in(outputs) if outputs else []
    if answer is None:
        raise InputError(
            f"{where}: the answer has an unknown shape, and may hold a tool call: {opening_of(outputs)}. "
            "Put its messages under `outputs.messages`."
        )
    return answer


def _conversation(entry: Document, name: str, key: str) -> SavedConversation:
    where = entry.where()
    if isinstance(entry.data, list):
        return saved_conversation(name, where, entry.data)
    row = _folded(entry.data)
    histories = list(_histories(row, key))
    if not histories:
        raise InputError(
            f"{where}: {opening_of(entry.data)} has no list named `{key}`. If it has another name, give that as --key."
        )
    messages = histories[-1]
    if not any(to_message(message, f"{where}: message {n}").type == "human" for n, message in enumerate(messages, 1)):
        messages = [message for history in histories for message in history]  # the outputs hold the answer alone
    if not isinstance(_folded(row.get("outputs")).get(key.casefold()), list):
        messages = [*messages, *_answer_beside(row, messages, where)]
    name = next((str(row[label]).strip() for label in _ID_KEYS if row.get(label) not in (None, "")), name)
    conversation = saved_conversation(name, where, messages)
    stated = _folded(row.get("outputs")) | _folded(row.get("reference_outputs")) | row
    conversation.reference = {label: stated[label] for label in REFERENCE_KEYS if stated.get(label)}
    return conversation
