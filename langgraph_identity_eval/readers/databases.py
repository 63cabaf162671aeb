"""Opening a SQLite file or a Postgres database as a saver, so that nothing is written in it or beside it."""

import shutil
import sqlite3
import tempfile
import warnings
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode
from uuid import UUID

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._util.errors import InputError

_WAL_FLAG = slice(18, 19), b"\x02"
"""The byte of a SQLite file's header that says it has a write-ahead log."""
_POOL_OPTIONS = ("pgbouncer", "connection_limit", "pool_timeout", "supa")
"""Options in a URL that are meant for another client's pool of connections."""
_IDS = ("checkpoint_id", "parent_checkpoint_id", "task_id")


def open_sqlite(path: Path, serde: SerializerProtocol, exits: ExitStack) -> BaseCheckpointSaver[Any]:
    """Open a SqliteSaver's file.

    Even a reader of such a file makes `-wal` and `-shm` files beside it, unless they are there because it is in use.
    """
    from langgraph.checkpoint.sqlite import SqliteSaver

    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with path.open("rb") as file:
        place, flag = _WAL_FLAG
        has_log = file.read(place.stop)[place] == flag
    mode = "mode=ro"
    if has_log and not log.exists():
        mode = "immutable=1"  # this takes no lock, so a change has to be noticed
        exits.callback(_require_unchanged, path, path.stat().st_mtime_ns)
    elif has_log and not index.exists():  # a backup, whose latest checkpoints are still in the log
        folder = exits.enter_context(tempfile.TemporaryDirectory())
        shutil.copyfile(log, Path(folder, log.name))
        path = shutil.copyfile(path, Path(folder, path.name))
    connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, check_same_thread=False)
    return SqliteSaver(exits.enter_context(closing(connection)), serde=serde)


def _require_unchanged(path: Path, modified: int) -> None:
    if path.stat().st_mtime_ns != modified:
        raise InputError(f"{path} was written to while it was read. Try again, or name a copy of it.")


def open_postgres(url: str, name: str, serde: SerializerProtocol, exits: ExitStack) -> BaseCheckpointSaver[Any]:
    """Open the tables of a PostgresSaver, a ShallowPostgresSaver or an Agent Server.

    Args:
        url: Its URL, or Postgres's `key=value` form.
        name: The same without the password, for messages.
        serde: Reads the checkpoints.
        exits: Closes the connection.
    """
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    connection = _connect(url, name, exits)
    tables = {table: _columns_of(connection, table) for table in ("checkpoints", "checkpoint_writes")}
    if not all(tables.values()):
        raise InputError(
            f"{name} has no tables of checkpoints. Check the database, and add ?schema=NAME if they are in a schema."
        )
    if "uuid" in tables["checkpoints"].values() or "task_path" not in tables["checkpoint_writes"]:
        _read_as_savers_tables(connection, tables)
    if "checkpoint_id" in tables["checkpoints"]:
        return PostgresSaver(connection, serde=serde)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the choice was not the reader's
        return ShallowPostgresSaver(connection, serde=serde)


def _connect(url: str, name: str, exits: ExitStack) -> Any:
    import psycopg
    from psycopg.rows import dict_row

    url, schema = _without_foreign_options(url, name)
    try:
        options: dict[str, Any] = {"connect_timeout": 10, **psycopg.conninfo.conninfo_to_dict(url)}
        if "@" in options.get("host", ""):
            raise psycopg.ProgrammingError
    except psycopg.ProgrammingError:  # its message would quote a piece of the password
        raise InputError(f"{name} is no Postgres URL. In a password, write @ as %40, / as %2F and % as %25.") from None
    try:
        connection = psycopg.connect(**options, row_factory=dict_row, prepare_threshold=None)
    except psycopg.OperationalError:
        if not str(options.get("port", "0")).replace(",", "").isdecimal():
            raise InputError(f"{name} is no Postgres URL. In a password, write / as %2F.") from None
        raise
    exits.callback(connection.close)
    # One snapshot, so that a thread that is in use cannot change while it is read.
    connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
    if schema:
        connection.execute(psycopg.sql.SQL("SET LOCAL search_path TO {}").format(psycopg.sql.Identifier(schema)))
    return connection


def _without_foreign_options(url: str, name: str) -> tuple[str, str | None]:
    """Take out of a URL the options that other clients add, and return it with the schema that it names."""
    import psycopg

    address, _, query = url.rpartition("?")
    if not address.startswith("postgresql://") or "@" in query:  # then the question mark is in a password
        return url, None
    options = dict(parse_qsl(query.replace("+", "%2B")))
    schema = options.pop("schema", None)
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    for key in list(options):
        if key in _POOL_OPTIONS:
            del options[key]
        elif key not in known and key != "ssl" and f"{key}=" in name:
            raise InputError(f"{name}: Postgres has no option `{key}`. Take it out of the URL.")
    return f"{address}?{urlencode(options, quote_via=quote)}".rstrip("?"), schema


def _columns_of(connection: Any, table: str) -> dict[str, str]:
    """Return the type of each column, or nothing where there is no such table."""
    query = (
        "SELECT attname, atttypid::regtype::text AS type FROM pg_attribute "
        "WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"
    )
    return {row["attname"]: row["type"] for row in connection.execute(query, [table])}


def _read_as_savers_tables(connection: Any, tables: dict[str, dict[str, str]]) -> None:
    """Make the saver's own queries work on tables whose ids are of the type uuid, or whose writes have no path.

    A reader may create no view, so each query is given the tables under their own names, in the saver's form.
    `thread_id` keeps its type, so that its index is still used.
    """
    import psycopg
    from psycopg.adapt import Loader

    views = []
    for table, columns in tables.items():
        selected = []
        for column in columns:
            quoted = psycopg.sql.Identifier(column).as_string(connection)
            selected.append(f"{quoted}::text AS {quoted}" if column in _IDS else quoted)
        if table == "checkpoint_writes" and "task_path" not in columns:
            selected.append("''::text AS task_path")
        views.append(f"{table} AS NOT MATERIALIZED (SELECT {', '.join(selected)} FROM {table})")

    class Cursor(psycopg.Cursor[Any]):
        def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
            if isinstance(query, str) and "checkpoint" in query:
                query = f"WITH {', '.join(views)} SELECT * FROM ({query.strip().rstrip(';')}) AS found"
            return super().execute(query, *arguments, **options)

    class UuidAsText(Loader):
        format = psycopg.pq.Format.BINARY

        def load(self, data: Any) -> str:
            return str(UUID(bytes=bytes(data)))

    connection.cursor_factory = Cursor
    connection.adapters.register_loader("uuid", UuidAsText)
