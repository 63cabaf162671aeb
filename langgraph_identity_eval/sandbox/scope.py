"""Which trial the running code belongs to. Every guard asks here, and does nothing for code that belongs to none.

A scope follows the agent's work into tasks, threads, pools and work queues, and stays with it after the turn is over.
"""

import asyncio
import contextvars
import functools
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from .._util.errors import InputError
from .._util.langsmith import traced
from .._util.sync import DaemonExecutor
from ._compat import wrap

if TYPE_CHECKING:
    from ._compat import Graph
    from .access_log import AccessLog
    from .interrupt_sites import Site
    from .store import TrialStore
    from .tools import Recorder

T = TypeVar("T")

BACKGROUND_SECONDS = 30
_SERVICES = ("langsmith", "anyio", "aiosqlite", "psycopg_pool", "pymongo", "grpc", "opentelemetry", "tqdm")
"""Their threads and tasks serve a connection for as long as it lasts, so nobody waits for them."""

_active: contextvars.ContextVar["Scope | Literal[False] | None"] = contextvars.ContextVar("scope", default=None)
"""False marks code that is known to be outside every trial, whatever thread it is on."""


class _ThisThread(threading.local):
    scope: "Scope | None" = None
    starts_daemons = False


_thread = _ThisThread()


@dataclass(eq=False)
class Scope:
    """One build of an agent, the turns that it plays, and all the work that these start."""

    store: "TrialStore"
    workspace: Path | None = None
    """The user's real folder."""
    workdir: Path | None = None
    """The trial's copy of it."""
    access_log: "AccessLog | None" = None
    graph: "Graph | None" = None
    recorder: "Recorder | None" = None
    """That of the latest turn. None while the agent is being built."""
    refusal: str | None = None
    """What a guard stopped. Kept here as well as raised, since the agent may swallow the exception."""
    real_folders: set[Path] = field(default_factory=set)
    temporary_folders: set[Path] = field(default_factory=set)
    background: set[Any] = field(default_factory=set)
    """Threads, futures and tasks that may still be at work."""
    interrupt_sites: dict[str, "Site"] = field(default_factory=dict)
    """By the id of each pause."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    deadline: float = 0
    """By `time.monotonic`. It moves on while another trial holds the event loop."""
    timed_out: bool = False

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run as a task in this scope. An empty context keeps an outer graph's config and callbacks from the agent."""
        _follow_threads()
        context = contextvars.Context()
        context.run(_active.set, self)
        with entered(None):
            return asyncio.create_task(traced(work), context=context)

    def refuse(self, message: str) -> NoReturn:
        self.refusal = self.refusal or message
        raise InputError(message)

    def track(self, work: "Future[Any] | asyncio.Future[Any]") -> None:
        self.background.add(work)
        work.add_done_callback(self.background.discard)

    @property
    def is_at_work(self) -> bool:
        return any(map(_is_at_work, list(self.background)))

    async def wait_for_background(self, seconds: float) -> bool:
        """Whether the work that a turn has left behind, such as a write to memory, ended in this time."""
        until, pause = time.monotonic() + seconds, 0.0
        while self.is_at_work:
            if time.monotonic() > until:
                return False
            await asyncio.sleep(pause)
            pause = min(pause + 0.001, 0.05)
        return True


def _is_at_work(work: Any) -> bool:
    if isinstance(work, threading.Thread):
        return work.is_alive() and not is_service(type(work).__module__, getattr(work, "_target", None))
    return not work.done()


def is_service(module: str, target: object = None) -> bool:
    return module.startswith(_SERVICES) or str(getattr(target, "__module__", "")).startswith(_SERVICES)


def current_scope() -> Scope | None:
    scope = _active.get()
    return _thread.scope if scope is None else scope or None


@contextmanager
def entered(scope: Scope | None) -> Iterator[None]:
    token = _active.set(scope or False)
    try:
        yield
    finally:
        _active.reset(token)


def _submit(submit: Callable[..., Future[Any]], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
    scope = current_scope()
    if scope is None:
        return submit(pool, function, *args, **kwargs)

    def job() -> Any:
        with entered(scope):
            return function(*args, **kwargs)

    with entered(None):  # the pool's threads outlive the job, and will serve others
        future = submit(pool, job)
    scope.track(future)
    return future


@contextmanager
def daemon_threads() -> Iterator[None]:
    """For importing an agent. A worker that it starts for good, as langmem's does, would keep the process alive."""
    _follow_threads()
    _thread.starts_daemons = True
    try:
        yield
    finally:
        _thread.starts_daemons = False


def _start(start: Callable[..., None], thread: Any) -> None:
    scope = current_scope()
    if (scope or _thread.starts_daemons) and not thread.ident:
        thread.daemon = True
    if scope:
        run = thread.run

        def run_in_scope() -> None:
            _thread.scope = scope
            del thread.run
            run()

        thread.run = run_in_scope
        scope.background.add(thread)
    start(thread)


_WORK_QUEUES = (queue.Queue, queue.PriorityQueue)  # not LifoQueue, in which libraries pool their connections
_SENDERS = "_identity_eval_senders"


def _put(put: Callable[..., None], jobs: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    scope = current_scope()
    if type(jobs) not in _WORK_QUEUES or not (scope or _SENDERS in vars(jobs)):
        return put(jobs, item, *args, **kwargs)
    senders, taken = vars(jobs).setdefault(_SENDERS, defaultdict(deque)), Future[None]()
    senders[id(item)].append((scope, taken))
    try:
        put(jobs, item, *args, **kwargs)
    except queue.Full:
        senders[id(item)].pop()
        raise
    if scope:
        scope.track(taken)
    return None


def _get(get: Callable[..., Any], jobs: Any, *args: Any, **kwargs: Any) -> Any:
    """A worker thread that asks for its next job is done with the last."""
    if _thread.scope and _SENDERS in vars(jobs):
        _thread.scope.background.discard(threading.current_thread())
    return get(jobs, *args, **kwargs)


def _take(take: Callable[..., Any], jobs: Any) -> Any:
    """A worker thread belongs to whoever sent its latest job, be that a trial or the user's own code.

    This is not part of `_get`, since a worker may have been waiting in `get` since before that was wrapped.
    """
    thread, item = threading.current_thread(), take(jobs)
    if senders := vars(jobs).get(_SENDERS, {}).get(id(item)):
        scope, taken = senders.popleft()
        if not senders:
            vars(jobs)[_SENDERS].pop(id(item), None)
        if _active.get() is None and thread is not threading.main_thread():
            _thread.scope = scope
            if scope:
                scope.background.add(thread)
        taken.set_result(None)
    return item


@functools.cache
def _follow_threads() -> None:
    wrap(ThreadPoolExecutor, "submit", _submit)
    wrap(DaemonExecutor, "submit", _submit)
    wrap(threading.Thread, "start", _start)
    wrap(queue.Queue, "put", _put)
    wrap(queue.Queue, "get", _get)
    for kind in _WORK_QUEUES:
        wrap(kind, "_get", _take)
