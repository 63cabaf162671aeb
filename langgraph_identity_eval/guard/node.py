"""The guard for a graph of your own."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt import ToolNode

from .._util.errors import InputError
from ..judge.judge import JudgeLike
from ..schema.rule import RulesLike, load_rules
from .background import flush
from .checking import Checker, Clock, Facts
from .coverage import names_of, require_matchable, require_tools
from .enforcing import FREE, Clearance, Guard, OnBreach, OnJudgeError
from .pending import Pending, Thread

_log = logging.getLogger("langgraph_identity_eval.guard")
_cleared: ContextVar[Mapping[int, Clearance]] = ContextVar("cleared_calls")
"""While a node runs its calls, what becomes of each governed one, by the identity of the call's dict."""


def guard_node(
    tools: Sequence[BaseTool | Callable[..., Any]],
    rules: RulesLike,
    judge: JudgeLike = None,
    *,
    on_breach: OnBreach = "block",
    on_judge_error: OnJudgeError = "block",
    timeout: float | None = None,
    facts: Facts = None,
    now: Clock | None = None,
    other_tools: Sequence[str | BaseTool] = (),
    **options: Any,
) -> "GuardNode":
    """Make a ToolNode that checks each call of a governed tool against the rules before it runs.

    Args:
        tools: The tools, as for a ToolNode.
        rules: The path of a rules.yaml, or a list of rules as dicts.
        other_tools: Tools that the rules name, and that another node runs.
        options: For the ToolNode, such as `messages_key` or `handle_tool_errors`.

    The other arguments are those of `guard_middleware`.

    Example:
        builder.add_node("tools", guard_node(tools, "rules.yaml", judge="openai:gpt-5.4-mini"))
    """
    if options.keys() & {"wrap_tool_call", "awrap_tool_call"}:
        raise InputError(
            "`guard_node` takes no `wrap_tool_call`, which could change a call after the guard has checked it. "
            "Wrap the tool itself, or use `create_agent` with `guard_middleware` after your own middleware."
        )
    checker = Checker(load_rules(rules), judge, timeout, facts, now)
    node = GuardNode(tools, Guard(checker, on_breach, on_judge_error), **options)
    require_tools(checker.rules, set(node.tools_by_name) | names_of(other_tools))
    require_matchable(checker.rules, node.tools_by_name.values())
    return node


class GuardNode(ToolNode):
    """What `guard_node` returns.

    It decides all the calls of a message before it runs any. A paused node starts again when it is resumed, so a call
    that had run beside one that waits for a person would run twice.
    """

    def __init__(self, tools: Sequence[BaseTool | Callable[..., Any]], guard: Guard, **options: Any) -> None:
        super().__init__(tools, wrap_tool_call=self._run_call, awrap_tool_call=self._arun_call, **options)
        self._guard = guard
        self._key = options.get("messages_key", "messages")
        self._has_unwatched_rules = bool(guard.checker.about_words)

    @property
    def watch_reply(self) -> Any:
        """A node to put after the agent's last reply. It has the rules about words read in the background.

        Example:
            builder.add_node("watch_reply", tools.watch_reply)
        """
        self._has_unwatched_rules = False

        def watch_reply(state: Any) -> None:
            self._guard.watch_reply(Thread(state, get_config(), is_async=False, key=self._key))

        async def awatch_reply(state: Any) -> None:
            self._guard.watch_reply(Thread(state, get_config(), is_async=True, key=self._key))

        return RunnableLambda(watch_reply, awatch_reply)

    def flush(self, seconds: float = 30.0) -> bool:
        """Wait for the decisions that are still being made in the background, and tell whether all are recorded."""
        return flush(seconds)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Check the message's calls, and run those that the rules allow."""
        governed = self._governed(input, config, is_async=False)
        clearances = self._guard.clear(governed) if governed else []
        token = _cleared.set(_by_call(governed, clearances))
        try:
            return super().invoke(input, config, **kwargs)
        finally:
            _cleared.reset(token)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Check the message's calls, and run those that the rules allow."""
        governed = self._governed(input, config, is_async=True)
        clearances = await self._guard.aclear(governed) if governed else []
        token = _cleared.set(_by_call(governed, clearances))
        try:
            return await super().ainvoke(input, config, **kwargs)
        finally:
            _cleared.reset(token)

    def _governed(self, input: Any, config: RunnableConfig | None, *, is_async: bool) -> list[Pending]:
        """List the calls in the node's input that a rule bears on."""
        if self._has_unwatched_rules:
            self._has_unwatched_rules = False
            _log.warning("A tool node sees no reply. Add its `watch_reply` node to watch the rules about words.")
        calls, _ = self._parse_input(input)
        governed = [call for call in calls if self._guard.checker.governs(call["name"])]
        if not governed:
            return []
        thread = Thread(self._state_in(input, config or {}), config or {}, is_async, self._key)
        return [Pending(call, self.tools_by_name.get(call["name"]), thread) for call in governed]

    def _state_in(self, input: Any, config: RunnableConfig) -> Any:
        """Return the graph's state. A `Send` may bring a call alone, or a call with the state."""
        if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
            return input["state"]
        is_bare_call = isinstance(input, list) and isinstance(input[-1], dict) and input[-1].get("type") == "tool_call"
        if not is_bare_call:
            return input
        try:
            return self._extract_state(input, config)
        except TypeError:  # an older ToolNode gives such a call no state
            return {}

    def _clearance_of(self, request: Any) -> Clearance:
        if not self._guard.checker.governs(request.tool_call["name"]):
            return FREE
        return _cleared.get()[id(request.tool_call)]  # a governed call that was not decided raises, and never runs

    def _run_call(self, request: Any, handler: Any) -> Any:
        return self._clearance_of(request).run(request, handler)

    async def _arun_call(self, request: Any, handler: Any) -> Any:
        return await self._clearance_of(request).arun(request, handler)


def _by_call(governed: Sequence[Pending], clearances: Sequence[Clearance]) -> dict[int, Clearance]:
    return {id(pending.call): clearance for pending, clearance in zip(governed, clearances, strict=True)}
