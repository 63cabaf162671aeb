"""Which files of a folder are the agent's own, and the words by which a file or a heading shows what it holds."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from .._util.errors import InputError
from .._util.files import read_packaged
from .._util.text import fold

_EDGES = re.compile(r"^[^\w#№]+|[^\w#№]+$")
Kind = Literal["persona", "principles", "rules", "lessons", "facts"]
LOOKED_FOR = (
    "SOUL, IDENTITY, PERSONA, AGENTS, RULES, HEARTBEAT, LESSONS, NEVER-AGAIN, MEMORY, USER and the like (.md or .txt, "
    "in any letter case), files named by date, and memory/, diary/, journal/ or lessons/"
)
MAX_ENTRIES = 100_000
MAX_BYTES = 10_000_000
_SUFFIXES = (".md", ".markdown", ".mdc", ".txt")
_ABOUT_THE_FOLDER = ("readme", "license", "changelog", "requirements")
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


def _is_persona(file: Path) -> bool:
    return shows("file_persona", _words(file.stem)) and not any(
        shows(f"folder_{kind}", _words(part)) for part in file.parts[:-1] for kind in _BY_FOLDER
    )


def of_other_personas(files: Sequence[Path], folder: Path) -> list[Path]:
    """The files that belong to a spare persona, a sub-agent or a template, and not to the workspace's own agent."""
    personas = [file for file in files if _is_persona(file)]
    spare = {f for f in files if any(shows("folder_others", _words(part)) for part in f.parts[:-1])}
    if spare == set(files):
        spare = set()
    candidates = [file for file in personas if file not in spare]
    depth = min((len(file.parts) for file in candidates), default=0)
    homes = sorted({file.parent for file in candidates if len(file.parts) == depth})
    if len(homes) > 1:
        names = ", ".join(home.as_posix() for home in homes[:5])
        raise InputError(f"{folder} holds several personas, in {names}. Name the folder of one of them.")
    others = {file.parent for file in personas} - set(homes)
    # Beside SOUL.md, SOUL.pirate.md and old-soul.md are variants of it.
    plain = {file.stem.casefold() for file in candidates if file.parent in homes and file.stem.isalpha()}
    variants = {f for f in personas if not f.stem.isalpha() and plain & set(_words(f.stem).casefold().split())}
    return [file for file in files if file in spare or file in variants or others.intersection(file.parents)]


def identity_files(folder: Path) -> list[tuple[Path, Kind]]:
    """Paths relative to the folder, the persona's first. A folder's only text counts whatever its name."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the agent's SOUL.md or MEMORY.md.")
    found: list[tuple[Path, Kind]] = []
    texts: list[Path] = []
    entries = size = 0
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not shows("folder_skipped", _words(name))]
        entries += len(names) + len(subfolders)
        for file in (Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES) and name[0] != "."):
            if file.stem.casefold() not in _ABOUT_THE_FOLDER and file.is_file():
                texts.append(file.relative_to(folder))
            if (kind := kind_of_file(file.relative_to(folder))) and file.is_file():
                found.append((file.relative_to(folder), kind))
                size += file.stat().st_size
        if entries > MAX_ENTRIES or size > MAX_BYTES:
            raise InputError(
                f"{folder} is over the limit of {MAX_ENTRIES:,} files or {MAX_BYTES // 10**6} MB of identity files. "
                "Name the folder of one agent, or a copy without its oldest diary."
            )
    if not found and len(texts) == 1:
        return [(texts[0], "principles")]
    if not found:
        raise InputError(f"{folder} holds no identity files. Looked for: {LOOKED_FOR}. Or name one file, of any name.")
    return sorted(found, key=lambda f: (_READING_ORDER.index(f[1]), len(f[0].parts), f[0].as_posix().casefold()))
