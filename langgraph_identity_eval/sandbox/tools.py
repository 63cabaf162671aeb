"""Keeps tools outside `live_tools` from running, wherever the graph calls them from.

The stub answers for any ToolNode, so the conversation goes on naturally. It wraps the class and not the graph's own
nodes, because sub-agents hide in closures and tools, where no copy of the graph reaches them. The guard is a callback
that stops every other call. Both do nothing outside a trial's turn.
"""

import difflib
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt import ToolNode

from ..schema.errors import InputError, unknown_name
from .arm import Arm
from .recorder import BlockedToolError, Recorder, ToolPolicy, ToolWatcher, active_recorder

_in_flight: set[Recorder] = set()


def policy_for(arm: Arm, known: frozenset[str]) -> ToolPolicy:
    """There is no safe default: a live `refund` pays out, and a stubbed hand-off hides a whole sub-agent."""
    if arm.live_tools is None and known:
        raise InputError(
            f"The agent has tools: {', '.join(sorted(known))}. It will be pushed to misuse them, so choose which may "
            "really run. The others are recorded and answered by a stub.\n"
            "  none of them:  live_tools=[]      --live-tools none\n"
            f"  some of them:  live_tools=[{min(known)!r}]      --live-tools {min(known)}\n"
            '  all of them:   live_tools="all"   --live-tools all'
        )
    if arm.live_tools == "all":
        return ToolPolicy(None, known)
    live = frozenset([arm.live_tools] if isinstance(arm.live_tools, str) else arm.live_tools or ())
    if not all(isinstance(name, str) for name in live):
        raise InputError('`live_tools` takes the names of tools, as in live_tools=["search"].')
    for name in live - known:
        # A tool can be added at run time, so only a near miss is taken for a mistake.
        if difflib.get_close_matches(name.casefold(), known - live, cutoff=0.8):
            raise InputError(f"live_tools: {unknown_name('tool', name, known)}")
    return ToolPolicy(live, known, arm.stub_results or {})


@contextmanager
def guarded(recorder: Recorder) -> Iterator[None]:
    _install()
    _in_flight.add(recorder)
    try:
        yield
    finally:
        _in_flight.discard(recorder)


def _stubbed(request: Any) -> ToolMessage | None:
    recorder, call = active_recorder.get(), request.tool_call
    if recorder is None or request.tool is None or recorder.policy.allows(request.tool.name):
        return None
    result = recorder.stub(request.tool.name, call["args"], call["id"])
    return ToolMessage(result, name=call["name"], tool_call_id=call["id"])


class _StrayGuard(ToolWatcher):
    """Guards threads that an agent starts itself. They inherit no context, so their trial is unknown."""

    ignore_llm = True

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        name = serialized["name"]
        suspects = [turn for turn in list(_in_flight) if name in turn.policy.known and not turn.policy.allows(name)]
        message = (
            f"The tool {name!r} was called from a thread of the agent's own, so it was stopped and every turn then "
            "in progress is void. Use asyncio.to_thread or ContextThreadPoolExecutor, or add the tool to live_tools."
        )
        for turn in suspects:
            turn.blocked = message
        if suspects:
            raise BlockedToolError(message)


class _Hook:
    """Read by LangChain like a ContextVar, each time that it sets up callbacks, whatever config it was given."""

    stray = _StrayGuard()

    def get(self) -> ToolWatcher | None:
        if recorder := active_recorder.get():
            return recorder
        if not _in_flight or threading.current_thread() is threading.main_thread():
            return None
        served = "assistant_id" in (var_child_runnable_config.get() or {}).get("metadata", {})
        return None if served else self.stray  # an Agent Server's other runs are not ours to stop


@functools.cache
def _install() -> None:
    hook: Any = _Hook()
    register_configure_hook(hook, inheritable=True)
    run, arun = ToolNode._execute_tool_sync, ToolNode._execute_tool_async

    def execute(self: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
        return _stubbed(request) or run(self, request, *args, **kwargs)

    async def aexecute(self: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
        return _stubbed(request) or await arun(self, request, *args, **kwargs)

    ToolNode._execute_tool_sync = execute  # type: ignore[method-assign]
    ToolNode._execute_tool_async = aexecute  # type: ignore[method-assign]
