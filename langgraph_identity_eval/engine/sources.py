"""The project's own source files behind an agent, found without running them."""

import ast
import functools
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._util.own_code import is_own

_RUN_KEYWORDS = {"repeats", "concurrency", "out", "max_calls", "max_cost", "requests_per_minute", "allow_changed"}
"""The keywords of `evaluate` that change how far a run goes, and not what is played."""

_Import = tuple[int, str]
"""The number of leading dots of an import, and its dotted name."""


def source_hashes(files: Iterable[str]) -> list[tuple[str, str]]:
    """Return a name and a hash for each of these files, and for each file of the project that they import."""
    waiting = [Path(file).resolve() for file in files if file.endswith(".py")]
    hashes: dict[Path, tuple[str, str]] = {}
    while waiting:
        file = waiting.pop()
        if file in hashes or not _is_project_file(file):
            continue
        import_root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
        content_hash, imports = _hash_and_imports(file.read_bytes())
        hashes[file] = (file.relative_to(import_root).as_posix(), content_hash)
        for level, module in imports:
            waiting += _files_of(module.split("."), level, file)
    return list(hashes.values())


def _is_project_file(file: Path) -> bool:
    """Whether the file exists and is the user's. A notebook's cell is not, since its name is new in each session."""
    return is_own(str(file)) and file.is_file() and not file.parent.name.startswith("ipykernel_")


def source_hash(file: Path) -> str:
    """Hash a file of Python code.

    Comments and layout do not count, nor do the keywords with which a script extends or resumes its run.
    """
    content_hash, _ = _hash_and_imports(file.read_bytes())
    return content_hash


@functools.lru_cache(maxsize=512)
def _hash_and_imports(source: bytes) -> tuple[str, list[_Import]]:
    """Return the hash of the code's syntax tree, and what it imports. Code that does not parse is hashed as bytes."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return hashlib.sha256(source).hexdigest(), []
    imports: list[_Import] = []
    for node in ast.walk(tree):
        imports += _imports_in(node)
        if isinstance(node, ast.Call) and _name_called(node) in ("evaluate", "aevaluate"):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _RUN_KEYWORDS]
    dumped = ast.dump(tree).encode(errors="replace")
    return hashlib.sha256(dumped).hexdigest(), imports


def _imports_in(node: ast.AST) -> list[_Import]:
    """List what this one node imports: by a statement, or by `import_module` with a literal name."""
    if isinstance(node, ast.Import):
        return [(0, alias.name) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        return [(node.level, prefix + alias.name) for alias in node.names]
    if isinstance(node, ast.Call) and _name_called(node) == "import_module" and node.args:
        name = node.args[0]
        if isinstance(name, ast.Constant):
            return [(0, str(name.value))]
    return []


def _name_called(call: ast.Call) -> str | None:
    """Return `f` for both `f(...)` and `module.f(...)`."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)


def _files_of(parts: list[str], level: int, importer: Path) -> Iterator[Path]:
    """Yield each file that the import may run. Asking importlib for a dotted name would run its parents."""
    if level:
        roots = list(importer.parents[level - 1 : level])
        shortest = 0  # the package's own __init__.py runs too
    else:
        roots = _folders_that_hold(parts[0])
        shortest = 1
    for root in roots:
        for length in range(shortest, len(parts) + 1):
            path = root.joinpath(*parts[:length])
            yield (path / "__init__.py").resolve()
            if length:
                yield path.with_name(f"{path.name}.py").resolve()


def _folders_that_hold(top_module: str) -> list[Path]:
    """List the folders from which Python would import this module or package."""
    try:
        spec = importlib.util.find_spec(top_module)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return [Path(place).parent for place in spec.submodule_search_locations]
    return [Path(str(spec.origin)).parent] if spec.has_location else []
