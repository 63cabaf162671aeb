"""Guards SQLite databases in the workspace. SQLite opens its file by itself, where no audit hook sees it.

A real database may still be read. One in the trial's workdir is logged as any other file of the memory.
"""

import asyncio
import gc
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .real_files import is_trials_own, refuse_real_path
from .scope import Scope, current_scope, entered
from .suspects import check_each, suspects

_REMEDY = (
    "Pass a factory that opens the database in the trial's copy of the workspace:\n"
    "  def make_agent(memory):\n"
    '      return build(sqlite3.connect(memory.workdir / "{name}", check_same_thread=False))'
)
_SQL_WRITES = {
    getattr(sqlite3, f"SQLITE_{action}")
    for action in ("INSERT", "UPDATE", "DELETE", "ALTER_TABLE", "DROP_TABLE", "DROP_INDEX", "DROP_VIEW")
}

_searched: set[Path] = set()
"""The workspaces whose open connections have been found."""
_found: list[sqlite3.Connection] = []
"""The user's connections that have been given a guard, which they lose again."""


def _refuse_write(scope: Scope, path: Path) -> None:
    is_inside = scope.workspace is not None and path.is_relative_to(scope.workspace)
    name = path.relative_to(scope.workspace or "").as_posix() if is_inside else path.name
    refuse_real_path(scope, str(path), _REMEDY.format(name=name))


def _guard(connection: sqlite3.Connection, path: Path) -> None:
    def authorize(action: int, table: str | None, *_: object) -> int:
        reads_schema = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
        if action in _SQL_WRITES and not reads_schema:
            check_each(suspects(), lambda scope: _refuse_write(scope, path))  # SQLite takes an exception for a denial
        return sqlite3.SQLITE_OK

    connection.set_authorizer(authorize)


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _log_statements(connection: sqlite3.Connection, path: Path) -> None:
    opened = _inode_of(path)

    def note(statement: str) -> None:
        scope = current_scope()
        # A connection that has outlived a fault still has the undamaged file open.
        if scope and scope.access_log and _inode_of(path) == opened:
            scope.access_log.note_database(path, may_write=not statement.lstrip().upper().startswith("SELECT"))

    connection.set_trace_callback(note)


def connect_guarded(connect: Any, *args: Any, **kwargs: Any) -> Any:
    """Open a database for a trial: a real one guarded against writes, and its own with a log."""
    given, scope = args[0] if args else kwargs.get("database"), current_scope()
    if scope is None or not given:
        return connect(*args, **kwargs)
    name = os.fsdecode(given).removeprefix("file:").partition("?")[0]
    if not name or name == ":memory:" or "mode=memory" in str(given):
        return connect(*args, **kwargs)
    path = Path(name).resolve()
    if not path.exists():
        _refuse_write(scope, path)
    connection = connect(*args, **kwargs)
    if is_trials_own(scope, path):
        _log_statements(connection, path)
    else:
        _guard(connection, path)
    return connection


async def guard_open_databases(workspace: Path) -> None:
    """Guard the connections to the workspace that were opened before the run, as at import."""
    if workspace in _searched:
        return
    for connection in [item for item in gc.get_objects() if issubclass(type(item), sqlite3.Connection)]:
        # `langgraph dev` forbids SQL on the loop, so that is the last resort, for a connection bound to its thread.
        was_reached = await asyncio.to_thread(_guard_if_inside, connection, workspace)
        if not was_reached:
            _guard_if_inside(connection, workspace)
    _searched.add(workspace)


def _guard_if_inside(connection: sqlite3.Connection, workspace: Path) -> bool:
    """Return False for a connection that is closed, or bound to another thread."""
    with suppress(sqlite3.Error), entered(None):
        cursor = connection.cursor()
        cursor.row_factory = None
        for _, _, file in cursor.execute("PRAGMA database_list").fetchall():
            path = Path(os.fsdecode(file)).resolve()
            if file and path.is_relative_to(workspace):
                _guard(connection, path)
                _found.append(connection)
        return True
    return False


def execute_guarded(execute: Any, database: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Carry the trial over to aiosqlite's thread, which alone can use or guard its connection."""
    scope = current_scope()
    if scope is None or scope.workspace is None:
        return execute(database, function, *args, **kwargs)
    workspace = scope.workspace

    def in_scope() -> Any:
        if database._conn not in _found:
            _guard_if_inside(database._conn, workspace)
        with entered(scope):
            return function(*args, **kwargs)

    return execute(database, in_scope)


def release_open_databases() -> None:
    """Take the guards off the user's own connections."""
    _searched.clear()
    while _found:
        with suppress(sqlite3.Error):
            _found.pop().set_authorizer(None)
