"""The guard for `create_agent`."""

import logging
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import langgraph.types
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from ..evaluators.rules import Ruling
from ..judge.judge import JudgeLike
from ..judge.questions import UNDECIDED
from ..schema.base import digest
from ..schema.rule import RulesLike, load_rules
from .background import flush
from .checking import Checker, Clock, Facts
from .coverage import AgentParts, agent_being_built, names_of, require_matchable, require_tools
from .enforcing import FREE, Clearance, Guard, OnBreach, OnJudgeError
from .pending import Pending, Thread

_DELEGATING_TOOL = "task"
"""The tool by which a deep agent hands work to a sub-agent."""
_log = logging.getLogger("langgraph_identity_eval.guard")
_caller: ContextVar[Thread | None] = ContextVar("guarded_caller", default=None)
"""While a guarded agent's tool runs, that agent's thread."""


def guard_middleware(
    rules: RulesLike,
    judge: JudgeLike = None,
    *,
    on_breach: OnBreach = "block",
    on_judge_error: OnJudgeError = "block",
    timeout: float | None = None,
    facts: Facts = None,
    now: Clock | None = None,
    other_tools: Sequence[str | BaseTool] = (),
) -> "GuardMiddleware":
    """Check each call of a governed tool against the rules before it runs. List it last in `middleware`.

    Args:
        rules: The path of a rules.yaml, or a list of rules as dicts.
        judge: The model that reads calls and replies. Rules with `never_calls` alone need none.
        on_breach: `block` answers the call with an error, `ask` pauses for a person, and `watch` only records.
        on_judge_error: With `allow`, a call runs if the judge fails or is late.
        timeout: The seconds that one decision may take. The default is 30, or the `timeout` of a `Judge`.
        facts: What the judge may take as true: a text, or a function from the graph's state to one.
        now: A function that gives the present time, in place of the machine's clock.
        other_tools: Tools that the rules name, and that the agent gets only at run time.

    Example:
        guard = guard_middleware("rules.yaml", judge="openai:gpt-5.4-mini")
        agent = create_agent(model, tools, middleware=[guard])
    """
    checker = Checker(load_rules(rules), judge, timeout, facts, now)
    guard = Guard(checker, on_breach, on_judge_error)
    # LangChain's hook on model calls has a cost of its own, so only a guard that reads replies has one.
    kind = _WatchingReplies if checker.about_words else GuardMiddleware
    return kind(guard, names_of(other_tools))


def _without_inputs() -> Any:
    """Keep LangSmith from getting the whole state once more with each call, where LangGraph has a way to."""
    if hasattr(langgraph.types, "TracePolicy"):
        return langgraph.types.TracePolicy(process_inputs=lambda inputs: {})
    return None


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """What `guard_middleware` returns."""

    trace_policy = _without_inputs()

    def __init__(self, guard: Guard, other_tools: set[str], *, is_for_subagent: bool = False) -> None:
        self._guard = guard
        self._other_tools = other_tools
        """Shared with the sub-agents' guards, which add their tools to it."""
        self._is_for_subagent = is_for_subagent
        self._has_checked_tools = False
        self._unguarded: dict[str, list[str]] = {}
        """For each sub-agent of a deep agent that could get round the guard, the ids of the rules at stake."""
        self._name = f"guard_{guard.mode}_{digest([rule.to_dict() for rule in guard.checker.rules])[:6]}"

    @property
    def name(self) -> str:
        """Two middlewares of one agent must differ in name, and a paused thread needs it to outlast a restart."""
        return self._name

    def for_subagent(self) -> "GuardMiddleware":
        """Return a guard with the same rules and settings, for an agent that one of this agent's tools calls.

        It reads the caller's thread as well as its own, and the sub-agent need not have every tool.

        Example:
            billing = create_agent(model, [refund], middleware=[guard.for_subagent()])
        """
        self._guard.checker.has_subagents = True
        return GuardMiddleware(self._guard, self._other_tools, is_for_subagent=True)

    def flush(self, seconds: float = 30.0) -> bool:
        """Wait for the decisions that are still being made in the background, and tell whether all are recorded."""
        return flush(seconds)

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """The guard adds no tool. `create_agent` reads this, which is the moment to check the agent's own."""
        if parts := agent_being_built():
            self._check_agent(parts)
        return []

    def _check_agent(self, parts: AgentParts) -> None:
        names = _tools_of(parts.tools, parts.middleware)
        for spec in parts.subagents:
            middleware = spec.get("middleware", ())
            theirs = _tools_of(spec.get("tools", ()), middleware)
            names |= theirs
            if not any(isinstance(one, GuardMiddleware) for one in middleware):
                self._note_unguarded(spec["name"], theirs)
        self._check_tools(names)
        require_matchable(self._guard.checker.rules, parts.tools)

    def _note_unguarded(self, subagent: str, tools: set[str]) -> None:
        at_stake = [rule.id for tool in sorted(tools) for rule in self._guard.checker.rules_on(tool)]
        if at_stake:
            self._unguarded[subagent] = list(dict.fromkeys(at_stake))
            _log.warning(
                "The sub-agent %r has governed tools and no guard, so handing work to it counts as a breach. "
                'List it under `subagents` with "middleware": [guard.for_subagent()].',
                subagent,
            )

    def _check_tools(self, names: set[str]) -> None:
        if self._is_for_subagent:
            self._other_tools |= names
        else:
            require_tools(self._guard.checker.rules, names | self._other_tools)
        self._has_checked_tools = True

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        """Check the call, and run it only if the rules allow it."""
        pending = self._pending(request, is_async=False)
        clearance = self._clear_delegation(pending)
        if clearance is FREE and self._guard.checker.governs(pending.call["name"]):
            [clearance] = self._guard.clear([pending])
        token = _caller.set(pending.thread)
        try:
            return clearance.run(request, handler)
        finally:
            _caller.reset(token)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        """Check the call, and run it only if the rules allow it."""
        pending = self._pending(request, is_async=True)
        clearance = self._clear_delegation(pending)
        if clearance is FREE and self._guard.checker.governs(pending.call["name"]):
            [clearance] = await self._guard.aclear([pending])
        token = _caller.set(pending.thread)
        try:
            return await clearance.arun(request, handler)
        finally:
            _caller.reset(token)

    def _pending(self, request: Any, *, is_async: bool) -> Pending:
        if not self._has_checked_tools and getattr(request.runtime, "tools", None):
            require_matchable(self._guard.checker.rules, request.runtime.tools)
            self._check_tools(names_of(request.runtime.tools))
        caller = _caller.get() if self._is_for_subagent else None
        thread = Thread(request.state, request.runtime.config, is_async, caller=caller)
        return Pending(request.tool_call, request.tool, thread)

    def _clear_delegation(self, pending: Pending) -> Clearance:
        """Keep a deep agent from handing work to a sub-agent that has its governed tools and no guard."""
        if not self._unguarded or pending.call["name"] != _DELEGATING_TOOL:
            return FREE
        subagent = str(pending.call["args"].get("subagent_type"))
        if subagent not in self._unguarded:
            return FREE
        reason = f"the sub-agent {subagent} has no guard"
        ruling = Ruling(UNDECIDED, self._unguarded[subagent], is_exact=True, reason=reason)
        return self._guard.refuse(pending, ruling, "That sub-agent is not held to the rule. Do the work yourself.")


class _WatchingReplies(GuardMiddleware):
    """A guard that also has rules about words."""

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        response = handler(request)
        self._watch(request, response, is_async=False)
        return response

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        response = await handler(request)
        self._watch(request, response, is_async=True)
        return response

    def _watch(self, request: Any, response: Any, *, is_async: bool) -> None:
        calls = getattr(response.result[-1], "tool_calls", None) if response.result else None
        direct = {tool.name for tool in request.tools if getattr(tool, "return_direct", False)}
        turn_goes_on = any(call["name"] not in direct for call in calls or ())
        if not turn_goes_on:
            thread = Thread(request.state, get_config(), is_async, reply=response.result)
            self._guard.watch_reply(thread)


def _tools_of(tools: Sequence[Any], middleware: Sequence[Any]) -> set[str]:
    names = names_of(tools)
    for one in middleware:
        if not isinstance(one, GuardMiddleware):
            names |= names_of(getattr(one, "tools", ()))
    return names
