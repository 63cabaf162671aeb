"""Reading the YAML and JSON that users write, with errors that name the file, the line and the remedy."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .errors import InputError, opening_of, unknown_name
from .parsing import Location as Location
from .parsing import json_data, yaml_documents
from .parsing import to_yaml as to_yaml
from .slips import slips

M = TypeVar("M", bound=BaseModel)

MAX_FILE_BYTES = 5_000_000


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
    quoted: set[Location] | None = None
    """The text that has quotes, where this is YAML."""

    def child(self, key: str | int) -> "Document":
        return Document(self.data[key], self.source, self.lines, (*self.at, key), self.quoted)

    def entries(self) -> list["Document"]:
        """The items of a list, or else the document itself."""
        return [self.child(index) for index in range(len(self.data))] if isinstance(self.data, list) else [self]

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
            parsed = model.model_validate(self.data)
        except ValidationError as invalid:
            # A misspelt key also shows up as a missing one; the misspelling is the useful message.
            errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
            problems = dict.fromkeys(self._explain(model, error) for error in errors[:5])
            raise InputError("\n".join(problems)) from None
        if found := list(islice(slips(self.data, self.quoted, self.at), 5)):
            raise InputError("\n".join(f"{self.where(*at[len(self.at) :])}: {problem}" for at, problem in found))
        return parsed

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
        elif kind in ("too_long", "string_too_long"):
            unit = "entries" if kind == "too_long" else "characters"
            problem = f"`{key}` is over the limit of {context['max_length']:,} {unit}. Shorten it."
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


def read_lines(path: Path, limit: int) -> Iterator[str]:
    """One line at a time, for a file of any size. `limit` is that of a line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if len(line) > limit:
                    raise InputError(f"{path}:{number}: this line is over the limit of {limit / 1e6:g} MB. Split it.")
                yield line
    except (OSError, UnicodeDecodeError):
        read_text(path, limit)  # for its message
        raise InputError(f"{path} cannot be read as UTF-8 text. Save the file as UTF-8.") from None


def read_documents(path: Path, limit: int = MAX_FILE_BYTES) -> list[Document]:
    """Each document of a YAML or JSON file, or each line of a JSONL file."""
    text, source = read_text(path, limit), str(path)
    typed = limit <= MAX_FILE_BYTES  # a larger limit is for what programs export
    if path.suffix.lower() == ".jsonl":
        rows = enumerate(text.split("\n"), 1)
        return [Document(json_data(row, source, n, typed=typed), source, {(): n}) for n, row in rows if row.strip()]
    if path.suffix.lower() == ".json":
        return [Document(json_data(text, source, None, typed=typed), source)]
    return parse_yaml(text, source)


def packaged_text(package: str, name: str) -> str:
    """The file of this name in the `data` folder of one of our packages."""
    return files(package).joinpath("data", name).read_text(encoding="utf-8")


def read_packaged(package: str, name: str) -> Document:
    return parse_yaml(packaged_text(package, name), name)[0]


def parse_yaml(text: str, source: str) -> list[Document]:
    """The documents of a YAML text that hold anything."""
    found = yaml_documents(text, source)
    return [Document(one.data, source, one.lines, quoted=one.quoted) for one in found if one.data is not None]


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
