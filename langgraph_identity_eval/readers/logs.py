"""Conversations in JSON, JSONL or CSV files: lists of messages, rows of a log, exported runs or spans."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._util.errors import InputError
from .._util.files import Document, read_documents, read_lines
from .._util.parsing import json_data
from .._util.tables import TableError, read_table
from .conversation import SavedConversation
from .fields import QUESTION_KEYS, REPLY_KEYS, THREAD_KEYS, thread_of
from .joining import threads_in
from .log_rows import checked, is_message, note_what_it_shows, row_of
from .otel import is_otel, otel_rows
from .rows import Row
from .runs import exported_rows, is_run
from .traces import NOT_CAPTURED, has_conversation

MAX_BYTES = 200_000_000
"""Of a JSON file, or of one line of another."""
SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_FIGURE = re.compile(r"[-\d\s.,%$€£]*|=[A-Za-z]+\(.*\)")
"""A cell that is empty, or has a number or a formula."""


def read_conversations(paths: Sequence[Path], key: str = "messages") -> Iterator[SavedConversation]:
    """Read files, or folders of them. Rows that share a thread's id make one conversation, in whichever file."""

    def rows() -> Iterator[Row]:
        for path in paths:
            for file in _files(path):
                yield from _rows(file, key)

    return threads_in(rows())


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
    if path.suffix.lower() == ".jsonl":
        for number, line in enumerate(read_lines(path, MAX_BYTES), 1):
            if line.strip():
                yield Document(json_data(line, str(path), number, typed=False), str(path), {(): number})
    elif path.suffix.lower() in (".csv", ".tsv"):
        try:
            yield from _table(path, key)
        except TableError as error:
            raise InputError(f"{path}:{error.line}: {error}") from None
    else:
        yield from read_documents(path, MAX_BYTES)


def _table(path: Path, key: str) -> Iterator[Document]:
    spoken = {*QUESTION_KEYS, *REPLY_KEYS, "role", "content", key}
    threads: set[str] = set()
    for number, cells in read_table(read_lines(path, MAX_BYTES), {*THREAD_KEYS, *spoken}, required=["thread_id"]):
        if not cells["thread_id"]:
            raise TableError(number, "`thread_id` is empty. Give every row one.")
        if not any(cells[name] for name in cells if name != "thread_id"):
            raise TableError(number, "this row has a `thread_id` and nothing else. Fill it in, or take it out.")
        words = [text for name, text in cells.items() if name in spoken]
        if words and cells["thread_id"] not in threads and all(map(_FIGURE.fullmatch, words)):
            raise TableError(number, "this row begins a thread and has no words, like a row of totals. Take it out.")
        threads.add(cells["thread_id"])
        yield Document({name: _cell(name, cells[name], key) for name in cells}, str(path), {(): number})


def _cell(name: str, text: str, key: str) -> Any:
    if name in (key, "tool_calls", "inputs", "outputs", "metadata", "principles", "evidence_turns"):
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
    first = top[0].data
    if is_message(first, key) and not thread_of(first) and not is_otel(first):  # the file is one conversation
        messages = [checked(entry.data, entry.where()) for entry in itertools.chain(top, entries)]
        row = Row(str(path), None, messages, str(path), reference={"id": path.stem})
        note_what_it_shows(row, {}, key)
        yield row
        return
    spoke = False
    for number, entry in enumerate(itertools.chain(top, entries), 1):
        for row in _rows_of(entry, f"{path.stem}.{number}" if top[1:] else path.stem, key):
            spoke |= has_conversation(row)
            yield row
    if not spoke:
        raise InputError(f"{path}: no span or event has messages, under `{key}` or otherwise. {NOT_CAPTURED}")


def _rows_of(entry: Document, name: str, key: str) -> Iterator[Row]:
    if is_otel(entry.data):
        yield from otel_rows(entry.data, entry.where(), key)
    elif is_run(entry.data):
        yield from exported_rows(entry.data, entry.where(), key)
    else:
        yield row_of(entry, name, key)
