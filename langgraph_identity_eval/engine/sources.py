"""The project's own source files behind an agent, found without running them."""

import ast
import functools
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .._util.own_code import is_own

_RUN_KEYWORDS = {"repeats", "concurrency", "out", "max_calls", "max_cost", "requests_per_minute", "allow_changed"}


def source_hashes(files: Iterable[str]) -> list[tuple[str, str]]:
    """A name and a hash for each of these files, and for each file of the project that they import."""
    waiting = [Path(file).resolve() for file in files if file.endswith(".py")]
    found: dict[Path, tuple[str, str]] = {}
    while waiting:
        file = waiting.pop()
        if file in found or not is_own(str(file)) or not file.is_file() or file.parent.name.startswith("ipykernel_"):
            continue
        root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
        content_hash, imports = _parsed(file.read_bytes())
        found[file] = file.relative_to(root).as_posix(), content_hash
        for level, module in imports:
            waiting += _files_of(module.split("."), level, file)
    return list(found.values())


def source_hash(file: Path) -> str:
    """Comments and layout do not count, nor do the keywords with which a script extends or resumes its run."""
    return _parsed(file.read_bytes())[0]


@functools.lru_cache(maxsize=512)
def _parsed(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return hashlib.sha256(source).hexdigest(), []
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            if called in ("evaluate", "aevaluate"):
                node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _RUN_KEYWORDS]
            elif called == "import_module" and node.args and isinstance(node.args[0], ast.Constant):
                imports.append((0, str(node.args[0].value)))
    return hashlib.sha256(ast.dump(tree).encode(errors="replace")).hexdigest(), imports


def _files_of(parts: list[str], level: int, importer: Path) -> Iterator[Path]:
    """Each file that the import may run. Asking importlib for a dotted name would run its parents."""
    roots = list(importer.parents[level - 1 : level]) if level else []
    if not level:
        with suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(parts[0]):
                places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
                roots = [Path(place).parent for place in places]
    for root in roots:
        for length in range(0 if level else 1, len(parts) + 1):
            path = root.joinpath(*parts[:length])
            yield (path / "__init__.py").resolve()
            if length:
                yield path.with_name(f"{path.name}.py").resolve()
