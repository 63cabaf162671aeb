"""An edit as a diff of the prompt, and as a patch for the one file in which the prompt's text stands."""

import ast
import difflib
import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from ...._util.files import MAX_FILE_BYTES
from ....engine.folder import MANIFEST
from ....schema.rule import RULES_FILE
from ..recordings import RECORDING

_SUFFIXES = (".py", ".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml", ".json", ".toml")
_NOT_THE_PROJECT = ("node_modules", "site-packages", "__pycache__", "build", "dist")
_MOST_FILES = 20_000
_FEWEST_WORDS = 4


class NoPatchError(Exception):
    """Says why the edit has to be made by hand."""


def prompt_diff(prompts: Sequence[str], edits: Sequence[tuple[str, str]]) -> str:
    """Return the lines of the system messages that the edits change, each marked with `-` or `+`."""
    lines: list[str] = []
    for before in prompts:
        after = before
        for old, new in edits:
            after = after.replace(old, new)
        diff = difflib.unified_diff(before.splitlines(), after.splitlines(), "prompt", "mended", n=0, lineterm="")
        without_header = list(diff)[2:]
        lines += [line for line in without_header if not line.startswith("@@")]
    return "\n".join(dict.fromkeys(lines))


def patch_for(edits: Sequence[tuple[str, str]], root: Path) -> str:
    """Return a patch that `git apply` takes in `root`. Raise NoPatchError if there can be none. No file is written."""
    originals = dict(_project_files(root))
    texts = dict(originals)
    for old, new in edits:
        path, anchor = _only_place_of(old, texts, root)
        texts[path] = _with_addition(path, texts[path], anchor, new.removeprefix(old))
    patch = []
    for path, text in texts.items():
        name = path.relative_to(root).as_posix()
        for line in difflib.unified_diff(_lines(originals[path]), _lines(text), f"a/{name}", f"b/{name}"):
            patch.append(line)
            if not line.endswith("\n"):
                patch.append("\n\\ No newline at end of file\n")
    return "".join(patch)


def _lines(text: str) -> list[str]:
    """Split a text into lines as git does: only a line feed ends one."""
    *ended, last = text.split("\n")
    lines = [f"{line}\n" for line in ended]
    if last:
        lines.append(last)
    return lines


def _project_files(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each text file that may hold a prompt, with its exact text.

    Our own files quote the rules, so they are left out.
    """
    count = 0
    for folder, subfolders, names in os.walk(root):
        is_an_environment = "pyvenv.cfg" in names
        is_a_run = MANIFEST in names and Path(folder) != root
        if is_an_environment or is_a_run:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in _NOT_THE_PROJECT)
        count += len(names)
        if count > _MOST_FILES:
            raise NoPatchError(f"{root} has more than {_MOST_FILES:,} files. Run the command in the project's folder.")
        for name in sorted(names):
            path = Path(folder, name)
            if name in (RULES_FILE, RECORDING) or path.suffix.lower() not in _SUFFIXES:
                continue
            text = _text_of(path)
            if text and not _is_a_case(path, text):
                yield path, text


def _text_of(path: Path) -> str | None:
    """Return a file's text with its line ends as they are, or None if it is not one that we would patch."""
    try:
        if path.is_symlink() or path.stat().st_size > MAX_FILE_BYTES:
            return None
        return path.read_bytes().decode("utf-8")
    except (OSError, UnicodeDecodeError):
        return None


def _is_a_case(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and "\nsessions:" in text


def _only_place_of(old: str, texts: dict[Path, str], root: Path) -> tuple[Path, str]:
    """Return the one file in which the text `old` stands, and the words in it that the addition follows.

    Source code may break a sentence over several literals, so ever shorter ends of it are tried.
    """
    words = old.split(" ")
    last_start = max(len(words) - _FEWEST_WORDS, 0)
    for start in range(last_start + 1):
        anchor = " ".join(words[start:])
        places = []
        for path, text in texts.items():
            places += [path] * text.count(anchor)
        if len(places) == 1:
            return places[0], anchor
        if places:
            names = sorted({path.relative_to(root).as_posix() for path in places})
            raise NoPatchError(
                f"The sentence to edit occurs {len(places)} times in your files ({', '.join(names[:5])}), "
                "and `fix` cannot tell which of them the agent uses."
            )
    raise NoPatchError(f"The sentence to edit was not found in any file under {root.name or root}.")


def _with_addition(path: Path, text: str, anchor: str, addition: str) -> str:
    """Return the file's text with the addition, written so that the file still reads back with those very words."""
    as_in_python = addition.replace("'", "\\'")
    as_in_yaml = addition.replace("'", "''")
    for written in (addition, as_in_python, as_in_yaml):
        changed = text.replace(anchor, anchor + written)
        if _reads_back(path, changed, addition.strip()):
            return changed
    raise NoPatchError(f"The addition cannot be put into {path.name} without changing how that file is read.")


def _reads_back(path: Path, text: str, words: str) -> bool:
    """Whether a file with this text can be parsed, and then holds these words in one of its strings."""
    try:
        data = _parse(path.suffix.lower(), text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, yaml.YAMLError):
        return False
    return _holds(data, words)


def _parse(suffix: str, text: str) -> object:
    """Return the data in a file of this kind. Of Python code, that is its constants."""
    if suffix == ".py":
        return [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    if suffix in (".yaml", ".yml"):
        return list(yaml.safe_load_all(text))
    if suffix == ".json":
        return json.loads(text)
    if suffix == ".toml":
        return tomllib.loads(text)
    return text


def _holds(data: object, words: str) -> bool:
    """Whether a string at any depth of the data has these words."""
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        return any(_holds(part, words) for part in data)
    return isinstance(data, str) and words in data
