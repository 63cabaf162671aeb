"""The prompts that a graph's nodes hold. They are read without running any node."""

from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.prompts import PromptTemplate
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from ...sandbox.introspection import is_library, named_globals, reachable

_FEWEST_WORDS = 6
"""A shorter text is a key, a label or an address, and no instruction."""


def prompts_by_node(graph: Pregel[Any, Any, Any, Any]) -> dict[str, list[str]]:
    """Return the texts that may be a prompt, for each node that has a prompt or code of the user's.

    A node of a subgraph is named `outer/inner`.
    """
    prompts: dict[str, list[str]] = {}
    _add_nodes(graph, "", prompts, seen_graphs={id(graph)})
    return prompts


def _add_nodes(
    graph: Pregel[Any, Any, Any, Any], prefix: str, prompts: dict[str, list[str]], seen_graphs: set[int]
) -> None:
    """Add the texts of this graph's nodes, and of its subgraphs' nodes, to `prompts`."""
    for name, node in graph.nodes.items():
        if isinstance(node.bound, ToolNode):
            continue
        for item in reachable([node.bound]):
            if issubclass(type(item), Pregel) and id(item) not in seen_graphs:
                seen_graphs.add(id(item))
                _add_nodes(item, f"{prefix}{name}/", prompts, seen_graphs)
                continue
            texts = _texts_in(item)
            if texts is not None:
                listed = prompts.setdefault(f"{prefix}{name}", [])
                listed += [text for text in texts if len(text.split()) >= _FEWEST_WORDS and text not in listed]


def _texts_in(item: Any) -> list[str] | None:
    """Return the texts of a prompt, or of a function of the user's. For anything else, return None."""
    kind = type(item)
    if issubclass(kind, PromptTemplate):
        return [item.template]
    if issubclass(kind, SystemMessage):
        return [str(item.text)]
    if kind is FunctionType and not is_library(item.__module__):
        return [value for value in _values_named_by(item) if isinstance(value, str)]
    return None


def _values_named_by(function: FunctionType) -> Iterator[object]:
    """Yield a function's constants other than its docstring, and its globals, defaults and closure."""
    for constant in function.__code__.co_consts:
        if constant != function.__doc__:
            yield constant
    yield from named_globals(function.__code__, function.__globals__)
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            yield cell.cell_contents
