"""Tells the work that a turn has left behind from threads and tasks that only wait.

following.py notices each thread and task that a trial starts, and its `Scope` waits for them after a turn. This module
says which are worth waiting for. Nothing is patched for that: it looks at the stack of each thread or task.

A mailbox is a queue or a deque, through which a job can reach a worker with no trace of the trial that sent it.
"""

import asyncio
import functools
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, Literal

from .._util.sync import DaemonThread
from ._compat import THREAD_JOB_FIELDS, pool_queue_in, target_of_thread
from .introspection import MAILBOXES, holds_agent_parts, is_library, named_globals, reachable

State = Literal["ended", "busy", "serving", "resting"]
"""`serving` waits for the next job, from whoever sends it. `resting` sleeps, or waits for an event."""

QUIET_SECONDS = 2.0
"""How long a thread must stand in one place before it is taken to be resting."""

_TELEMETRY = ("langsmith", "langfuse", "opentelemetry", "posthog", "sentry_sdk")
_SERVICES = (*_TELEMETRY, "anyio", "aiosqlite", "psycopg_pool", "pymongo", "grpc", "tqdm")
"""Their threads and tasks serve a connection or upload telemetry for as long as the process lasts."""
_INPUT_AND_OUTPUT = ("socket", "ssl", "subprocess", "http", "urllib3")
_QUEUE_GETS = (queue.Queue.get.__code__, asyncio.Queue.get.__code__)

_resting_places: set[tuple[CodeType, ...]] = set()
"""Where threads were found to rest. The next one that stands there is not watched for so long again."""


def is_service(module: str, target: object = None) -> bool:
    """Whether a thread or task of this module, or with this target, is a library's own housekeeping."""
    return module.startswith(_SERVICES) or str(getattr(target, "__module__", "")).startswith(_SERVICES)


def _stack_of(work: "threading.Thread | asyncio.Future[Any]") -> list[FrameType]:
    """Return the frames in which a thread or a task stands, the innermost first."""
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


def _agents_frames(stack: list[FrameType]) -> list[FrameType]:
    """Return the frames that are no library's, the innermost first."""
    return [frame for frame in stack if not is_library(_module_of(frame))]


def _position_of(stack: list[FrameType]) -> list[tuple[CodeType, int]]:
    """Return the very instruction at which each frame stands."""
    return [(frame.f_code, frame.f_lasti) for frame in stack]


def _queue_waited_on(stack: list[FrameType]) -> Any:
    """Return the queue in whose `get` the stack stands, or None."""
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
        """The functions in which it was last seen."""
        self._since = 0.0
        """When it was first seen there."""
        self._verdict: State | None = None
        """What it means that the thread stays in `_place`."""
        self._mailboxes: list[Any] = []
        """The queues from which it takes its jobs."""
        self._idle_at: list[tuple[CodeType, int]] = []
        """Where it stood when the verdict was given."""

    @functools.cached_property
    def holds_a_mailbox(self) -> bool:
        """Whether it refers to a queue, through which others could give it work."""
        values = _values_in(self.thread, _stack_of(self.thread))
        return any(isinstance(item, MAILBOXES) for item in reachable(values))

    def state(self) -> State:
        """Say what the thread is doing. That can depend on how long it has been seen in one place."""
        if not self.thread.is_alive():
            return "ended"
        if is_service(type(self.thread).__module__, target_of_thread(self.thread)):
            return "serving"
        stack = _stack_of(self.thread)
        if not stack:
            return "busy"
        jobs = _queue_waited_on(stack)
        if jobs is None:
            jobs = pool_queue_in(stack[0])
        if jobs is not None:
            return "serving" if jobs.empty() else "busy"
        if any(_module_of(frame) == "asyncio.base_events" for frame in stack[:2]):
            return "serving"  # an event loop. The trial's tasks on it are watched by themselves
        if _module_of(stack[0]).startswith(_INPUT_AND_OUTPUT):
            return "busy"
        return self._state_by_stillness(stack)

    def _state_by_stillness(self, stack: list[FrameType]) -> State:
        """Return the state of a thread whose stack does not show it. It is busy until it has stood still a while."""
        place = tuple(frame.f_code for frame in stack)
        if place != self._place:
            self._place = place
            self._since = time.monotonic()
            self._verdict = None
        if place not in _resting_places and time.monotonic() - self._since < QUIET_SECONDS:
            return "busy"
        if self._verdict is None:
            self._idle_at = _position_of(stack)
            self._verdict = self._verdict_on_quiet(stack)
            if self._verdict != "busy":
                _resting_places.add(place)
        if self._verdict == "serving" and not self._is_between_jobs(stack):
            return "busy"
        return self._verdict

    def _verdict_on_quiet(self, stack: list[FrameType]) -> State:
        """Decide what a thread that stands still is doing, by the objects that it can reach.

        Its stack alone cannot tell: a sleep looks the same before a refund as between two heartbeats.
        """
        objects = list(reachable(_values_in(self.thread, stack)))
        mailboxes = [item for item in objects if isinstance(item, MAILBOXES)]
        if mailboxes and all(map(_is_empty, mailboxes)) and self._is_where_jobs_are_taken(stack, mailboxes):
            self._mailboxes = mailboxes
            return "serving"
        if _waits_to_be_woken(stack[0]):
            return "resting" if holds_agent_parts(objects) else "serving"
        return "busy" if holds_agent_parts(objects) else "resting"

    def _is_where_jobs_are_taken(self, stack: list[FrameType], mailboxes: list[Any]) -> bool:
        """Whether the function that it stands in uses the queue. Inside a job, only a caller further up does."""
        frames = _agents_frames(stack)
        if not frames:
            return False
        at_hand = {id(value) for value in _values_at_hand(frames[0])}
        return any(id(mailbox) in at_hand for mailbox in mailboxes)

    def _is_between_jobs(self, stack: list[FrameType]) -> bool:
        """Whether it stands just where it was found idle, with no job waiting."""
        return _position_of(stack) == self._idle_at and all(map(_is_empty, self._mailboxes))


def _waits_to_be_woken(frame: FrameType) -> bool:
    """Whether it waits for an Event or a Condition with no time limit, and so does nothing until another wakes it."""
    return frame.f_code is threading.Condition.wait.__code__ and frame.f_locals.get("timeout") is None


def _is_empty(mailbox: Any) -> bool:
    if hasattr(mailbox, "empty"):
        return bool(mailbox.empty())
    return not mailbox  # a deque


def _values_in(thread: threading.Thread, stack: list[FrameType]) -> Iterator[Any]:
    """Yield what a thread has to work with: its job, its own attributes, and the values that its frames name."""
    for name, value in vars(thread).items():
        is_own_attribute = not name.startswith("_") and name != "run"  # following.py sets `run`
        if is_own_attribute or name in THREAD_JOB_FIELDS:
            yield value
    for frame in stack:
        if not _module_of(frame).startswith(("threading", __package__)):
            yield from list(frame.f_locals.values())
            yield from named_globals(frame.f_code, frame.f_globals)


def _is_busy_worker(work: Any) -> bool:
    """Whether a thread or task that another trial has started is at work, and may have got that work from a queue."""
    if state_of(work) != "busy":
        return False
    if isinstance(work, WatchedThread):
        return work.holds_a_mailbox
    return any(map(_has_async_queue_at_hand, _stack_of(work)))


def _has_async_queue_at_hand(frame: FrameType) -> bool:
    return any(isinstance(value, asyncio.Queue) for value in _values_at_hand(frame))


def _values_at_hand(frame: FrameType) -> list[Any]:
    """Return a frame's variables, the globals that it names, and the attributes of its `self`."""
    variables = frame.f_locals
    global_values = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    attributes = getattr(variables.get("self"), "__dict__", {})
    return [*variables.values(), *global_values, *attributes.values()]


class Worker:
    """A thread or task that was found waiting on a queue of the agent's. It may be the host program's own."""

    def __init__(self, work: "threading.Thread | asyncio.Future[Any]", jobs: Any, stack: list[FrameType]) -> None:
        self.work = work
        self._jobs = jobs
        # A SimpleQueue or a deque has no frame of its own to wait in, so the worker is idle where it stands now.
        self._idle_at = None if _queue_waited_on(stack) is jobs else _position_of(stack)
        # A pool's thread, which may only be borrowing a connection, is a worker for as long as this call lasts.
        is_lent = isinstance(work, DaemonThread) or any(_module_of(frame).startswith("concurrent.") for frame in stack)
        frames = _agents_frames(stack)
        self._call = frames[0] if is_lent and frames else None

    @property
    def has_ended(self) -> bool:
        """Whether it will take no more jobs."""
        if _has_ended(self.work):
            return True
        return self._call is not None and self._call not in _stack_of(self.work)

    @property
    def is_busy(self) -> bool:
        """Whether it is doing a job, or has one waiting."""
        if self.has_ended:
            return False
        if not _is_empty(self._jobs):
            return True
        stack = _stack_of(self.work)
        if self._idle_at is None:
            return _queue_waited_on(stack) is None
        return _position_of(stack) != self._idle_at


class SharedWork:
    """The threads and tasks that may do jobs for any trial of one agent."""

    def __init__(self) -> None:
        self.workers: dict[Any, Worker] = {}
        """By thread or task."""
        self.started: set[Any] = set()
        """What the agent's turns have started. One that holds a queue may serve the other trials too."""

    def find_workers(self, mailboxes: Iterable[object]) -> None:
        """Note the threads, and the tasks of the running loop, that are now waiting on one of these queues."""
        empty_ids = {id(mailbox) for mailbox in mailboxes if _is_empty(mailbox)}
        if not empty_ids:
            return
        candidates: list[Any] = [*threading.enumerate(), *asyncio.all_tasks()]
        for work in candidates:
            if work in self.workers and not self.workers[work].has_ended:
                continue
            stack = _stack_of(work)
            jobs = _mailbox_waited_on(work, stack, empty_ids)
            if jobs is not None:
                self.workers[work] = Worker(work, jobs, stack)

    def is_busy(self) -> bool:
        """Whether any of it may be doing a trial's job."""
        self.started -= {work for work in list(self.started) if state_of(work) == "ended"}
        if any(worker.is_busy for worker in list(self.workers.values())):
            return True
        return any(map(_is_busy_worker, list(self.started)))

    def give_up_on_the_busy(self) -> None:
        """Forget what has outlasted a turn's wait, so that later turns do not wait for it again."""
        self.started -= {work for work in list(self.started) if state_of(work) == "busy"}
        self.workers = {work: worker for work, worker in self.workers.items() if not worker.is_busy}


def _mailbox_waited_on(work: Any, stack: list[FrameType], mailbox_ids: set[int]) -> Any:
    """Return the one of these mailboxes on which the thread or task waits, or None."""
    jobs = _queue_waited_on(stack)
    if id(jobs) in mailbox_ids:
        return jobs

    # A wait on a SimpleQueue or a deque has no frame, so look for one among the values of the agent's function.
    is_own_thread = isinstance(work, threading.Thread) and not isinstance(work, DaemonThread)
    if not is_own_thread or work in (threading.main_thread(), threading.current_thread()):
        return None
    frames = _agents_frames(stack)
    if not frames:
        return None
    for value in _values_at_hand(frames[0]):
        if id(value) in mailbox_ids and isinstance(value, queue.SimpleQueue | deque):
            return value
    return None
