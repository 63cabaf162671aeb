"""Running the graph for a turn: relaying its events, and saying why it broke."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from .._util.errors import InputError, describe, is_providers
from ..schema.transcript import Problem
from ._compat import Graph, stream_in
from .arm import Arm, Call
from .replies import ReplyReader
from .sync_graphs import stream_on_thread
from .timeouts import exit_as_error, is_called_async

_INTERRUPT = "__interrupt__"
_AGENT_NODES = ("__start__", "model", "tools")


@dataclass
class Progress:
    """How far a run got. It is filled in as the run goes, so that a crash keeps what came before."""

    reader: ReplyReader
    output: Any = None
    pauses: list[Any] = field(default_factory=list)
    is_paused: bool = False
    """A breakpoint pauses the graph with no entry in `pauses`."""


def is_watched(outer: RunnableConfig) -> bool:
    """Whether the wrapping graph is streamed with its subgraphs."""
    return stream_in(outer) is not None


async def invoke(
    graph: Graph,
    value: Any,
    config: RunnableConfig,
    context: Any,
    outer: RunnableConfig | None,
    progress: Progress,
    stop: Callable[[], bool] | None = None,
    *,
    call: Call | None = None,
) -> str | None:
    """Run the graph until it ends or pauses. If `stop` says so after a node, end there and return the node's name."""
    reading = _Reading(graph, progress, outer, stop)
    options: dict[str, Any] = {
        "context": context,
        "stream_mode": reading.modes,
        "output_keys": graph.output_channels,
        "subgraphs": reading.shows_subgraphs,
        "durability": "sync" if stop else "exit",
    }
    if call == "sync":
        chunks: Any = graph.stream(value, config, **options)
        await stream_on_thread(chunks, reading.take)
    else:
        is_called_async.set(call == "async")
        chunks = graph.astream(value, config, **options)
        async for chunk in chunks:
            if reading.take(chunk):
                await chunks.aclose()
                break
    if reading.stopped_after is None:
        progress.pauses = list(reading.pauses.values())
    return reading.stopped_after


class _Reading:
    """Reads one run's stream into a Progress, and relays it to whoever watches the wrapping graph."""

    def __init__(
        self, graph: Graph, progress: Progress, outer: RunnableConfig | None, stop: Callable[[], bool] | None
    ) -> None:
        self._progress, self._stop = progress, stop
        self._watcher = stream_in(outer)
        configurable = outer.get("configurable", {}) if outer else {}
        self._prefix = tuple(configurable.get("checkpoint_ns", "").split("|"))
        self.modes = sorted({"values", "updates", *(self._watcher.modes if self._watcher else ())})
        # Streaming subgraphs costs LangGraph a task for each step, whether there are any or not.
        self.shows_subgraphs = self._watcher is not None or _may_speak_in_subgraphs(graph)
        self.pauses: dict[str, Any] = {}
        self.stopped_after: str | None = None
        progress.is_paused = False

    def take(self, chunk: Any) -> bool:
        """Note one chunk. Returns True if the run is to stop here."""
        namespace = chunk[0] if self.shows_subgraphs else ()
        mode, data = chunk[-2:]
        progress = self._progress
        progress.reader.see(namespace, mode, data)
        if self._watcher and mode in self._watcher.modes:
            self._watcher(((*self._prefix, *namespace), mode, data))
        shows_pause = mode in ("values", "updates") and isinstance(data, Mapping) and _INTERRUPT in data
        if shows_pause and mode == "updates":
            progress.is_paused = True
        if namespace:
            return False
        if shows_pause:
            self.pauses |= {pause.id: pause for pause in data[_INTERRUPT]}
            if mode == "values" and len(data) > 1:
                progress.output = {key: part for key, part in data.items() if key != _INTERRUPT}
        elif mode == "values":
            progress.output = data
        elif mode == "updates" and self._stop and self._stop():
            self.stopped_after = str(next(iter(data)))
        return self.stopped_after is not None


def _may_speak_in_subgraphs(graph: Graph) -> bool:
    """Whether a subgraph could talk to the user. Under `create_agent`, one runs only inside a tool or a hook."""
    model_node = graph.nodes.get("model")
    function = getattr(getattr(model_node, "bound", None), "func", None)
    if getattr(function, "__module__", None) != "langchain.agents.factory":
        return True
    return any(name not in _AGENT_NODES and "." not in name for name in graph.nodes)  # a hook's is `Class.hook`


def problem_of(error: BaseException, arm: Arm) -> Problem:
    """Say whose fault an error in a turn is: the agent's, the provider's or ours."""
    if isinstance(error, GraphRecursionError):
        return Problem(kind="step_limit", message=f"The turn did not end within {arm.step_limit} steps (step_limit).")
    if isinstance(error, InputError):
        return Problem(kind="harness", message=describe(error))
    if is_providers(error):
        return Problem(kind="provider", message=describe(error))
    if isinstance(error, SystemExit):
        error = exit_as_error(error)
    return Problem.of_crash(error)
