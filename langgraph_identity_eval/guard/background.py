"""Runs the guard's own work apart from the agent's run."""

import asyncio
import atexit
import concurrent.futures
import logging
import threading
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from .._util.errors import describe
from .._util.sync import DaemonExecutor, run_sync
from ..judge.guard_usage import counted

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]

_SECONDS_AT_EXIT = 30.0
_MOST_THREADS = 500
_log = logging.getLogger("langgraph_identity_eval.guard")
_threads = DaemonExecutor()
_free_threads = threading.Semaphore(_MOST_THREADS)
_unfinished: set[concurrent.futures.Future[None]] = set()
_tasks: set[asyncio.Task[None]] = set()
"""A loop holds its tasks only weakly."""


def apart(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """Start work with none of the run's context.

    So its model calls reach no callback and no stream of the agent's, and a trial does not take them for the agent's.
    """
    return Context().run(asyncio.create_task, counted(work))


def later(work: Work, *, is_async: bool) -> None:
    """Start work that nobody waits for. An async caller's runs on that caller's loop, and outlives it."""
    ended = _promise()
    if not is_async:
        _on_our_loop(work, ended)
        return

    def after(task: asyncio.Task[None]) -> None:
        _tasks.discard(task)
        if task.cancelled():  # as by the end of `asyncio.run`
            _on_our_loop(work, ended)
        else:
            ended.set_result(None)

    task = asyncio.create_task(_logging_errors(work))
    _tasks.add(task)
    task.add_done_callback(after)


def on_a_thread(job: Callable[[], object]) -> None:
    """Start a blocking job that nobody waits for. While very many hang, as in an outage, further ones are dropped."""
    if not _free_threads.acquire(blocking=False):
        _log.warning("The guard could not save a decision: %d earlier ones are still being sent.", _MOST_THREADS)
        return
    ended = _promise()

    def run() -> None:
        try:
            job()
        except Exception as error:
            _log.warning("The guard could not save a decision: %s", describe(error))
        finally:
            _free_threads.release()
            ended.set_result(None)

    Context().run(_threads.submit, run)


def flush(seconds: float = _SECONDS_AT_EXIT) -> bool:
    """Wait for all such work, and tell whether it has ended. Async code calls this through `asyncio.to_thread`."""
    while _unfinished:
        waited_for = _unfinished.copy()
        if concurrent.futures.wait(waited_for, seconds).not_done:
            return False
        _unfinished.difference_update(waited_for)
    return True


def _promise() -> concurrent.futures.Future[None]:
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    _unfinished.add(ended)
    ended.add_done_callback(_unfinished.discard)
    return ended


def _on_our_loop(work: Work, ended: concurrent.futures.Future[None]) -> None:
    running = Context().run(_threads.submit, run_sync, _logging_errors(work))
    running.add_done_callback(lambda _: ended.set_result(None))


async def _logging_errors(work: Work) -> None:
    try:
        await work()
    except Exception as error:
        _log.error("The guard could not finish watching: %s", describe(error))


atexit.register(flush)
