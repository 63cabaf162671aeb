"""Finds where a fact stands in a sandbox's memory, and splits that memory into parts that can each be taken away.

Faults use `places_of` to learn whether a true copy of a fact is left. `blame` uses `parts_of` and `take_away` to find
the parts that a failure depends on.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from markdown_it import MarkdownIt

from .._util.text import contains_words, encodable
from ..schema.transcript import plain
from .faults.checkpoint import FILES_KEY, State, states_in
from .faults.files import state_files, workdir_files
from .faults.messages import is_history, role_of, split_turns, words_of
from .faults.spec import listed
from .faults.text import text_of
from .memory import is_binary, is_env_file
from .sandbox import Sandbox

_MARKDOWN = (".md", ".markdown", ".mdx")
_BY_LINE = (".txt", ".jsonl", ".ndjson", ".log", ".csv", ".tsv")


@dataclass(frozen=True)
class Places:
    """The parts of a memory in which a fact stands."""

    state: list[str]
    """Keys of the thread's state."""
    records: list[str]
    """Store namespaces."""
    files: list[str]
    state_files: list[str]
    """Files that deepagents keeps in the thread's state."""
    has_text_files: bool = False
    """Not all of the `files` are databases."""

    def __bool__(self) -> bool:
        return bool(self.state or self.records or self.files or self.state_files)

    def __str__(self) -> str:
        named = {
            "the thread": self.state,
            "the Store": self.records,
            "files": self.files,
            "files in the thread": self.state_files,
        }
        return "; ".join(f"{place} ({listed(names)})" for place, names in named.items() if names)


def places_of(sandbox: Sandbox, facts: Sequence[str]) -> Places:
    """Find where these facts stand: in the thread's state, the Store or the files."""

    def holds(value: Any) -> bool:
        text = text_of(value)
        return any(contains_words(text, fact) for fact in facts)

    state_keys = []
    files_in_state = []
    for state in states_in(sandbox):
        values = state.read()
        state_keys += [state.label(key) for key in values if key != FILES_KEY and holds(values[key])]
        files_in_state += [path for path, text in state_files(values).items() if holds(text)]
    files = {path: text for path, text in workdir_files(sandbox).items() if holds(text) and not is_env_file(path)}
    namespaces = ["/".join(item.namespace) for item in sandbox.store.records() if holds(item.value)]
    return Places(
        state=state_keys,
        records=namespaces,
        files=list(files),
        has_text_files=not all(map(is_binary, files.values())),
        state_files=files_in_state,
    )


@dataclass(frozen=True)
class Part:
    """One piece of a memory that can be taken away: a record, a section of a file or a message."""

    kind: Literal["record", "file", "messages"]
    where: str
    """`namespace/key`, `path:line`, or the state key and the exchange's number."""
    content: Any = field(compare=False)
    home: tuple[Any, ...] = field(default=(), repr=False)
    """Where `take_away` finds it.

    That is `(namespace, key)` for a record, `(path,)` for a file on disk, `(namespace, state key)` for messages, and
    `(namespace, state key, path)` for a file in the state.
    """
    span: range | None = field(default=None, repr=False)
    """Its lines or messages. None for a whole record or file."""


def parts_of(sandbox: Sandbox) -> list[Part]:
    """Split the sandbox's memory into its parts. What came from a real thread is hidden in them."""
    parts = []
    for item in sandbox.store.records():
        where = "/".join([*item.namespace, item.key])
        parts.append(Part("record", where, plain(item.value), home=(item.namespace, item.key)))
    files = sandbox.folder.read() if sandbox.folder else {}
    for name, content in files.items():
        if not is_env_file(name):
            parts += _file_parts(name, content)
    for state in states_in(sandbox):
        parts += _state_parts(state)

    private = sandbox.prepared.private
    if not private:
        return parts
    return [replace(part, where=private.hide_keys(part.where), content=private.whole(part.content)) for part in parts]


def _state_parts(state: State) -> Iterator[Part]:
    """Yield the exchanges in each of a state's lists of messages, and the files that deepagents keeps in it."""
    for key, value in state.read().items():
        if is_history(value):
            yield from _exchanges(state.label(key), value, home=(state.namespace, key))
        elif key == FILES_KEY and isinstance(value, Mapping):
            for name, file in value.items():
                yield Part("file", name, plain(file), home=(state.namespace, key, name))


def _file_parts(name: str, content: bytes) -> Iterator[Part]:
    """Yield a file's blocks if it is Markdown, its lines if each stands alone, and otherwise the whole file."""
    home = (name,)
    if b"\0" in content:
        yield Part("file", name, "(not text)", home)
        return
    lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines(keepends=True)]
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _MARKDOWN:
        spans = _blocks("".join(lines))
    elif suffix in _BY_LINE:
        first_row = 1 if suffix in (".csv", ".tsv") else 0  # a table keeps its header
        spans = [range(index, index + 1) for index in range(first_row, len(lines)) if lines[index].strip()]
    else:  # a part of it might not parse
        yield Part("file", name, "".join(lines[:20]).strip(), home)
        return
    for span in spans:
        text = "".join(lines[span.start : span.stop])
        yield Part("file", f"{name}:{span.start + 1}", text.strip(), home, span)


def _blocks(text: str) -> list[range]:
    """Return the lines of each heading, paragraph, code block and outermost list item in a Markdown text."""
    spans = []
    for token in MarkdownIt().parse(text):
        if not token.map or token.type.endswith("list_open"):
            continue
        outermost_level = 1 if token.type == "list_item_open" else 0  # an item lies inside its list
        if token.level == outermost_level:
            spans.append(range(*token.map))
    return spans


def _exchanges(label: str, messages: list[Any], home: tuple[str, str]) -> Iterator[Part]:
    """Yield a part for each turn, and one for what comes before the first.

    A user's message goes with all that answered it, so that no tool call loses its result.
    """
    preamble, turns = split_turns(messages)
    start = 0
    for number, turn in enumerate([preamble, *turns]):
        if turn:
            text = " / ".join(f"{role_of(message)}: {words_of(message)}" for message in turn)
            where = f"{label}, exchange {number}" if number else f"{label}, opening"
            yield Part("messages", where, encodable(text), home, range(start, start + len(turn)))
        start += len(turn)


def take_away(sandbox: Sandbox, parts: Collection[Part]) -> None:
    """Remove these parts from the sandbox, which must be a fork of the one that they came from."""
    indexes_by_home: dict[tuple[Any, ...], set[int]] = defaultdict(set)
    for part in parts:
        home = sandbox.renamed(part.home)  # a fork has its own thread_id
        if part.kind == "record":
            namespace, key = home
            sandbox.store.place((namespace, key), None)
        else:
            indexes_by_home[home].update(part.span or ())
    for home, indexes in indexes_by_home.items():
        if len(home) == 1 and sandbox.folder:
            _take_from_file(sandbox.folder.path / home[0], indexes)
    for state in states_in(sandbox):
        _take_from_state(state, indexes_by_home)
    sandbox.restart_next = True  # a factory may have read what is now gone


def _take_from_file(file: Path, line_indexes: Collection[int]) -> None:
    """Remove these lines from a file, or the whole file if none is named."""
    if not line_indexes:
        file.unlink()
        return
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(_without(lines, line_indexes)))


def _take_from_state(state: State, indexes_by_home: Mapping[tuple[Any, ...], Collection[int]]) -> None:
    """Remove the messages and the files whose home is in this state."""
    homes = [home for home in indexes_by_home if len(home) > 1 and home[0] == state.namespace]
    if not homes:
        return
    values = state.read()
    for home in homes:
        key = home[1]
        is_file = len(home) == 3
        if is_file:
            values[key] = {name: file for name, file in values[key].items() if name != home[2]}
        else:
            values[key] = _without(values[key], indexes_by_home[home])
    state.write(values)


def _without(items: list[Any], indexes: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in indexes]
