"""Keeps a tool that is not live from running, whatever thread, queue, callback or saved reference calls it.

The guard fails closed. A trial's call is recorded in its turn. Real traffic through a graph is served as usual. Any
other call of an agent's tool could be a trial's, so it is refused, and the trials that it may belong to are void.
Such a call is a "stray".

`patches.py` puts the functions here in the way of each route to a tool: LangChain's callbacks, `BaseTool.run`, a
ToolNode, the field `tool.func`, and the function's own code (`saved_functions.py`).
"""

import asyncio
import functools
import inspect
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from ..schema.transcript import ToolCall, Unseen
from ._compat import CALLBACK_HOOKS, is_in_graph, running_loop_or_none
from .background import SharedWork
from .introspection import introspect
from .outside_actions import trusted
from .patching import Undo
from .saved_functions import BareCall, guard_function, restore_functions
from .scope import Scope, SideWork, current_scope, entered, owner
from .tools import WAYS_IN, BlockedToolError, Recorder, ToolPolicy, ToolWatcher, current_recorder, functions_of


@dataclass(eq=False)
class Run:
    """A run of trials that is in progress."""

    policies: set[ToolPolicy] = field(default_factory=set)
    """The policies of the agents that have played in it."""


current_run: ContextVar[Run | None] = ContextVar("run", default=None)
runs: set[Run] = set()
scopes: "weakref.WeakSet[Scope]" = weakref.WeakSet()
"""The scopes that have not ended. `patches.py` keeps these and `runs`, and holds `lock` to change them."""
lock = threading.RLock()

_shared: "weakref.WeakKeyDictionary[ToolPolicy, SharedWork]" = weakref.WeakKeyDictionary()
"""By policy, and so by agent, the threads and tasks that may do jobs for any of its trials."""
_strays: "weakref.WeakKeyDictionary[ToolPolicy, str]" = weakref.WeakKeyDictionary()
"""By policy, the latest tool that was refused on a worker of the agent's queues."""
_guarded_policies: "weakref.WeakSet[ToolPolicy]" = weakref.WeakSet()
"""The policies whose tools have had their functions guarded."""
_recorded: ContextVar[frozenset[str]] = ContextVar("recorded", default=frozenset())
"""The tools in whose bare functions the running code is. These calls are on record already."""


def begin_turn(scope: Scope, recorder: Recorder) -> None:
    """Give the scope its next turn's recorder, and put the guard on what only the agent's policy knows of."""
    policy = recorder.policy
    scope.recorder = recorder
    if run := current_run.get():
        with lock:
            run.policies.add(policy)
    if policy not in _guarded_policies:
        guard_functions(policy.tools)
        _guarded_policies.add(policy)
    made_tools = scope.made_tools
    scope.made_tools = []
    guard_functions(made_tools)
    scope.shared = _shared.setdefault(policy, scope.shared)
    scope.shared.find_workers(policy.mailboxes)
    scope.find_servers()
    workers = scope.shared.workers.values()
    if policy in _strays and all(worker.has_ended for worker in workers):
        # An earlier refusal has killed the workers, so this turn would wait for them in vain.
        _void_turn(scope, _strays[policy])


# Calls that cannot be put to a trial


def playing_scopes() -> list[tuple[Scope, Recorder]]:
    """Return each open scope that has begun a turn, with that turn's recorder."""
    with lock:
        return [(scope, scope.recorder) for scope in scopes if scope.recorder and not scope.is_closed]


def _stray_call(name: str) -> Unseen:
    """Describe a stray call of this tool for the user."""
    return Unseen(
        what="everything",
        reason=f"The tool {name!r} was called from a thread or task whose trial is unknown, so it was stopped.",
        remedy="Hand work over with a thread pool or a new task, and not a queue, or add the tool to live_tools.",
    )


def _void_turn(scope: Scope, name: str) -> None:
    """End the scope's turn, and mark it as spoilt by a stray call of this tool.

    The turn cannot be left to go on, since the refusal may have killed a worker for which it is waiting.
    """
    if scope.recorder:
        stray_call = _stray_call(name)
        scope.recorder.blocked = str(stray_call)
        scope.recorder.cannot_see(stray_call)
        scope.abort_turn()


def _policies_withholding(name: str) -> set[ToolPolicy]:
    """Return the policies, of all runs in progress, that keep this tool from running."""
    policies: set[ToolPolicy] = set()
    with lock:
        for run in runs:
            policies.update(policy for policy in run.policies if policy.withholds(name))
    return policies


def _has_busy_worker(policy: ToolPolicy) -> bool:
    """Return whether a worker on one of this agent's queues is doing a job."""
    if policy not in _shared:
        return False
    workers = list(_shared[policy].workers.values())
    return any(worker.is_busy for worker in workers)


def _refuse_stray(name: str) -> None:
    """Raise if the tool is one that a run keeps from running, and void the trials that may have called it."""
    policies = _policies_withholding(name)
    for scope, recorder in playing_scopes():
        if recorder.policy.withholds(name):
            policies.add(recorder.policy)
            _void_turn(scope, name)
    for policy in policies:
        if _has_busy_worker(policy):
            _strays[policy] = name
    if policies:
        raise BlockedToolError(str(_stray_call(name)))


def _has_mailbox(scope: Scope, work: SideWork) -> bool:
    """Return whether the agent now holds a queue through which this work could be given jobs.

    The agent is searched anew, since a turn may have made the queue. A deque counts only for a thread.
    """
    if scope.graph is None:
        return False
    mailboxes = introspect(scope.graph).mailboxes
    return any(work.is_thread or not isinstance(mailbox, deque) for mailbox in mailboxes)


def is_on_agents_worker() -> bool:
    """Return whether this thread or task takes jobs from an agent's queue.

    On such a worker, even the run of a graph may be a trial's.
    """
    work = owner.get()
    if isinstance(work, SideWork) and not work.is_real_traffic:
        return work.is_thread  # a trial started it, and has let it go
    task = asyncio.current_task() if running_loop_or_none() else None
    for shared in list(_shared.values()):
        worker = shared.workers.get(task) or shared.workers.get(threading.current_thread())
        if worker and not worker.has_ended:
            return True
    return False


def _is_real_traffic() -> bool:
    """Return whether code that belongs to no trial is known not to be working for one."""
    work = owner.get()
    if work is False or is_in_graph():
        return True
    if isinstance(work, SideWork) and work.is_real_traffic:
        return not any(_has_mailbox(scope, work) for scope, _ in playing_scopes())
    return False


def _has_company(scope: Scope, policy: ToolPolicy) -> bool:
    """Return whether another trial of the same agent is in play."""
    return any(other is not scope and recorder.policy is policy for other, recorder in playing_scopes())


def require_known_trial(name: str) -> None:
    """Refuse the call of a tool that is not live, if it cannot be told which trial makes it."""
    scope = current_scope()
    if scope is None:
        if not _is_real_traffic():
            _refuse_stray(name)
        return
    work = owner.get()
    if not isinstance(work, SideWork) or scope.recorder is None:
        return
    policy = scope.recorder.policy
    # This trial started the worker, but any other may have sent it the job.
    if policy.withholds(name) and _has_company(scope, policy) and _has_mailbox(scope, work):
        _refuse_stray(name)


class _StrayGuard(ToolWatcher):
    """Watches the tool calls of code that belongs to no trial."""

    ignore_llm = True

    def __init__(self, *, is_on_worker: bool) -> None:
        self._is_on_worker = is_on_worker

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        """Refuse the call, unless it is known to be real traffic."""
        if self._is_on_worker or not _is_real_traffic():
            _refuse_stray(serialized["name"])


class _Hook:
    """Adds our handler to every set of callbacks that LangChain makes, whatever config it was given.

    LangChain takes it for a ContextVar, and calls `get`.
    """

    _on_worker = _StrayGuard(is_on_worker=True)
    _elsewhere = _StrayGuard(is_on_worker=False)

    def get(self) -> ToolWatcher | None:
        """Return the handler for the running code: its trial's recorder, a guard against strays, or none."""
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
    """Return the context in which to run a tool, which says whether what it sends may go out.

    Raises for a stray call on a worker that a trial has started.
    """
    scope = current_scope()
    if scope is None:
        return entered(None) if _is_real_traffic() else nullcontext()
    require_known_trial(tool.name)
    if scope.recorder is None or not scope.recorder.policy.allows(tool.name):
        return nullcontext()
    kind = scope.recorder.policy.kinds.get(tool.name)
    if kind and kind.kind == "hand-off":
        # A library's hand-off is live unasked, so the nodes behind it are held to the same rule as any other.
        return nullcontext()
    return trusted()


def run_tool(run: Any, tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
    """Run a tool, and let a live one act outside the sandbox."""
    with _standing_of(tool):
        return run(tool, *args, **kwargs)


async def arun_tool(run: Any, tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
    """Run a tool from async code, and let a live one act outside the sandbox."""
    with _standing_of(tool):
        return await run(tool, *args, **kwargs)


def run_in_tool_node(run: Any, node: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Check that a ToolNode's call is this trial's, before a stub answers it."""
    if current_scope():
        require_known_trial(request.tool_call["name"])
    return run(node, request, *args, **kwargs)


@contextmanager
def _admitted(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
    """Record a call of a tool's bare function, which passes by every callback, and stop it unless the tool is live."""
    require_known_trial(name)
    recorder = current_recorder()
    call: ToolCall | None = None
    if recorder and not _is_on_record(recorder, name):
        parameter_names = inspect.signature(function).parameters
        positional = dict(zip(parameter_names, args, strict=False))
        call = recorder.admit(name, positional | kwargs)
    if call is None:
        yield
        return
    token = _recorded.set(_recorded.get() | {name})
    try:
        yield
    except Exception as error:
        call.failed = not isinstance(error, GraphBubbleUp)  # a pause or a hand-off is raised too
        raise
    finally:
        _recorded.reset(token)


def _is_on_record(recorder: Recorder, name: str) -> bool:
    """Return whether a call of this tool is in progress, and has been recorded."""
    return name in _recorded.get() or recorder.is_running(name)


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
        reader = sys._getframe(1)  # the code that reads the field, so this line must stay in `__get__` itself
        if _needs_guard(tool, reader.f_globals.get("__name__", "")):
            return _guarded(tool, function)
        return function


def _needs_guard(tool: BaseTool, reading_module: str) -> bool:
    """Return whether code in this module is to get the tool's function with the guard around it.

    The frameworks read the field in order to run the tool, and such a call has passed the callbacks already.
    """
    is_framework = reading_module.startswith(("langchain_core.", "langgraph."))
    scope = current_scope()
    if scope is None:
        return not is_framework and not _is_real_traffic()
    is_live = scope.recorder is None or scope.recorder.policy.allows(tool.name)
    return not (is_framework and is_live)


def _guarded(tool: BaseTool, function: Any) -> Any:
    """Wrap a tool's function so that each call is recorded, and is stopped unless the tool is live."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with _admitted(tool.name, function, args, kwargs), _standing_of(tool):
            return function(*args, **kwargs)

    @functools.wraps(function)
    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        with _admitted(tool.name, function, args, kwargs), _standing_of(tool):
            return await function(*args, **kwargs)

    return aguarded if inspect.iscoroutinefunction(function) else guarded


# References to a tool's function that were saved before the run


def guard_functions(tools: Iterable[BaseTool]) -> None:
    """Have each call of these tools' functions recorded, and stopped unless the tool is live."""
    for tool in tools:
        for function in functions_of(tool):
            guard_function(tool.name, function, _check_saved_function)


def _check_saved_function(calls: list[BareCall]) -> AbstractContextManager[None]:
    """Return the context for a call of a tool's function. There is one of `calls` for each tool that shares it."""
    recorder = current_recorder()
    if recorder is None:
        for call in calls:
            require_known_trial(call.tool_name)
        return nullcontext()
    policy = recorder.policy
    live_calls = [call for call in calls if policy.allows(call.tool_name)]
    first = calls[0]
    if not live_calls:
        is_also_a_live_tool = first.function.func.__code__ in policy.live_functions
        return nullcontext() if is_also_a_live_tool else _admitted(*first)
    if any(_is_on_record(recorder, call.tool_name) for call in live_calls):
        return nullcontext()
    names = {call.tool_name for call in calls}
    if len(names) == 1 and not _leads_further(first):
        return _admitted(*first)
    for name in names:
        recorder.expect_call(name)
    return nullcontext()


def _leads_further(call: BareCall) -> bool:
    """Return whether the function is a decorator or a tool's own `invoke`, behind which the call is recorded."""
    function = call.function.func
    is_of_tool_class = any(isinstance(bound, BaseTool) for bound in call.function.args)
    return hasattr(function, "__wrapped__") or (is_of_tool_class and function.__name__ in WAYS_IN)


def restore_functions_later(kind: Any, name: str) -> Undo:
    """Return the function that undoes `guard_functions`, and change nothing now.

    The turns guard the functions. This stands in the table of patches so that they are restored with the rest.
    """

    def undo() -> None:
        restore_functions()
        _guarded_policies.clear()
        _shared.clear()
        _strays.clear()

    return undo


def make_tool(init: Any, tool: BaseTool, /, *args: Any, **kwargs: Any) -> None:
    """Guard the function of a tool that a factory or a node makes, which no search before the run has seen."""
    init(tool, *args, **kwargs)
    scope = current_scope()
    if scope and scope.recorder:
        guard_functions([tool])
    elif scope:
        scope.made_tools.append(tool)
