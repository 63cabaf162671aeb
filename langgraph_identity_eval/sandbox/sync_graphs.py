"""Streams a graph with its sync API, on a thread, so that it can time out and be cancelled as an async one can."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from ._compat import skip_join_at_exit

_is_abandoned: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("abandoned", default=None)
"""Set once nobody waits for the sync graph that this code is part of."""


async def stream_on_thread(chunks: Generator[Any, None, Any], take: Callable[[Any], bool]) -> None:
    """Give each chunk to `take`, on one thread, until the stream ends or `take` returns True."""
    is_abandoned = threading.Event()

    def read() -> None:
        _is_abandoned.set(is_abandoned)
        with closing(chunks):
            for chunk in chunks:
                if is_abandoned.is_set() or take(chunk):
                    return

    try:
        await asyncio.to_thread(read)
    except asyncio.CancelledError:
        is_abandoned.set()
        raise


def run_unless_abandoned(invoke: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Keep a graph whose turn has timed out from starting another node. A thread cannot be cancelled."""
    is_abandoned = _is_abandoned.get()
    if is_abandoned is not None and is_abandoned.is_set():
        raise asyncio.CancelledError  # no retry policy catches it
    return invoke(*args, **kwargs)


def submit_without_exit_wait(submit: Callable[..., Future[Any]], pool: Any, *args: Any, **kwargs: Any) -> Future[Any]:
    """Keep a hung node of a sync graph from holding the process open: at exit, Python joins every pool's threads."""
    future = submit(pool, *args, **kwargs)
    if _is_abandoned.get() is not None:
        skip_join_at_exit(pool)
    return future
