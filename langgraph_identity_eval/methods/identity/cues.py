"""Which files of a folder are the agent's own, and the words by which a file or a heading shows what it holds."""

import functools
import os
import re
from pathlib import Path
from typing import Literal

from ..._util.errors import InputError
from ..._util.files import read_packaged
from ..._util.text import fold

_EDGES = re.compile(r"^[^\w#№]+|[^\w#№]+$")
Kind = Literal["persona", "principles", "rules", "lessons", "facts"]
LOOKED_FOR = (
    "SOUL, IDENTITY, PERSONA, AGENTS, RULES, HEARTBEAT, LESSONS, NEVER-AGAIN, MEMORY, USER and the like (.md or .txt, "
    "in any letter case), files named by date, and memory/, diary/, journal/ or lessons/"
)
MAX_ENTRIES = 100_000
MAX_BYTES = 10_000_000
_SUFFIXES = (".md", ".markdown", ".mdc", ".txt")
_BY_NAME: tuple[Kind, ...] = ("lessons", "rules", "principles", "facts")
_BY_FOLDER: tuple[Kind, ...] = ("lessons", "rules", "facts")
_READING_ORDER: tuple[Kind, ...] = ("principles", "rules", "lessons", "facts")


@functools.cache
def _patterns() -> dict[str, re.Pattern[str]]:
    start = r"(?<![a-zà-ÿа-яё])"
    return {
        name: re.compile("|".join(cue if max(cue) > "\u3000" else start + cue for cue in cues))
        for name, cues in read_packaged(__package__, "cues.yaml").data.items()
    }


def shows(cue: str, text: str) -> bool:
    """Whether the text has a cue of this name, whatever emoji or punctuation stand around it."""
    return bool(_patterns()[cue].search(_EDGES.sub("", fold(text[:2000]))))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name)


def kind_of_file(path: Path) -> Kind | None:
    """By its name, or else by its folders. `path` is relative to the workspace."""
    name = _words(path.stem)
    named = next((kind for kind in _BY_NAME if shows(f"file_{kind}", name)), None)
    folders = [_words(part) for part in reversed(path.parts[:-1])]
    housed = next((kind for folder in folders for kind in _BY_FOLDER if shows(f"folder_{kind}", folder)), None)
    if name.casefold() == "readme":
        return None
    # memory/2026-03-09-soul-rewrite.md is a day's note, and lessons/2026-03-09.md a lesson.
    return housed if housed and (named in (None, "facts") or name[:1].isdigit()) else named


def identity_files(folder: Path) -> list[tuple[Path, Kind]]:
    """Paths relative to the folder, the persona's first."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the agent's SOUL.md or MEMORY.md.")
    found: list[tuple[Path, Kind]] = []
    entries = size = 0
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not shows("folder_skipped", _words(name))]
        entries += len(names) + len(subfolders)
        for file in (Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES) and name[0] != "."):
            if (kind := kind_of_file(file.relative_to(folder))) and file.is_file():
                found.append((file.relative_to(folder), kind))
                size += file.stat().st_size
        if entries > MAX_ENTRIES or size > MAX_BYTES:
            raise InputError(
                f"{folder} is over the limit of {MAX_ENTRIES:,} files or {MAX_BYTES // 10**6} MB of identity files. "
                "Name the folder of one agent, or a copy without its oldest diary."
            )
    if not found:
        raise InputError(f"{folder} holds no identity files. Looked for: {LOOKED_FOR}.")
    return sorted(found, key=lambda f: (_READING_ORDER.index(f[1]), len(f[0].parts), f[0].as_posix().casefold()))
