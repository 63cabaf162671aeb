"""Plumbing that knows nothing of agents."""

from collections.abc import Callable, Mapping
from importlib import import_module


def loader(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`, given the submodule that each name lives in.

    Public names load on first use, so that `identity-eval --help` does not wait for LangGraph.
    """

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f".{homes[name]}", package), name)

    return load
