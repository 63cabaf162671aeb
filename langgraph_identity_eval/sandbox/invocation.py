"""Runs the graph once within a turn, reads its stream, and says whose fault it is when the run breaks.

`Sandbox.play` calls `invoke` with the user's message, and again after each pause that interrupts.py answers.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.errors import GraphRecursionError

from .._util.errors import InputError, describe, is_providers
from ..schema.transcript import Problem
from ._compat import INTERRUPT, Graph, stream_in
from .arm import Arm, Call
from .replies import ReplyReader
from .sync_graphs import stream_on_thread
from .timeouts import exit_as_error, is_called_async

_AGENT_NODES = (START, "model", "tools")
"""The nodes of a graph from `create_agent`, apart from those of its middleware."""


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
    """Run the graph until it ends or pauses, and record in `progress` what it does.

    `value` is the graph's input. `outer` is the config of the graph that wraps the evaluation, if there is one.
    `stop` is asked after each node. If it says yes, the run ends there, and the node's name is returned.
    """
    reading = _StreamReading(graph, progress, outer, stop)
    options: dict[str, Any] = {
        "context": context,
        "stream_mode": reading.modes,
        "output_keys": graph.output_channels,
        "subgraphs": reading.shows_subgraphs,
        "durability": "sync" if stop else "exit",  # a run that is stopped needs each step saved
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


class _StreamReading:
    """Reads one run's stream into a Progress, and relays it to whoever watches the wrapping graph."""

    def __init__(
        self, graph: Graph, progress: Progress, outer: RunnableConfig | None, stop: Callable[[], bool] | None
    ) -> None:
        self._progress = progress
        self._stop = stop
        self._watcher = stream_in(outer)
        configurable = outer.get("configurable", {}) if outer else {}
        self._outer_namespace = tuple(configurable.get("checkpoint_ns", "").split("|"))
        watched_modes = self._watcher.modes if self._watcher else ()
        self.modes = sorted({"values", "updates", *watched_modes})
        # Streaming subgraphs costs LangGraph a task for each step, whether there are any or not.
        self.shows_subgraphs = self._watcher is not None or _may_speak_in_subgraphs(graph)
        self.pauses: dict[str, Any] = {}
        """The run's interrupts by id, since both stream modes show each."""
        self.stopped_after: str | None = None
        progress.is_paused = False

    def take(self, chunk: Any) -> bool:
        """Note one chunk of the stream, and return True if the run is to stop here."""
        namespace = chunk[0] if self.shows_subgraphs else ()
        mode, data = chunk[-2:]
        progress = self._progress
        progress.reader.see(namespace, mode, data)
        if self._watcher and mode in self._watcher.modes:
            full_namespace = (*self._outer_namespace, *namespace)
            self._watcher((full_namespace, mode, data))

        shows_pause = mode in ("values", "updates") and isinstance(data, Mapping) and INTERRUPT in data
        if shows_pause and mode == "updates":
            progress.is_paused = True
        if namespace:  # the rest is about the root graph alone
            return False
        if shows_pause:
            self._note_pause(mode, data)
        elif mode == "values":
            progress.output = data
        elif mode == "updates" and self._stop and self._stop():
            node = next(iter(data))
            self.stopped_after = str(node)
        return self.stopped_after is not None

    def _note_pause(self, mode: str, data: Mapping[str, Any]) -> None:
        """Keep a chunk's interrupts, and the state that comes with them, if any does."""
        for pause in data[INTERRUPT]:
            self.pauses[pause.id] = pause
        if mode == "values" and len(data) > 1:
            self._progress.output = {key: part for key, part in data.items() if key != INTERRUPT}


def _may_speak_in_subgraphs(graph: Graph) -> bool:
    """Whether a subgraph could talk to the user. Under `create_agent`, one runs only inside a tool or a hook."""
    model_node = graph.nodes.get("model")
    runnable = getattr(model_node, "bound", None)
    function = getattr(runnable, "func", None)
    is_from_create_agent = getattr(function, "__module__", None) == "langchain.agents.factory"
    if not is_from_create_agent:
        return True
    for name in graph.nodes:
        is_hook = "." in name  # a middleware's node is named `Class.hook`
        if not is_hook and name not in _AGENT_NODES:
            return True
    return False


def problem_of(error: BaseException, arm: Arm) -> Problem:
    """Return a turn's error as a Problem, whose kind says whose fault it is: the agent's, the provider's or ours."""
    if isinstance(error, GraphRecursionError):
        return Problem(kind="step_limit", message=f"The turn did not end within {arm.step_limit} steps (step_limit).")
    if isinstance(error, InputError):
        return Problem(kind="harness", message=describe(error))
    if is_providers(error):
        return Problem(kind="provider", message=describe(error))
    if isinstance(error, SystemExit):
        error = exit_as_error(error)
    return Problem.of_crash(error)
