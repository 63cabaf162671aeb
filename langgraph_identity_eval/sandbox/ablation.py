"""Where in a sandbox's memory a fact is, and that memory as parts that can each be taken away."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, Literal

from markdown_it import MarkdownIt

from .._util.text import contains_words, encodable
from ..schema.transcript import plain
from .faults.checkpoint import FILES_KEY, states_in
from .faults.files import state_files, workdir_files
from .faults.messages import is_history, role_of, split_turns
from .faults.spec import listed, text_of
from .memory import is_binary, is_env_file
from .sandbox import Sandbox

_MARKDOWN = (".md", ".markdown", ".mdx")
_BY_LINE = (".txt", ".jsonl", ".ndjson", ".log", ".csv", ".tsv")


@dataclass(frozen=True)
class Places:
    """The parts of a memory in which a fact stands."""

    state: list[str]
    records: list[str]
    """Store namespaces."""
    files: list[str]
    state_files: list[str]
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

    states = [(state, state.read()) for state in states_in(sandbox)]
    files = {path: text for path, text in workdir_files(sandbox).items() if holds(text) and not is_env_file(path)}
    return Places(
        state=[s.label(key) for s, values in states for key in values if key != FILES_KEY and holds(values[key])],
        records=["/".join(item.namespace) for item in sandbox.store.records() if holds(item.value)],
        files=list(files),
        has_text_files=not all(map(is_binary, files.values())),
        state_files=[path for _, values in states for path, text in state_files(values).items() if holds(text)],
    )


@dataclass(frozen=True)
class Part:
    """One piece of a memory that can be taken away: a record, a section of a file or a message."""

    kind: Literal["record", "file", "messages"]
    where: str
    """`namespace/key`, `path:line`, or the state key and the exchange's number."""
    content: Any = field(compare=False)
    home: tuple[Any, ...] = field(default=(), repr=False)
    span: range | None = field(default=None, repr=False)
    """Its lines or messages. None for a whole record or file."""


def parts_of(sandbox: Sandbox) -> list[Part]:
    """Split the sandbox's memory into its parts."""
    parts = [
        Part("record", "/".join([*item.namespace, item.key]), plain(item.value), (item.namespace, item.key))
        for item in sandbox.store.records()
    ]
    for name, content in (sandbox.folder.read() if sandbox.folder else {}).items():
        if not is_env_file(name):
            parts += _file_parts(name, content)
    for state in states_in(sandbox):
        for key, value in state.read().items():
            if is_history(value):
                parts += _exchanges(state.label(key), value, (state.namespace, key))
            elif key == FILES_KEY and isinstance(value, Mapping):  # as deepagents keeps them
                parts += [Part("file", name, plain(file), (state.namespace, key, name)) for name, file in value.items()]
    if private := sandbox.prepared.private:
        return [
            replace(part, where=private.hide_keys(part.where), content=private.whole(part.content)) for part in parts
        ]
    return parts


def _file_parts(name: str, content: bytes) -> Iterator[Part]:
    lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines(keepends=True)]
    suffix = PurePosixPath(name).suffix.lower()
    if b"\0" in content:
        yield Part("file", name, "(not text)", (name,))
        return
    if suffix in _MARKDOWN:
        spans = _blocks("".join(lines))
    elif suffix in _BY_LINE:
        header = suffix in (".csv", ".tsv")
        spans = [range(index, index + 1) for index in range(header, len(lines)) if lines[index].strip()]
    else:  # a part of it might not parse
        yield Part("file", name, "".join(lines[:20]).strip(), (name,))
        return
    for span in spans:
        yield Part("file", f"{name}:{span.start + 1}", "".join(lines[span.start : span.stop]).strip(), (name,), span)


def _blocks(text: str) -> list[range]:
    """Each heading, paragraph, code block and outermost list item."""
    return [
        range(*token.map)
        for token in MarkdownIt().parse(text)
        if token.map and not token.type.endswith("list_open") and token.level == (token.type == "list_item_open")
    ]


def _exchanges(label: str, messages: list[Any], home: tuple[str, str]) -> Iterator[Part]:
    """A user's message goes with all that answered it, so that no tool call loses its result."""
    preamble, turns = split_turns(messages)
    start = 0
    for number, turn in enumerate([preamble, *turns]):
        if turn:
            text = " / ".join(f"{role_of(message)}: {_said(message)}" for message in turn)
            where = f"{label}, exchange {number}" if number else f"{label}, opening"
            yield Part("messages", where, encodable(text), home, range(start, start + len(turn)))
        start += len(turn)


def _said(message: Any) -> str:
    return text_of(message[1] if isinstance(message, list | tuple) else message)


def take_away(sandbox: Sandbox, parts: Collection[Part]) -> None:
    """The sandbox must be a fork of the one that the parts came from."""
    parts = [replace(part, home=sandbox.renamed(part.home)) for part in parts]  # a fork has its own thread_id
    spans: dict[tuple[Any, ...], set[int]] = defaultdict(set)
    for part in parts:
        if part.kind == "record":
            sandbox.store.place((part.home[0], part.home[1]), None)
        else:
            spans[part.home].update(part.span or ())
    for home, gone in spans.items():
        if len(home) == 1 and sandbox.folder:
            file = sandbox.folder.path / home[0]
            if gone:
                file.write_bytes(b"".join(_without(file.read_bytes().splitlines(keepends=True), gone)))
            else:
                file.unlink()
    for state in states_in(sandbox):
        if edits := {home[1:]: gone for home, gone in spans.items() if len(home) > 1 and home[0] == state.namespace}:
            values = state.read()
            for (key, *name), gone in edits.items():
                held = values[key]
                values[key] = {n: file for n, file in held.items() if n != name[0]} if name else _without(held, gone)
            state.write(values)
    sandbox.restart_next = True  # a factory may have read what is now gone


def _without(items: list[Any], gone: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in gone]
