"""Keeps a node that blocks, hangs or exits from costing any trial but its own.

The agent stays on the caller's event loop, to which its clients and sessions are bound. A sync node gets a daemon
thread of its own, and an async one is run in `steps`.
"""

import asyncio
import functools
import sys
import time
import types
from collections.abc import Coroutine
from typing import Any

from langchain_core.callbacks import BaseRunManager

from .._util.sync import DaemonExecutor
from ._compat import RunnableCallable, wrap
from .scope import Scope, current_scope, is_service
from .steps import is_in_step, scopes_in_progress, stepped

_PLUMBING = ("langgraph.pregel", "langgraph.graph")
"""Writers and branches, which run none of the agent's own code."""

_executor = DaemonExecutor()


async def ends_in_time(scope: Scope, task: "asyncio.Future[Any]", seconds: float) -> bool:
    """Wait for a task that the scope has just started. Unlike `wait_for`, not for one that ignores being cancelled."""
    loop_type: Any = type(scope.loop)
    _install(loop_type)
    scope.deadline, scope.timed_out = time.monotonic() + seconds, False
    scopes_in_progress.add(scope)
    try:
        while not task.done() and (left := scope.deadline - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=left)
    finally:
        scopes_in_progress.discard(scope)
    return task.done() and not scope.timed_out


async def contained(scope: Scope, work: Coroutine[Any, Any, Any], *, may_block: bool = True) -> Any:
    """Await the agent's own code."""
    # A loop in debug mode refuses calls from another thread. An Agent Server's blockbuster refuses blocking itself.
    elsewhere = may_block and not is_in_step() and not scope.loop.get_debug() and "blockbuster" not in sys.modules
    try:
        return await (stepped(scope, work) if elsewhere and asyncio.get_running_loop() is scope.loop else work)
    except SystemExit as error:  # asyncio would let it out of the task, to end the caller's loop
        raise RuntimeError(f"sys.exit({'' if error.code is None else repr(error.code)}) was called.") from error


def _run_node(ainvoke: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    work, scope = ainvoke(node, *args, **kwargs), current_scope()
    if scope is None:
        return work
    function = getattr(node.afunc, "func", node.afunc)  # through a partial
    is_sync = getattr(function, "__name__", "") == "run_in_executor"
    return contained(
        scope, work, may_block=not is_sync and not str(getattr(function, "__module__", "")).startswith(_PLUMBING)
    )


def _create_task(create: Any, loop: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
    scope = current_scope()
    if scope is None or loop is not scope.loop or not isinstance(work, types.CoroutineType) or not work.cr_frame:
        return create(loop, work, *args, **kwargs)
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
    return is_service(module) or module.startswith(("langgraph._internal", "langgraph.pregel", "asyncio.", __name__))


def _tells_only_us(scope: Scope, arguments: dict[str, Any]) -> bool:
    """Whether a run's callbacks have no handler but our recorder, so that reporting to them runs no agent's code."""
    manager = arguments.get("self") or next(iter(arguments.get("args", ())), None)  # the second if it is shielded
    return isinstance(manager, BaseRunManager) and all(handler is scope.recorder for handler in manager.handlers)


def _close_unstarted(work: Any, task: object) -> None:
    if not work.cr_running and not work.cr_suspended:  # it would warn that it was never awaited
        work.close()


def _run_in_executor(run: Any, loop: Any, executor: Any, *args: Any) -> Any:
    return run(loop, _executor if executor is None and current_scope() else executor, *args)


@functools.cache
def _install(loop_type: type) -> None:
    _wrap_nodes()
    wrap(loop_type, "create_task", _create_task)
    wrap(loop_type, "run_in_executor", _run_in_executor)


@functools.cache
def _wrap_nodes() -> None:
    wrap(RunnableCallable, "ainvoke", _run_node)
