"""Keeps a node that blocks, hangs or exits from costing any trial but its own.

The agent stays on the caller's event loop, to which its clients and sessions are bound. A sync node gets a daemon
thread of its own, and an async one is run in `steps`.
"""

import asyncio
import contextvars
import functools
import sys
import time
import types
from collections.abc import Coroutine
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseRunManager

from .._util.sync import DaemonExecutor
from ._compat import LANGGRAPH_INTERNALS
from .scope import Scope, current_scope, is_service
from .steps import is_in_step, scopes_in_progress, stepped

_PLUMBING = ("langgraph.pregel", "langgraph.graph")
"""Writers and branches, which run none of the agent's own code."""

_SCHEDULERS = (LANGGRAPH_INTERNALS, "langgraph.pregel", "asyncio.", "contextlib")
"""Their tasks only start other tasks, or wait for them."""
_CONTAINED_INSIDE = ("RunnableCallable.ainvoke", "Pregel.ainvoke")
"""Coroutines that reach the agent's code only through `run_node`."""

_executor = DaemonExecutor()
is_called_async = contextvars.ContextVar("is_called_async", default=False)
"""Whether the agent's author is known to call it with `ainvoke`."""


async def ends_in_time(scope: Scope, task: "asyncio.Future[Any]", seconds: float) -> bool:
    """Wait for a task that the scope has just started, and return whether it ended within the time limit.

    Unlike `asyncio.wait_for`, this does not go on waiting for a task that ignores being cancelled.
    """
    scope.deadline = time.monotonic() + seconds
    scope.timed_out = False
    scopes_in_progress.add(scope)
    try:
        while not task.done():
            seconds_left = scope.deadline - time.monotonic()  # the deadline may have moved on
            if seconds_left <= 0:
                break
            await asyncio.wait([task], timeout=seconds_left)
    finally:
        scopes_in_progress.discard(scope)
    return task.done() and not scope.timed_out


async def contained(scope: Scope, work: Coroutine[Any, Any, Any], *, may_block: bool = True) -> Any:
    """Await the agent's own code, so that it can neither hold the loop for good nor end the process."""
    try:
        if may_block and _can_be_stepped(scope):
            return await stepped(scope, work)
        return await work
    except SystemExit as error:  # asyncio would let it out of the task, to end the caller's loop
        raise exit_as_error(error) from error


def _can_be_stepped(scope: Scope) -> bool:
    """Return whether a coroutine that starts here can be run step by step, and is not already."""
    if is_in_step():
        return False
    # A loop in debug mode refuses calls from another thread. An Agent Server's blockbuster refuses blocking itself.
    if scope.loop.get_debug() or "blockbuster" in sys.modules:
        return False
    return asyncio.get_running_loop() is scope.loop


def exit_as_error(exit: SystemExit) -> RuntimeError:
    """Return an ordinary error that stands for the agent's call of `sys.exit`."""
    argument = "" if exit.code is None else repr(exit.code)
    error = RuntimeError(f"sys.exit({argument}) was called.")
    error.__cause__ = exit
    return error.with_traceback(exit.__traceback__)


def run_node(ainvoke: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a node of a trial so that it cannot hold the event loop for good."""
    scope = current_scope()
    if scope is None:
        return ainvoke(node, *args, **kwargs)
    if node.afunc is None and _is_hook(node.func) and not is_called_async.get():
        # LangChain would call it on the event loop. Under `invoke` there is none, so it may call `asyncio.run`.
        return contained(scope, asyncio.to_thread(node.invoke, *args, **kwargs), may_block=False)
    function = getattr(node.afunc, "func", node.afunc)  # through a partial
    is_sync = getattr(function, "__name__", "") == "run_in_executor"
    is_plumbing = str(getattr(function, "__module__", "")).startswith(_PLUMBING)
    return contained(scope, ainvoke(node, *args, **kwargs), may_block=not (is_sync or is_plumbing))


def _is_hook(function: object) -> bool:
    """Return whether the function is a method of an agent's middleware."""
    return isinstance(getattr(function, "__self__", None), AgentMiddleware)


def create_task(create: Any, loop: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
    """Contain and track a task that a trial starts."""
    scope = current_scope()
    if scope is None or loop is not scope.loop or not isinstance(work, types.CoroutineType) or not work.cr_frame:
        return create(loop, work, *args, **kwargs)
    if work.__qualname__ in _CONTAINED_INSIDE:
        task = create(loop, work, *args, **kwargs)
        scope.track(task)
        return task
    module = work.cr_frame.f_globals.get("__name__", "")
    if _needs_no_guard(module):
        return create(loop, work, *args, **kwargs)
    if module == "langchain_core.callbacks.manager" and _tells_only_us(scope, work.cr_frame.f_locals):
        return create(loop, work, *args, **kwargs)
    task = create(loop, contained(scope, work), *args, **kwargs)
    task.add_done_callback(functools.partial(_close_unstarted, work))
    scope.track(task)
    return task


@functools.cache
def _needs_no_guard(module: str) -> bool:
    """Return whether a task whose coroutine is of this module runs none of the agent's code, or is contained."""
    return is_service(module) or module.startswith((*_SCHEDULERS, __name__))


def _tells_only_us(scope: Scope, arguments: dict[str, Any]) -> bool:
    """Return whether a callback manager has no handler but our recorder, so that it runs none of the agent's code.

    `arguments` are those of the manager's method, or of the wrapper with which LangChain shields it.
    """
    manager = arguments.get("self")
    if not manager and arguments.get("args"):
        manager = arguments["args"][0]
    if not isinstance(manager, BaseRunManager):
        return False
    return all(handler is scope.recorder for handler in manager.handlers)


def _close_unstarted(work: Any, task: object) -> None:
    """Close a coroutine whose task ended before it began. Otherwise it would warn that it was never awaited."""
    if not work.cr_running and not work.cr_suspended:
        work.close()


def run_in_executor(run: Any, loop: Any, executor: Any, *args: Any) -> Any:
    """Run a trial's sync work on a daemon thread, in place of the loop's small pool."""
    if executor is None and current_scope():
        executor = _executor
    return run(loop, executor, *args)
