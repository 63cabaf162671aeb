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
from .scope import Scope

_LEAST_SECONDS = 1.0
"""For a step that comes after its turn's deadline, as in tidying up."""
_NOTICEABLE_SECONDS = 0.01

scopes_in_progress: set[Scope] = set()
_runners: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Helper | _Watchdog]" = weakref.WeakKeyDictionary()


class _ThisThread(threading.local):
    is_in_step = False


_thread = _ThisThread()


class _Abandoned(BaseException):
    """Raised in a step that was left behind, as soon as its blocking call returns."""


def _abandon(thread: int | None, scope: Scope) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread or 0), ctypes.py_object(_Abandoned))
    scope.timed_out = True


def _give_time_back(holder: Scope, began: float) -> None:
    """The other trials could not go on meanwhile."""
    if (held := time.monotonic() - began) > _NOTICEABLE_SECONDS:
        for other in list(scopes_in_progress):
            if other is not holder and other.loop is holder.loop:
                other.deadline += held


class _Running(NamedTuple):
    scope: Scope
    began: float
    thread: int
    task: "asyncio.Task[Any] | None"


class _Watchdog(DaemonThread):
    """Watches the steps of the shared loop."""

    def __init__(self) -> None:
        super().__init__(name="identity-eval-watchdog", daemon=True)
        self._running: _Running | None = None
        self._lock, self._is_needed = threading.Lock(), threading.Event()
        self.start()

    def run(self) -> None:
        left = _LEAST_SECONDS
        while self._is_needed.wait():
            time.sleep(left if 0 < left < _LEAST_SECONDS else _LEAST_SECONDS)  # no step that begins meanwhile is due
            with self._lock:
                self._is_needed.clear()  # first, so that a step that begins meanwhile sets it again
                if not (step := self._running):
                    left = _LEAST_SECONDS
                    continue
                self._is_needed.set()
                if (left := max(step.scope.deadline, step.began + _LEAST_SECONDS) - time.monotonic()) <= 0:
                    self._running = None
                    _abandon(step.thread, step.scope)
                    _give_time_back(step.scope, step.began)
                    move_shared_loop(step.task)

    def perform(self, scope: Scope, step: Callable[[], Any]) -> Any:
        mine = self._running = _Running(scope, time.monotonic(), threading.get_ident(), asyncio.current_task())
        if not self._is_needed.is_set():
            self._is_needed.set()
        try:
            _thread.is_in_step = True
            try:
                return step()
            finally:
                with self._lock:
                    if self._running is not mine:
                        raise _Abandoned
                    self._running, _thread.is_in_step = None, False
                _give_time_back(scope, mine.began)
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
        _thread.is_in_step = True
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
    """Whether this thread is running a step of an async node."""
    return _thread.is_in_step


@types.coroutine
def stepped(scope: Scope, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Drive a coroutine one step at a time, each under a watch."""
    context = contextvars.copy_context()  # the task's own is entered on the loop's thread
    step = functools.partial(context.run, work.send, None)
    while True:
        if not (runner := _runners.get(scope.loop)):
            runner = _runners[scope.loop] = _Watchdog() if on_shared_loop() else _Helper(scope.loop)
        try:
            awaited = runner.perform(scope, step)
        except StopIteration as end:
            return end.value
        try:
            step = functools.partial(context.run, work.send, (yield awaited))
        except GeneratorExit:
            context.run(work.close)
            raise
        except BaseException as error:
            step = functools.partial(context.run, work.throw, error)
