"""Carries a trial's scope into the threads, pools, tasks and timers that its agent starts.

Without that, the guards would not know whose code runs there, and the turn would not wait for it. Each public function
but `daemon_threads` is a patch from the table in patches.py, and takes the original function as its first argument.
"""

import asyncio
import contextvars
import functools
import threading
import types
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from ._compat import is_in_graph
from .background import WatchedThread, is_service
from .outside_actions import actor, actor_now
from .patching import wrapped
from .scope import Scope, SideWork, current_scope, entered, owner

_PLUMBING = ("asyncio", "_asyncio", "concurrent.", "langgraph.", "langchain", "langgraph_identity_eval.", "httpcore")
"""Their tasks and callbacks are steps of work that is watched already."""
_SCHEDULERS = ("asyncio", "_asyncio", "aiohttp", "websockets", "langgraph.", "langgraph_identity_eval.")
"""Their timers and callbacks run none of the agent's code."""


def _is_outside_trials() -> bool:
    """Whether code with no scope is known to be ours, or real traffic through a graph."""
    return owner.get() is False or _is_real_traffic()


def _is_real_traffic() -> bool:
    """Whether the running code belongs to a graph that the host program runs, outside any trial."""
    return owner.get() is None and is_in_graph()


@contextmanager
def _working_for(sender: Any, acting: Any) -> Iterator[None]:
    """Run a block as part of whatever sent the work, and as the node or tool that was acting then."""
    owner_token = owner.set(sender)
    actor_token = actor.set(acting)
    try:
        yield
    finally:
        actor.reset(actor_token)
        owner.reset(owner_token)


def submit(original: Callable[..., Future[Any]], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
    """Run a pool's job as part of whatever submitted it."""
    scope = current_scope()
    if scope is None and not _is_outside_trials():
        return original(pool, function, *args, **kwargs)
    sender = owner.get() or False
    acting = actor_now()

    def job() -> Any:
        with _working_for(sender, acting):
            return function(*args, **kwargs)

    # The pool's threads outlive the job and will serve others, so they are started in an empty context.
    future = contextvars.Context().run(original, pool, job)
    if scope:
        scope.track(future)
    return future


def start_thread(start: Callable[..., None], thread: Any) -> None:
    """Make a thread that a trial starts part of that trial, and a daemon, so that a hung one cannot block the exit."""
    scope = current_scope()
    is_real_traffic = _is_real_traffic()
    if thread.ident or not (scope or is_real_traffic):
        return start(thread)
    mark = SideWork(scope, is_thread=True, is_real_traffic=is_real_traffic)
    acting = actor_now()
    run = thread.run

    def run_marked() -> None:
        del thread.run  # the class's own method shows again, and no cycle keeps the thread alive
        owner.set(mark)
        actor.set(acting)
        run()

    thread.run = run_marked
    if scope:
        thread.daemon = True
    start(thread)
    if scope:
        scope.track(WatchedThread(thread), mark)
    return None


def create_task(create: Any, loop: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
    """Mark a task that runs the agent's own code, and watch those on a helper thread's loop too."""
    scope = current_scope()
    if scope is None or not isinstance(work, types.CoroutineType) or not work.cr_frame:
        return create(loop, work, *args, **kwargs)
    module = work.cr_frame.f_globals.get("__name__", "")
    if _runs_no_agents_code(module):
        task = create(loop, work, *args, **kwargs)
        if loop is not scope.loop and not is_service(module):
            scope.track(task)
        return task
    mark = SideWork(scope)
    with entered(mark):  # the task copies this context
        task = create(loop, work, *args, **kwargs)
    scope.track(task, mark)
    return task


@functools.cache
def _runs_no_agents_code(module: str) -> bool:
    """Whether a task whose coroutine is from this module is only a library's own step or housekeeping."""
    return is_service(module) or module.startswith(_PLUMBING) or module == "contextlib"  # LangGraph's tidying up


class _Callback:
    """A callback of the agent's that has yet to run. The turn can wait for it as for a future."""

    def __init__(self, scope: Scope, callback: Callable[..., Any]) -> None:
        self._callback = callback
        self._sender = owner.get()
        self._acting = actor_now()
        self._has_run = False
        self.is_dropped: Callable[[], bool] = lambda: False
        """Says whether it has been cancelled, or its loop closed."""
        self._scope = scope

    def watch(self) -> None:
        """Have the turn wait for this callback."""
        self._scope.background.add(self)
        self._scope.work[self] = None

    def __call__(self, *args: Any) -> None:
        try:
            with _working_for(self._sender, self._acting):
                self._callback(*args)
        finally:
            self._has_run = True
            self._scope.forget(self)

    def done(self) -> bool:
        return self._has_run or self.is_dropped()


def _schedule(
    scope: Scope, loop: Any, callback: Any, schedule: Callable[[_Callback], asyncio.Handle]
) -> asyncio.Handle:
    """Put a callback on a loop with `schedule`, as part of the trial, and have the turn wait for it."""
    waiting = _Callback(scope, callback)
    handle = schedule(waiting)
    waiting.is_dropped = lambda: handle.cancelled() or loop.is_closed()
    waiting.watch()
    return handle


def call_at(original: Any, loop: Any, when: float, callback: Any, *args: Any, **kwargs: Any) -> Any:
    """Watch a timer that the agent's own code sets on an event loop."""
    scope = current_scope()
    if scope is None or _is_of_a_library(callback):
        return original(loop, when, callback, *args, **kwargs)
    return _schedule(scope, loop, callback, lambda waiting: original(loop, when, waiting, *args, **kwargs))


def call_soon_threadsafe(original: Any, loop: Any, callback: Any, *args: Any, **kwargs: Any) -> Any:
    """Watch what a trial hands to a helper thread's loop, as `run_coroutine_threadsafe` does."""
    scope = current_scope()
    if scope is None or loop is scope.loop or not loop.is_running():
        return original(loop, callback, *args, **kwargs)
    return _schedule(scope, loop, callback, lambda waiting: original(loop, waiting, *args, **kwargs))


def add_done_callback(original: Any, future: Future[Any], fn: Callable[..., Any]) -> Any:
    """Run a future's callback as part of the trial that added it, whichever thread completes the future."""
    scope = current_scope()
    if scope is None or _is_of_a_library(fn):
        return original(future, fn)
    waiting = _Callback(scope, fn)
    waiting.watch()
    return original(future, waiting)


def _is_of_a_library(callback: Any) -> bool:
    """Whether the callback is a library's own, which runs none of the agent's code."""
    function = getattr(callback, "func", callback)  # through a partial
    module = getattr(function, "__module__", None)
    if not module:  # a method that is written in C
        instance = getattr(function, "__self__", None)
        module = type(instance).__module__
    return is_service(module) or module.startswith(_SCHEDULERS)


@contextmanager
def daemon_threads() -> Iterator[None]:
    """Make each thread that this block starts a daemon.

    It is for importing an agent, where a worker that is started for good, as langmem's is, would block the exit.
    """
    importer = threading.current_thread()

    def start_as_daemon(start: Callable[..., None], thread: threading.Thread) -> None:
        if threading.current_thread() is importer and not thread.ident:
            thread.daemon = True
        start(thread)

    undo = wrapped(start_as_daemon)(threading.Thread, "start")
    try:
        yield
    finally:
        undo()
