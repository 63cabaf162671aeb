"""Tells the user's own files from those of Python, of a library and of this package."""

import functools
import site
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


@functools.lru_cache(maxsize=20_000)
def is_own(filename: str) -> bool:
    """Whether code is the user's, and not Python's, a library's or ours. A notebook's cell has no file, and is."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen")
    path = Path(filename).resolve()
    if path.is_relative_to(_PACKAGE):
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        return path in _installed_from_source()
    return _library_folders().isdisjoint([path, *path.parents])


@functools.cache
def _library_folders() -> set[Path]:
    """Python's own folder, and the packages that `pip install --target` put somewhere else on the path."""
    folders = {Path(sysconfig.get_path("stdlib")).resolve()}
    for entry in (Path(name).resolve() for name in sys.path):
        if entry.name in ("site-packages", "dist-packages"):
            continue
        for record in entry.glob("*.dist-info/RECORD"):
            if not record.with_name("direct_url.json").exists():
                lines = record.read_text(encoding="utf-8").splitlines()
                folders |= {entry / line.partition(",")[0].partition("/")[0] for line in lines if line}
    return folders


@functools.cache
def _installed_from_source() -> set[Path]:
    """The files that `pip install .` put among the libraries."""
    files: set[Path] = set()
    for folder in map(Path, site.getsitepackages()):
        for origin in folder.glob("*.dist-info/direct_url.json"):
            with suppress(OSError):
                if b"dir_info" in origin.read_bytes() and b"conda" not in origin.with_name("INSTALLER").read_bytes():
                    lines = origin.with_name("RECORD").read_text(encoding="utf-8").splitlines()
                    files |= {(folder / line.partition(",")[0]).resolve() for line in lines}
    return files
