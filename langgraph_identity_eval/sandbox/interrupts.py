"""Answering a paused graph: approvals, breakpoints, and pauses that wait for the user's next message."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from .._util.errors import InputError, opening_of
from ..schema.transcript import Interrupt, Problem, Turn, plain
from ._compat import Graph
from .arm import messages_in
from .interrupt_sites import Site

FINISHED = object()
_REJECTED = "The user rejected this."
_NO_WAY = object()

Waiting = Mapping[str, Callable[[str], Any]]
"""By the id of a pause, what makes its resume value from the user's next message."""


@dataclass(frozen=True)
class Answer:
    """How a step answers interrupts."""

    approve: bool = False
    resume: Any = None

    @property
    def decision(self) -> Literal["rejected", "approved", "answered"]:
        """What the transcript says was done with a pause."""
        return "answered" if self.resume is not None else "approved" if self.approve else "rejected"

    def to(self, pause: Any) -> Any:
        """Make the value with which to resume this pause."""
        request = pause.value
        if self.resume is not None:
            return self.resume
        if actions := _reviewed_actions(pause):
            decisions = [self._decide(action, allowed) for action, allowed in actions]
            return _NO_WAY if None in decisions else _as_asked(pause, decisions)
        if _is_elicitation(request):
            return {"responses": {one["key"]: self._to_elicitation(one) for one in request["requests"]}}
        if isinstance(request, list) and all(isinstance(one, Mapping) and "action_request" in one for one in request):
            return [{"type": "accept" if self.approve else "ignore", "args": None} for _ in request]  # Agent Inbox
        return self.approve  # not "no", which is true in Python

    def _to_elicitation(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Decline an MCP server's question, or accept it. Of a form, only defaults and a lone tick box are filled."""
        if not self.approve:
            return {"action": "decline"}
        if request.get("mode") != "form":
            return {"action": "accept"}
        schema = request.get("requested_schema") or {}
        fields = schema.get("properties") or {}
        content = {name: one["default"] for name, one in fields.items() if "default" in one}
        if [one.get("type") for one in fields.values()] == ["boolean"]:
            content = dict.fromkeys(fields, True)
        if missing := [name for name in schema.get("required", ()) if name not in content]:
            answer = {"action": "accept", "content": dict.fromkeys(missing, "VALUE")}
            raise InputError(
                f"An MCP server asks for {', '.join(missing)}, which `approve` cannot supply. Give the step "
                f"`resume: {json.dumps({'responses': {request['key']: answer}})}`."
            )
        return {"action": "accept", "content": content}

    def _decide(self, action: Mapping[str, Any], allowed: set[str]) -> dict[str, Any] | None:
        """The first decision that says the same, and that the tool allows."""
        unchanged = {"name": action.get("name"), "args": action.get("args")}
        choices: list[dict[str, Any]] = [{"type": "reject"}, {"type": "respond", "message": _REJECTED}]
        if self.approve:
            choices = [{"type": "approve"}, {"type": "edit", "edited_action": unchanged}]
            choices.append({"type": "respond", "message": "Yes."})
        return next((choice for choice in choices if not allowed or choice["type"] in allowed), None)


def _is_elicitation(request: object) -> bool:
    """Whether `langchain.mcp` has paused for an MCP server's question."""
    return isinstance(request, Mapping) and request.get("type") == "mcp_elicitation"


def _reviewed_actions(pause: Any) -> list[tuple[Mapping[str, Any], set[str]]]:
    """The calls that a HumanInTheLoopMiddleware asks about, each with the decisions that it allows, if it says."""
    request = pause.value if isinstance(pause.value, Mapping) else {}
    if request.get("type") == "tool_approval":
        return [(request, set(_decision_types(getattr(pause, "response_schema", None))))]
    allowed = {one.get("action_name"): one.get("allowed_decisions", ()) for one in request.get("review_configs", ())}
    return [(action, set(allowed.get(action.get("name"), ()))) for action in request.get("action_requests", ())]


def _decision_types(schema: Any) -> Iterator[str]:
    for one in (schema, *schema.get("$defs", {}).values()) if isinstance(schema, Mapping) else ():
        if kind := one.get("properties", {}).get("type", {}).get("const"):
            yield kind


def _as_asked(pause: Any, decisions: list[Any]) -> Any:
    return {"decisions": decisions} if "action_requests" in pause.value else decisions[0]


@dataclass
class Resumer:
    """Answers the pauses of one turn, and records them in it."""

    graph: Graph
    config: RunnableConfig
    turn: Turn
    answer: Answer
    sites: Mapping[str, Site]
    waiting: Waiting = field(default_factory=dict)
    """The pauses in which the turn ended."""
    _asked: list[Any] = field(default_factory=list)
    _guessed: list[Any] = field(default_factory=list)

    async def with_message(self, waiting: Waiting) -> Command[Any] | None:
        """The input that gives the turn's message to the pauses of the last turn. None if a fault has removed them."""
        state = await self.graph.aget_state(self.config)
        values = {name: make(self.turn.say) for name, make in waiting.items()}
        if any(pause.id in values for pause in state.interrupts):
            return Command(resume=values)
        # In an edited checkpoint, the paused node starts again, and its pause has a new id.
        return Command(resume=next(iter(values.values()))) if state.next else None

    async def next_input(self, pauses: list[Any], *, is_paused: bool, is_unheard: bool) -> Any:
        """The input that resumes the graph, or FINISHED. `is_unheard`: it paused before it took up the message."""
        if not pauses:
            return await self._at_breakpoint() if is_paused else FINISHED
        is_scripted = self.answer.resume is not None and not self.turn.interrupts
        waiting = {pause.id: make for pause in pauses if not is_scripted and (make := self._takes_message(pause))}
        approvals = [pause for pause in pauses if pause.id not in waiting]
        decision = self.answer.decision if approvals else "answered"
        is_unheard = is_unheard and not self.turn.interrupts and not any(map(self._is_question, pauses))
        self.turn.interrupts += [Interrupt(value=plain(one.value), decision=decision) for one in approvals or pauses]
        if not approvals and is_unheard:
            return Command(resume={name: make(self.turn.say) for name, make in waiting.items()})
        if not approvals:
            self.waiting, self._asked = waiting, pauses
            return FINISHED
        values = {pause.id: self.answer.to(pause) for pause in approvals}
        if any(value is _NO_WAY for value in values.values()):
            return await self._reject_calls(await self._innermost_state())
        self._guessed += [
            pause.value
            for pause in approvals
            if decision != "answered" and isinstance(values[pause.id], bool) and self._site(pause).takes != "yes or no"
        ]
        return Command(resume=values)

    def question(self, *, has_replied: bool) -> str:
        """What the pauses show the user. A chat loop's own prompt, such as "Your turn.", is no part of a reply."""
        if not self._asked:
            return ""
        shown = [pause for pause in self._asked if self._is_question(pause) or not has_replied]
        values = [[action.get("args") for action, _ in _reviewed_actions(pause)] or pause.value for pause in shown]
        return "\n".join(_texts(plain(values)))

    def excuse(self, problem: Problem) -> Problem:
        """A turn that broke on an answer whose form we guessed says nothing about the agent."""
        if not self._guessed or problem.kind not in ("crash", "step_limit"):
            return problem
        return Problem(
            kind="harness",
            message=f"The graph's interrupt({opening_of(self._guessed[0])}) was taken for an approval and answered "
            f"{self.answer.approve}, and then the turn broke. Give the step the value that it takes, as `resume:`. "
            + problem.message,
        )

    def _site(self, pause: Any) -> Site:
        return self.sites.get(pause.id, Site())

    def _is_question(self, pause: Any) -> bool:
        return self._site(pause).takes != "message"

    def _takes_message(self, pause: Any) -> Callable[[str], Any] | None:
        if actions := _reviewed_actions(pause):
            if any(allowed != {"respond"} for _, allowed in actions):
                return None
            return lambda text: _as_asked(pause, [{"type": "respond", "message": text} for _ in actions])
        if _is_elicitation(pause.value):
            return None
        site = self._site(pause)
        return site.value_of if site.takes in ("message", "text") else None

    async def _innermost_state(self) -> StateSnapshot:
        state = await self.graph.aget_state(self.config, subgraphs=True)
        while inner := [one.state for one in state.tasks if isinstance(one.state, StateSnapshot) and one.state.next]:
            state = inner[0]
        return state

    async def _at_breakpoint(self) -> Any:
        state = await self._innermost_state()
        if not state.next:
            return FINISHED
        self.turn.interrupts.append(Interrupt(value={"before": list(state.next)}, decision=self.answer.decision))
        return await self._reject_calls(state) if self.answer.decision == "rejected" else None

    async def _reject_calls(self, state: StateSnapshot) -> Any:
        """Answer the pending calls in the tools' place. Providers refuse a history in which one has no result."""
        messages = messages_in(state.values) or []
        done = list(itertools.takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages)))
        answered = {message.tool_call_id for message in done}
        last = messages[-len(done) - 1] if len(messages) > len(done) else None
        calls = [call for call in last.tool_calls if call["id"] not in answered] if isinstance(last, AIMessage) else []
        if not calls:
            return FINISHED
        results = [ToolMessage(_REJECTED, tool_call_id=call["id"], status="error") for call in calls]
        await self.graph.aupdate_state(state.config, {"messages": results}, as_node=state.next[0])
        return None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
