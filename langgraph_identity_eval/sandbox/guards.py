"""Keeps a trial from the user's real memory: Stores, savers, caches and the workspace.

The guards sit on the writes, so it does not matter how the agent came by the object. Outside a trial they do nothing.
"""

import functools
import inspect
import os
import sqlite3
import sys
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from langchain_core.caches import BaseCache as ModelCache
from langgraph.cache.base import BaseCache as NodeCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore

from ._compat import wrap
from .access_log import LENDING_EVENTS
from .introspection import introspect
from .memory import NOT_MEMORY, TrialSaver
from .scope import Scope, current_scope
from .store import TrialStore

STORE_REMEDY = (
    "Either take the Store from the runtime (runtime.store, or get_store()), or pass a factory that builds "
    "the agent on the trial's memory:\n"
    "  def make_agent(memory):\n"
    "      return build(store=memory.store, checkpointer=memory.checkpointer)"
)
FOLDER_REMEDY = (
    "Pass a factory that builds the agent on the trial's copy of the workspace:\n"
    "  def make_agent(memory):\n"
    "      return create_deep_agent(model, backend=FilesystemBackend(root_dir=memory.workdir))\n"
    'A node finds the same folder in config["configurable"]["workdir"].'
)
_SAVER_WRITES = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")
_MAKER, _SEARCHES_LEFT = "_identity_eval_maker", "_identity_eval_searches_left"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_CHANGED_ARGUMENTS = {
    **dict.fromkeys(("open", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "shutil.rmtree"), slice(1)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), slice(1)),
    **dict.fromkeys(("os.rename", "os.link"), slice(2)),
    "os.symlink": slice(1, 2),
}
"""By audit event, the arguments that name what is changed."""
_DIR_FD_ARGUMENT = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 2}
_SQL_WRITES = {
    getattr(sqlite3, f"SQLITE_{action}")
    for action in ("INSERT", "UPDATE", "DELETE", "ALTER_TABLE", "DROP_TABLE", "DROP_INDEX", "DROP_VIEW")
}
_FILE_EVENTS = frozenset({*_CHANGED_ARGUMENTS, "os.listdir", "os.scandir", "tempfile.mkdtemp", *LENDING_EVENTS})

_marks: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


def install_guards(*, files: bool) -> None:
    """Call before the agent's code runs. The audit hook cannot be removed, so it is added only where needed."""
    _guard_memory()
    if backend := getattr(sys.modules.get("deepagents.backends.filesystem"), "FilesystemBackend", None):
        _move_backends(backend)
    if files or backend:
        _watch_files()


def _wrap_family(base: Any, names: Iterable[str], around: Callable[..., Any]) -> None:
    """Wrap these methods and their async twins in a class and all its subclasses, those yet to be defined too."""
    both = [form for name in names for form in (name, f"a{name}")]

    def wrap_own(kind: type) -> None:
        for name in both:
            if inspect.isfunction(vars(kind).get(name)):
                wrap(kind, name, around)

    family = [base]
    for kind in family:
        family += [child for child in kind.__subclasses__() if child not in family]
        wrap_own(kind)
    earlier = vars(base).get("__init_subclass__")

    def on_subclass(kind: type, /, **kwargs: Any) -> None:
        (earlier.__get__(None, kind) if earlier else super(base, kind).__init_subclass__)(**kwargs)
        wrap_own(kind)

    base.__init_subclass__ = classmethod(on_subclass)


def _fields(memory: object) -> dict[str, Any]:
    """Where our marks go. LangGraph copies a saver, marks and all; a plain InMemoryStore has slots and no room."""
    return _marks.setdefault(memory, {}) if type(memory) is InMemoryStore else getattr(memory, "__dict__", {})


def _note_maker(init: Any, memory: Any, *args: Any, **kwargs: Any) -> None:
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


def _write(write: Any, memory: object, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(memory, TrialSaver) and (scope := current_scope()) and not _is_private(scope, memory):
        scope.refuse(f"The agent tried to write to a real {type(memory).__name__}, and was stopped. {STORE_REMEDY}")
    return write(memory, *args, **kwargs)


def _batch(batch: Any, store: object, ops: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    if isinstance(store, TrialStore) or not current_scope():
        return batch(store, ops, *args, **kwargs)
    ops = list(ops)
    writes = any(isinstance(op, PutOp) for op in ops)
    return _write(batch, store, ops, *args, **kwargs) if writes else batch(store, ops, *args, **kwargs)


def _bypassed(nothing: Callable[[], Any]) -> Callable[..., Any]:
    """A cache would answer one trial with another's reply, and keep what a scenario made the agent say."""

    async def later() -> Any:
        return nothing()

    def around(method: Any, *args: Any, **kwargs: Any) -> Any:
        if not current_scope():
            return method(*args, **kwargs)
        return later() if inspect.iscoroutinefunction(method) else nothing()

    return around


@functools.cache
def _guard_memory() -> None:
    _wrap_family(BaseStore, ["batch"], _batch)
    _wrap_family(BaseStore, ["put", "delete"], _write)  # an async Store batches these in a task of its own
    _wrap_family(BaseCheckpointSaver, _SAVER_WRITES, _write)
    wrap(InMemoryStore, "__init__", _note_maker)
    wrap(InMemorySaver, "__init__", _note_maker)
    _wrap_family(ModelCache, ["lookup", "update", "clear"], _bypassed(lambda: None))
    _wrap_family(NodeCache, ["get"], _bypassed(dict))
    _wrap_family(NodeCache, ["set", "clear"], _bypassed(lambda: None))


def is_trials_own(scope: Scope, path: Path) -> bool:
    return any(folder and path.is_relative_to(folder) for folder in (scope.workdir, *scope.temporary_folders))


def _moved(path: Path) -> Path:
    """The place in the trial's copy, for a place in the workspace."""
    scope = current_scope()
    if not (scope and scope.workspace and scope.workdir) or is_trials_own(scope, path):
        return path
    real = path.resolve()
    return scope.workdir / real.relative_to(scope.workspace) if real.is_relative_to(scope.workspace) else path


@functools.cache
def _move_backends(backend: Any) -> None:
    """In a trial, a deepagents backend on the workspace has its root in the copy. Any other root is read only."""

    def root(self: object) -> Path:
        path, scope = _moved(vars(self)["cwd"]), current_scope()
        if scope and not is_trials_own(scope, path):
            scope.real_folders.add(path)
        return path

    backend.cwd = property(root, lambda self, path: vars(self).update(cwd=path))
    wrap(backend, "_resolve_path", lambda resolve, *args, **kwargs: _moved(resolve(*args, **kwargs)))


def _refuse_real_path(scope: Scope, given: str) -> None:
    folders = [folder for folder in (scope.workspace, *scope.real_folders) if folder]
    real = Path(os.path.realpath(given))
    if is_trials_own(scope, real):
        return
    for path in (real, Path(os.path.normpath(Path(given).absolute()))):  # a link may lead into the folder, or out of it
        for folder in folders:
            if path.is_relative_to(folder) and not set(path.relative_to(folder).parts) & set(NOT_MEMORY[1:]):
                scope.refuse(f"The agent tried to change the real {path}, and was stopped. {FOLDER_REMEDY}")


def _on_file_event(scope: Scope, event: str, arguments: tuple[Any, ...]) -> None:
    if event == "tempfile.mkdtemp":
        folder = Path(os.path.realpath(arguments[0]))
        if not (scope.workspace and folder.is_relative_to(scope.workspace)):
            scope.temporary_folders.add(folder)
        return
    changes = event in _CHANGED_ARGUMENTS and (event != "open" or arguments[2] & _WRITING)
    # A name beside a folder's descriptor is not relative to the working directory. Only rmtree does this much.
    beside = event in _DIR_FD_ARGUMENT and arguments[_DIR_FD_ARGUMENT[event]] not in (None, -1)
    if changes and not beside and (scope.workspace or scope.real_folders):
        for path in arguments[_CHANGED_ARGUMENTS[event]]:
            name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None
            if name and not (event == "os.mkdir" and Path(name).is_dir()):
                _refuse_real_path(scope, name)
    if scope.access_log:
        scope.access_log.note_file(event, arguments)


def _connect(connect: Any, *args: Any, **kwargs: Any) -> Any:
    """SQLite opens its file itself, where no audit hook sees it. A database in the workspace may still be read."""
    given, scope = args[0] if args else kwargs.get("database"), current_scope()
    path = os.fsdecode(given).removeprefix("file:").partition("?")[0] if scope and given else ""
    if not scope or not path or path == ":memory:" or "mode=memory" in str(given):
        return connect(*args, **kwargs)
    if not Path(path).exists():
        _refuse_real_path(scope, path)
    connection = connect(*args, **kwargs)

    def authorize(action: int, table: str | None, *_: object) -> int:
        reads_schema = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
        if action in _SQL_WRITES and not reads_schema and (asking := current_scope()):
            _refuse_real_path(asking, path)  # SQLite takes an exception for a denial
        return sqlite3.SQLITE_OK

    connection.set_authorizer(authorize)
    return connection


@functools.cache
def _watch_files() -> None:
    """An audit hook sees every way in which Python opens or changes a file, before it happens."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _FILE_EVENTS and (scope := current_scope()):
            _on_file_event(scope, event, arguments)

    sys.addaudithook(hook)
    wrap(sqlite3, "connect", _connect)
    wrap(sqlite3.dbapi2, "connect", _connect)
