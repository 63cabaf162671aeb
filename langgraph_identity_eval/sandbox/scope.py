"""Which trial the running code belongs to. Every guard asks here.

A scope follows the agent's work into the tasks, threads and pools that it starts, and stays with that work until it
has ended. It does not follow a job through a queue: `tool_guard.py` refuses the tool calls that come that way.
"""

import asyncio
import contextvars
import functools
import sys
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from .._util.errors import InputError
from .._util.langsmith import traced
from ._compat import CALLBACK_HOOKS
from .background import SharedWork, State, WatchedThread, state_of
from .background import is_service as is_service

if TYPE_CHECKING:
    from ._compat import Graph
    from .access_log import AccessLog
    from .interrupt_sites import Site
    from .store import TrialStore
    from .tools import Recorder

T = TypeVar("T")

BACKGROUND_SECONDS = 30
"""The longest that a turn waits for the work that it has left behind."""
_FRAMEWORKS = (
    *("langchain", "langchain_core", "langgraph", "langgraph_api", "langgraph_runtime", "langgraph_runtime_inmem"),
    *("langsmith", "sniffio", "langgraph_identity_eval"),
)
"""Their context variables hold an outer graph's config, callbacks and trace, which are not the agent's."""


@dataclass(eq=False)
class SideWork:
    """Marks a thread or task that the agent's own code has started. It may come to serve others through a queue."""

    scope: "Scope | None"
    """None once the trial has let it go, and where real traffic started it."""
    is_thread: bool = False
    is_real_traffic: bool = False


owner: contextvars.ContextVar["Scope | SideWork | Literal[False] | None"] = contextvars.ContextVar(
    "scope", default=None
)
"""Whose code is running. False marks code that is known to be outside every trial. With None, nobody knows."""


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
    """The recorder of the latest turn. None while the agent is being built."""
    refusal: str | None = None
    """What a guard stopped. Kept here as well as raised, since the agent may swallow the exception."""
    real_folders: set[Path] = field(default_factory=set)
    """The roots of file backends that lie outside the trial. They may be read, but not changed."""
    temporary_folders: set[Path] = field(default_factory=set)
    """The temporary folders that the trial has made, which count as its own."""
    background: set[Any] = field(default_factory=set)
    """The threads, futures and tasks that the turn waits for."""
    work: dict[Any, SideWork | None] = field(default_factory=dict)
    """All that it has started and that has not ended, each with its mark. The guards stay on for these."""
    servers: set[Any] = field(default_factory=set)
    """Those of `work` that were seen to wait for a job. Every later turn waits while they do one."""
    shared: SharedWork = field(default_factory=SharedWork)
    """What may do jobs for this trial and for the agent's others."""
    made_tools: list[Any] = field(default_factory=list)
    """The tools that the factory has made, until the first turn guards them."""
    interrupt_sites: dict[str, "Site"] = field(default_factory=dict)
    """By the id of each pause, the place where `interrupt()` was called."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    deadline: float = 0
    """When the turn times out, by `time.monotonic`. It moves on while another trial holds the event loop."""
    is_closed: bool = False
    """It will play no more turns."""
    has_ended: bool = False
    """It is closed and its work is over, so no code belongs to it any longer."""
    _timed_out: bool = False
    _has_lost_a_thread: bool = False
    _latest_task: "asyncio.Task[Any] | None" = None

    @property
    def timed_out(self) -> bool:
        """Whether a step of this turn blocked for too long, and was left behind with its thread."""
        return self._timed_out

    @timed_out.setter
    def timed_out(self, value: bool) -> None:
        self._timed_out = value
        if value:
            self._has_lost_a_thread = True

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run a coroutine as a task in this scope, with the host program's context variables."""
        context = _context_of_host()
        context.run(owner.set, self)
        with entered(None):
            task = asyncio.create_task(traced(work), context=context)
        self._latest_task = task
        self.work[task] = None
        task.add_done_callback(self.forget)
        return task

    def abort_turn(self) -> None:
        """Cancel the turn in progress, from any thread."""

        def cancel() -> None:
            if self._latest_task:
                self._latest_task.cancel()

        if self.loop.is_closed():
            return
        with entered(None):
            # It waits for a second pass of the loop, since a task must start before it is cancelled.
            self.loop.call_soon_threadsafe(self.loop.call_soon, cancel)

    def refuse(self, message: str) -> NoReturn:
        """Raise an error, and keep it for the turn even if the agent swallows it."""
        self.refusal = self.refusal or message
        raise InputError(message)

    def track(self, work: "Future[Any] | asyncio.Future[Any] | WatchedThread", mark: SideWork | None = None) -> None:
        """Have the turn wait for this work, and keep the guards on until it has ended."""
        self.background.add(work)
        self.work[work] = mark or self.work.get(work)
        if mark and self.recorder:  # a turn has started it, and not the factory
            self.shared.started.add(work)
        if isinstance(work, asyncio.Future):
            work.add_done_callback(self.forget)
        elif not isinstance(work, WatchedThread):
            with entered(None):  # or else our own callback would be watched as the agent's
                work.add_done_callback(self.forget)

    def forget(self, work: Any) -> None:
        """Stop watching work that has ended."""
        self.background.discard(work)
        self.servers.discard(work)
        self.work.pop(work, None)

    def find_servers(self) -> None:
        """Note the threads and tasks of the factory's, or of earlier turns, that now wait for a job."""
        for work, mark in list(self.work.items()):
            if mark and state_of(work) == "serving":
                self.servers.add(work)

    def _states_of_background(self) -> set[State]:
        """Return the states of all the work that the turn has to wait for."""
        states = {state_of(work) for work in self.background | self.servers}
        if self.shared.is_busy():
            states.add("busy")
        return states

    @property
    def is_at_work(self) -> bool:
        """Whether something that the turn has left behind may still touch the trial's memory."""
        return bool(self._states_of_background() & {"busy", "resting"})

    async def wait_for_background(self, seconds: float) -> bool:
        """Wait for the work that a turn has left behind, such as a write to memory. Returns whether it has ended."""
        deadline = time.monotonic() + seconds
        pause = 0.0
        states = self._states_of_background()
        while "busy" in states:
            if time.monotonic() > deadline:
                self.shared.give_up_on_the_busy()
                self.servers.clear()
                return False
            await asyncio.sleep(pause)
            pause = min(pause + 0.001, 0.05)
            states = self._states_of_background()
        # A resting thread holds no tool and no Store, but to write a file it needs only the path.
        may_still_write = "resting" in states and self.workdir is not None
        return not may_still_write

    def let_go(self) -> State:
        """Give up the work that has ended or only serves a queue or a loop, and return the state of the rest.

        Where none is left, the scope has ended.
        """
        states: set[State] = set()
        for work, mark in list(self.work.items()):
            state = state_of(work)
            if isinstance(work, asyncio.Future) and work.get_loop().is_closed():
                state = "ended"
            if state == "serving" and mark:
                mark.scope = None
            if state in ("ended", "serving"):
                self.forget(work)
            states.add(state)
        if "busy" in states:
            return "busy"
        if "resting" in states or self._has_lost_a_thread:
            return "resting"
        self.has_ended = True
        return "ended"


def current_scope() -> Scope | None:
    """Return the scope of the trial that the running code belongs to, if it belongs to one."""
    scope = owner.get()
    if isinstance(scope, SideWork):
        scope = scope.scope
    if not scope or scope.has_ended:
        return None
    return scope


@contextmanager
def entered(scope: Scope | SideWork | None) -> Iterator[None]:
    """Run a block as part of a trial or, with None, as code that is known to be outside every trial."""
    token = owner.set(scope or False)
    try:
        yield
    finally:
        owner.reset(token)


def _context_of_host() -> contextvars.Context:
    """Copy the caller's context variables, without those of the frameworks.

    The agent needs the caller's own, such as a test's switch to a test database.
    """
    callback_variables = {id(hook[0]) for hook in CALLBACK_HOOKS}
    hidden = _variables_of_frameworks(len(sys.modules)) | callback_variables
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        if id(variable) not in hidden:
            context.run(variable.set, value)
    return context


@functools.lru_cache(maxsize=1)
def _variables_of_frameworks(modules_imported: int) -> frozenset[int]:
    """Return the ids of the frameworks' context variables.

    The argument is only the cache's key, so that they are looked up again whenever more modules have been imported.
    """
    variable_ids: set[int] = set()
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package not in _FRAMEWORKS:
            continue
        for value in list(getattr(module, "__dict__", {}).values()):
            if type(value) is contextvars.ContextVar:
                variable_ids.add(id(value))
    return frozenset(variable_ids)
