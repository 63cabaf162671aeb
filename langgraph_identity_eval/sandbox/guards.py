"""Keeps a trial from the user's real memory: Stores, savers, caches, the workspace and memory clients.

The guards sit on the writes, so it does not matter how the agent came by the object. Outside a trial they do nothing.
"""

import inspect
import weakref
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from . import audit, databases, outside_memory, real_files
from .introspection import introspect
from .memory import TrialSaver
from .patching import Undo, replaced, wrapped
from .scope import Scope, current_scope
from .store import TrialStore
from .suspects import check_each, suspects

STORE_REMEDY = (
    "Either take the Store from the runtime (runtime.store, or get_store()), or pass a factory that builds "
    "the agent on the trial's memory:\n"
    "  def make_agent(memory):\n"
    "      return build(store=memory.store, checkpointer=memory.checkpointer)"
)
_MAKER = "_identity_eval_maker"
"""A mark on a Store or a saver: the id of the trial that made it."""
_SEARCHES_LEFT = "_identity_eval_searches_left"
"""Another: at how many more writes we search the graph, to see whether the agent has kept it beyond the trial."""
_SEARCHES_FOR_A_SAVER = 1
"""A saver is written at every step."""
_SEARCHES_FOR_A_STORE = 20
"""A getter may seed its Store before it keeps it."""

_marks: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


async def guard_memory(scope: Scope, exits: AsyncExitStack, *, test_memory: bool) -> None:
    """Set up the guards that belong to one build of the agent, before its code runs. `exits` ends them."""
    outside_memory.watch_clients(scope, exits, are_test_instances=test_memory)
    if scope.workdir:  # the audit hook cannot be removed, so it is added only where it is needed
        audit.add_hook()
    if scope.workspace:
        await databases.guard_open_databases(scope.workspace)


def _fields(memory: object) -> dict[str, Any]:
    """Return the dict that holds our marks on a Store or a saver.

    That is its own attributes, since LangGraph copies a saver, marks and all. A plain InMemoryStore has no room there.
    """
    if type(memory) is InMemoryStore:
        return _marks.setdefault(memory, {})
    return getattr(memory, "__dict__", {})


def note_maker(init: Any, memory: Any, *args: Any, **kwargs: Any) -> None:
    """Mark a Store or a saver that a trial makes for itself."""
    init(memory, *args, **kwargs)
    scope = current_scope()
    if not scope:
        return
    if not scope.recorder:  # a factory makes it, and does so anew for each trial
        searches = 0
    elif isinstance(memory, InMemorySaver):
        searches = _SEARCHES_FOR_A_SAVER
    else:
        searches = _SEARCHES_FOR_A_STORE
    _fields(memory).update({_MAKER: scope.store.id, _SEARCHES_LEFT: searches})


def _is_private(scope: Scope, memory: object) -> bool:
    """Whether it is the trial's own, a wrapper around that, or scratch memory that the trial has made."""
    fields = _fields(memory)
    if any(isinstance(part, TrialStore | TrialSaver) for part in (memory, *fields.values())):
        return True
    if fields.get(_MAKER) != scope.store.id:
        return False
    if fields[_SEARCHES_LEFT] and scope.graph:
        fields[_SEARCHES_LEFT] -= 1
        captured = introspect(scope.graph).captured
        if any(item is memory for _, item in captured):  # a getter keeps it beyond the trial
            del fields[_MAKER]
            return False
    return True


def write_guarded(write: Any, memory: object, *args: Any, **kwargs: Any) -> Any:
    """Stop a trial's write to a Store or a saver that is not its own."""
    scopes = [] if isinstance(memory, TrialSaver) else suspects()
    if scopes and not any(_is_private(scope, memory) for scope in scopes):
        message = f"The agent tried to write to a real {type(memory).__name__}, and was stopped. {STORE_REMEDY}"
        check_each(scopes, lambda scope: scope.refuse(message))
    return write(memory, *args, **kwargs)


def batch_guarded(batch: Any, store: object, ops: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    """Stop a trial's batch for a real Store, if it holds a write."""
    if isinstance(store, TrialStore) or not suspects():
        return batch(store, ops, *args, **kwargs)
    ops = list(ops)
    if any(isinstance(op, PutOp) for op in ops):
        return write_guarded(batch, store, ops, *args, **kwargs)
    return batch(store, ops, *args, **kwargs)


def bypassed(empty_result: Callable[[], Any]) -> Callable[..., Any]:
    """Make a patch under which a cache's method does nothing in a trial, and returns `empty_result()`.

    A cache would answer one trial with another's reply, and keep what a scenario made the agent say.
    """

    async def async_empty_result() -> Any:
        return empty_result()

    def around(method: Any, *args: Any, **kwargs: Any) -> Any:
        if not current_scope():
            return method(*args, **kwargs)
        if inspect.iscoroutinefunction(method):
            return async_empty_result()
        return empty_result()

    return around


def watch_files(owner: Any, name: str) -> Undo:
    """Have the audit hook, once it is there, report to the guard on files."""
    return audit.listen(real_files.FILE_EVENTS, real_files.on_file_event)


def move_backend_root(backend: Any, name: str) -> Undo:
    """Put a deepagents backend on the trial's copy. Its writes elsewhere are for the audit hook to stop."""
    audit.add_hook()
    return replaced(real_files.backend_root)(backend, name)


def guard_connections(owner: Any, name: str) -> Undo:
    """Guard new SQLite connections. Taking this back also frees those that were open before."""
    unwrap = wrapped(databases.connect_guarded)(owner, name)

    def undo() -> None:
        unwrap()
        databases.release_open_databases()

    return undo
