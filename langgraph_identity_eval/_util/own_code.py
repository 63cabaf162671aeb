"""Tells the user's own files from those of Python, of a library and of this package."""

import functools
import site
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
    return not path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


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
