"""Outside the sandbox, whose job is to reach into libraries, their private names stand in `_util/_compat.py` alone."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

import langgraph_identity_eval

PACKAGE = Path(langgraph_identity_eval.__file__).parent
PRIVATE = re.compile(r"_[a-zA-Z]\w*")
OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}  # public, despite their spelling
BY_NAME = {"getattr", "setattr", "hasattr", "import_module"}


def is_own(node):
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def defined_in(tree):
    """The names that a module defines, which its package may use on objects of its own classes."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node.value):
            names.add(node.attr)
    return names


def paths_named_by(node):
    """The dotted names of other code that one node imports or looks up."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Attribute) and not is_own(node.value):
        return [node.attr]
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) in BY_NAME:
        return [given.value for given in node.args[:2] if isinstance(getattr(given, "value", None), str)]
    return []


def private_names_in(source):
    tree = ast.parse(source)
    used = set()
    for node in ast.walk(tree):
        for path in paths_named_by(node):
            used.update(filter(PRIVATE.fullmatch, path.split(".")))
    return used


@pytest.mark.parametrize(
    "source",
    [
        "from library import _secret",
        "import library._secret",
        "from library._secret import name",
        "client._secret()",
        "client._secret = 1",
        "getattr(client, '_secret', None)",
        "import_module('library._secret')",
    ],
)
def test_each_way_to_reach_a_private_name_is_seen(source):
    assert private_names_in(source) == {"_secret"}


def test_no_other_file_uses_a_private_name_of_a_library():
    sources = {}
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE).as_posix()
        if not path.startswith("sandbox/") and path != "_util/_compat.py":
            sources[path] = file.read_text(encoding="utf-8")
    ours = defaultdict(set)
    for path, source in sources.items():
        ours[Path(path).parent] |= defined_in(ast.parse(source))
    found = {}
    for path, source in sources.items():
        if names := private_names_in(source) - ours[Path(path).parent] - OF_NAMED_TUPLES:
            found[path] = names
    assert found == {}
