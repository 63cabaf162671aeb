"""Finds what a tool's function refers to, and so what a stub in its place may keep from happening.

What is found here can only take a pass away. It never lets a tool run.
"""

import contextlib
import dis
import functools
import sys
import sysconfig
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.types import Command, interrupt

from .introspection import Opaque, introspect
from .memory import Memory
from .saved_functions import layers_of
from .tool_outputs import function_of, return_type_of

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_FRAMEWORKS = ("langchain", "langgraph", "langmem", "deepagents")
_OF_THE_STORE = frozenset({"store", "get_store"})
_WRITING = frozenset({"put", "aput", "delete", "adelete", "batch", "abatch", "workdir"})
_STORE_METHODS = _WRITING | {"get", "aget", "search", "asearch", "list_namespaces", "alist_namespaces"}
_RUNNING = frozenset({"invoke", "ainvoke", "stream", "astream", "batch", "abatch"})
_CALLED_WITHOUT_A_NAME = frozenset({"__call__", "__wrapped__"})
"""Code that calls an object or a decorated function reaches these, and names neither."""
_LARGEST_REGISTRY = 1000
"""A longer list or dict is data, and is not searched for tools."""


@dataclass
class Behind:
    """What stands behind one tool."""

    tools: set[str] = field(default_factory=set)
    """The other tools that it can call, by itself or through a sub-agent."""
    returns_command: bool = False
    hands_off: bool = False
    """Its `Command` can send the graph to another node."""
    runs_graph: bool = False
    """It calls a sub-agent, or pauses for the user."""
    runs_unknown_graph: bool = False
    """It sends messages to something that it gets only while it runs, and which may have any tool."""
    uses_memory: bool = False
    """It reaches the Store or the workdir."""
    only_reads: bool = False
    """Its code names nothing that writes to them."""


def behind(tool: BaseTool, agents_tools: Sequence[BaseTool] = ()) -> Behind:
    """Follow the names in the tool's function, and in the functions of the same project that it calls.

    To call the bare function of one of `agents_tools` is to call that tool.
    """
    search = _Search(tool, agents_tools)
    seen: dict[int, object] = {}  # holding an object keeps its id from being used again
    waiting: list[Any] = [search.entry]
    names_known = 0
    while waiting:
        item = waiting.pop()
        is_leaf = item is tool or isinstance(item, str | bytes | int | float | Opaque | None)
        if not is_leaf and id(item) not in seen:
            seen[id(item)] = item
            waiting += search.visit(item)
        if not waiting and len(search.names) > names_known:  # new names may reach further into known objects
            names_known = len(search.names)
            for earlier in seen.values():
                if not isinstance(earlier, FunctionType | Runnable):
                    waiting += search.visit(earlier)
    return search.finish()


class _Search:
    """Notes what each object that one tool can reach means for a stub in its place."""

    def __init__(self, tool: BaseTool, agents_tools: Sequence[BaseTool]) -> None:
        self._tool = tool
        self._tools_by_function = _by_function(agents_tools, besides=tool)
        self._has_found_recipient = False
        self._behind = Behind(returns_command=_is_command(return_type_of(tool)))
        self.entry = function_of(tool)
        # A project may be installed like a library, so the tool's own package is read wherever it lies.
        package = _package_of(self.entry)
        self._own_package = None if package.startswith(_FRAMEWORKS) else package
        self.names: set[str] = set()
        """All that the functions which were read so far name."""

    def visit(self, item: Any) -> list[Any]:
        """Note one object, and return those that are to be visited next because of it."""
        kind = item if isinstance(item, type) else type(item)
        if issubclass(kind, BaseLanguageModel | Pregel):
            self._has_found_recipient = True
        if id(item) in self._tools_by_function:
            self._behind.tools.add(self._tools_by_function[id(item)])
        if item is Command:
            self._behind.returns_command = True
        elif isinstance(item, BaseTool):
            self._behind.tools.add(item.name)
            return [function_of(item)]
        elif item is interrupt:
            self._behind.runs_graph = True
        elif isinstance(item, BaseStore | Memory):
            self._behind.uses_memory = True
        elif isinstance(item, Pregel):
            self._behind.runs_graph = True
            self._behind.tools.update(introspect(item).tools)
        elif isinstance(item, FunctionType):
            return self._visit_function(item)
        else:
            return _parts_of(item, self.names)
        return []

    def _visit_function(self, function: FunctionType) -> list[Any]:
        """Read one of the project's functions. Of a library's, follow only what it wraps."""
        if not _is_library_code(function) or _package_of(function) == self._own_package:
            self.names |= _names_in(function)
            return _values_named_by(function)
        wrapped = [getattr(function, "__wrapped__", None)]
        if function is self.entry:  # as from `graph.as_tool()`
            wrapped += [value for value in _closure_of(function) if isinstance(value, Runnable)]
        return wrapped

    def finish(self) -> Behind:
        """Add what the names show, and return all that was found."""
        result = self._behind
        names = self.names
        result.tools.discard(self._tool.name)
        result.hands_off = result.returns_command and "goto" in names
        sends_messages = "messages" in names and bool(names & _RUNNING)
        if sends_messages and not self._has_found_recipient:
            result.runs_graph = True
            result.runs_unknown_graph = True
        reaches_store = bool(names & _OF_THE_STORE) and bool(names & _STORE_METHODS)
        if reaches_store or "workdir" in names:
            result.uses_memory = True
        result.only_reads = names.isdisjoint(_WRITING)
        return result


def _by_function(tools: Sequence[BaseTool], besides: BaseTool) -> dict[int, str]:
    """Return each tool's name by the `id` of its function. One that the tool `besides` is made of too is left out."""
    names = {}
    for tool in tools:
        for function in layers_of(function_of(tool)):
            names[id(function)] = tool.name
    for function in layers_of(function_of(besides)):
        names.pop(id(function), None)
    return names


def _is_command(stated: Any) -> bool:
    """Whether a declared return type is `Command`, or has it among its parts."""
    if stated is Command or typing.get_origin(stated) is Command:
        return True
    return any(_is_command(part) for part in typing.get_args(stated))


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _is_library_code(function: FunctionType) -> bool:
    """Whether the function's file belongs to Python or to an installed package."""
    return function.__code__.co_filename.startswith((*_LIBRARY_FOLDERS, "<frozen"))


def _names_in(function: FunctionType) -> set[str]:
    """Return the globals, attributes, parameters, keyword arguments and keys that the function names."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:  # the list grows by each inner function
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        names.update(code.co_names, parameters)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                codes.append(constant)
            elif isinstance(constant, str) and constant.isidentifier():
                names.add(constant)
            elif isinstance(constant, tuple):
                names.update(name for name in constant if isinstance(name, str))
    return names


def _globals_in(code: CodeType) -> set[str]:
    """Return the names of the globals and modules that the code loads. An attribute or a key does not count."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "IMPORT_NAME")}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _globals_in(constant)
    return names


def _closure_of(function: FunctionType) -> list[Any]:
    """Return the values that the function has closed over."""
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            values.append(cell.cell_contents)
    return values


def _values_named_by(function: FunctionType) -> list[Any]:
    """Return the values of the function's closure, its defaults, and the globals and modules that it loads."""
    values = _closure_of(function)
    values.extend(function.__defaults__ or ())
    values.extend((function.__kwdefaults__ or {}).values())
    for name in _globals_in(function.__code__):
        values.append(function.__globals__.get(name))
        # A module that is imported inside the function, by its full name or from the same package.
        values.append(sys.modules.get(name))
        values.append(sys.modules.get(f"{function.__globals__.get('__package__')}.{name}".rstrip(".")))
    return values


def _parts_of(item: Any, names: set[str]) -> list[Any]:
    """Return the parts of a value that code with these names can reach."""
    if isinstance(item, MethodType):
        return [item.__self__, item.__func__]  # the function is taken first, which adds its names
    if isinstance(item, functools.partial):
        return [*item.args, *item.keywords.values(), item.func]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, functools.cached_property):
        return [item.func]
    if type(item) in (list, tuple, set, frozenset, dict):
        parts = item.values() if isinstance(item, dict) else item
        return list(parts) if len(item) <= _LARGEST_REGISTRY else []
    attributes = dict(getattr(item, "__dict__", None) or {})
    if isinstance(item, Runnable):  # a chain, or a tool with bound settings
        return list(attributes.values())
    if not isinstance(item, ModuleType):
        own_class = item if isinstance(item, type) else type(item)
        for kind in own_class.__mro__:
            attributes = {**vars(kind), **attributes}
    if isinstance(item, type):
        names = names | {"__init__"}
    reached = (names | _CALLED_WITHOUT_A_NAME) & attributes.keys()
    parts = [attributes[name] for name in reached]
    return [part.__func__ if isinstance(part, staticmethod | classmethod) else part for part in parts]
