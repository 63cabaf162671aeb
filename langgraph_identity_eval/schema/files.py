"""Reading the YAML and JSON that users write, with errors that name the file, the line and the remedy."""

import io
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from .errors import InputError, opening_of, unknown_name

M = TypeVar("M", bound=BaseModel)
Location = tuple[str | int, ...]

MAX_FILE_BYTES = 5_000_000
MAX_DEPTH = 40
MAX_VALUES = 200_000
"""Counted after aliases are expanded."""
MAX_EXPANDED_CHARACTERS = 50_000_000

_FREE_FORM_KEYS = {"resume", "value", "metadata", "reference_outputs"}
"""Keys that hold the user's own data, which keeps its letter case and YAML's types."""


class FieldProblem(ValueError):
    """Raised in a validator to point at a place below the model that it checks."""

    def __init__(self, message: str, *below: str | int) -> None:
        super().__init__(message)
        self.below = below


@dataclass(frozen=True)
class Document:
    """Data from a user, and where each part of it was written."""

    data: Any
    source: str
    lines: dict[Location, int] | None = None
    at: Location = ()

    def child(self, key: str | int) -> "Document":
        return Document(self.data[key], self.source, self.lines, (*self.at, key))

    def where(self, *location: str | int) -> str:
        if self.lines is None:
            steps = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in (*self.at, *location))
            return f"{self.source}, at {steps.removeprefix('.')}" if steps else self.source
        path = self.at
        for key in location:  # shorthand leaves out levels that the model has
            if (*path, key) in self.lines:
                path = (*path, key)
        return f"{self.source}:{self.lines.get(path, 1)}"

    def parse(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.data)
        except ValidationError as invalid:
            # A misspelt key also shows up as a missing one; the misspelling is the useful message.
            errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
            problems = dict.fromkeys(self._explain(model, error) for error in errors[:5])
            raise InputError("\n".join(problems)) from None

    def _explain(self, model: type[BaseModel], error: ErrorDetails) -> str:
        location, kind, context = error["loc"], error["type"], error.get("ctx", {})
        key = next((part for part in reversed(location) if isinstance(part, str)), "this")
        if kind == "extra_forbidden":
            problem = unknown_name("key", key, _keys_at(model, location[:-1]))
        elif kind == "missing":
            problem = f"`{key}` is missing. Add it."
        elif kind == "value_error":
            problem = str(context["error"])
            location = (*location, *getattr(context["error"], "below", ()))
        elif kind in ("too_short", "string_too_short") or error["input"] is None:
            least = context.get("min_length", 1)
            problem = f"`{key}` needs at least {least} entries." if least > 1 else f"`{key}` is empty. Fill it in."
        elif kind == "model_type":
            problem = f"expected keys and values ({', '.join(_keys_at(model, location))}), "
            problem += f"not {opening_of(error['input'])}."
        else:
            problem = f"`{key}`: {error['msg'][0].lower()}{error['msg'][1:]}, not {opening_of(error['input'])}."
            if kind == "string_type" and isinstance(error["input"], dict):
                problem += " Put text that has a colon in quotes."
        return f"{self.where(*location)}: {problem}"


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    for key in location:
        if isinstance(key, str) and key in model.model_fields:
            inner = [model.model_fields[key].annotation]
            for annotation in inner:
                if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                    model = annotation
                    break
                inner.extend(get_args(annotation))
    return list(model.model_fields)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
        if len(raw) > limit:
            raise InputError(f"{path} is larger than the limit of {limit / 1e6:g} MB. Split it into several files.")
        return raw.decode("utf-8-sig").replace("\r\n", "\n")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path, which is read from {Path.cwd()}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_documents(path: Path, limit: int = MAX_FILE_BYTES) -> list[Document]:
    """Each document of a YAML or JSON file, or each line of a JSONL file."""
    text = read_text(path, limit)
    if path.suffix.lower() == ".jsonl":
        rows = enumerate(text.split("\n"), 1)
        return [_json_document(row, str(path), number) for number, row in rows if row.strip()]
    if path.suffix.lower() == ".json":
        return [_json_document(text, str(path), None)]
    return parse_yaml(text, str(path))


def read_packaged(package: str, name: str) -> Document:
    """The YAML file of this name in the `data` folder of one of our packages."""
    return parse_yaml(files(package).joinpath("data", name).read_text(encoding="utf-8"), name)[0]


def _json_document(text: str, source: str, line: int | None) -> Document:
    try:
        return Document(json.loads(text), source, {(): line} if line else None)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}:{line or error.lineno}: this is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}:{line or 1}: this JSON is nested too deeply or holds a huge number.") from None


class _Yaml(YAML):
    def official_plug_ins(self) -> list[str]:
        return []  # looking for them scans a folder, which an Agent Server forbids on its event loop


def parse_yaml(text: str, source: str) -> list[Document]:
    """Scalars stay text, so `no`, `007` and `1.10` mean what was typed; each model converts what it needs."""
    try:
        depth = 0
        for count, event in enumerate(_Yaml(typ="safe", pure=True).parse(text)):
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH or count > 2 * MAX_VALUES:
                raise _too_big(source, event.start_mark.line + 1, deep=depth > MAX_DEPTH)
        reader = _Reader(source)
        documents = [reader.document(node) for node in _Yaml(typ="safe", pure=True).compose_all(text)]
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        remedy = "Indent with spaces, and put text that has a colon or starts with a symbol in quotes."
        if "\xa0" in text:
            remedy += " The file has no-break spaces, as text from a web page does: replace them with plain ones."
        raise InputError(f"{source}:{line}: this is not valid YAML: {error.problem}. {remedy}") from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InputError(f"{source}:{line}: this holds a control character. Save it as plain UTF-8 text.") from None
    return [document for document in documents if document.data is not None]


def _too_big(source: str, line: int, *, deep: bool) -> InputError:
    if deep:
        return InputError(f"{source}:{line}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
    return InputError(
        f"{source}:{line}: more than {MAX_VALUES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters once aliases "
        "are expanded. Split the file, or use fewer aliases."
    )


class _Reader:
    """Turns YAML nodes into plain data, noting each value's line."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.values = self.characters = 0
        self.lines: dict[Location, int] = {}
        self.typed = _Yaml(typ="safe", pure=True).constructor

    def document(self, node: Node) -> Document:
        self.lines = {}
        return Document(self._read(node, (), 0, free=False), self.source, self.lines)

    def _read(self, node: Node, path: Location, depth: int, *, free: bool) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(path, line)
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES or self.characters > MAX_EXPANDED_CHARACTERS:
            raise _too_big(self.source, line, deep=depth > MAX_DEPTH)
        if not str(node.tag).startswith("tag:yaml.org,2002:") or "python" in str(node.tag):
            raise InputError(f"{self.source}:{line}: YAML tags are not read. Put text that starts with ! in quotes.")
        if isinstance(node, SequenceNode):
            return [self._read(item, (*path, index), depth + 1, free=free) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth, free=free)
        self.characters += len(node.value)
        if free and str(node.tag).endswith((":bool", ":int", ":float", ":null")):
            return self.typed.construct_object(node)
        return None if str(node.tag).endswith(":null") else node.value

    def _mapping(self, node: MappingNode, path: Location, depth: int, *, free: bool) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, ScalarNode):
                raise InputError(f"{self.source}:{line}: a key must be text. Put text with brackets in quotes.")
            if str(key_node.tag).endswith(":merge"):
                for part in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(part, MappingNode):
                        raise InputError(f"{self.source}:{line}: `<<` needs keys and values to merge.")
                    merged |= self._read(part, path, depth + 1, free=free)
                continue
            key = key_node.value if free else key_node.value.casefold()
            if key in own:
                raise InputError(f"{self.source}:{line}: the key {key!r} stands twice. Keep one of them.")
            self.lines[*path, key] = line
            own[key] = self._read(value, (*path, key), depth + 1, free=free or key in _FREE_FORM_KEYS)
        return merged | own


def to_yaml(data: object) -> str:
    yaml = _Yaml()
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()


def write_atomically(path: Path, text: str) -> None:
    """A crash leaves the old file or the new one, never half of either."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
