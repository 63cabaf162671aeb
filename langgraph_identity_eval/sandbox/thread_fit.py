"""Checks that today's graph can load the copy of a real thread.

LangGraph itself drops the state that it does not know, and says nothing. A trial would then test an agent that has
lost its past.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel, ValidationError

from .._util.releases import DeltaChannel
from ..readers.agent_server import ServerReader
from ..readers.savers import Reader
from ._compat import OWN_CHANNEL_PREFIX, SENDS_CHANNEL, TRIGGER_PREFIX, Graph

_REMEDY = "Test a version of the graph that has it."


def misfit_of_thread(
    reader: Reader,
    graph: Graph,
    checkpoints: Sequence[CheckpointTuple],
    delta_keys: Collection[str],
    messages_key: str | None,
) -> str | None:
    """Say why the graph would lose part of the thread's state, or return None if it would lose nothing.

    Args:
        reader: The reader that has just read the thread.
        graph: The graph that is to go on from it.
        checkpoints: The root's checkpoint, and then those of its subgraphs.
        delta_keys: The root's state keys that were saved as changes, and not as values.
        messages_key: The state key that holds the conversation. None if there are no messages.
    """
    if reader.unbuilt:
        return "it holds an object whose class is gone, has changed or is not allowed. LangGraph's warning names it."
    root, *subgraphs = checkpoints
    values = root.checkpoint["channel_values"]
    return (
        _misfit_of_keys(graph, values, delta_keys, messages_key)
        or _misfit_of_nodes(reader, graph, values, subgraphs)
        or _misfit_of_schema(graph, values)
    )


def graphs_in(graph: Graph) -> dict[str, Graph]:
    """Return the graph and its local subgraphs, by namespace."""
    graphs = {"": graph}
    for namespace, subgraph in graph.get_subgraphs(recurse=True):
        if isinstance(subgraph, Pregel):
            graphs[namespace] = subgraph
    return graphs


def _misfit_of_keys(
    graph: Graph, values: Mapping[str, Any], delta_keys: Collection[str], messages_key: str | None
) -> str | None:
    """Say which of the thread's state keys the graph has no fitting channel for."""
    if messages_key and messages_key not in graph.channels:
        return f"its messages are under `{messages_key}`, and the graph has no such state key. {_REMEDY}"
    state_keys = [name for name in (*values, *delta_keys) if _is_state_key(name)]
    if state_keys and not any(name in graph.channels for name in state_keys):
        return f"the graph has none of its state keys ({', '.join(state_keys)}). Check that it is this graph's thread."
    for name in delta_keys:
        if name in graph.channels and not isinstance(graph.channels[name], DeltaChannel):
            return f"`{name}` was saved by a DeltaChannel, and the graph has none there. {_REMEDY}"
    return None


def _is_state_key(channel: str) -> bool:
    """Return whether a channel holds the agent's state, and not LangGraph's own bookkeeping."""
    return ":" not in channel and not channel.startswith(OWN_CHANNEL_PREFIX)


def _misfit_of_nodes(
    reader: Reader, graph: Graph, values: Mapping[str, Any], subgraphs: Sequence[CheckpointTuple]
) -> str | None:
    """Say which node holds a part of the state that the graph could not go on from."""
    due_nodes = [name.removeprefix(TRIGGER_PREFIX) for name in values if name.startswith(TRIGGER_PREFIX)]
    due_nodes += [send.node for send in values.get(SENDS_CHANNEL) or ()]
    subgraph_nodes = [_outermost_node_of(saved) for saved in subgraphs]
    for node in due_nodes + subgraph_nodes:
        if node not in graph.nodes:
            return f"part of its state waits in the node {node!r}, and the graph has no such node. {_REMEDY}"
    if not isinstance(reader, ServerReader):
        return None
    is_entrypoint = not isinstance(graph, CompiledStateGraph)
    if is_entrypoint or not graphs_in(graph).keys().isdisjoint(due_nodes):
        return "a server gives out no state of an @entrypoint or a paused subgraph. Name its database, or use --remote."
    return None


def _outermost_node_of(saved: CheckpointTuple) -> str:
    """Return the root's node in which a subgraph runs. A namespace reads `node:task|inner_node:task`."""
    namespace: str = saved.config["configurable"]["checkpoint_ns"]
    outermost = namespace.partition("|")[0]
    return outermost.partition(":")[0]


def _misfit_of_schema(graph: Graph, values: Mapping[str, Any]) -> str | None:
    """Say which value the graph's state schema rejects, where that schema is a Pydantic model."""
    schema = graph.builder.state_schema if isinstance(graph, CompiledStateGraph) else None
    if not isinstance(schema, type) or not issubclass(schema, BaseModel):
        return None
    fields = {name: value for name, value in values.items() if name in schema.model_fields}
    try:
        schema.model_validate(fields)
    except ValidationError as error:
        for problem in error.errors():
            is_missing_key = problem["type"] == "missing" and len(problem["loc"]) <= 1
            if not is_missing_key:  # the input may bring a key that is missing
                path = ".".join(str(part) for part in problem["loc"])
                return f"`{path}` does not fit {schema.__name__} ({problem['type']})."
    return None
