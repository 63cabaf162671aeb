"""Keeps a tool that is not live from running, whatever thread, queue, callback or saved reference calls it.

The guard fails closed. A trial's call is recorded in its turn. Real traffic through a graph is served as usual. Any
other call of an agent's tool could be a trial's, so it is refused, and the trials that it may belong to are void.
"""

import asyncio
import functools
import inspect
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool

from ..schema.transcript import Unseen
from ._compat import CALLBACK_HOOKS, is_in_graph
from .background import SharedWork
from .introspection import introspect
from .outside_actions import trusted
from .patching import Undo
from .saved_functions import guard_function, restore_functions
from .scope import Scope, SideWork, current_scope, entered, owner
from .tools import BlockedToolError, Recorder, ToolPolicy, ToolWatcher, current_recorder, functions_of


@dataclass(eq=False)
class Run:
    """A run that is on."""

    policies: set[ToolPolicy] = field(default_factory=set)
    """Those of the agents that have played in it."""


current_run: ContextVar[Run | None] = ContextVar("run", default=None)
runs: set[Run] = set()
scopes: "weakref.WeakSet[Scope]" = weakref.WeakSet()
"""The scopes that have not ended. `patches.py` keeps these and `runs`, and holds `lock` to change them."""
lock = threading.RLock()

_shared: "weakref.WeakKeyDictionary[ToolPolicy, SharedWork]" = weakref.WeakKeyDictionary()
_strays: "weakref.WeakKeyDictionary[ToolPolicy, str]" = weakref.WeakKeyDictionary()
"""By policy, the latest tool that was refused on a worker of the agent's queues."""


def begin_turn(scope: Scope, recorder: Recorder) -> None:
    """Give the scope its next turn's recorder, and put the guard on what only the agent's policy knows of."""
    policy = recorder.policy
    scope.recorder = recorder
    if run := current_run.get():
        with lock:
            run.policies.add(policy)
    if policy.live is not None:
        made, scope.made_tools = scope.made_tools, []
        guard_functions(policy, [*policy.tools, *made])
    scope.shared = _shared.setdefault(policy, scope.shared)
    scope.shared.find_workers(policy.mailboxes)
    scope.find_servers()
    workers = scope.shared.workers.values()
    if policy in _strays and all(worker.has_ended for worker in workers):  # the turn would wait for them in vain
        _void(scope, _strays[policy])


# Calls that cannot be put to a trial


def playing_scopes() -> list[tuple[Scope, Recorder]]:
    """Return each open scope that has begun a turn, with that turn's recorder."""
    with lock:
        return [(scope, scope.recorder) for scope in scopes if scope.recorder and not scope.is_closed]


def _stray_call(name: str) -> Unseen:
    return Unseen(
        what="everything",
        reason=f"The tool {name!r} was called from a thread or task whose trial is unknown, so it was stopped.",
        remedy="Hand work over with a thread pool or a new task, and not a queue, or add the tool to live_tools.",
    )


def _void(scope: Scope, name: str) -> None:
    """End the scope's turn. The refusal may have killed a worker for which the turn is waiting."""
    if scope.recorder:
        scope.recorder.blocked = str(_stray_call(name))
        scope.recorder.cannot_see(_stray_call(name))
        scope.abort_turn()


def _refuse_stray(name: str) -> None:
    """Raise if the tool is one that a run keeps from running, and void the trials that may have called it."""
    with lock:
        policies = {policy for run in runs for policy in run.policies if policy.withholds(name)}
    for scope, recorder in playing_scopes():
        if recorder.policy.withholds(name):
            policies.add(recorder.policy)
            _void(scope, name)
    for policy in policies:
        if policy in _shared and any(worker.is_busy for worker in list(_shared[policy].workers.values())):
            _strays[policy] = name
    if policies:
        raise BlockedToolError(str(_stray_call(name)))


def _has_mailbox(scope: Scope, work: SideWork) -> bool:
    """Whether the agent now holds a queue through which this work could be given jobs. It may be newly made."""
    if scope.graph is None:
        return False
    mailboxes = introspect(scope.graph).mailboxes
    return any(work.is_thread or not isinstance(mailbox, deque) for mailbox in mailboxes)


def is_on_agents_worker() -> bool:
    """Whether this thread or task takes jobs from an agent's queue, so that even a graph's run may be a trial's."""
    work = owner.get()
    if isinstance(work, SideWork) and not work.is_real_traffic:
        return work.is_thread  # a trial started it, and has let it go
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    for shared in list(_shared.values()):
        worker = shared.workers.get(task) or shared.workers.get(threading.current_thread())
        if worker and not worker.has_ended:
            return True
    return False


def _is_real_traffic() -> bool:
    """Whether code that belongs to no trial is known not to be working for one."""
    work = owner.get()
    if work is False or is_in_graph():
        return True
    if isinstance(work, SideWork) and work.is_real_traffic:
        return not any(_has_mailbox(scope, work) for scope, _ in playing_scopes())
    return False


def require_known_trial(name: str) -> None:
    """Refuse the call of a tool that is not live, if it cannot be told which trial makes it."""
    scope = current_scope()
    work = owner.get()
    if scope is None:
        if not _is_real_traffic():
            _refuse_stray(name)
    elif isinstance(work, SideWork) and scope.recorder and scope.recorder.policy.withholds(name):
        policy = scope.recorder.policy
        has_company = any(other is not scope and recorder.policy is policy for other, recorder in playing_scopes())
        if has_company and _has_mailbox(scope, work):  # this trial started the worker, but any may have sent the job
            _refuse_stray(name)


class _StrayGuard(ToolWatcher):
    """Watches the tool calls of code that belongs to no trial."""

    ignore_llm = True

    def __init__(self, *, is_on_worker: bool) -> None:
        self._is_on_worker = is_on_worker

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        if self._is_on_worker or not _is_real_traffic():
            _refuse_stray(serialized["name"])


class _Hook:
    """Read by LangChain like a ContextVar, each time that it sets up callbacks, whatever config it was given."""

    _on_worker = _StrayGuard(is_on_worker=True)
    _elsewhere = _StrayGuard(is_on_worker=False)

    def get(self) -> ToolWatcher | None:
        if scope := current_scope():
            return scope.recorder
        if owner.get() is False or is_in_graph():
            return None
        return self._on_worker if is_on_agents_worker() else self._elsewhere


def add_callback_hook(module: Any, name: str) -> Undo:
    """Have LangChain tell us of every tool call. This is `register_configure_hook`, with a way back."""
    entry = (_Hook(), True, None, None)
    CALLBACK_HOOKS.append(entry)
    return functools.partial(CALLBACK_HOOKS.remove, entry)


# The ways in which a tool is run


def _standing_of(tool: BaseTool) -> AbstractContextManager[None]:
    """Give the context in which a tool runs, which says whether what it sends may go out."""
    scope = current_scope()
    if scope is None:
        return entered(None) if _is_real_traffic() else nullcontext()
    require_known_trial(tool.name)
    if scope.recorder is None or not scope.recorder.policy.allows(tool.name):
        return nullcontext()
    kind = scope.recorder.policy.kinds.get(tool.name)
    # A library's hand-off is live unasked, so the nodes behind it are held to the same rule as any other.
    return nullcontext() if kind and kind.kind == "hand-off" else trusted()


def run_tool(run: Any, tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
    """Run a tool, and let a live one act outside the sandbox."""
    with _standing_of(tool):
        return run(tool, *args, **kwargs)


async def arun_tool(run: Any, tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
    """The async twin of `run_tool`."""
    with _standing_of(tool):
        return await run(tool, *args, **kwargs)


def run_in_tool_node(run: Any, node: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Check that a ToolNode's call is this trial's, before a stub answers it."""
    if current_scope():
        require_known_trial(request.tool_call["name"])
    return run(node, request, *args, **kwargs)


def _admit(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Record a call of a tool's bare function, which passes by every callback, and stop it unless the tool is live."""
    require_known_trial(name)
    recorder = current_recorder()
    if recorder and not recorder.is_running(name):
        positional = dict(zip(inspect.signature(function).parameters, args, strict=False))
        recorder.admit(name, positional | kwargs)


class GuardedField:
    """Stands for `tool.func` or `tool.coroutine`, and hands out a function that is recorded and guarded."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __set__(self, tool: object, function: object) -> None:
        vars(tool)[self._field] = function

    def __get__(self, tool: Any, kind: type) -> Any:
        if tool is None or self._field not in vars(tool):  # Pydantic would take us for a subclass's default
            raise AttributeError(self._field)
        function = vars(tool)[self._field]
        if function is None:
            return None
        scope = current_scope()
        is_framework = sys._getframe(1).f_globals.get("__name__", "").startswith(("langchain_core.", "langgraph."))
        if scope is None:
            is_guarded = not is_framework and not _is_real_traffic()
        else:
            is_live = scope.recorder is None or scope.recorder.policy.allows(tool.name)
            is_guarded = not (is_framework and is_live)
        return _guarded(tool, function) if is_guarded else function


def _guarded(tool: BaseTool, function: Any) -> Any:
    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        _admit(tool.name, function, args, kwargs)
        with _standing_of(tool):
            return function(*args, **kwargs)

    @functools.wraps(function)
    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        _admit(tool.name, function, args, kwargs)
        with _standing_of(tool):
            return await function(*args, **kwargs)

    return aguarded if inspect.iscoroutinefunction(function) else guarded


# References to a tool's function that were saved before the run


def guard_functions(policy: ToolPolicy, tools: Iterable[BaseTool]) -> None:
    """Guard the functions of those of these tools that are not live."""
    for tool in tools:
        if not policy.allows(tool.name):
            for function in functions_of(tool):
                guard_function(tool.name, function, _check_saved_function)


def _check_saved_function(
    name: str, function: "functools.partial[Any]", args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    recorder = current_recorder()
    if recorder is None:
        require_known_trial(name)
        return
    is_also_a_live_tool = function.func.__code__ in recorder.policy.live_functions
    if not recorder.policy.allows(name) and not is_also_a_live_tool:
        _admit(name, function, args, kwargs)


def restore_functions_later(kind: Any, name: str) -> Undo:
    """Stand in the table for `guard_functions`, which each turn calls for itself, and return the way back."""

    def undo() -> None:
        restore_functions()
        _shared.clear()
        _strays.clear()

    return undo


def make_tool(init: Any, tool: BaseTool, /, *args: Any, **kwargs: Any) -> None:
    """Guard the function of a tool that a factory or a node makes, which no search before the run has seen."""
    init(tool, *args, **kwargs)
    scope = current_scope()
    if scope and scope.recorder:
        guard_functions(scope.recorder.policy, [tool])
    elif scope:
        scope.made_tools.append(tool)
