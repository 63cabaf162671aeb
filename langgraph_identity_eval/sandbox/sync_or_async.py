"""Finds out whether an agent's author calls it with `invoke` or with `ainvoke`.

The two run different halves of LangChain's paired methods, so an agent that has only one half shows which is meant.
Only the parts that follow the caller's choice are looked at. The user's own functions make their own calls.
"""

import functools
import gc
from collections.abc import Iterator
from enum import IntEnum
from types import CellType, FunctionType, MethodType
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from ._compat import MODEL_METHODS, TOOL_METHODS, Graph, RunnableCallable
from .arm import Call

_FRAMEWORKS = frozenset({"langchain", "langchain_core", "langgraph", "langsmith", "deepagents"})
_CONTAINERS = (list, tuple, dict, CellType, functools.partial)
_WRAPPING_HOOKS = ("wrap_model_call", "wrap_tool_call")
_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


class _Sign(IntEnum):
    """What one part says about the call. The highest that is found decides."""

    SYNC_HALF_CHANGED = 1
    """Under `ainvoke` the library's own half would run, and the user's would be skipped without a word."""
    ASYNC_TOOL = 2
    """Under `invoke` it would fail, though only when the tool is called."""
    SYNC_ONLY = 3
    """Under `ainvoke` it would fail."""
    ASYNC_ONLY = 4
    """Under `invoke` it would fail, or be skipped."""


def call_of(graph: Graph) -> Call | None:
    """Return the call that the graph is written for, or None if it runs alike under both."""
    signs: set[_Sign] = set()
    for part in _parts_of(graph):
        signs.update(_signs_of(part))
    if not signs:
        return None
    if max(signs) in (_Sign.SYNC_HALF_CHANGED, _Sign.SYNC_ONLY):
        return "sync"
    return "async"


def is_framework(module: object) -> bool:
    """Return whether the module of this name is part of LangChain, LangGraph or deepagents."""
    package = str(module).partition(".")[0]
    return package in _FRAMEWORKS


def _signs_of(part: Any) -> Iterator[_Sign]:
    """Yield what one part of the graph says about the call."""
    kind = type(part)
    if issubclass(kind, AgentMiddleware):
        yield from _signs_of_middleware(kind)
    elif issubclass(kind, RunnableCallable | RunnableLambda):
        if getattr(part, "func", None) is None:
            yield _Sign.ASYNC_ONLY
    elif issubclass(kind, BaseTool):
        yield from _signs_of_tool(part)
    elif issubclass(kind, BaseChatModel):
        yield from _signs_of_model(part)


def _signs_of_middleware(kind: type) -> Iterator[_Sign]:
    """Yield a sign for each hook of which the middleware defines or overrides only one half."""
    for hook in (*_WRAPPING_HOOKS, *_NODE_HOOKS):
        sync_owner = _owner_of(kind, hook)
        async_owner = _owner_of(kind, f"a{hook}")
        if sync_owner is async_owner:
            continue
        if sync_owner is AgentMiddleware:
            yield _Sign.ASYNC_ONLY
        elif async_owner is AgentMiddleware:
            if hook in _WRAPPING_HOOKS:  # LangGraph runs a sync node under either call
                yield _Sign.SYNC_ONLY
        elif issubclass(sync_owner, async_owner) and not is_framework(sync_owner.__module__):
            yield _Sign.SYNC_HALF_CHANGED


def _signs_of_tool(tool: BaseTool) -> Iterator[_Sign]:
    """Yield a sign if the tool is only async, or if its class overrides only the sync half."""
    sync_method, async_method = TOOL_METHODS
    sync_owner = _owner_of(type(tool), sync_method)
    async_owner = _owner_of(type(tool), async_method)
    if async_owner in (StructuredTool, Tool):
        if vars(tool).get("func") is None and vars(tool).get("coroutine") is not None:
            yield _Sign.ASYNC_TOOL
    elif async_owner is BaseTool:  # it calls `_run`
        return
    elif issubclass(async_owner, sync_owner):
        yield _Sign.ASYNC_TOOL  # every tool must define `_run`, so an async one may do so only to raise
    else:
        yield _Sign.SYNC_HALF_CHANGED


def _signs_of_model(model: BaseChatModel) -> Iterator[_Sign]:
    """Yield a sign if the model's class, or its HTTP client, was changed for the sync half alone."""
    sync_method, async_method = MODEL_METHODS
    sync_owner = _owner_of(type(model), sync_method)
    async_owner = _owner_of(type(model), async_method)
    is_overridden = sync_owner is not async_owner and issubclass(sync_owner, async_owner)
    if is_overridden and async_owner is not BaseChatModel:  # the base class calls `_generate`
        yield _Sign.SYNC_HALF_CHANGED
    settings = vars(model)
    has_own_client = settings.get("http_client") is not None
    lacks_async_client = "http_async_client" in settings and settings["http_async_client"] is None
    if has_own_client and lacks_async_client:
        yield _Sign.SYNC_HALF_CHANGED


def _owner_of(kind: type, method: str) -> type:
    """Return the class whose definition of the method is used, or `object` if none defines it."""
    for base in kind.__mro__:
        if method in vars(base):
            return base
    return object


def _parts_of(graph: Graph) -> Iterator[Any]:
    """Yield all that the framework itself calls when it runs the graph."""
    seen: dict[int, object] = {}  # holding each object keeps its id from being used again
    waiting: list[Any] = [graph]
    while waiting:
        part = waiting.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            waiting += _inner_parts(part)


def _inner_parts(part: Any) -> list[Any]:
    """Return what this part may call for the framework. The user's own functions and classes are not entered."""
    kind = type(part)
    if issubclass(kind, Pregel):
        return [[node.bound, node.writers] for node in part.nodes.values()]
    if kind is FunctionType:
        # Not by `__module__`, which a framework's wrapper copies from the function that it wraps.
        if not is_framework(part.__globals__.get("__name__")):
            return []
        return list(part.__closure__ or ())
    if kind is MethodType:
        return [part.__self__]
    if issubclass(kind, _CONTAINERS):
        return gc.get_referents(part)
    if issubclass(kind, BaseChatModel):
        return []
    is_frameworks_own = issubclass(kind, Runnable | AgentMiddleware) and is_framework(kind.__module__)
    if is_frameworks_own or issubclass(kind, ToolNode):
        return list(getattr(part, "__dict__", {}).values())
    return []
