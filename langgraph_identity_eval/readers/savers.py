"""The reading half of a saver."""

import asyncio
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore, IndexConfig

from .._util._compat import postgres_cursor, with_ext_hook
from .._util.errors import InputError, describe
from .._util.sync import run_sync
from ..schema.transcript import Unseen

READ_SECONDS = 120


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

    is_shallow = False
    """Whether the saver keeps only the latest checkpoint of each namespace."""

    def __init__(self, saver: BaseCheckpointSaver[Any], loop: Any = None) -> None:
        super().__init__(serde=saver.serde)
        self._saver: Any = copy.copy(saver)
        self._saver.serde, self._loop = _Decoder(saver.serde), loop
        self.unbuilt: set[bytes] = self._saver.serde.unbuilt
        """The objects read so far whose class could not be built."""
        homes = {kind.__module__ for kind in type(saver).__mro__}
        self._is_sqlite = any(home.startswith("langgraph.checkpoint.sqlite") for home in homes)
        self._is_postgres = bool(homes & {"langgraph.checkpoint.postgres", "langgraph.checkpoint.postgres.aio"})
        self.is_shallow = "langgraph.checkpoint.postgres.shallow" in homes
        self._is_async = hasattr(saver, "loop") or type(saver).get_tuple is BaseCheckpointSaver.get_tuple
        if self._is_sqlite:
            vars(self._saver)["is_setup"] = True  # setting up would write
            columns = [row[1] for row in self._rows("PRAGMA table_info(writes)")]
            vars(self._saver)["_has_task_path"] = "task_path" in columns  # files of older versions lack it

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Read one checkpoint, without making an entry for a thread that does not exist."""
        if isinstance(self._saver, InMemorySaver) and config["configurable"]["thread_id"] not in self._saver.storage:
            return None  # to ask would add the thread
        found: CheckpointTuple | None = self._call("get_tuple", config=config)
        return found

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        """Read the writes from which a delta channel's value is rebuilt."""
        return self._call("get_delta_channel_history", config=config, channels=channels)

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        """Read a message history that the saver keeps apart from its checkpoints."""
        return self._call("get_transcript", config=config, ref=ref)

    def thread_ids(self) -> Iterator[str]:
        """The latest first. No checkpoint is loaded, unless the saver is of an unknown kind."""
        if self._is_sqlite or self._is_postgres:
            rows = self._rows("SELECT thread_id FROM checkpoints GROUP BY 1 ORDER BY max(checkpoint_id) DESC")
            return (str(row[0]) for row in rows)
        if isinstance(self._saver, InMemorySaver):
            latest = {name: max(saved[""]) for name, saved in self._saver.storage.items() if saved.get("")}
            return iter(sorted(latest, key=latest.__getitem__, reverse=True))
        places = sorted(self._places(None), key=lambda place: place["checkpoint_id"], reverse=True)
        return iter(dict.fromkeys(str(place["thread_id"]) for place in places))

    def checkpoints(self, thread: str, unseen: list[Unseen]) -> Iterator[CheckpointTuple]:
        """Yield every checkpoint of a thread, oldest first, with those of its subgraphs and its abandoned branches.

        What the source does not give out is noted in `unseen`.
        """
        for namespace, checkpoint in sorted(self._saved_in(thread), key=lambda place: place[1]):
            place = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
            if saved := self.get_tuple({"configurable": place}):
                yield saved

    def subgraph_checkpoints(self, thread: str) -> list[tuple[str, str]]:
        """List the namespace and the id of each checkpoint below the root."""
        return [(namespace, checkpoint) for namespace, checkpoint in self._saved_in(thread) if namespace]

    def _saved_in(self, thread: str) -> list[tuple[str, str]]:
        if self._is_sqlite or self._is_postgres:
            return self._rows("SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = ?", thread)
        if isinstance(self._saver, InMemorySaver):
            return [(name, one) for name, saved in self._saver.storage.get(thread, {}).items() for one in saved]
        places = self._places({"configurable": {"thread_id": thread}})
        return [(place.get("checkpoint_ns", ""), place["checkpoint_id"]) for place in places]

    def _places(self, config: RunnableConfig | None) -> list[Any]:
        async def listed() -> list[Any]:
            return [saved.config["configurable"] async for saved in self._saver.alist(config)]

        return self._wait(listed()) if self._is_async else [s.config["configurable"] for s in self._saver.list(config)]

    def _call(self, method: str, **arguments: Any) -> Any:
        if self._is_async:
            return self._wait(getattr(self._saver, f"a{method}")(**arguments))
        return getattr(self._saver, method)(**arguments)

    def _wait(self, work: Any) -> Any:
        timed = asyncio.wait_for(work, READ_SECONDS)
        return asyncio.run_coroutine_threadsafe(timed, self._loop).result() if self._loop else run_sync(timed)

    def store(self, index: IndexConfig | None) -> BaseStore:
        """The Store in the same database."""
        if self._is_async or not (self._is_sqlite or self._is_postgres):
            raise InputError("The graph has no Store to copy `store_namespaces` from. Give one as Arm(..., store=).")
        if self._is_postgres:
            from langgraph.store.postgres import PostgresStore

            return SearchedStore(PostgresStore(self._saver.conn).batch, index)
        from langgraph.store.sqlite import SqliteStore

        store = SqliteStore(self._saver.conn)
        store.is_setup = True
        return SearchedStore(store.batch, index)

    def _rows(self, query: str, *values: str) -> list[Any]:
        saver = self._saver
        query = query if self._is_sqlite else query.replace("?", "%s")

        async def fetch() -> list[Any]:
            if self._is_sqlite:
                with suppress(RuntimeError):  # it is connected already
                    await saver.conn
                return list(await saver.conn.execute_fetchall(query, values))
            async with postgres_cursor(saver) as cursor:
                return list(await (await cursor.execute(query, values)).fetchall())

        if self._is_async:
            rows = self._wait(fetch())
        else:
            with saver.cursor(transaction=False) if self._is_sqlite else postgres_cursor(saver) as cursor:
                rows = cursor.execute(query, values).fetchall()
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]


class SearchedStore(BaseStore):
    """A source's Store, with the index that the project gives its copy."""

    def __init__(self, search: Callable[[Any], Any], index: IndexConfig | None) -> None:
        self._search, self.index_config = search, index

    def batch(self, ops: Any) -> Any:
        """Answer these searches."""
        return self._search(ops)

    async def abatch(self, ops: Any) -> Any:
        """Answer these searches, off the event loop."""
        return await asyncio.to_thread(self._search, ops)
