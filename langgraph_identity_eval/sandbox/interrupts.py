"""Answering an agent that stops to ask for approval."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from ..schema.transcript import Interrupt, Turn, plain
from .factory import Graph
from .shapes import messages_in

FINISHED = object()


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
