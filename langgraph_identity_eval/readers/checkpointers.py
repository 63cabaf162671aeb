"""A user's checkpointer, opened for reading alone: a saver, a SQLite file, a Postgres URL or an Agent Server's URL."""

import asyncio
import copy
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore, IndexConfig, Item
from langgraph.types import Interrupt
from langgraph_sdk import get_sync_client

from .._util.errors import IdentityEvalError, InputError, describe, opening_of
from .._util.langsmith import server_key
from .._util.redaction import remember_secret
from .._util.releases import known_options
from .._util.sync import run_sync
from ..schema.messages import to_message
from ._compat import INTERRUPT, with_ext_hook

_PAGE = 100
_READ_SECONDS = 120
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_SERVER = re.compile(r"https?://", re.IGNORECASE)
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
"""Postgres's other way to write a URL."""
_USER_PASSWORD = re.compile(r"(://[^:/@]*):(.*)(?=@)")
_NAMED_PASSWORD = re.compile(r"((?<=[?&])|\b)(?:ssl)?password\s*=\s*('(?:\\.|[^'])*'|[^&\s]*)&?", re.IGNORECASE)
_MESSAGE_TYPES = ("human", "ai", "tool", "system")


def without_password(source: object) -> str:
    """The source's name, safe to print and to save. Its password is redacted everywhere from now on."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__
    text = str(os.fspath(source)).strip()
    for pattern in (_NAMED_PASSWORD, _USER_PASSWORD):
        for found in pattern.finditer(text):
            remember_secret(found[2].strip("'"))
            remember_secret(unquote(found[2]))
        text = pattern.sub(r"\1", text)
    return text.rstrip("?& ")


def is_url(source: str) -> bool:
    return bool(_POSTGRES.match(source) or _SERVER.match(source) or _KEYWORDS.search(source))


@contextmanager
def open_checkpointer(
    source: Any, serde: SerializerProtocol | None = None, loop: asyncio.AbstractEventLoop | None = None
) -> Iterator["Reader"]:
    """Whatever goes wrong while it is open becomes an InputError.

    `serde` reads a file or a database. Where LangGraph can refuse to, the default builds none of the user's classes.
    An async saver is read on `loop`, which must be running in another thread.
    """
    name = without_password(source)
    try:
        with ExitStack() as exits:
            strict = known_options(JsonPlusSerializer, allowed_msgpack_modules=None)
            yield _opened(source, name, serde or JsonPlusSerializer(**strict), exits, loop)
    except IdentityEvalError:
        raise
    except ImportError as error:
        extra = "postgres" if is_url(name) else "sqlite"
        raise InputError(
            f"Reading {name} needs a package ({describe(error, 120)}): pip install 'langgraph-identity-eval[{extra}]'"
        ) from None
    except sqlite3.Error as error:
        raise InputError(f"{name} cannot be read as a SQLite checkpointer: {describe(error)}.") from None
    except Exception as error:
        raise InputError(
            f"The checkpointer {name} cannot be read: {describe(error, 300)}. Check that it is running and open, and "
            "that you may read its checkpoints."
        ) from None


def _opened(source: Any, name: str, serde: SerializerProtocol, exits: ExitStack, loop: Any) -> "Reader":
    if isinstance(source, RemoteGraph):
        return ServerReader(source.sync_client or source.client, loop)
    if not isinstance(source, str | os.PathLike):
        saver = source.checkpointer if isinstance(source, Pregel) else source
        if not isinstance(saver, BaseCheckpointSaver):
            raise InputError(f"{opening_of(source)} is neither a checkpointer nor a graph that was compiled with one.")
        return Reader(saver, loop)
    text = str(os.fspath(source)).strip()
    if _SERVER.match(text):
        return ServerReader(exits.enter_context(get_sync_client(url=text, api_key=server_key(), timeout=_READ_SECONDS)))
    if is_url(text):
        return Reader(_postgres(_POSTGRES.sub("postgresql://", text), name, serde, exits))
    path = Path(re.sub(r"^sqlite(\+\w+)?:///", "", text)).expanduser()
    if not path.is_file():
        raise InputError(f"{name}: no such file. Name a SQLite file, a postgresql:// URL or an Agent Server's URL.")
    from langgraph.checkpoint.sqlite import SqliteSaver

    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    return Reader(SqliteSaver(exits.enter_context(closing(connection)), serde=serde))


def _postgres(url: str, name: str, serde: SerializerProtocol, exits: ExitStack) -> BaseCheckpointSaver[Any]:
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg.rows import dict_row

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
    return PostgresSaver(connection, serde=serde)


class _Decoder(SerializerProtocol):
    """Says when a key is missing. Builds a message once, although every later checkpoint holds it again."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._cipher = serde.cipher if isinstance(serde, EncryptedSerializer) else None
        inner = serde.serde if isinstance(serde, EncryptedSerializer) else serde
        self._serde = with_ext_hook(inner, self._watched)
        self._decrypts_itself = not isinstance(inner, JsonPlusSerializer)
        self.unbuilt: set[bytes] = set()

    def _watched(self, build: Any) -> Any:
        @functools.lru_cache(maxsize=10_000)
        def built(code: int, data: bytes) -> Any:
            value = build(code, data)
            if value is None or type(value) in (dict, list, str, int):  # LangGraph gives its data in an object's place
                self.unbuilt.add(data)
            return value

        return built

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        raise InputError("The checkpointer is only read.")

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if "+" not in data[0] or (self._decrypts_itself and not self._cipher):
            return self._serde.loads_typed(data)
        try:
            self._cipher = self._cipher or EncryptedSerializer.from_pycryptodome_aes().cipher
            return EncryptedSerializer(self._cipher, self._serde).loads_typed(data)
        except Exception as error:
            raise InputError(
                f"The thread is encrypted, and cannot be read: {describe(error, 200)} Set LANGGRAPH_AES_KEY to its "
                "key, or give a saver that has its serializer as the `checkpointer`."
            ) from None


class Reader(BaseCheckpointSaver[Any]):
    """The reading half of a saver, sync or async. It has no way to write."""

    def __init__(self, saver: BaseCheckpointSaver[Any], loop: Any = None) -> None:
        super().__init__(serde=saver.serde)
        self._saver: Any = copy.copy(saver)
        self._saver.serde, self._loop = _Decoder(saver.serde), loop
        self.unbuilt: set[bytes] = self._saver.serde.unbuilt
        """The objects read so far whose class could not be built."""
        homes = {kind.__module__ for kind in type(saver).__mro__}
        self._is_sqlite = any(home.startswith("langgraph.checkpoint.sqlite") for home in homes)
        self._is_postgres = bool(homes & {"langgraph.checkpoint.postgres", "langgraph.checkpoint.postgres.aio"})
        self._is_async = hasattr(saver, "loop") or type(saver).get_tuple is BaseCheckpointSaver.get_tuple
        if self._is_sqlite:
            vars(self._saver)["is_setup"] = True  # setting up would write
            columns = [row[1] for row in self._rows("PRAGMA table_info(writes)")]
            vars(self._saver)["_has_task_path"] = "task_path" in columns  # files of older versions lack it

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if isinstance(self._saver, InMemorySaver) and config["configurable"]["thread_id"] not in self._saver.storage:
            return None  # to ask would add the thread
        found: CheckpointTuple | None = self._call("get_tuple", config=config)
        return found

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return self._call("get_delta_channel_history", config=config, channels=channels)

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return self._call("get_transcript", config=config, ref=ref)

    def thread_ids(self) -> Iterator[str]:
        """The latest first. No checkpoint is loaded, unless the saver is of an unknown kind."""
        if self._is_sqlite or self._is_postgres:
            rows = self._rows("SELECT thread_id FROM checkpoints GROUP BY 1 ORDER BY max(checkpoint_id) DESC")
            return (str(row[0]) for row in rows)
        if isinstance(self._saver, InMemorySaver):
            latest = {name: max(saved[""]) for name, saved in self._saver.storage.items() if saved.get("")}
            return iter(sorted(latest, key=latest.__getitem__, reverse=True))
        return iter(dict.fromkeys(str(place["thread_id"]) for place in self._places(None)))

    def subgraph_checkpoints(self, thread: str) -> list[tuple[str, str]]:
        """The namespace and the id of each checkpoint below the root."""
        if self._is_sqlite or self._is_postgres:
            query = "SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns > ''"
            return self._rows(query, thread)
        if isinstance(self._saver, InMemorySaver):
            return [(name, one) for name, saved in self._saver.storage.get(thread, {}).items() if name for one in saved]
        places = self._places({"configurable": {"thread_id": thread}})
        return [(place["checkpoint_ns"], place["checkpoint_id"]) for place in places if place.get("checkpoint_ns")]

    def _places(self, config: RunnableConfig | None) -> list[Any]:
        async def listed() -> list[Any]:
            return [saved.config["configurable"] async for saved in self._saver.alist(config)]

        return self._wait(listed()) if self._is_async else [s.config["configurable"] for s in self._saver.list(config)]

    def _call(self, method: str, **arguments: Any) -> Any:
        if self._is_async:
            return self._wait(getattr(self._saver, f"a{method}")(**arguments))
        return getattr(self._saver, method)(**arguments)

    def _wait(self, work: Any) -> Any:
        timed = asyncio.wait_for(work, _READ_SECONDS)
        return asyncio.run_coroutine_threadsafe(timed, self._loop).result() if self._loop else run_sync(timed)

    def store(self, index: IndexConfig | None) -> BaseStore:
        """The Store in the same database."""
        if self._is_async or not (self._is_sqlite or self._is_postgres):
            raise InputError("The graph has no Store to copy `store_namespaces` from. Give one as Arm(..., store=).")
        if self._is_postgres:
            from langgraph.store.postgres import PostgresStore

            return _Searched(PostgresStore(self._saver.conn).batch, index)
        from langgraph.store.sqlite import SqliteStore

        store = SqliteStore(self._saver.conn)
        store.is_setup = True
        return _Searched(store.batch, index)

    def _rows(self, query: str, *values: str) -> list[Any]:
        saver = self._saver
        query = query if self._is_sqlite else query.replace("?", "%s")

        async def fetch() -> list[Any]:
            if self._is_sqlite:
                with suppress(RuntimeError):  # it is connected already
                    await saver.conn
                return list(await saver.conn.execute_fetchall(query, values))
            async with saver._cursor() as cursor:
                return list(await (await cursor.execute(query, values)).fetchall())

        if self._is_async:
            rows = self._wait(fetch())
        else:
            with saver.cursor(transaction=False) if self._is_sqlite else saver._cursor() as cursor:
                rows = cursor.execute(query, values).fetchall()
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]


class ServerReader(Reader):
    """An Agent Server's threads as checkpoints. A server gives out states as JSON, and not what it has saved."""

    def __init__(self, client: Any, loop: Any = None) -> None:
        BaseCheckpointSaver.__init__(self)
        self._client, self._saver, self._loop, self.unbuilt = client, client.threads, loop, set()
        self._page: dict[str, Any] = {}

    def _call(self, method: str, **arguments: Any) -> Any:
        result = getattr(self._saver, method)(**arguments)
        return self._wait(result) if asyncio.iscoroutine(result) else result

    def thread_ids(self) -> Iterator[str]:
        offset, order = 0, {"sort_by": "updated_at", "sort_order": "desc", "select": ["thread_id"]}
        while page := self._call("search", limit=_PAGE, offset=offset, **order):
            offset += len(page)
            yield from (str(thread["thread_id"]) for thread in page)

    def store(self, index: IndexConfig | None) -> BaseStore:
        def search(op: Any) -> list[Item]:
            page = self._client.store.search_items(
                list(op.namespace_prefix), limit=op.limit, offset=op.offset, refresh_ttl=False
            )
            fields = ("namespace", "key", "value", "created_at", "updated_at")
            return [Item(**{name: row[name] for name in fields}) for row in page["items"]]

        return _Searched(lambda ops: [search(op) for op in ops], index)

    def state(self, thread: str, namespace: str, checkpoint: str | None) -> Any:
        if namespace:
            return self._call("get_state", thread_id=thread, checkpoint=_place(thread, namespace, checkpoint))
        if checkpoint is None:
            return self._call("get_state", thread_id=thread)
        if checkpoint not in self._page:  # its ancestors will be asked for next
            earlier = self._call("get_history", thread_id=thread, limit=_PAGE, before=_before(checkpoint))
            self._page = {state["checkpoint"]["checkpoint_id"]: state for state in earlier}
            self._page[checkpoint] = self._call("get_state", thread_id=thread, checkpoint_id=checkpoint)
        return self._page[checkpoint]

    def history(self, thread: str, namespace: str) -> Iterator[str]:
        """The ids of a subgraph's checkpoints."""
        asked: dict[str, Any] = {"thread_id": thread, "limit": _PAGE, "checkpoint": {"checkpoint_ns": namespace}}
        while page := self._call("get_history", **asked):
            yield from (state["checkpoint"]["checkpoint_id"] for state in page)
            asked["before"] = _before(page[-1]["checkpoint"]["checkpoint_id"])

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place = config["configurable"]
        thread, namespace = place["thread_id"], place.get("checkpoint_ns", "")
        try:
            state = self.state(thread, namespace, place.get("checkpoint_id"))
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (404, 422) and not place.get("checkpoint_id"):  # 422: the id is no UUID
                return None
            raise
        if not (saved_as := (state.get("checkpoint") or {}).get("checkpoint_id")):
            return None
        values = state["values"] if isinstance(state["values"], dict) else {"__root__": state["values"]}
        values = _revived(values) | {f"branch:to:{node}": None for node in state["next"]}
        checkpoint = empty_checkpoint()
        checkpoint["id"], checkpoint["channel_values"] = saved_as, values
        checkpoint["channel_versions"] = dict.fromkeys(values, f"{state['metadata'].get('step', 0) + 2:032}.0")
        parent = (state.get("parent_checkpoint") or {}).get("checkpoint_id")
        return CheckpointTuple(
            {"configurable": _place(thread, namespace, saved_as)},
            checkpoint,
            {"source": state["metadata"].get("source"), "step": state["metadata"].get("step", 0), "parents": {}},
            {"configurable": _place(thread, namespace, parent)} if parent else None,
            [
                (task["id"], INTERRUPT, [Interrupt(one["value"], one["id"]) for one in task["interrupts"]])
                for task in state["tasks"]
                if task.get("interrupts")
            ],
        )

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return {name: {"writes": []} for name in channels}


class _Searched(BaseStore):
    """A source's Store, with the index that the project gives its copy."""

    def __init__(self, search: Callable[[Any], Any], index: IndexConfig | None) -> None:
        self._search, self.index_config = search, index

    def batch(self, ops: Any) -> Any:
        return self._search(ops)

    async def abatch(self, ops: Any) -> Any:
        return await asyncio.to_thread(self._search, ops)


def _place(thread: str, namespace: str, checkpoint: str | None) -> dict[str, Any]:
    return {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}


def _before(checkpoint: str) -> dict[str, Any]:
    """The API asks for a checkpoint, and `langgraph dev` reads it as a config."""
    return {"checkpoint_id": checkpoint, "configurable": {"checkpoint_id": checkpoint}}


def _revived(value: Any) -> Any:
    """JSON with its messages as messages again."""
    if isinstance(value, list):
        return [_revived(part) for part in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MESSAGE_TYPES and "content" in value and "additional_kwargs" in value:
        return to_message(value, "A message from the server")
    return {key: _revived(part) for key, part in value.items()}
