"""Usual flags, kept under `[tool.identity-eval]` in the nearest pyproject.toml."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import typer

from .._util.errors import InputError, unknown_name
from .._util.files import read_text

_TABLE = re.compile(r"(?:langgraph[-_])?identity[-_]eval", re.IGNORECASE)
_FOR_REPORTS = {"baseline", "min-pass-rate", "html", "junit", "markdown", "csv", "turns-csv"}


@dataclass(frozen=True)
class _File:
    path: Path
    text: str

    def error(self, key: str, problem: str) -> InputError:
        spellings = re.escape(key).replace(r"\-", "[-_]")
        start = re.search(rf"tool\.[\"']?{_TABLE.pattern}", self.text, re.IGNORECASE)
        line = re.compile(rf"^(?:[^#\n]*[\s.{{\"'])?{spellings}[\"']?\s*[=.\]]", re.IGNORECASE | re.MULTILINE)
        found = line.search(self.text, start.start() if start else 0) or start
        number = self.text.count("\n", 0, found.end()) + 1 if found else 1
        return InputError(f"{self.path}:{number}: {key}: {problem}")


def defaults_for(verb: str, context: Any) -> tuple[dict[str, Any], Path | None]:
    """What the file sets for this verb, by parameter, and the file. A misspelt key stops every verb."""
    places = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    nearest = next((path for path in places if path.is_file()), None)
    if not nearest:
        return {}, None
    file = _File(Path(os.path.relpath(nearest)), read_text(nearest))
    verbs = {name: _flags(command) for name, command in context.command.commands.items()}
    # A folder named for every verb would hand one verb's results to the next.
    usual = verbs["run"].keys() - {"out", "allow-changed"}
    shared, own = {}, {}
    for key, value in _table(file).items():
        if key in verbs and isinstance(value, dict):
            own[key] = _folded(value)
            if unknown := own[key].keys() - verbs[key].keys():
                name = min(unknown)
                raise file.error(name, unknown_name(f"setting of `{key}`", name, verbs[key]))
        elif key in usual:
            shared[key] = value
        elif takers := [name for name, flags in verbs.items() if key in flags]:
            raise file.error(key, f"this belongs to one verb. Move it under [tool.identity-eval.{takers[0]}].")
        else:
            raise file.error(key, unknown_name("setting", key, usual))
    flags = verbs[verb]
    chosen = {key: value for key, value in shared.items() if _reaches(key, verb, flags)} | own.get(verb, {})
    hints, defaults = get_type_hints(context.command.commands[verb].callback), {}
    for key, value in chosen.items():
        param = flags[key]
        try:
            defaults[param.name] = _as_typed(key, value, param, "Path" in str(hints[param.name]), file.path.parent)
            param.process_value(context, defaults[param.name])
        except (typer.BadParameter, InputError) as error:
            raise file.error(key, str(error)) from None
    return defaults, file.path


def _reaches(key: str, verb: str, flags: Mapping[str, Any]) -> bool:
    """The demo promises to need no key, and a gate or a file that is set for `run` does not fit other verbs."""
    if key not in flags or verb == "demo":
        return False
    if flags[key].param_type_name == "argument":
        return verb == "run"
    return key not in _FOR_REPORTS or verb in ("run", "report")


def _flags(command: Any) -> dict[str, Any]:
    return {param.opts[0].lstrip("-").replace("_", "-").casefold(): param for param in command.params}


def _folded(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.strip("- ").replace("_", "-").casefold(): value for key, value in table.items()}


def _table(file: _File) -> dict[str, Any]:
    if not _TABLE.search(file.text):
        return {}
    try:
        data = _folded(tomllib.loads(file.text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file.path} is not valid TOML: {error}. Fix that line.") from None
    tools = data.get("tool")
    found = [table for name, table in tools.items() if _TABLE.fullmatch(name)] if isinstance(tools, dict) else []
    if len(found) > 1 or not all(isinstance(table, dict) for table in found):
        raise InputError(f"{file.path}: keep the settings in one table, [tool.identity-eval].")
    return _folded(found[0]) if found else {}


def _as_typed(key: str, value: Any, param: Any, is_path: bool, folder: Path) -> str | list[str]:
    """The value as it would be typed, which the flag's own rules then read."""
    several = param.multiple or param.nargs == -1
    if key == "min-pass-rate" and isinstance(value, dict):
        value = [f"{check}={rate}" for check, rate in value.items()]
    if isinstance(value, list) and not several:
        raise InputError("this takes one value, not a list.")
    if isinstance(value, dict) and key not in ("context", "config", "input"):
        raise InputError("this takes a value, not a table.")
    items = value if isinstance(value, list) else [value]
    texts = [item if isinstance(item, str) else json.dumps(item, default=str) for item in items]
    if key == "min-pass-rate":
        from ..report.gates import parse_thresholds

        parse_thresholds(texts)
    elif key in ("live-tools", "store-namespaces"):
        texts = texts or ["none"]
    elif is_path or param.param_type_name == "argument":
        texts = [_from_folder(text, folder, always=is_path) for text in texts]
    return texts if several else texts[0]


def _from_folder(text: str, folder: Path, *, always: bool) -> str:
    """A path counts from the file. An agent or a scenario may also be a plain name."""
    if text.casefold() == "none" or text.startswith("~") or folder == Path():
        return text
    file, colon, _ = text.rpartition(".py:")
    return str(folder / text) if always or (folder / (f"{file}.py" if colon else text)).exists() else text
