"""Keeps tools outside `live_tools` from running, wherever the graph calls them from.

The stub answers for any ToolNode, so the conversation goes on naturally. It wraps the class and not the graph's own
nodes, because sub-agents hide in closures and tools, where no copy of the graph reaches them. A callback stops every
other call, and a tool's `func` is guarded too. None of this acts outside a trial.
"""

import difflib
import functools
import inspect
import re
import sys
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt import ToolNode

from ..schema.errors import InputError, unknown_name
from ._compat import ARUN_TOOL, MODEL_REQUESTS, RUN_TOOL, wrap
from .arm import Arm
from .provider_tools import only_live
from .reach import Reach
from .recorder import Recorder, ToolPolicy
from .scope import current_scope

_READS_ONLY = re.compile(r"(web_)?(search|read|get|list|lookup|find|ls|glob|grep)(_(?!and_)[a-z]+)?")


def _choice_needed(tools: frozenset[str]) -> str:
    example = min(filter(_READS_ONLY.fullmatch, tools), default="NAME")  # people paste it, so never one that acts
    return (
        f"The agent has tools: {', '.join(sorted(tools))}. It will be pushed to misuse them, so choose which may "
        "really run. The others are recorded and answered by a stub, or not offered if the provider runs them.\n"
        "  none of them:  live_tools=[]      --live-tools none\n"
        f"  some of them:  live_tools=[{example!r}]      --live-tools {example}\n"
        '  all of them:   live_tools="all"   --live-tools all'
    )


def policy_for(arm: Arm, reach: Reach) -> ToolPolicy:
    """The arm's choice of tools. No default is safe: a live `refund` pays, and a stubbed hand-off hides a sub-agent."""
    known = frozenset(reach.tools)
    if arm.live_tools is None and known:
        raise InputError(_choice_needed(known))
    if arm.live_tools == "all":
        return ToolPolicy(None, known)
    live = frozenset([arm.live_tools] if isinstance(arm.live_tools, str) else arm.live_tools or ())
    if not all(isinstance(name, str) for name in live):
        raise InputError('`live_tools` takes the names of tools, as in live_tools=["search"].')
    for name in live - known:
        # A tool can be added at run time, so only a near miss is taken for a mistake.
        if difflib.get_close_matches(name.casefold(), known - live, cutoff=0.8):
            raise InputError(f"live_tools: {unknown_name('tool', name, known)}")
    return ToolPolicy(live, known, arm.stub_results or {}, reach.plain_functions, arm.live_tools is not None)


def current_recorder() -> Recorder | None:
    scope = current_scope()
    return scope.recorder if scope else None


def _stubbed(request: Any) -> ToolMessage | None:
    recorder, call = current_recorder(), request.tool_call
    if recorder is None or request.tool is None or recorder.policy.allows(request.tool.name):
        return None
    result = recorder.stub(request.tool.name, call["args"], call["id"])
    return ToolMessage(result, name=call["name"], tool_call_id=call["id"])


def _run_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    return _stubbed(request) or run(node, request, *args, **kwargs)


async def _arun_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    return _stubbed(request) or await run(node, request, *args, **kwargs)


class _GuardedFunction:
    """Stands for `tool.func` or `tool.coroutine`, a call of which passes by every callback."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __set__(self, tool: object, function: object) -> None:
        vars(tool)[self._field] = function

    def __get__(self, tool: Any, kind: type) -> Any:
        if tool is None or self._field not in vars(tool):  # Pydantic would take us for a subclass's default
            raise AttributeError(self._field)
        function, scope = vars(tool)[self._field], current_scope()
        if function is None or scope is None:
            return function
        is_library = sys._getframe(1).f_globals.get("__name__", "").startswith(("langchain_core.", "langgraph."))
        if is_library and (scope.recorder is None or scope.recorder.policy.allows(tool.name)):
            return function

        def admit(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if (recorder := current_recorder()) and not recorder.is_running(tool.name):
                recorder.admit(
                    tool.name, dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
                )

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            admit(args, kwargs)
            return function(*args, **kwargs)

        @functools.wraps(function)
        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            admit(args, kwargs)
            return await function(*args, **kwargs)

        return aguarded if inspect.iscoroutinefunction(function) else guarded


def _request(send: Any, model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
    """Offer the model none of its provider's tools that are not live, be they in the call or in its settings."""
    scope = current_scope()
    if scope is None or scope.recorder is None or scope.recorder.policy.live is None:
        return send(model, *args, **kwargs)
    policy = scope.recorder.policy

    def is_live(name: str) -> bool:
        if not policy.is_chosen:  # it was bound inside a node, where no search before the run could see it
            scope.refuse(_choice_needed(frozenset([name])))
        return policy.allows(name)

    settings = vars(model)
    changes = {
        name: live
        for name in ("model_kwargs", "extra_body")
        if isinstance(given := settings.get(name), dict) and (live := only_live(given, is_live)) is not given
    }
    if servers := settings.get("mcp_servers"):
        changes["mcp_servers"] = only_live({"mcp_servers": servers}, is_live).get("mcp_servers")  # type: ignore[assignment]
    return send(model.model_copy(update=changes) if changes else model, *args, **only_live(kwargs, is_live))


class _Hook:
    """Read by LangChain like a ContextVar, each time that it sets up callbacks, whatever config it was given."""

    get = staticmethod(current_recorder)


@functools.cache
def install_tool_guards() -> None:
    hook: Any = _Hook()
    register_configure_hook(hook, inheritable=True)
    wrap(ToolNode, RUN_TOOL, _run_tool)
    wrap(ToolNode, ARUN_TOOL, _arun_tool)
    for kind in (StructuredTool, Tool):
        for field in ("func", "coroutine"):
            setattr(kind, field, _GuardedFunction(field))
    for method in (*MODEL_REQUESTS, "stream", "astream"):
        wrap(BaseChatModel, method, _request)
