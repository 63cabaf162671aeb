"""The table of library tools that are known to stay in the sandbox. No tool of the user's is ever in it."""

import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Literal

from langchain_core.tools import BaseTool

from ._compat import CLAUDE_STATE_TOOLS, backend_of_middleware

Kind = Literal["hand-off", "memory"]


@dataclass(frozen=True)
class ToolKind:
    """What a library's tool does, which is also what a stub in its place would hide."""

    kind: Kind
    """A `hand-off` leads to other agents or tools. A `memory` tool uses the state, the Store or the files."""
    is_safe: bool = True
    """It reaches nothing outside the sandbox."""


_BY_MODULE: dict[str, Kind] = {
    "langmem.knowledge.tools": "memory",
    "langchain.agents.middleware.todo": "memory",
    "langchain.agents.middleware.tool_search": "hand-off",
    "langgraph_swarm.handoff": "hand-off",
    "langgraph_supervisor.handoff": "hand-off",
    "deepagents.middleware.subagents": "hand-off",
}
"""By the module that defines the tool's function."""
_FILE_TOOLS = "deepagents.middleware.filesystem"
_COMPACTION = "deepagents.middleware.summarization"
_CLAUDE_FILE_TOOLS = "langchain_anthropic.middleware.anthropic_tools"


def kind_of(tool: BaseTool) -> ToolKind | None:
    """Look a tool up in the table. Returns None for the user's own tools, and for those of other libraries."""
    function = _library_function(tool)
    if function is None:
        return None
    module = function.__globals__["__name__"]
    if module in _BY_MODULE:
        return ToolKind(_BY_MODULE[module])
    if module == _FILE_TOOLS and "execute" not in function.__name__:
        return ToolKind("memory", is_safe=_stays_in_sandbox(_backend_of(function)))
    if module == _COMPACTION:
        return ToolKind("memory", is_safe=_stays_in_sandbox(_backend_of(function)))
    if module == _CLAUDE_FILE_TOOLS:
        return ToolKind("memory", is_safe=function.__qualname__.startswith(CLAUDE_STATE_TOOLS))
    return None


def cannot_run(tool: BaseTool) -> bool:
    """Return whether the tool is deepagents' `execute` on a backend with no shell, which no model is offered."""
    function = _library_function(tool)
    if function is None or function.__globals__["__name__"] != _FILE_TOOLS:
        return False
    return "execute" in function.__name__ and _stays_in_sandbox(_backend_of(function))


def _library_function(tool: BaseTool) -> FunctionType | None:
    """Return the tool's function, if all of the tool's code comes from one module.

    That module is read from the function's globals, since `functools.wraps` gives a wrapper the name of another's.
    """
    if not type(tool).__module__.startswith(("langchain_core.", "langmem.")):
        return None
    functions = [vars(tool)[name] for name in ("func", "coroutine") if vars(tool).get(name)]
    if not all(type(function) is FunctionType for function in functions):
        return None
    modules = {function.__globals__.get("__name__") for function in functions}
    if len(modules) != 1 or None in modules:
        return None
    innermost: FunctionType = inspect.unwrap(functions[0])
    is_of_same_module = getattr(innermost, "__globals__", None) is functions[0].__globals__
    return innermost if is_of_same_module else None


def _backend_of(function: FunctionType) -> Any:
    """Return the backend of the deepagents middleware that has made this tool's function."""
    closure = inspect.getclosurevars(function).nonlocals
    middleware = closure.get("self") or closure.get("mw")
    return backend_of_middleware(middleware)


def _stays_in_sandbox(backend: Any) -> bool:
    """Return whether a deepagents backend stays within the graph's state, the Store and the workspace."""
    kind = type(backend)
    if not kind.__module__.startswith("deepagents."):
        return False
    if kind.__name__ == "CompositeBackend":
        inner_backends = [backend.default, *backend.routes.values()]
        return all(_stays_in_sandbox(inner) for inner in inner_backends)
    if kind.__name__ == "FilesystemBackend":
        return bool(backend.virtual_mode)
    return kind.__name__ in ("StateBackend", "StoreBackend")
