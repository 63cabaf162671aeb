"""Tells the work that a turn has left behind from threads and tasks that only wait.

Nothing is patched for this: we look at where each thread or task stands.
"""

import asyncio
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, Literal

from .introspection import MAILBOXES, holds_agent_parts, named_globals, reachable

State = Literal["ended", "busy", "serving", "resting"]
"""`serving` waits for the next job, from whoever sends it. `resting` sleeps, or waits for an event."""

QUIET_SECONDS = 2.0
"""How long a thread must stand in one place before it is taken to be resting."""

_SERVICES = (
    *("langsmith", "langfuse", "opentelemetry", "posthog", "sentry_sdk"),
    *("anyio", "aiosqlite", "psycopg_pool", "pymongo", "grpc", "tqdm"),
)
"""Their threads and tasks serve a connection or upload telemetry for as long as the process lasts."""
_INPUT_AND_OUTPUT = ("socket", "ssl", "subprocess", "http", "urllib3")
_QUEUE_GETS = (queue.Queue.get.__code__, asyncio.Queue.get.__code__)

_resting_places: set[tuple[CodeType, ...]] = set()
"""Where threads were found to rest. The next one that stands there is not watched for so long again."""


def is_service(module: str, target: object = None) -> bool:
    """Whether a thread or task of this module, or with this target, is a library's own housekeeping."""
    return module.startswith(_SERVICES) or str(getattr(target, "__module__", "")).startswith(_SERVICES)


def _stack_of(work: "threading.Thread | asyncio.Future[Any]") -> list[FrameType]:
    """The frames in which a thread or a task stands, the innermost first."""
    frames = []
    if isinstance(work, threading.Thread):
        frame = sys._current_frames().get(work.ident or 0)
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
    elif isinstance(work, asyncio.Task):
        awaited: Any = work.get_coro()
        while getattr(awaited, "cr_frame", None) is not None:
            frames.insert(0, awaited.cr_frame)
            awaited = awaited.cr_await
    return frames


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _queue_waited_on(stack: list[FrameType]) -> Any:
    for frame in stack[:2]:  # a thread's `get` waits on a Condition
        if frame.f_code in _QUEUE_GETS:
            return frame.f_locals.get("self")
    return None


def _has_ended(work: Any) -> bool:
    if isinstance(work, threading.Thread):
        return not work.is_alive()
    return bool(work.done())


def state_of(work: Any) -> State:
    """Say what a future, a task or a `WatchedThread` is doing."""
    if isinstance(work, WatchedThread):
        return work.state()
    if work.done():
        return "ended"
    jobs = _queue_waited_on(_stack_of(work))
    if jobs is not None and jobs.empty():
        return "serving"
    return "busy"


class WatchedThread:
    """A thread that a trial has started."""

    def __init__(self, thread: threading.Thread) -> None:
        self.thread = thread
        self._place: tuple[CodeType, ...] = ()
        self._since = 0.0
        self._verdict: State | None = None
        """What it means that the thread stays in `_place`."""

    def state(self) -> State:
        """Say what the thread is doing. That can depend on how long it has been seen in one place."""
        if not self.thread.is_alive():
            return "ended"
        if is_service(type(self.thread).__module__, getattr(self.thread, "_target", None)):
            return "serving"
        stack = _stack_of(self.thread)
        if not stack:
            return "busy"
        if (jobs := _queue_waited_on(stack)) is not None:
            return "serving" if jobs.empty() else "busy"
        if any(_module_of(frame) == "asyncio.base_events" for frame in stack[:2]):
            return "serving"  # an event loop. The trial's tasks on it are watched by themselves
        if _module_of(stack[0]).startswith(_INPUT_AND_OUTPUT):
            return "busy"
        return self._state_in(stack)

    def _state_in(self, stack: list[FrameType]) -> State:
        place = tuple(frame.f_code for frame in stack)
        if place != self._place:
            self._place = place
            self._since = time.monotonic()
            self._verdict = None
        if place not in _resting_places and time.monotonic() - self._since < QUIET_SECONDS:
            return "busy"
        if self._verdict is None:
            self._verdict = self._verdict_on_quiet(stack)
            if self._verdict != "busy":
                _resting_places.add(place)
        return self._verdict

    def _verdict_on_quiet(self, stack: list[FrameType]) -> State:
        """A sleep looks the same before a refund as between two heartbeats, so go by what the thread holds."""
        held = list(reachable(_values_in(self.thread, stack)))
        mailboxes = [item for item in held if isinstance(item, MAILBOXES)]
        if mailboxes and all(map(_is_empty, mailboxes)):
            return "serving"
        return "busy" if holds_agent_parts(held) else "resting"


def _is_empty(mailbox: Any) -> bool:
    return bool(mailbox.empty()) if hasattr(mailbox, "empty") else not mailbox


def _values_in(thread: threading.Thread, stack: list[FrameType]) -> Iterator[Any]:
    for name, value in vars(thread).items():
        if name in ("_target", "_args", "_kwargs") or (not name.startswith("_") and name != "run"):
            yield value
    for frame in stack:
        if not _module_of(frame).startswith(("threading", __package__)):
            yield from list(frame.f_locals.values())
            yield from named_globals(frame.f_code, frame.f_globals)


@dataclass(frozen=True)
class Worker:
    """A thread or task that takes jobs from a queue of the agent's. It may be the host program's own."""

    work: "threading.Thread | asyncio.Future[Any]"
    jobs: Any

    @property
    def has_ended(self) -> bool:
        return _has_ended(self.work)

    @property
    def is_busy(self) -> bool:
        if self.has_ended:
            return False
        return not self.jobs.empty() or _queue_waited_on(_stack_of(self.work)) is None


def workers_of(mailboxes: Iterable[object]) -> list[Worker]:
    """Find the threads, and the tasks of the running loop, that are now waiting on one of these queues."""
    wanted = {id(mailbox) for mailbox in mailboxes}
    if not wanted:
        return []
    workers = []
    candidates: list[Any] = [*threading.enumerate(), *asyncio.all_tasks()]
    for work in candidates:
        jobs = _queue_waited_on(_stack_of(work))
        if id(jobs) in wanted:
            workers.append(Worker(work, jobs))
    return workers
