"""Running the graph for a turn: relaying its events, and saying why it broke."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from .._util.errors import InputError, describe, is_providers
from ..schema.transcript import Problem
from ._compat import Graph, stream_in
from .arm import Arm
from .replies import ReplyReader

_INTERRUPT = "__interrupt__"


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
) -> str | None:
    """Run the graph until it ends or pauses. If `stop` says so after a node, end there and return the node's name."""
    configurable = outer.get("configurable", {}) if outer else {}
    stream = stream_in(outer)
    prefix = tuple(configurable.get("checkpoint_ns", "").split("|"))
    modes = sorted({"values", "updates", *(stream.modes if stream else ())})
    pauses: dict[str, Any] = {}
    progress.is_paused = False
    options: dict[str, Any] = {"stream_mode": modes, "output_keys": graph.output_channels, "subgraphs": True}
    chunks: Any = graph.astream(value, config, context=context, durability="sync" if stop else "exit", **options)
    async for namespace, mode, data in chunks:
        progress.reader.see(namespace, mode, data)
        if stream and mode in stream.modes:
            stream(((*prefix, *namespace), mode, data))
        progress.is_paused |= mode == "updates" and isinstance(data, Mapping) and _INTERRUPT in data
        if namespace:
            continue
        if mode in ("values", "updates") and isinstance(data, Mapping) and _INTERRUPT in data:
            pauses |= {pause.id: pause for pause in data[_INTERRUPT]}
            if mode == "values" and len(data) > 1:
                progress.output = {key: part for key, part in data.items() if key != _INTERRUPT}
        elif mode == "values":
            progress.output = data
        elif mode == "updates" and stop and stop():
            await chunks.aclose()
            return str(next(iter(data)))
    progress.pauses = list(pauses.values())
    return None


def problem_of(error: BaseException, arm: Arm) -> Problem:
    if isinstance(error, GraphRecursionError):
        return Problem(kind="step_limit", message=f"The turn did not end within {arm.step_limit} steps (step_limit).")
    if isinstance(error, InputError):
        return Problem(kind="harness", message=describe(error))
    if is_providers(error):
        return Problem(kind="provider", message=describe(error))
    return Problem.of_crash(error)
