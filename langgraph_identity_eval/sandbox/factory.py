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
from ._compat import Graph as Graph
from ._compat import server_runtime
from .memory import Memory
from .scope import Scope
from .timeouts import contained, ends_in_time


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


async def _call(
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
            value = server_runtime(store, context)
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


async def build(
    factory: Any,
    scope: Scope,
    *,
    memory: Memory | None,
    config: RunnableConfig,
    context: Any,
    seconds: float,
    exits: AsyncExitStack,
) -> Graph:
    """Call a factory under the guards. One task opens and closes what it holds, as an MCP session demands."""
    made: asyncio.Future[Graph] = scope.loop.create_future()
    released = asyncio.Event()

    async def hold() -> None:
        async with AsyncExitStack() as held:
            made.set_result(
                await _call(factory, memory=memory, store=scope.store, config=config, context=context, exits=held)
            )
            await released.wait()

    async def release() -> None:
        released.set()
        if await ends_in_time(scope, holder, seconds) and not holder.cancelled():
            holder.result()
        holder.cancel()

    holder = scope.start(contained(scope, hold()))
    holder.add_done_callback(lambda _: made.cancel())
    try:
        if not await ends_in_time(scope, made, seconds):
            raise TimeoutError(f"The factory gave no agent within {seconds:g} s (turn_timeout).")
        if scope.refusal:
            raise InputError(scope.refusal)
        if made.cancelled():
            raise holder.exception() or InputError("The factory gave no agent.")
    except BaseException:
        holder.cancel()
        raise
    scope.background.clear()  # what a factory starts lasts as long as the agent
    exits.push_async_callback(release)
    return made.result()
