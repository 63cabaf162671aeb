"""A trial's private Store.

Forks share their records until one of them writes. Every operation of the agent's passes the faults in `faults/` and is
noted in the trial's access log. `copy_of` makes the Store that all trials start from.
"""

import asyncio
import copy
import itertools
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Protocol, Self
from uuid import uuid4

from langgraph.store.base import BaseStore, IndexConfig, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore

from .._util.errors import InputError, describe
from ._compat import items_of, share_records, vectors_of
from .access_log import AccessLog, Address
from .scope import current_scope

MAX_COPIED_ITEMS = 100_000
_PAGE = 500
"""How many records are read from a database, or embedded, at a time."""
_PAGE_SECONDS = 120
_sharing = threading.Lock()
"""Keeps a fork from falling in the middle of a write by a background thread."""

Stored = tuple[Item, dict[str, list[float]]]
"""A record and its embeddings."""


class StoreInterceptor(Protocol):
    """A fault that acts as the Store is used."""

    def delay(self, ops: Sequence[Op]) -> float:
        """Return the seconds for which these operations are held up."""

    def admit(self, ops: Sequence[Op], access_log: AccessLog) -> list[Op]:
        """Return the operations that reach the Store, or raise an error."""

    def distort(self, op: Op, result: Result) -> tuple[Result, bool]:
        """Return the result as the agent is to see it, and whether it was changed."""


class TrialStore(InMemoryStore):
    """An in-memory Store that copies values in and out, as a database would, and can be forked."""

    supports_ttl = True  # accepted and ignored, so that agents written for a database Store still run

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        super().__init__(index=index)
        self.id = uuid4().int
        self.newest_first = False
        """Whether a search lists the latest records first, as SQLite and Postgres do."""
        self._writable = True
        self._own: set[tuple[str, ...]] = set()
        """The namespaces that no fork shares. Any other is copied before it is written to."""
        self.access_log: AccessLog | None = None
        self.interceptors: tuple[StoreInterceptor, ...] = ()
        """The faults that are in force."""
        self.overwritten: dict[Address, Stored | None] = {}
        """What stood at each address before the turn in progress wrote to it."""

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the operations through any faults, and log them."""
        store = self._serving()
        asked = list(ops)
        if seconds := store._delay_of(asked):
            time.sleep(seconds)
        admitted = store._admitted(asked)
        results = InMemoryStore.batch(store, admitted)
        return store._answer(asked, admitted, results)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the operations through any faults, and log them."""
        store = self._serving()
        asked = list(ops)
        if seconds := store._delay_of(asked):
            await asyncio.sleep(seconds)
        admitted = store._admitted(asked)
        results = await InMemoryStore.abatch(store, admitted)
        return store._answer(asked, admitted, results)

    # The next three override private methods of InMemoryStore. `_compat.py` checks that they exist.

    def _filter_items(self, op: SearchOp) -> list[Any]:
        """Return the records that match a search, each with its vectors, in the order of the user's own Store."""
        if not self.newest_first:
            return super()._filter_items(op)
        unlimited = op._replace(offset=0, limit=sys.maxsize)
        matches = super()._filter_items(unlimited)
        return sorted(matches, key=lambda match: match[0].updated_at, reverse=True)

    def _apply_put_ops(self, put_ops: dict[Address, PutOp]) -> None:
        """Write records, where no fork sees it."""
        with _sharing:
            for namespace, _ in put_ops:
                self._unshare(namespace)
            super()._apply_put_ops(put_ops)

    def _insertinmem_store(self, to_embed: dict[str, list[Any]], embeddings: list[list[float]]) -> None:
        """Write embeddings, where no fork sees it."""
        with _sharing:
            for namespace, key, _ in itertools.chain.from_iterable(to_embed.values()):
                self._unshare(namespace)
                vectors = vectors_of(self)[namespace]
                vectors[key] = dict(vectors.get(key, {}))  # the base class changes this dict in place
            super()._insertinmem_store(to_embed, embeddings)

    def _unshare(self, namespace: tuple[str, ...]) -> None:
        """Give this Store its own copy of a namespace's records and vectors, unless it has one."""
        if namespace in self._own:
            return
        self._own.add(namespace)
        for table in (items_of(self), vectors_of(self)):
            table[namespace] = table[namespace].copy()

    def _serving(self) -> "TrialStore":
        """Return the Store of the trial that is calling, which need not be this one.

        Some libraries keep the first Store that they see, and use it in every later trial.
        """
        scope = current_scope()
        return scope.store if scope else self

    def _delay_of(self, ops: list[Op]) -> float:
        """Return the seconds for which the faults hold these operations up."""
        return sum(fault.delay(ops) for fault in self.interceptors)

    def _admitted(self, ops: list[Op]) -> list[Op]:
        """Return the operations that are to be carried out, and note what the writes among them will overwrite."""
        ops = [op for op in ops if self._writable or not isinstance(op, PutOp)]
        if self.access_log:
            for fault in self.interceptors:
                ops = fault.admit(ops, self.access_log)
            for op in ops:
                if isinstance(op, PutOp):
                    address = (op.namespace, op.key)
                    self.overwritten.setdefault(address, self.stored_at(address))
        return [_with_own_value(op) for op in ops]

    def _answer(self, asked: list[Op], admitted: list[Op], results: list[Result]) -> list[Result]:
        """Log the admitted operations, and return a result for each one that was asked for.

        Only writes are ever left out, and a write's result is None. So the reads of both lists match up in order.
        """
        read_results = []
        for op, result in zip(admitted, results, strict=True):
            faulted = False
            if not isinstance(op, PutOp):
                result, faulted = self._distorted(op, result)
                read_results.append(_copy_of_result(result))
            if self.access_log:
                self.access_log.note_store(op, result, faulted=faulted)
        remaining = iter(read_results)
        return [None if isinstance(op, PutOp) else next(remaining) for op in asked]

    def _distorted(self, op: Op, result: Result) -> tuple[Result, bool]:
        """Return a read's result as the faults let the agent see it, and whether any of them changed it."""
        faulted = False
        for fault in self.interceptors:
            result, is_changed = fault.distort(op, result)
            faulted |= is_changed
        return result, faulted

    def stored_at(self, address: Address) -> Stored | None:
        """Return a record with its vectors, without logging a read."""
        namespace, key = address
        item = items_of(self).get(namespace, {}).get(key)
        if item is None:
            return None
        vectors = vectors_of(self).get(namespace, {}).get(key, {})
        return item, dict(vectors)

    def place(self, address: Address, stored: Stored | None) -> None:
        """Set or remove a record behind the agent's back, with no call to the embedding model."""
        namespace, key = address
        with _sharing:
            self._unshare(namespace)
            if stored is None:
                items_of(self)[namespace].pop(key, None)
                vectors_of(self)[namespace].pop(key, None)
            else:
                item, vectors = stored
                items_of(self)[namespace][key] = item
                vectors_of(self)[namespace][key] = dict(vectors)

    @contextmanager
    def ignoring_writes(self) -> Iterator[None]:
        """Drop all writes for the length of the block."""
        self._writable = False
        try:
            yield
        finally:
            self._writable = True

    @property
    def ignores_writes(self) -> bool:
        """Whether a factory is building the agent again, on a memory that it has already seeded."""
        return not self._writable

    def records(self) -> list[Item]:
        """List every record, without logging a read."""
        records: list[Item] = []
        for items in items_of(self).values():
            records += items.values()
        return records

    def fork(self) -> Self:
        """Return a Store with the same records and faults. Records are never changed in place, so both share them."""
        twin = type(self)(index=self.index_config)
        twin.interceptors = self.interceptors
        twin.newest_first = self.newest_first
        with _sharing:
            share_records(self, twin)
            self._own = set()
        return twin


def _with_own_value(op: Op) -> Op:
    """Give a write its own copy of the value, which the agent may change afterwards."""
    if isinstance(op, PutOp):
        return op._replace(value=copy.deepcopy(op.value))
    return op


def _copy_of_result(result: Result) -> Any:
    """Copy what a read has found, so that the agent cannot change the Store through it."""
    if isinstance(result, list):
        return [_copy_of_item(item) for item in result]
    return _copy_of_item(result)


def _copy_of_item(item: Any) -> Any:
    """Copy one thing that a read has found. Most values are flat, and for these `deepcopy` takes ten times as long."""
    is_flat = type(item) is SearchItem and all(type(part) in (str, int, float, bool) for part in item.value.values())
    if not is_flat:
        return copy.deepcopy(item)
    return SearchItem(item.namespace, item.key, dict(item.value), item.created_at, item.updated_at, item.score)


# Copying the user's Store


async def copy_of(source: BaseStore, namespaces: Sequence[Sequence[str] | str] | None) -> TrialStore:
    """Copy the user's Store into the one that each trial starts from. The source is only read.

    Args:
        source: The user's Store.
        namespaces: The prefixes of the namespaces to copy. None copies all of an InMemoryStore, and refuses any other.
    """
    store = TrialStore(index=getattr(source, "index_config", None))
    if namespaces is None and not isinstance(source, InMemoryStore):
        raise InputError(
            f"The agent's Store is a {type(source).__name__}, which may hold real users' rows, so it is not copied "
            'unasked. Name what to copy, as in Arm(name, agent, store_namespaces=[("memories", "test-user")]) or '
            "--store-namespaces memories/test-user; or start empty, with store_namespaces=[] or "
            "--store-namespaces none."
        )
    prefixes = _prefixes_of(namespaces)
    if isinstance(source, InMemoryStore):
        _copy_from_memory(source, prefixes, store)
    else:
        await _copy_from_database(source, prefixes, store)
    return store


def _prefixes_of(namespaces: Sequence[Sequence[str] | str] | None) -> list[tuple[str, ...]]:
    """Turn the user's `store_namespaces` into tuples. None becomes the empty prefix, which every namespace has."""
    if namespaces is None:
        return [()]
    if isinstance(namespaces, str):
        namespaces = [namespaces]
    prefixes = []
    for namespace in namespaces:
        parts = namespace.split("/") if isinstance(namespace, str) else namespace
        prefixes.append(tuple(parts))
    return prefixes


def _starts_with(namespace: tuple[str, ...], prefix: tuple[str, ...]) -> bool:
    return namespace[: len(prefix)] == prefix


def _copy_from_memory(source: InMemoryStore, prefixes: list[tuple[str, ...]], store: TrialStore) -> None:
    """Copy the records and vectors straight from the source's fields.

    A search would create namespaces in the source, and to put the records would pay for every embedding again.
    """
    wanted = {}
    for namespace, items in list(items_of(source).items()):
        if items and any(_starts_with(namespace, prefix) for prefix in prefixes):
            wanted[namespace] = items
    _require_within_limit(sum(len(items) for items in wanted.values()))
    for namespace, items in wanted.items():
        vectors = vectors_of(source).get(namespace, {})
        items_of(store)[namespace].update(copy.deepcopy(items))
        vectors_of(store)[namespace].update(copy.deepcopy(vectors))


async def _copy_from_database(source: BaseStore, prefixes: list[tuple[str, ...]], store: TrialStore) -> None:
    """Copy the records with their times. All are read before any is put, since a put may pay for an embedding."""
    items, store.newest_first = await _read_all(source, prefixes)
    for start in range(0, len(items), _PAGE):
        page = items[start : start + _PAGE]
        await store.abatch([PutOp(item.namespace, item.key, item.value) for item in page])
    for item in items:
        copied = items_of(store)[item.namespace][item.key]
        copied.created_at = _with_zone(item.created_at)
        copied.updated_at = _with_zone(item.updated_at)


async def _read_all(source: BaseStore, prefixes: list[tuple[str, ...]]) -> tuple[list[Item], bool]:
    """Return the records under these prefixes, and whether the source lists the newest first."""
    items: dict[Address, Item] = {}
    is_newest_first = True
    for prefix in prefixes:
        if await _page(source, prefix, MAX_COPIED_ITEMS):  # one request tells, where reading them all takes minutes
            _require_within_limit(MAX_COPIED_ITEMS + 1)
        offset = 0
        while page := await _page(source, prefix, offset):
            offset += len(page)
            for item in page:
                if _starts_with(item.namespace, prefix):  # a database may match `user1` with `user10` too
                    items[item.namespace, item.key] = item
            _require_within_limit(len(items))
            if any(first.updated_at < second.updated_at for first, second in itertools.pairwise(page)):
                is_newest_first = False
    return list(items.values()), is_newest_first


def _with_zone(moment: datetime) -> datetime:
    """Return the time with a zone. SQLite gives UTC with none, which cannot be compared with a new record's time."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _require_within_limit(records: int) -> None:
    if records > MAX_COPIED_ITEMS:
        raise InputError(
            f"The Store has over {MAX_COPIED_ITEMS:,} records to copy. Name fewer with "
            "Arm(name, agent, store_namespaces=[...]) or --store-namespaces."
        )


async def _page(source: BaseStore, prefix: tuple[str, ...], offset: int) -> Sequence[Item]:
    """Read one page of the records under a prefix."""
    # Not `asearch`, which an async Store hands to the loop that made it. In a notebook, that loop is waiting for us.
    ops = [SearchOp(prefix, limit=_PAGE, offset=offset, refresh_ttl=False)]
    try:
        try:
            results: Any = await asyncio.wait_for(source.abatch(ops), _PAGE_SECONDS)
        except NotImplementedError:  # a sync-only Store
            results = await asyncio.to_thread(source.batch, ops)
    except Exception as error:
        raise InputError(
            f"The agent's {type(source).__name__} cannot be read: {describe(error)}. Check that it is open and set "
            "up. If it was opened in a running event loop, as in a notebook, use `await aevaluate(...)` there."
        ) from error
    return list(results[0])
