"""Runs an async node's steps, each from one await to the next, so that the loop outlives one that never returns.

Python cannot end a blocking call, so a step that outlasts its turn is left behind with its thread. On our own loop,
steps run where they are, and the loop moves to a new thread. A caller's loop cannot move: there each step runs on a
helper thread while the loop's thread waits, which costs two switches of thread.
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
from typing import Any, NamedTuple

from .._util.sync import DaemonThread, move_shared_loop, on_shared_loop
from ._compat import enter_task, leave_task, set_running_loop
from .scope import Scope

_LEAST_SECONDS = 1.0
"""The time that any step is given, even after its turn's deadline, as in tidying up."""
_NOTICEABLE_SECONDS = 0.01
"""A step that holds the loop for longer than this moves the deadlines of the other trials."""

scopes_in_progress: set[Scope] = set()
"""The scopes whose deadline is running."""
_runners: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Helper | _Watchdog]" = weakref.WeakKeyDictionary()


class _ThisThread(threading.local):
    is_in_step = False


_thread = _ThisThread()


class _Abandoned(BaseException):
    """Raised in a step that was left behind, as soon as its blocking call returns."""


def _abandon(thread_id: int | None, scope: Scope) -> None:
    """Time the scope's turn out, and have `_Abandoned` raised in the thread that runs its step."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id or 0), ctypes.py_object(_Abandoned))
    scope.timed_out = True


def _give_time_back(holder: Scope, began: float) -> None:
    """Move the other trials' deadlines by the time for which a step has held their loop."""
    seconds_held = time.monotonic() - began
    if seconds_held <= _NOTICEABLE_SECONDS:
        return
    for other in list(scopes_in_progress):
        if other is not holder and other.loop is holder.loop:
            other.deadline += seconds_held


class _Running(NamedTuple):
    """A step that is in progress on the shared loop."""

    scope: Scope
    began: float
    thread_id: int
    task: "asyncio.Task[Any] | None"


class _Watchdog(DaemonThread):
    """Watches the steps of the shared loop, and moves the loop away from one that is out of time."""

    def __init__(self) -> None:
        super().__init__(name="identity-eval-watchdog", daemon=True)
        self._running: _Running | None = None
        self._lock = threading.Lock()
        self._is_needed = threading.Event()
        """While this is not set, no step has begun, and the thread sleeps."""
        self.start()

    def run(self) -> None:
        """Look at the step in progress whenever it could be out of time."""
        pause = _LEAST_SECONDS
        while self._is_needed.wait():
            time.sleep(pause)
            with self._lock:
                pause = self._check_step()

    def _check_step(self) -> float:
        """Abandon the step in progress if it is out of time. Returns the seconds until the next check.

        That is at most `_LEAST_SECONDS`, so no step that begins meanwhile can be due before then.
        """
        self._is_needed.clear()  # first, so that a step that begins meanwhile sets it again
        step = self._running
        if step is None:
            return _LEAST_SECONDS
        self._is_needed.set()
        deadline = max(step.scope.deadline, step.began + _LEAST_SECONDS)
        seconds_left = deadline - time.monotonic()
        if seconds_left > 0:
            return min(seconds_left, _LEAST_SECONDS)
        self._running = None
        _abandon(step.thread_id, step.scope)
        _give_time_back(step.scope, step.began)
        move_shared_loop(step.task)
        return _LEAST_SECONDS

    def perform(self, scope: Scope, step: Callable[[], Any]) -> Any:
        """Run a step on the loop's own thread, under watch. If the step is abandoned, this never returns."""
        this_step = _Running(scope, time.monotonic(), threading.get_ident(), asyncio.current_task())
        self._running = this_step
        if not self._is_needed.is_set():
            self._is_needed.set()
        try:
            _thread.is_in_step = True
            try:
                return step()
            finally:
                with self._lock:
                    if self._running is not this_step:
                        raise _Abandoned
                    self._running = None
                    _thread.is_in_step = False
                _give_time_back(scope, this_step.began)
        except _Abandoned:
            while True:  # to return would be to run the loop from two threads
                with contextlib.suppress(_Abandoned):
                    threading.Event().wait()


class _Helper(DaemonThread):
    """Runs one step at a time for a caller's loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(name="identity-eval-steps", daemon=True)
        self._steps: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._retire = weakref.finalize(loop, self._steps.put, None)
        self.start()

    def run(self) -> None:
        """Run each step that is handed over, until None comes in place of one."""
        _thread.is_in_step = True
        with contextlib.suppress(_Abandoned):
            while step := self._steps.get():
                try:
                    self._outcomes.put((step(), None))
                except BaseException as error:
                    self._outcomes.put((None, error))
                del step  # it refers to the loop, which could then never be collected

    def perform(self, scope: Scope, step: Callable[[], Any]) -> Any:
        """Run a step on the helper thread and wait for it. If it is out of time, the waiting task is cancelled."""
        loop = scope.loop
        task = asyncio.current_task()
        hooks = sys.get_asyncgen_hooks()
        began = time.monotonic()

        def as_if_on_the_loop() -> Any:
            set_running_loop(loop)
            sys.set_asyncgen_hooks(*hooks)
            lends_task = task and asyncio.current_task() is None  # from Python 3.14, each thread has its own
            if task and lends_task:
                enter_task(loop, task)
            try:
                return step()
            finally:
                if task and lends_task:
                    leave_task(loop, task)
                set_running_loop(None)
                sys.set_asyncgen_hooks(None, None)

        self._steps.put(as_if_on_the_loop)
        try:
            seconds_left = max(scope.deadline - began, _LEAST_SECONDS)
            result, error = self._outcomes.get(timeout=seconds_left)
        except BaseException as interruption:  # out of time, or Ctrl-C
            del _runners[loop]
            self._retire()
            _abandon(self.ident, scope)
            if isinstance(interruption, queue.Empty):
                raise asyncio.CancelledError from None
            raise
        finally:
            _give_time_back(scope, began)
        if error:
            raise error
        return result


def is_in_step() -> bool:
    """Return whether this thread is running a step of an async node."""
    return _thread.is_in_step


def _runner_for(loop: asyncio.AbstractEventLoop) -> _Helper | _Watchdog:
    """Return what runs the steps of this loop, and start one if there is none."""
    runner = _runners.get(loop)
    if runner is None:
        runner = _Watchdog() if on_shared_loop() else _Helper(loop)
        _runners[loop] = runner
    return runner


@types.coroutine
def stepped(scope: Scope, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Drive a coroutine one step at a time, each under a watch."""
    context = contextvars.copy_context()  # the task's own is entered on the loop's thread
    step = functools.partial(context.run, work.send, None)
    while True:
        runner = _runner_for(scope.loop)
        try:
            awaited = runner.perform(scope, step)
        except StopIteration as end:
            return end.value
        try:
            result = yield awaited  # the task waits for it on the loop, as if the coroutine had yielded it
            step = functools.partial(context.run, work.send, result)
        except GeneratorExit:
            context.run(work.close)
            raise
        except BaseException as error:
            step = functools.partial(context.run, work.throw, error)
