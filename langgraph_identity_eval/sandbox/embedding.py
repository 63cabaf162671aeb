"""What a graph that wraps an agent needs from LangGraph's internals."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import RunnableConfig

from .._loop import run_sync
from ._compat import RunnableCallable
from ._compat import hide_from_streams as hide_from_streams
from ._compat import show_as_subgraph as show_as_subgraph


def dual_node(work: Callable[[Any, RunnableConfig], Coroutine[Any, Any, Any]], name: str | None = None) -> Any:
    """One async body as a node that both `invoke` and `ainvoke` can run."""

    def blocking(state: Any, config: RunnableConfig) -> Any:
        return run_sync(work(state, config))

    return RunnableCallable(blocking, work, name=name or work.__name__, trace=False)
