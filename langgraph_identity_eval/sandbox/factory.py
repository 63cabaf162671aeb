"""From a graph or a factory to a compiled graph."""

import asyncio
import inspect
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from ..schema.errors import InputError
from .memory import Memory

Graph = Pregel[Any, Any, Any, Any]


def is_factory(agent: object) -> bool:
    return callable(agent) and not isinstance(agent, Runnable | StateGraph)


def takes_memory(agent: Any) -> bool:
    return is_factory(agent) and "memory" in inspect.signature(agent).parameters


def as_graph(value: object) -> Graph:
    if isinstance(value, StateGraph):
        return value.compile()
    if isinstance(value, Pregel):
        return value
    if isinstance(value, RunnableBindingBase):
        raise InputError(
            f"The agent is wrapped in a {type(value).__name__}, which hides its memory. Pass the graph itself "
            "(its `.bound`), and give any config as Arm(name, graph, config=...)."
        )
    raise InputError(
        f"The agent is a {type(value).__name__}, not a LangGraph graph. Pass a compiled graph, such as the result of "
        "create_agent(...) or builder.compile(), or a function that returns one."
    )


async def call_factory(
    factory: Any,
    *,
    memory: Memory | None,
    store: BaseStore,
    config: RunnableConfig,
    context: Any,
    exits: AsyncExitStack,
) -> Graph:
    """Call it with a Memory, or as `langgraph.json` factories are called: with a config, a runtime or nothing."""
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        value: Any
        if name == "memory":
            value = memory
        elif "ServerRuntime" in str(parameter.annotation) or "_ExecutionRuntime" in str(parameter.annotation):
            value = _server_runtime(store, context)
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        elif name == "config" or "RunnableConfig" in str(parameter.annotation):
            value = config
        elif parameter.default is not parameter.empty:
            continue
        elif any(given is config for given in (*positional, *named.values())) or memory is not None:
            raise InputError(
                f"The factory needs {name!r}, and is given only `memory`, a config or a ServerRuntime. "
                "Bind its other arguments with functools.partial."
            )
        else:
            value = config
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[name] = value
    made = await asyncio.to_thread(factory, *positional, **named)  # factories read files and open clients
    if inspect.isawaitable(made):
        made = await made
    if isinstance(made, AbstractAsyncContextManager):
        made = await exits.enter_async_context(made)
    elif isinstance(made, AbstractContextManager):
        made = exits.enter_context(made)
    return as_graph(made)


def _server_runtime(store: BaseStore, context: Any) -> object:
    from langgraph_sdk.runtime import _ExecutionRuntime

    return _ExecutionRuntime(access_context="threads.create_run", user=None, store=store, context=context)
