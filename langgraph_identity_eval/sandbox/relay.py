"""Shows the agent's events in the stream of the graph that wraps it, although it runs as a root of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig

from ._compat import Graph, stream_in

_INTERRUPT = "__interrupt__"


@dataclass
class Progress:
    """How far a run got. It is filled in as the run goes, so that a crash keeps what came before."""

    output: Any = None
    pauses: list[Any] = field(default_factory=list)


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
    options: dict[str, Any] = {"stream_mode": modes, "output_keys": graph.output_channels, "subgraphs": bool(stream)}
    chunks: Any = graph.astream(value, config, context=context, durability="sync" if stop else "exit", **options)
    async for chunk in chunks:
        namespace, mode, data = chunk if stream else ((), *chunk)
        if stream and mode in stream.modes:
            stream(((*prefix, *namespace), mode, data))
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
