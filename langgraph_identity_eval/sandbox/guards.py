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

from . import audit, databases, outside_memory, reads, real_files
from .introspection import introspect
from .memory import TrialSaver
from .patching import Patch, Undo, replaced, wrapped, wrapped_in_family
from .scope import Scope, current_scope
from .store import TrialStore

STORE_REMEDY = (
    "Either take the Store from the runtime (runtime.store, or get_store()), or pass a factory that builds "
    "the agent on the trial's memory:\n"
    "  def make_agent(memory):\n"
    "      return build(store=memory.store, checkpointer=memory.checkpointer)"
)
_SAVER_WRITES = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")
_MAKER, _SEARCHES_LEFT = "_identity_eval_maker", "_identity_eval_searches_left"

_marks: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


def guard_memory(scope: Scope, exits: AsyncExitStack, *, test_memory: bool) -> None:
    """Set up the guards that belong to one build of the agent, before its code runs. `exits` ends them."""
    outside_memory.watch_clients(scope, exits, are_test_instances=test_memory)
    if scope.workdir:  # the audit hook cannot be removed, so it is added only where it is needed
        audit.add_hook()
    if scope.workspace:
        databases.guard_open_databases(scope.workspace)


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
    if not isinstance(memory, TrialSaver) and (scope := current_scope()) and not _is_private(scope, memory):
        scope.refuse(f"The agent tried to write to a real {type(memory).__name__}, and was stopped. {STORE_REMEDY}")
    return write(memory, *args, **kwargs)


def batch_guarded(batch: Any, store: object, ops: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    """Stop a trial's batch for a real Store, if it holds a write."""
    if isinstance(store, TrialStore) or not current_scope():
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


def _with_async(*names: str) -> tuple[str, ...]:
    return (*names, *(f"a{name}" for name in names))


_STORE = "langgraph.store.base:BaseStore"
_NODE_CACHE = "langgraph.cache.base:BaseCache"
_BACKEND = "deepagents.backends.filesystem:FilesystemBackend"
_VECTOR_STORE = "langchain_core.vectorstores.base:VectorStore"
_LOCAL_MEM0 = ("mem0.memory.main:Memory", "mem0.memory.main:AsyncMemory")
_ALL_MEM0 = (*_LOCAL_MEM0, "mem0.client.main:MemoryClient", "mem0.client.main:AsyncMemoryClient")
_STOPS_STORE = "Stops a write to a real Store."
_OWN_MEMORY = "Tells the memory that a trial makes for itself from the real one."
_NO_CACHE = "Keeps a cache from answering one trial with another's reply."
_MOVES_BACKEND = "Moves a backend on the workspace to the trial's copy."
_STOPS_SQL = "Stops a write to a database in the real workspace."
_STOPS_MEM0 = "Stops the use of a real mem0, and logs that of the trial's own."
_STOPS_VECTORS = "Stops a write to a real vector store, and logs the use of the trial's own."

PATCHES = (
    Patch(_STORE, _with_async("batch"), wrapped_in_family(batch_guarded), _STOPS_STORE),
    # An async Store batches these in a task of its own.
    Patch(_STORE, _with_async("put", "delete"), wrapped_in_family(write_guarded), _STOPS_STORE),
    Patch(
        "langgraph.checkpoint.base:BaseCheckpointSaver",
        _with_async(*_SAVER_WRITES),
        wrapped_in_family(write_guarded),
        "Stops a write to a real checkpointer.",
    ),
    Patch("langgraph.store.memory:InMemoryStore", ("__init__",), wrapped(note_maker), _OWN_MEMORY),
    Patch("langgraph.checkpoint.memory:InMemorySaver", ("__init__",), wrapped(note_maker), _OWN_MEMORY),
    Patch(
        "langchain_core.caches:BaseCache",
        _with_async("lookup", "update", "clear"),
        wrapped_in_family(bypassed(lambda: None)),
        _NO_CACHE,
    ),
    Patch(_NODE_CACHE, _with_async("get"), wrapped_in_family(bypassed(dict)), _NO_CACHE),
    Patch(_NODE_CACHE, _with_async("set", "clear"), wrapped_in_family(bypassed(lambda: None)), _NO_CACHE),
    Patch(
        "sys",
        ("addaudithook",),
        watch_files,
        "An audit hook stops changes to the real workspace, and notes the files that the agent reads. "
        "Python cannot remove it, and after the run it does nothing.",
    ),
    Patch(_BACKEND, ("cwd",), move_backend_root, _MOVES_BACKEND),
    Patch(_BACKEND, ("_resolve_path",), wrapped(real_files.resolve_in_copy), _MOVES_BACKEND),
    Patch("sqlite3", ("connect",), guard_connections, _STOPS_SQL),
    Patch("sqlite3.dbapi2", ("connect",), guard_connections, _STOPS_SQL),
    Patch("aiosqlite.core:Connection", ("_execute",), wrapped(databases.execute_guarded), _STOPS_SQL),
    *(Patch(kind, ("__init__",), wrapped(outside_memory.note_opening), _OWN_MEMORY) for kind in _LOCAL_MEM0),
    *(Patch(kind, outside_memory.MEM0_READS, wrapped(outside_memory.read_guarded), _STOPS_MEM0) for kind in _ALL_MEM0),
    *(
        Patch(kind, outside_memory.MEM0_WRITES, wrapped(outside_memory.write_guarded), _STOPS_MEM0)
        for kind in _ALL_MEM0
    ),
    Patch(_VECTOR_STORE, ("__init__",), wrapped_in_family(outside_memory.note_opening), _OWN_MEMORY),
    Patch(
        _VECTOR_STORE,
        _with_async(*outside_memory.VECTOR_STORE_READS),
        wrapped_in_family(outside_memory.read_guarded),
        _STOPS_VECTORS,
    ),
    Patch(
        _VECTOR_STORE,
        _with_async(*outside_memory.VECTOR_STORE_WRITES),
        wrapped_in_family(outside_memory.write_guarded),
        _STOPS_VECTORS,
    ),
    *reads.PATCHES,
)
