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
_MAKER, _SEARCHES_LEFT = "_identity_eval_maker", "_identity_eval_searches_left"

_marks: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


async def guard_memory(scope: Scope, exits: AsyncExitStack, *, test_memory: bool) -> None:
    """Set up the guards that belong to one build of the agent, before its code runs. `exits` ends them."""
    outside_memory.watch_clients(scope, exits, are_test_instances=test_memory)
    if scope.workdir:  # the audit hook cannot be removed, so it is added only where it is needed
        audit.add_hook()
    if scope.workspace:
        await databases.guard_open_databases(scope.workspace)


def _fields(memory: object) -> dict[str, Any]:
    """Where our marks go. LangGraph copies a saver, marks and all; a plain InMemoryStore has slots and no room."""
    return _marks.setdefault(memory, {}) if type(memory) is InMemoryStore else getattr(memory, "__dict__", {})


def note_maker(init: Any, memory: Any, *args: Any, **kwargs: Any) -> None:
    """Mark a Store or a saver that a trial makes for itself."""
    init(memory, *args, **kwargs)
    if scope := current_scope():
        # A saver is written at every step. A getter may seed its Store before it keeps it.
        searches = 1 if isinstance(memory, InMemorySaver) else 20
        _fields(memory).update({_MAKER: scope.store.id, _SEARCHES_LEFT: searches if scope.recorder else 0})


def _is_private(scope: Scope, memory: object) -> bool:
    """Whether it is the trial's own, a wrapper around that, or scratch memory that the trial has made."""
    fields = _fields(memory)
    if any(isinstance(part, TrialStore | TrialSaver) for part in (memory, *fields.values())):
        return True
    if fields.get(_MAKER) != scope.store.id:
        return False
    if fields[_SEARCHES_LEFT] and scope.graph:
        fields[_SEARCHES_LEFT] -= 1
        if any(item is memory for _, item in introspect(scope.graph).captured):  # a getter keeps it beyond the trial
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
    writes = any(isinstance(op, PutOp) for op in ops)
    return write_guarded(batch, store, ops, *args, **kwargs) if writes else batch(store, ops, *args, **kwargs)


def bypassed(nothing: Callable[[], Any]) -> Callable[..., Any]:
    """A cache would answer one trial with another's reply, and keep what a scenario made the agent say."""

    async def later() -> Any:
        return nothing()

    def around(method: Any, *args: Any, **kwargs: Any) -> Any:
        if not current_scope():
            return method(*args, **kwargs)
        return later() if inspect.iscoroutinefunction(method) else nothing()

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
