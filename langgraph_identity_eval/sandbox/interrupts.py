"""Answers a paused graph: approvals, breakpoints, and pauses that wait for the user's next message.

`Sandbox.play` makes a `Resumer` for each turn, and asks it for the next input whenever a run of the graph ends. An
`Answer` is what the scenario's step says to do with a pause. interrupt_sites.py tells which kind of value a plain
`interrupt()` takes.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from .._util.errors import InputError, opening_of
from ..schema.transcript import Interrupt, Problem, Turn, plain
from ._compat import Graph
from .graph_output import messages_in
from .interrupt_sites import Site

FINISHED = object()
"""Returned in the place of an input when the turn is over. None cannot say so, since it resumes a graph."""
_REJECTED = "The user rejected this."
_NO_ALLOWED_DECISION = object()
"""Returned in the place of a resume value when a tool allows no decision that says what the step says."""

_Decision = Literal["rejected", "approved", "answered"]
Waiting = Mapping[str, Callable[[str], Any]]
"""By the id of a pause, what makes its resume value from the user's next message."""


@dataclass(frozen=True)
class Answer:
    """How a step answers interrupts: with its own `resume` value if it has one, and otherwise with a yes or a no."""

    approve: bool = False
    resume: Any = None

    @property
    def decision(self) -> _Decision:
        """What the transcript says was done with a pause."""
        if self.resume is not None:
            return "answered"
        return "approved" if self.approve else "rejected"

    def to(self, pause: Any) -> Any:
        """Return the value with which to resume this pause, in the form that its kind of request takes."""
        request = pause.value
        if self.resume is not None:
            return self.resume

        actions = _reviewed_actions(pause)
        if actions:
            decisions = [self._decide(action, allowed) for action, allowed in actions]
            if None in decisions:
                return _NO_ALLOWED_DECISION
            return _as_asked(pause, decisions)
        if _is_elicitation(request):
            responses = {question["key"]: self._to_elicitation(question) for question in request["requests"]}
            return {"responses": responses}
        if _is_for_agent_inbox(request):
            response_type = "accept" if self.approve else "ignore"
            return [{"type": response_type, "args": None} for _ in request]
        return self.approve  # not "no", which is true in Python

    def _to_elicitation(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Decline an MCP server's question, or accept it. Of a form, only defaults and a lone tick box are filled."""
        if not self.approve:
            return {"action": "decline"}
        if request.get("mode") != "form":
            return {"action": "accept"}

        schema = request.get("requested_schema") or {}
        properties = schema.get("properties") or {}
        content = {name: spec["default"] for name, spec in properties.items() if "default" in spec}
        types = [spec.get("type") for spec in properties.values()]
        if types == ["boolean"]:
            content = dict.fromkeys(properties, True)

        missing = [name for name in schema.get("required", ()) if name not in content]
        if missing:
            response = {"action": "accept", "content": dict.fromkeys(missing, "VALUE")}
            example = json.dumps({"responses": {request["key"]: response}})
            raise InputError(
                f"An MCP server asks for {', '.join(missing)}, which `approve` cannot supply. Give the step "
                f"`resume: {example}`."
            )
        return {"action": "accept", "content": content}

    def _decide(self, action: Mapping[str, Any], allowed: set[str]) -> dict[str, Any] | None:
        """Return the first decision that means this answer and that the tool allows. An empty `allowed` allows any."""
        choices: list[dict[str, Any]]
        if self.approve:
            unchanged = {"name": action.get("name"), "args": action.get("args")}
            choices = [
                {"type": "approve"},
                {"type": "edit", "edited_action": unchanged},
                {"type": "respond", "message": "Yes."},
            ]
        else:
            choices = [{"type": "reject"}, {"type": "respond", "message": _REJECTED}]
        for choice in choices:
            if not allowed or choice["type"] in allowed:
                return choice
        return None


def _is_elicitation(request: object) -> bool:
    """Whether `langchain.mcp` has paused for an MCP server's question."""
    return isinstance(request, Mapping) and request.get("type") == "mcp_elicitation"


def _is_for_agent_inbox(request: object) -> bool:
    """Whether the request is a list of actions in the form that the Agent Inbox shows."""
    if not isinstance(request, list):
        return False
    return all(isinstance(item, Mapping) and "action_request" in item for item in request)


def _reviewed_actions(pause: Any) -> list[tuple[Mapping[str, Any], set[str]]]:
    """Return the calls that a HumanInTheLoopMiddleware asks about, each with the decisions that it allows.

    The set is empty where the request does not say. The list is empty for any other kind of pause.
    """
    request = pause.value
    if not isinstance(request, Mapping):
        return []
    if request.get("type") == "tool_approval":
        schema = getattr(pause, "response_schema", None)
        return [(request, _decision_types(schema))]

    allowed_by_tool = {}
    for review in request.get("review_configs", ()):
        allowed_by_tool[review.get("action_name")] = review.get("allowed_decisions", ())
    actions = []
    for action in request.get("action_requests", ()):
        allowed = allowed_by_tool.get(action.get("name"), ())
        actions.append((action, set(allowed)))
    return actions


def _decision_types(schema: Any) -> set[str]:
    """Return the types of decision that a pause's JSON schema allows."""
    if not isinstance(schema, Mapping):
        return set()
    types = set()
    for variant in (schema, *schema.get("$defs", {}).values()):
        type_property = variant.get("properties", {}).get("type", {})
        decision_type = type_property.get("const")
        if decision_type:
            types.add(decision_type)
    return types


def _as_asked(pause: Any, decisions: list[Any]) -> Any:
    """Return the decisions in the form that the pause takes: all of a batch together, or the one alone."""
    if "action_requests" in pause.value:
        return {"decisions": decisions}
    return decisions[0]


@dataclass
class Resumer:
    """Answers the pauses of one turn, and records them in it."""

    graph: Graph
    config: RunnableConfig
    turn: Turn
    answer: Answer
    sites: Mapping[str, Site]
    """By the id of a pause, what the code that called `interrupt()` does with the answer."""
    waiting: Waiting = field(default_factory=dict)
    """How to resume the pauses in which the turn ended."""
    _open_pauses: list[Any] = field(default_factory=list)
    """Those pauses themselves."""
    _guessed_requests: list[Any] = field(default_factory=list)
    """The requests that were answered True or False, although nothing showed that they take such an answer."""

    async def with_message(self, waiting: Waiting) -> Command[Any] | None:
        """Return the input that gives this turn's message to the last turn's pauses. None if a fault removed them."""
        state = await self.graph.aget_state(self.config)
        values = self._message_for(waiting)
        if any(pause.id in values for pause in state.interrupts):
            return Command(resume=values)
        if not state.next:
            return None
        # In an edited checkpoint, the paused node starts again, and its pause has a new id.
        first_value = next(iter(values.values()))
        return Command(resume=first_value)

    async def next_input(self, pauses: list[Any], *, is_paused: bool, is_unheard: bool) -> Any:
        """Return the input that resumes the graph after a run, or FINISHED if the turn is over.

        Args:
            pauses: The interrupts with which the run ended.
            is_paused: Whether the run paused at all. At a breakpoint it does so with no interrupt.
            is_unheard: Whether it paused before it took up the user's message.
        """
        if not pauses:
            if is_paused:
                return await self._at_breakpoint()
            return FINISHED

        is_first_pause = not self.turn.interrupts
        is_scripted = is_first_pause and self.answer.resume is not None
        waiting = {} if is_scripted else self._waiting_for_message(pauses)
        approvals = [pause for pause in pauses if pause.id not in waiting]
        if approvals:
            return await self._answer_approvals(approvals)

        self._record(pauses, "answered")
        if is_unheard and is_first_pause and not any(map(self._is_question, pauses)):
            # A chat loop that begins by waiting for the user gets this turn's message at once.
            return Command(resume=self._message_for(waiting))
        self.waiting = waiting
        self._open_pauses = pauses
        return FINISHED

    def question(self, *, has_replied: bool) -> str:
        """Return the text that the turn's open pauses show the user.

        A chat loop's own prompt, such as "Your turn.", is left out where the agent has replied.
        """
        if not self._open_pauses:
            return ""
        shown = []
        for pause in self._open_pauses:
            if has_replied and not self._is_question(pause):
                continue
            arguments = [action.get("args") for action, _ in _reviewed_actions(pause)]
            shown.append(arguments or pause.value)
        return "\n".join(_texts(plain(shown)))

    def excuse(self, problem: Problem) -> Problem:
        """Return the problem as ours if the turn broke after an answer whose form we guessed.

        Such a turn says nothing about the agent. Any other problem is returned as it is.
        """
        if not self._guessed_requests or problem.kind not in ("crash", "step_limit"):
            return problem
        request = opening_of(self._guessed_requests[0])
        return Problem(
            kind="harness",
            message=f"The graph's interrupt({request}) was taken for an approval and answered "
            f"{self.answer.approve}, and then the turn broke. Give the step the value that it takes, as `resume:`. "
            + problem.message,
        )

    async def _answer_approvals(self, approvals: list[Any]) -> Any:
        """Return the input that gives the step's answer to these pauses, or FINISHED if there is none."""
        decision = self.answer.decision
        self._record(approvals, decision)
        values = {pause.id: self.answer.to(pause) for pause in approvals}
        if any(value is _NO_ALLOWED_DECISION for value in values.values()):
            state = await self._innermost_state()
            return await self._reject_calls(state)
        for pause in approvals:
            is_our_yes_or_no = decision != "answered" and isinstance(values[pause.id], bool)
            if is_our_yes_or_no and self._site(pause).takes != "yes or no":
                self._guessed_requests.append(pause.value)
        return Command(resume=values)

    def _record(self, pauses: list[Any], decision: _Decision) -> None:
        self.turn.interrupts += [Interrupt(value=plain(pause.value), decision=decision) for pause in pauses]

    def _message_for(self, waiting: Waiting) -> dict[str, Any]:
        """Return this turn's message as each waiting pause takes it, by the id of the pause."""
        return {pause_id: make_value(self.turn.say) for pause_id, make_value in waiting.items()}

    def _waiting_for_message(self, pauses: list[Any]) -> Waiting:
        """Return how to resume those of the pauses that wait for the user's words, and not for an approval."""
        waiting = {}
        for pause in pauses:
            make_value = self._takes_message(pause)
            if make_value:
                waiting[pause.id] = make_value
        return waiting

    def _site(self, pause: Any) -> Site:
        return self.sites.get(pause.id, Site())

    def _is_question(self, pause: Any) -> bool:
        """Whether the pause asks the user something, where a chat loop's pause only waits for the next message."""
        return self._site(pause).takes != "message"

    def _takes_message(self, pause: Any) -> Callable[[str], Any] | None:
        """Return what makes this pause's resume value from the user's words. None if it takes no words."""
        actions = _reviewed_actions(pause)
        if actions:
            only_responds = all(allowed == {"respond"} for _, allowed in actions)
            if not only_responds:
                return None

            def respond(text: str) -> Any:
                decisions = [{"type": "respond", "message": text} for _ in actions]
                return _as_asked(pause, decisions)

            return respond
        if _is_elicitation(pause.value):
            return None
        site = self._site(pause)
        return site.value_of if site.takes in ("message", "text") else None

    async def _innermost_state(self) -> StateSnapshot:
        """Return the state of the deepest subgraph that is paused, or that of the graph itself."""
        state = await self.graph.aget_state(self.config, subgraphs=True)
        while inner := _paused_subgraph(state):
            state = inner
        return state

    async def _at_breakpoint(self) -> Any:
        """Return the input with which to go on from a breakpoint, or FINISHED."""
        state = await self._innermost_state()
        if not state.next:
            return FINISHED
        self.turn.interrupts.append(Interrupt(value={"before": list(state.next)}, decision=self.answer.decision))
        if self.answer.decision == "rejected":
            return await self._reject_calls(state)
        return None

    async def _reject_calls(self, state: StateSnapshot) -> Any:
        """Answer the pending calls in the tools' place, and return None to go on, or FINISHED if there are none.

        Providers refuse a history in which a call has no result.
        """
        calls = _pending_calls(messages_in(state.values) or [])
        if not calls:
            return FINISHED
        results = [ToolMessage(_REJECTED, tool_call_id=call["id"], status="error") for call in calls]
        await self.graph.aupdate_state(state.config, {"messages": results}, as_node=state.next[0])
        return None


def _paused_subgraph(state: StateSnapshot) -> StateSnapshot | None:
    """Return the state of the first subgraph, directly within this state, that has a step left to run."""
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot) and task.state.next:
            return task.state
    return None


def _pending_calls(messages: Sequence[Any]) -> list[ToolCall]:
    """Return the tool calls at the end of the messages that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return []


def _texts(value: Any) -> Iterator[str]:
    """Yield each text in a value of plain JSON, however deep it lies."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        for part in parts:
            yield from _texts(part)
