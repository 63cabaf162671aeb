"""The one bridge from synchronous callers to the async core.

All such calls share one long-lived loop on a daemon thread. Providers' async clients break when they are reused
across loops, and a notebook's own loop is already running.
"""

import asyncio
import contextlib
import gc
import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ._compat import release_loop, running_loop

T = TypeVar("T")

_CLEANUP_SECONDS = 10
_GC_THRESHOLD = 10_000
_POLL_SECONDS = 0.1 if sys.platform == "win32" else 1.0  # each waking takes the interpreter from the loop
_lock = threading.Lock()
_shared: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None


class DaemonThread(threading.Thread):
    """A thread of our own. It belongs to no trial, even where a trial's code is the first to need it."""

    start = threading.Thread.start  # as it is before the sandbox wraps it


class DaemonExecutor(ThreadPoolExecutor):
    """Runs sync nodes on as many daemon threads as they need, so a hung one blocks neither other trials nor exit."""

    def __init__(self) -> None:
        super().__init__(max_workers=1)  # asyncio insists on this base class; its own pool stays unused
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, lambda: fn(*args, **kwargs)))
        if not self._idle.acquire(blocking=False):
            DaemonThread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            self._settle(*self._jobs.get())
            self._idle.release()

    @staticmethod
    def _settle(future: Future[Any], job: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two escape from a task. An agent's sys.exit() must cost only its own trial.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _shared_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    global _shared
    with _lock:
        if _shared is None or not _shared[1].is_alive():  # a forked process inherits no threads
            loop = asyncio.new_event_loop()
            loop.set_default_executor(DaemonExecutor())
            _shared = loop, _serving(loop)
        return _shared


def _serving(loop: asyncio.AbstractEventLoop) -> threading.Thread:
    thread = DaemonThread(target=_serve, args=(loop,), name="identity-eval", daemon=True)
    thread.start()
    return thread


def move_shared_loop(stuck: "asyncio.Task[Any] | None") -> None:
    """Goes on in a new thread, without the task that holds the old one. That thread must never come back."""
    global _shared
    with _lock:
        assert _shared
        loop = _shared[0]
        release_loop(loop, stuck)
        if stuck:
            loop.call_soon(asyncio.Future.cancel, stuck)  # the task's own `cancel` would wait for its next step
        _shared = loop, _serving(loop)


def on_shared_loop() -> bool:
    return _shared is not None and running_loop() is _shared[0]


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Has the garbage collector wait longer, unless the loop is a caller's, with other work to do.

    At Python's threshold, a turn's objects live through two collections, and bring on full ones: a fifth of the CPU.
    """
    before = gc.get_threshold()
    if not on_shared_loop() or not 0 < before[0] < _GC_THRESHOLD:
        yield
        return
    gc.set_threshold(_GC_THRESHOLD, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _wait(ended: threading.Event, seconds: float = math.inf) -> None:
    """Wait in short spells. On Windows, Ctrl-C does not interrupt a wait for a lock, and is raised only after it."""
    until = time.monotonic() + seconds
    while not ended.wait(_POLL_SECONDS) and time.monotonic() < until:
        pass


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end. Ctrl-C cancels it, lets it tidy up, and is raised again."""
    loop, _ = _shared_loop()
    if on_shared_loop():  # sync code called from our own loop cannot wait on that loop
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    ended = threading.Event()

    async def tracked() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(tracked(), loop)
    try:
        _wait(ended)
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        _wait(ended, _CLEANUP_SECONDS)
        raise
