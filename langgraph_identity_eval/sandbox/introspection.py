"""Finds what a graph's nodes refer to: tools, models, prompts, and any real Store, saver or folder.

It follows references between objects, and runs none of the agent's code. `PreparedAgent` uses the result to refuse an
agent that cannot be isolated, and tools.py to ask which tools may run.
"""

import asyncio
import dis
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from queue import Queue, SimpleQueue
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.fallbacks import RunnableWithFallbacks
from langchain_core.tools import BaseTool, Tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore

from ._compat import reflector_of, require, store_of_manager
from .provider_tools import names_of, servers_of

STORE_KEEPERS = {"MemoryStoreManager": "langmem.knowledge.extraction", "LocalReflectionExecutor": "langmem.reflection"}
"""Classes, with their modules, whose Store is replaced by the trial's."""
MAILBOXES = (Queue, SimpleQueue, asyncio.Queue, deque)
"""Through these, a job can reach a thread or a task with no trace of its trial."""


class Opaque:
    """A guard of ours that an agent's function refers to. What it refers to in turn is no part of the agent."""


_LEAVES = (str, bytes, int, float, bool, type(None), ModuleType, CodeType, BaseCallbackHandler, Opaque)
"""A walk does not look inside objects of these types."""
_RUNS_A_TOOL = frozenset({"invoke", "ainvoke", "run", "arun", "batch", "abatch", "func", "coroutine"})
_LIBRARIES = sys.stdlib_module_names | {
    "langchain",
    "langchain_core",
    "langgraph",
    "langgraph_sdk",
    "langsmith",
    "langmem",
    "deepagents",
    "trustcall",
    "pydantic",
    "pydantic_core",
    "typing_extensions",
    "openai",
    "anthropic",
    "google",
    "httpx",
    "numpy",
    "pytest",
    "_pytest",
}
"""The packages whose globals and classes are no part of an agent."""
_NEVER_ENTERED = {
    "logging",
    "asyncio",
    "_asyncio",
    "threading",
    "queue",
    "concurrent",
    "_contextvars",
    "httpx",
    "pydantic_core",
}
"""The packages whose objects are not looked into either. Many of them lead to everything in the process."""


@dataclass
class Introspection:
    """What a graph refers to, as found by following closures, attributes and the globals that the user's code names."""

    tools: dict[str, BaseTool] = field(default_factory=dict)
    captured: list[tuple[str, object]] = field(default_factory=list)
    """Stores, savers and remote graphs that swapping the graph's own would not replace, each with its node."""
    kept_stores: list[tuple[str, object]] = field(default_factory=list)
    """What each of its `STORE_KEEPERS` holds, with the node."""
    prompts: list[str] = field(default_factory=list)
    """The text of the system messages that it holds."""
    models: list[BaseLanguageModel[Any]] = field(default_factory=list)
    folders: set[Path] = field(default_factory=set)
    """The roots of its deepagents backends."""
    mailboxes: list[object] = field(default_factory=list)
    """The queues that it holds."""
    all_tools: list[BaseTool] = field(default_factory=list)
    """Unlike `tools`, with each of several tools that have one name."""
    nodes: set[str] = field(default_factory=set)
    """The names of its nodes, also of those in subgraphs."""
    reads_artifacts: bool = False
    """One of the user's functions names a message's `artifact`."""
    provider_servers: frozenset[str] = frozenset()
    """The MCP servers among `provider_tools`."""
    provider_tools: frozenset[str] = frozenset()
    """Those of `tools` that the model's provider runs. An MCP server among them may have tools of any name."""
    unsaved_graphs: list[Pregel[Any, Any, Any, Any]] = field(default_factory=list)
    """The graphs inside it that were compiled with `checkpointer=False`."""
    directly_called: frozenset[str] = frozenset()
    """Those of `tools` that neither a provider runs, nor a ToolNode that is a step of a graph. Only its code does."""
    invoked_by_name: set[str] = field(default_factory=set)
    """Those of `tools` that its own code calls as in `refund.invoke(...)`, whether or not a model has them too."""
    plain_functions: frozenset[str] = frozenset()
    """Those of `tools` that are bound to a model as bare functions, for the agent's own code to call."""


def introspect(graph: Pregel[Any, Any, Any, Any], **given: object) -> Introspection:
    """Return what the graph refers to, and what the objects do that it is `given` on each turn.

    There is no limit at which the walk gives up.
    """
    walk = _Walk()
    seen: dict[int, object] = {id(graph): graph}  # holding each object keeps its id from being used again
    walk.note_steps(graph)
    waiting: deque[tuple[str, Any]] = deque([*given.items(), *_parts(graph)])
    while waiting:
        node, item = waiting.popleft()
        walk.found.nodes.add(node.rpartition("/")[2])
        if issubclass(type(item), _LEAVES) or id(item) in seen:
            continue
        seen[id(item)] = item
        for part in walk.visit(node, item):
            waiting.append((node, part))
    return walk.finish()


class _Walk:
    """Notes what each object is. It asks for `type(item)`, since `isinstance` would run a lazy proxy's code."""

    def __init__(self) -> None:
        self.found = Introspection()
        self._of_provider: set[str] = set()
        """The names of the tools that a provider runs."""
        self._offered: set[str] = set()
        """The names of what is bound to a model as a tool."""
        self._in_steps: set[str] = set()
        """The names of the tools in a ToolNode that is a step of a graph, whose messages the graph saves."""
        self._functions: dict[str, FunctionType] = {}
        """The user's own functions, by name."""

    def note_steps(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        """Note the tools of each ToolNode that is a step of this graph."""
        for _, step in _parts(graph):
            self._in_steps.update(_tools_of_tool_node(step))

    def visit(self, node: str, item: Any) -> Iterable[Any]:
        """Note one object of this node, and return those of its parts that are to be visited too."""
        found = self.found
        kind = type(item)
        if issubclass(kind, BaseStore | BaseCheckpointSaver | RemoteGraph):
            found.captured.append((node, item))
            return []
        if STORE_KEEPERS.get(kind.__name__) == kind.__module__:
            found.kept_stores.append((node, store_of_manager(item)))
            return [reflector_of(item)]
        if issubclass(kind, Pregel):  # called from inside a node, where it can use a saver and Store of its own
            if item.checkpointer is False:
                found.unsaved_graphs.append(item)
            self.note_steps(item)
            parts = [part for _, part in _parts(item)]
            return [item.checkpointer, item.store, *parts]
        if issubclass(kind, BaseLanguageModel):
            found.models.append(item)
            return [vars(item).get(name) for name in ("mcp_servers", "model_kwargs", "extra_body")]
        if issubclass(kind, type) and issubclass(item, BaseLanguageModel):
            return []  # its methods bind tools, and are none
        if issubclass(kind, SystemMessage):
            found.prompts.append(str(item.text))
            return []
        self._note(item)
        return filter(_may_matter, _referents(item))

    def _note(self, item: Any) -> None:
        """Note what kind of object this is, for one whose parts are all to be visited."""
        found = self.found
        kind = type(item)
        if issubclass(kind, BaseTool):
            found.tools.setdefault(item.name, item)
            found.all_tools.append(item)
        elif issubclass(kind, MAILBOXES):
            found.mailboxes.append(item)
        elif kind is dict:
            self._of_provider.update(names_of(item))
            found.provider_servers |= frozenset(servers_of(item))
        elif issubclass(kind, RunnableBindingBase):
            self._offered.update(_tools_of_binding(item))
        elif kind is FunctionType:
            self._note_function(item)
        elif any(base.__name__ == "FilesystemBackend" for base in kind.__mro__):
            found.folders.add(require(item, "cwd").cwd)

    def _note_function(self, function: FunctionType) -> None:
        """Note one of the user's functions, or the system prompt that a function of `create_agent` holds."""
        if not is_library(function.__module__):
            self._functions[function.__name__] = function
            self._offered.update(_bound_in(function))
            self.found.invoked_by_name.update(_invoked_in(function))
            self.found.reads_artifacts |= _names_artifact(function.__code__)
        elif function.__module__ == "langchain.agents.factory":  # LangChain 1.0 holds the prompt as a plain string
            prompt = _closure_value(function, "system_prompt")
            if isinstance(prompt, str) and prompt not in self.found.prompts:
                self.found.prompts.append(prompt)

    def finish(self) -> Introspection:
        """Add the tools that are no BaseTool, and work out who calls each."""
        found = self.found
        found.provider_tools = frozenset(self._of_provider - found.tools.keys())
        offered_functions = self._offered & self._functions.keys()
        found.plain_functions = frozenset(offered_functions - found.tools.keys())
        for name in sorted(found.provider_tools | found.plain_functions):
            function = self._functions[name] if name in found.plain_functions else None
            found.tools[name] = Tool(name, function, "")
            found.all_tools.append(found.tools[name])
        found.directly_called = frozenset(found.tools.keys() - self._in_steps - self._of_provider)
        return found


def reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """Yield these values and all that they refer to, by the same paths as `introspect` follows."""
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if issubclass(type(item), _LEAVES) or id(item) in seen:
            continue
        seen[id(item)] = item
        yield item
        if not holds_agent_parts([item]):
            waiting.extend(part for part in _referents(item) if _may_matter(part))


def holds_agent_parts(items: Iterable[Any]) -> bool:
    """Whether one of these is a tool, a graph, a model or a memory, whose use a check could be about."""
    parts = (BaseTool, Pregel, BaseLanguageModel, BaseStore, BaseCheckpointSaver)
    return any(issubclass(type(item), parts) or _is_guarded_function(item) for item in items)


def _is_guarded_function(item: Any) -> bool:
    """Whether it is a plain function that is guarded as a tool. The guard hides among its keyword defaults."""
    defaults = item.__kwdefaults__ if type(item) is FunctionType else None
    return any(isinstance(value, Opaque) for value in (defaults or {}).values())


def is_library(module: object) -> bool:
    """Whether the module is part of Python, or of a library that agents are built with."""
    return _package(module) in _LIBRARIES


def _tools_of_tool_node(item: Any) -> list[str]:
    """Return the names of a ToolNode's tools, also from under its retries and fallbacks. Anything else has none."""
    kind = type(item)
    if issubclass(kind, RunnableBindingBase):
        return _tools_of_tool_node(item.bound)
    if issubclass(kind, RunnableWithFallbacks):
        return _tools_of_tool_node(item.runnable)
    if issubclass(kind, ToolNode):
        return list(item.tools_by_name)
    return []


def _tools_of_binding(binding: Any) -> Iterator[str]:
    """Yield the name of each tool that `bind_tools` has put into a binding."""
    for spec in binding.kwargs.get("tools") or ():
        if type(spec) is dict:
            definition = spec.get("function", spec)  # OpenAI's form has this wrapper
            yield str(definition.get("name"))


def _closure_value(function: FunctionType, name: str) -> Any:
    """Return the value of this variable in the function's closure, or None if it has no such variable."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return cells[name].cell_contents if name in cells else None


def _inner_codes(code: CodeType) -> list[CodeType]:
    """Return the code of the functions and comprehensions that stand directly inside this code."""
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _names_artifact(code: CodeType) -> bool:
    """Whether the code names `artifact`, as an attribute or as a key."""
    if "artifact" in code.co_names or "artifact" in code.co_consts:
        return True
    return any(map(_names_artifact, _inner_codes(code)))


def _may_matter(item: Any) -> bool:
    """Whether the object could lead to a part of the agent, or be the dict that describes a provider's tool.

    The garbage collector does not track plain data, which is most of any large global.
    """
    return gc.is_tracked(item) or (type(item) is dict and "type" in item)


def _bound_in(function: FunctionType) -> list[str]:
    """Return the names in the function's `bind_tools(...)`, and those of the functions in a global list among them."""
    if "bind_tools" not in function.__code__.co_names:
        return []
    names = _arguments_of_bind_tools(function)
    listed_names = []
    for name in names:
        value: Any = function.__globals__.get(name)
        if type(value) in (list, tuple):
            listed_names += [item.__name__ for item in value if type(item) is FunctionType]
    return names + listed_names


def _invoked_in(function: FunctionType) -> Iterator[str]:
    """Yield the name of each tool that the function runs through a global or a variable of its closure."""
    codes = [function.__code__]
    for code in codes:  # the list grows by each inner function
        codes += _inner_codes(code)
        if _RUNS_A_TOOL.isdisjoint(code.co_names):
            continue
        for load, attribute in pairwise(dis.get_instructions(code)):
            if attribute.opname not in ("LOAD_ATTR", "LOAD_METHOD") or attribute.argval not in _RUNS_A_TOOL:
                continue
            value: Any = None
            if load.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(load.argval)
            elif load.opname == "LOAD_DEREF":
                with suppress(ValueError):  # not yet assigned
                    value = _closure_value(function, load.argval)
            if issubclass(type(value), BaseTool):
                yield value.name
            yield from _tools_of_tool_node(value)


def _arguments_of_bind_tools(function: FunctionType) -> list[str]:
    """Return the names that the function's bytecode loads between `bind_tools` and the next call."""
    instructions = dis.get_instructions(function)
    for instruction in instructions:
        if instruction.argval == "bind_tools":
            break
    names = []
    for instruction in instructions:  # goes on from there
        if "CALL" in instruction.opname:
            break
        # A function that is called there makes a tool, and is none.
        is_called = "NULL" in instruction.argrepr or instruction.opname == "LOAD_METHOD"
        if not is_called:
            names.append(str(instruction.argval))
    return names


def _parts(graph: Pregel[Any, Any, Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the objects from which a walk of this graph starts, each with the path of its node."""
    yield "config", (graph.config or {}).get("configurable")
    for name, node in graph.nodes.items():
        yield name, node.writers  # routers live here
        if isinstance(node.bound, Pregel):  # a graph added as a node always uses its parent's saver and Store
            for inner_name, part in _parts(node.bound):
                yield f"{name}/{inner_name}", part
        else:
            yield name, node.bound


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _referents(item: Any) -> list[Any]:
    """Return the objects to which this one refers, without those that lead only into a library."""
    kind = type(item)
    if kind is FunctionType:
        global_values = named_globals(item.__code__, item.__globals__)
        return [item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__, *global_values]
    if kind is MethodType:
        return [item.__self__, item.__func__]
    if issubclass(kind, type):
        if is_library(item.__module__):
            return []
        return [*vars(item).values(), *item.__bases__]
    if _package(kind.__module__) in _NEVER_ENTERED or kind.__name__ in ("frame", "StateGraph"):
        return []
    return [kind, *gc.get_referents(item)]


def named_globals(entry: CodeType, namespace: Mapping[str, Any]) -> list[Any]:
    """Return the globals that the user's code names, also as attributes of the user's other modules."""
    if is_library(namespace.get("__name__")):
        return []
    codes = [entry]
    global_names: set[str] = set()
    all_names: set[str] = set()
    for code in codes:  # the list grows by each inner function
        codes += _inner_codes(code)
        global_names.update(op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
        all_names.update(code.co_names)

    values = [namespace[name] for name in global_names if name in namespace]
    values += [sys.modules[name] for name in all_names if name in sys.modules]  # imported inside the function
    entered_modules: set[str] = set()
    for value in values:  # the list grows by `memory.store`, where `memory` is one of the user's modules
        is_users_module = type(value) is ModuleType and not is_library(value.__name__)
        if is_users_module and value.__name__ not in entered_modules:
            entered_modules.add(value.__name__)
            attributes = vars(value)
            values += [attributes[name] for name in all_names if name in attributes]
    return values
