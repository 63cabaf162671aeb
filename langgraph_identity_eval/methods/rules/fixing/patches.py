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
    """The lines of the system messages that the edits change."""
    lines: list[str] = []
    for before in prompts:
        after = before
        for old, new in edits:
            after = after.replace(old, new)
        changed = difflib.unified_diff(before.splitlines(), after.splitlines(), "prompt", "mended", n=0, lineterm="")
        lines += [line for line in list(changed)[2:] if not line.startswith("@@")]
    return "\n".join(dict.fromkeys(lines))


def patch_for(edits: Sequence[tuple[str, str]], root: Path) -> str:
    """A patch that `git apply` takes in `root`. No file is written. Raises NoPatchError where there can be none."""
    originals = dict(_project_files(root))
    texts = dict(originals)
    for old, new in edits:
        path, anchor = _only_place_of(old, texts, root)
        texts[path] = _with_addition(path, texts[path], anchor, new.removeprefix(old))
    parts = []
    for path, text in texts.items():
        name = path.relative_to(root).as_posix()
        for line in difflib.unified_diff(_lines(originals[path]), _lines(text), f"a/{name}", f"b/{name}"):
            parts.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(parts)


def _lines(text: str) -> list[str]:
    """As git counts them: only a line feed ends one."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def _project_files(root: Path) -> Iterator[tuple[Path, str]]:
    """The text files that may hold a prompt, byte for byte. Our own files quote the rules, and are left out."""
    count = 0
    for folder, subfolders, names in os.walk(root):
        if "pyvenv.cfg" in names or (MANIFEST in names and Path(folder) != root):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in _NOT_THE_PROJECT)
        count += len(names)
        if count > _MOST_FILES:
            raise NoPatchError(f"{root} has more than {_MOST_FILES:,} files. Run the command in the project's folder.")
        for path in (Path(folder, name) for name in sorted(names) if name not in (RULES_FILE, RECORDING)):
            if path.suffix.lower() in _SUFFIXES and (text := _text_of(path)) and not _is_a_case(path, text):
                yield path, text


def _text_of(path: Path) -> str | None:
    try:
        if path.is_symlink() or path.stat().st_size > MAX_FILE_BYTES:
            return None
        return path.read_bytes().decode("utf-8")
    except (OSError, UnicodeDecodeError):
        return None


def _is_a_case(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and "\nsessions:" in text


def _only_place_of(old: str, texts: dict[Path, str], root: Path) -> tuple[Path, str]:
    """The file, and the words in it that the addition follows. Source may break a sentence, so its end will do."""
    words = old.split(" ")
    for start in range(max(len(words) - _FEWEST_WORDS, 0) + 1):
        anchor = " ".join(words[start:])
        places = [path for path, text in texts.items() for _ in range(text.count(anchor))]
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
    """The file with the addition, written so that the file still reads back with those very words."""
    for written in (addition, addition.replace("'", "\\'"), addition.replace("'", "''")):
        changed = text.replace(anchor, anchor + written)
        if _reads_back(path, changed, addition.strip()):
            return changed
    raise NoPatchError(f"The addition cannot be put into {path.name} without changing how that file is read.")


def _reads_back(path: Path, text: str, words: str) -> bool:
    suffix, text = path.suffix.lower(), text.removeprefix("\ufeff")
    try:
        if suffix == ".py":
            data: object = [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
        elif suffix in (".yaml", ".yml"):
            data = list(yaml.safe_load_all(text))
        elif suffix == ".json":
            data = json.loads(text)
        elif suffix == ".toml":
            data = tomllib.loads(text)
        else:
            data = text
    except (SyntaxError, ValueError, yaml.YAMLError):
        return False
    return _holds(data, words)


def _holds(data: object, words: str) -> bool:
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        return any(_holds(part, words) for part in data)
    return isinstance(data, str) and words in data
