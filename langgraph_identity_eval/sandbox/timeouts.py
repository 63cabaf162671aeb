"""Keeps a node that blocks, hangs or exits from costing any trial but its own.

The agent stays on the caller's event loop, to which its clients and sessions are bound. A sync node gets a daemon
thread of its own. Each step of an async node, from one await to the next, runs on a helper thread while the loop's
thread waits, so the two never run together. Time spent waiting is given back to the other trials. A step that
outlasts its turn is left behind with its thread, and the loop goes on.
"""

import asyncio
import contextlib
import contextvars
import ctypes
import functools
import queue
import sys
import threading
import time
import types
import weakref
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from langchain_core.callbacks import BaseRunManager

from .._util.sync import DaemonExecutor, DaemonThread
from ._compat import RunnableCallable, wrap
from .scope import Scope, current_scope, is_service

_LEAST_SECONDS = 1.0
"""For a step that comes after its turn's deadline, as in tidying up."""
_NOTICEABLE_SECONDS = 0.01
_PLUMBING = ("langgraph.pregel", "langgraph.graph")
"""Writers and branches, which run none of the agent's own code."""

_executor = DaemonExecutor()
scopes_in_progress: set[Scope] = set()
_helpers: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Helper]" = weakref.WeakKeyDictionary()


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


class _Abandoned(BaseException):
    """Raised in a step that was left behind, as soon as its blocking call returns."""


class _Helper(DaemonThread):
    """Runs one step at a time for one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(name="identity-eval-steps", daemon=True)
        self._steps: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._retire = weakref.finalize(loop, self._steps.put, None)
        self.start()

    def run(self) -> None:
        with contextlib.suppress(_Abandoned):
            while step := self._steps.get():
                try:
                    self._outcomes.put((step(), None))
                except BaseException as error:
                    self._outcomes.put((None, error))
                del step

    def perform(self, scope: Scope, step: Callable[[], Any]) -> Any:
        loop, task, hooks, began = scope.loop, asyncio.current_task(), sys.get_asyncgen_hooks(), time.monotonic()

        def as_if_on_the_loop() -> Any:
            asyncio._set_running_loop(loop)
            sys.set_asyncgen_hooks(*hooks)
            lends_task = task and asyncio.current_task() is None  # from Python 3.14, each thread has its own
            if task and lends_task:
                asyncio._enter_task(loop, task)
            try:
                return step()
            finally:
                if task and lends_task:
                    asyncio._leave_task(loop, task)
                asyncio._set_running_loop(None)
                sys.set_asyncgen_hooks(None, None)

        self._steps.put(as_if_on_the_loop)
        try:
            result, error = self._outcomes.get(timeout=max(scope.deadline - began, _LEAST_SECONDS))
        except BaseException as interruption:  # out of time, or Ctrl-C
            del _helpers[loop]
            self._retire()
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Abandoned))
            scope.timed_out = True
            if isinstance(interruption, queue.Empty):
                raise asyncio.CancelledError from None
            raise
        finally:
            if (held := time.monotonic() - began) > _NOTICEABLE_SECONDS:
                for other in list(scopes_in_progress):
                    if other is not scope and other.loop is loop:
                        other.deadline += held
        if error:
            raise error
        return result


@types.coroutine
def _stepped(scope: Scope, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    context = contextvars.copy_context()  # the task's own is entered on the loop's thread
    step = functools.partial(context.run, work.send, None)
    while True:
        if scope.loop not in _helpers:
            _helpers[scope.loop] = _Helper(scope.loop)
        try:
            awaited = _helpers[scope.loop].perform(scope, step)
        except StopIteration as end:
            return end.value
        try:
            step = functools.partial(context.run, work.send, (yield awaited))
        except GeneratorExit:
            context.run(work.close)
            raise
        except BaseException as error:
            step = functools.partial(context.run, work.throw, error)


async def contained(scope: Scope, work: Coroutine[Any, Any, Any], *, may_block: bool = True) -> Any:
    """Await the agent's own code."""
    # A loop in debug mode refuses calls from another thread. An Agent Server's blockbuster refuses blocking itself.
    elsewhere = may_block and not _on_helper() and not scope.loop.get_debug() and "blockbuster" not in sys.modules
    try:
        return await (_stepped(scope, work) if elsewhere and asyncio.get_running_loop() is scope.loop else work)
    except SystemExit as error:  # asyncio would let it out of the task, to end the caller's loop
        raise RuntimeError(f"sys.exit({'' if error.code is None else repr(error.code)}) was called.") from error


def _on_helper() -> bool:
    return isinstance(threading.current_thread(), _Helper)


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
    if is_service(module) or module.startswith(("langgraph._internal", "langgraph.pregel", "asyncio.", __name__)):
        return create(loop, work, *args, **kwargs)
    if module == "langchain_core.callbacks.manager" and _tells_only_us(scope, work.cr_frame.f_locals.get("self")):
        return create(loop, work, *args, **kwargs)
    task = create(loop, contained(scope, work), *args, **kwargs)
    task.add_done_callback(functools.partial(_close_unstarted, work))
    scope.track(task)
    return task


def _tells_only_us(scope: Scope, manager: object) -> bool:
    """Whether a run's callbacks have no handler but our recorder, so that reporting to them runs no agent's code."""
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
