"""Sorts an agent's tools into hand-offs, memory tools and the rest, by reading their code.

People paste the list of those that are safe to run, so a tool is on it only if all that it calls is known to be.
"""

import ast
import builtins
import contextlib
import datetime
import inspect
import logging
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from .memory import Memory

Kind = Literal["hand-off", "memory"]

_MEMORY_PACKAGES = ("langmem.knowledge.tools", "langchain.agents.middleware.todo")
_HAND_OFF_PACKAGES = ("langgraph_swarm.handoff", "langgraph_supervisor.handoff", "deepagents.middleware.subagents")
_HARMLESS_PACKAGES = (
    *("uuid", "datetime", "time", "json", "re", "math", "typing", "typing_extensions", "hashlib", "textwrap"),
    *("langchain_core.messages", "langchain_core.runnables.config", "langgraph.types", "langgraph.config"),
    *("langgraph.runtime", "langgraph.store.base", "langgraph.graph.message"),
)
_UNSAFE_BUILTINS = {"open", "exec", "eval", "compile", "__import__", "getattr", "setattr", "delattr", "globals", "vars"}
_STORE_METHODS = {f"{a}{name}" for a in ("", "a") for name in ("get", "put", "search", "delete", "list_namespaces")}
_WRITING_WORDS = {"put", "aput", "delete", "adelete", "batch", "abatch", "update", "workdir"}
_SETTINGS = {"context", "configurable"}
_ONLY_OF_TEXT = {"lower", "upper", "casefold", "strip", "startswith", "endswith", "isoformat"}
_GRAPH_METHODS = {"invoke", "ainvoke", "stream", "astream"}
_READING_METHODS = {
    *(name for kind in (str, datetime.datetime) for name in dir(kind)),
    *("get", "items", "keys", "values", "copy", "dict", "model_dump", "model_dump_json", "model_validate", "text"),
}
_CHANGING_METHODS = {name for kind in (list, dict, set) for name in dir(kind)} - _READING_METHODS
_CONSTANTS = (str, bytes, int, float, type(None), Enum, re.Pattern, logging.Logger, BaseStore, Memory)
_OF_SETTINGS = re.compile(r"(?:context|configurable)(?:'\]|'\)|', \{\}\))?$")
_AGENT_NODES = ("__start__", "model", "agent", "tools")


@dataclass(frozen=True)
class ToolKind:
    kind: Kind
    is_safe: bool
    """It reaches nothing outside the sandbox."""
    only_reads: bool = False


def kind_of(tool: BaseTool) -> ToolKind | None:
    """None for a tool that neither hands off nor uses memory."""
    given = [vars(tool).get("func"), vars(tool).get("coroutine")]
    functions = [one for one in given if one] or [vars(type(tool)).get("_run")]
    if not all(type(one) is FunctionType for one in functions):
        return None
    return _of_library(functions[0]) or _of_own_code(functions)


def _of_library(function: FunctionType) -> ToolKind | None:
    if function.__module__ in _HAND_OFF_PACKAGES:
        return ToolKind("hand-off", True)
    if function.__module__ in _MEMORY_PACKAGES:
        return ToolKind("memory", True)
    if function.__module__ == "deepagents.middleware.filesystem" and "execute" not in function.__name__:
        return ToolKind("memory", _is_sandboxed(getattr(_outer_values(function).get("self"), "backend", None)))
    return None


def _is_sandboxed(backend: Any) -> bool:
    """Whether a deepagents backend stays within the graph's state, the Store and the workspace."""
    name = type(backend).__name__
    if name == "CompositeBackend":
        return all(map(_is_sandboxed, (backend.default, *backend.routes.values())))
    return name in ("StateBackend", "StoreBackend") or (name == "FilesystemBackend" and backend.virtual_mode)


def _of_own_code(entries: list[FunctionType]) -> ToolKind | None:
    functions = [*entries]
    for function in functions:  # with the helpers that they call
        outer = _outer_values(function).values()
        functions += [one for one in outer if type(one) is FunctionType and one not in functions and _is_own(one)]
    words = {word for function in functions for code in _codes(function) for word in _words(code)}
    values = [value for function in functions for value in _outer_values(function).values()]
    # The context and the config may hold the user's own clients, whose methods have any name.
    may_hold_clients = bool(words & _SETTINGS)
    is_safe = all(_is_harmless(one, may_hold_clients, is_helper=one not in entries) for one in functions)
    if "goto" in words or (words & _GRAPH_METHODS and any(isinstance(value, Pregel) for value in values)):
        return ToolKind("hand-off", is_safe)
    has_store = any("store" in word.lower().split("_") for word in words) or any(
        isinstance(value, BaseStore) for value in values
    )
    if (has_store and words & _STORE_METHODS) or "workdir" in words or (is_safe and {"Command", "update"} <= words):
        return ToolKind("memory", is_safe, only_reads=not words & _WRITING_WORDS)
    if "interrupt" in words and not any(_tests_anything(function) for function in functions):  # it asks the user
        return ToolKind("hand-off", is_safe)
    return None


def _is_own(function: FunctionType) -> bool:
    return "site-packages" not in function.__code__.co_filename and not function.__code__.co_filename.startswith(
        inspect.__file__.removesuffix("inspect.py")
    )


def _codes(function: FunctionType) -> list[CodeType]:
    codes = [function.__code__]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return codes


def _words(code: CodeType) -> Iterator[str]:
    """Its names, with those of keyword arguments and of keys."""
    yield from (*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars)
    for constant in code.co_consts:
        yield from (one for one in (constant if type(constant) is tuple else [constant]) if type(one) is str)


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals, defaults and closure variables that it may use, by name."""
    names = {name for code in _codes(function) for name in code.co_names}
    values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    values |= {one.name: one.default for one in parameters if one.default is not one.empty}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def _body(function: FunctionType) -> list[ast.AST] | None:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body
    except (OSError, SyntaxError, ValueError):
        return None
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    return [node for statement in definition.body for node in ast.walk(statement)]


def _tests_anything(function: FunctionType) -> bool:
    body = _body(function)
    return body is None or any(isinstance(node, ast.If | ast.IfExp | ast.Match) for node in body)


def _is_harmless(function: FunctionType, may_hold_clients: bool, *, is_helper: bool) -> bool:
    body, outer = _body(function), _outer_values(function)
    if body is None or any(isinstance(node, ast.Import | ast.ImportFrom | ast.Global | ast.Nonlocal) for node in body):
        return False
    names = {node.id for node in body if isinstance(node, ast.Name)}
    if names & _UNSAFE_BUILTINS or not all(_is_inert(outer[name]) for name in names & outer.keys()):
        return False
    if may_hold_clients and _uses_a_client(function, body, is_helper=is_helper):
        return False
    return all(_is_harmless_call(node.func, outer, may_hold_clients) for node in body if isinstance(node, ast.Call))


def _uses_a_client(function: FunctionType, body: list[ast.AST], *, is_helper: bool) -> bool:
    """Whether it calls a method of, or assigns into, anything that may have come out of the context or the config."""
    given = set(inspect.signature(function).parameters) - {"store", "runtime", "config"} if is_helper else set()
    tainted, size = _SETTINGS | given, 0

    def is_tainted(node: ast.AST) -> bool:
        parts = (getattr(part, name, None) for part in ast.walk(node) for name in ("id", "attr", "value"))
        return any(isinstance(part, str) and part in tainted for part in parts)

    while size < (size := len(tainted)):
        for node in body:
            source = getattr(node, "value", None) or getattr(node, "iter", None) or getattr(node, "context_expr", None)
            if isinstance(source, ast.AST) and is_tainted(source):
                bound = (part for part in ast.walk(node) if isinstance(part, ast.Name))
                tainted = tainted | {name.id for name in bound if isinstance(name.ctx, ast.Store)}
    for node in body:
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            if is_tainted(node.value):
                return True
        elif isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute) and is_tainted(method.value):
            is_a_setting = method.attr == "get" and _OF_SETTINGS.search(ast.unparse(method.value))
            if not (is_a_setting or method.attr in _ONLY_OF_TEXT):
                return True
    return False


def _is_inert(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_inert, value))
    if isinstance(value, _CONSTANTS) or (type(value) is FunctionType and _is_own(value)):  # a helper is read too
        return True
    if isinstance(value, Pregel):  # a prebuilt agent acts through its tools alone, and those stay guarded
        return all(name in _AGENT_NODES or "." in name for name in value.nodes)
    if isinstance(value, type) and issubclass(value, BaseModel):
        return True
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return any(f"{module}.".startswith(f"{package}.") for package in _HARMLESS_PACKAGES)


def _is_harmless_call(callee: ast.expr, outer: dict[str, Any], may_hold_clients: bool) -> bool:
    if isinstance(callee, ast.Name):
        return callee.id in outer or hasattr(builtins, callee.id)
    if not isinstance(callee, ast.Attribute):
        return False
    receiver = ast.unparse(callee.value)
    if isinstance(outer.get(receiver.partition(".")[0]), ModuleType | logging.Logger | Pregel | BaseStore):
        return True
    if re.search(r"context(\.|\[)|configurable'\]\[", receiver):
        return False
    if callee.attr in _STORE_METHODS and re.fullmatch(r"store|\w+\.store|get_store\(\)|cast\(BaseStore, .*", receiver):
        return True
    return callee.attr in _READING_METHODS or (callee.attr in _CHANGING_METHODS and not may_hold_clients)
