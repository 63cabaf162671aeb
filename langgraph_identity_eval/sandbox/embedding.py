"""What a graph that wraps an agent needs from LangGraph's internals."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._runnable import RunnableCallable

from .._loop import run_sync
from .factory import Graph


def dual_node(work: Callable[[Any, RunnableConfig], Coroutine[Any, Any, Any]], name: str | None = None) -> Any:
    """One async body as a node that both `invoke` and `ainvoke` can run."""

    def blocking(state: Any, config: RunnableConfig) -> Any:
        return run_sync(work(state, config))

    return RunnableCallable(blocking, work, name=name or work.__name__, trace=False)


def show_as_subgraph(outer: Graph, node: str, inner: Graph) -> None:
    """LangGraph finds subgraphs in a node's closure, where ours is not: each trial runs a copy of its own."""
    outer.nodes[node].subgraphs = [inner]


def hide_from_streams(graph: Graph, key: str) -> None:
    graph.stream_channels = [name for name in graph.stream_channels_list if name != key]
