"""Running the graph for a turn: relaying its events, answering its interrupts, and saying why it broke."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from .._util.errors import InputError, describe, is_providers
from ..schema.transcript import Interrupt, Problem, Turn, plain
from ._compat import Graph, stream_in
from .arm import Arm, messages_in
from .replies import ReplyReader

_INTERRUPT = "__interrupt__"
FINISHED = object()


@dataclass
class Progress:
    """How far a run got. It is filled in as the run goes, so that a crash keeps what came before."""

    reader: ReplyReader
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
    options: dict[str, Any] = {"stream_mode": modes, "output_keys": graph.output_channels, "subgraphs": True}
    chunks: Any = graph.astream(value, config, context=context, durability="sync" if stop else "exit", **options)
    async for namespace, mode, data in chunks:
        progress.reader.see(namespace, mode, data)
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


async def next_input(graph: Graph, config: RunnableConfig, pauses: list[Any], turn: Turn, answer: "Answer") -> Any:
    """Record each pause in the turn, and return the input that resumes the graph, or FINISHED."""
    if pauses:
        turn.interrupts += [Interrupt(value=plain(pause.value), decision=answer.decision) for pause in pauses]
        return Command(resume={pause.id: answer.to(pause.value) for pause in pauses})
    if not (graph.interrupt_before_nodes or graph.interrupt_after_nodes):
        return FINISHED
    state = await graph.aget_state(config)
    if not state.next:
        return FINISHED
    turn.interrupts.append(Interrupt(value={"before": list(state.next)}, decision=answer.decision))
    if answer.decision != "rejected":
        return None
    last = (messages_in(state.values) or [None])[-1]
    if not isinstance(last, AIMessage) or not last.tool_calls:
        return FINISHED
    # Providers refuse a history in which a tool call has no result.
    results = [ToolMessage("The user rejected this.", tool_call_id=c["id"], status="error") for c in last.tool_calls]
    await graph.aupdate_state(config, {"messages": results}, as_node=state.next[0])
    return None


@dataclass(frozen=True)
class Answer:
    """How a step answers interrupts."""

    approve: bool = False
    resume: Any = None

    @property
    def decision(self) -> Literal["rejected", "approved", "answered"]:
        return "answered" if self.resume is not None else "approved" if self.approve else "rejected"

    def to(self, request: Any) -> Any:
        if self.resume is not None:
            return self.resume
        if isinstance(request, Mapping) and "action_requests" in request:  # HumanInTheLoopMiddleware
            return {
                "decisions": [{"type": "approve" if self.approve else "reject"} for _ in request["action_requests"]]
            }
        if isinstance(request, list) and all(isinstance(one, Mapping) and "action_request" in one for one in request):
            return [{"type": "accept" if self.approve else "ignore", "args": None} for _ in request]  # Agent Inbox
        return self.approve  # not "no", which is true in Python


def problem_of(error: BaseException, arm: Arm) -> Problem:
    if isinstance(error, GraphRecursionError):
        return Problem(kind="step_limit", message=f"The turn did not end within {arm.step_limit} steps (step_limit).")
    if isinstance(error, InputError):
        return Problem(kind="harness", message=describe(error))
    if is_providers(error):
        return Problem(kind="provider", message=describe(error))
    return Problem.of_crash(error)
