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

from ._compat import connection_of
from .real_files import is_trials_own, refuse_real_path
from .scope import Scope, current_scope, entered
from .suspects import check_each, suspects

_REMEDY = (
    "Pass a factory that opens the database in the trial's copy of the workspace:\n"
    "  def make_agent(memory):\n"
    '      return build(sqlite3.connect(memory.workdir / "{name}", check_same_thread=False))'
)
_SQL_WRITES = {
    sqlite3.SQLITE_INSERT,
    sqlite3.SQLITE_UPDATE,
    sqlite3.SQLITE_DELETE,
    sqlite3.SQLITE_ALTER_TABLE,
    sqlite3.SQLITE_DROP_TABLE,
    sqlite3.SQLITE_DROP_INDEX,
    sqlite3.SQLITE_DROP_VIEW,
}

_searched_workspaces: set[Path] = set()
"""The workspaces whose open connections have been found."""
_guarded_connections: list[sqlite3.Connection] = []
"""The user's connections that have been given a guard, which they lose again."""


def _refuse_write(scope: Scope, path: Path) -> None:
    """End the turn if this database is a real one that the trial must not write to."""
    name = path.name
    if scope.workspace is not None and path.is_relative_to(scope.workspace):
        name = path.relative_to(scope.workspace).as_posix()
    refuse_real_path(scope, str(path), _REMEDY.format(name=name))


def _guard(connection: sqlite3.Connection, path: Path) -> None:
    """Have SQLite ask us before each write through this connection."""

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
    """Report each statement on this connection to the access log of the trial that runs it."""
    opened_inode = _inode_of(path)

    def note(statement: str) -> None:
        scope = current_scope()
        # A connection that has outlived a fault still has the undamaged file open.
        if scope and scope.access_log and _inode_of(path) == opened_inode:
            only_reads = statement.lstrip().upper().startswith("SELECT")
            scope.access_log.note_database(path, may_write=not only_reads)

    connection.set_trace_callback(note)


def connect_guarded(connect: Any, *args: Any, **kwargs: Any) -> Any:
    """Open a database for a trial: a real one guarded against writes, and its own with a log."""
    database = args[0] if args else kwargs.get("database")
    scope = current_scope()
    if scope is None or not database:
        return connect(*args, **kwargs)
    name = os.fsdecode(database).removeprefix("file:").partition("?")[0]
    if not name or name == ":memory:" or "mode=memory" in str(database):
        return connect(*args, **kwargs)
    path = Path(name).resolve()
    if not path.exists():  # connecting would create it
        _refuse_write(scope, path)
    connection = connect(*args, **kwargs)
    if is_trials_own(scope, path):
        _log_statements(connection, path)
    else:
        _guard(connection, path)
    return connection


async def guard_open_databases(workspace: Path) -> None:
    """Guard the connections to the workspace that were opened before the run, as at import."""
    if workspace in _searched_workspaces:
        return
    connections = [item for item in gc.get_objects() if issubclass(type(item), sqlite3.Connection)]
    for connection in connections:
        # `langgraph dev` forbids SQL on the loop, so that is the last resort, for a connection bound to its thread.
        was_reached = await asyncio.to_thread(_guard_if_inside, connection, workspace)
        if not was_reached:
            _guard_if_inside(connection, workspace)
    _searched_workspaces.add(workspace)


def _guard_if_inside(connection: sqlite3.Connection, workspace: Path) -> bool:
    """Guard the connection if one of its databases lies in the workspace.

    Returns False if the connection could not be asked, because it is closed or bound to another thread.
    """
    with suppress(sqlite3.Error), entered(None):
        cursor = connection.cursor()
        cursor.row_factory = None
        for _, _, file in cursor.execute("PRAGMA database_list").fetchall():
            path = Path(os.fsdecode(file)).resolve()
            if file and path.is_relative_to(workspace):
                _guard(connection, path)
                _guarded_connections.append(connection)
        return True
    return False


def execute_guarded(execute: Any, database: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Carry the trial over to aiosqlite's thread, which alone can use or guard its connection."""
    scope = current_scope()
    if scope is None or scope.workspace is None:
        return execute(database, function, *args, **kwargs)
    workspace = scope.workspace

    def in_scope() -> Any:
        connection = connection_of(database)
        if connection not in _guarded_connections:
            _guard_if_inside(connection, workspace)
        with entered(scope):
            return function(*args, **kwargs)

    return execute(database, in_scope)


def release_open_databases() -> None:
    """Take the guards off the user's own connections."""
    _searched_workspaces.clear()
    while _guarded_connections:
        with suppress(sqlite3.Error):
            _guarded_connections.pop().set_authorizer(None)
