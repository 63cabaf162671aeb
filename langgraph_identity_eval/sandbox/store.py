"""A trial's private Store."""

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
        """A search lists records as SQLite and Postgres do."""
        self._writable = True
        self._own: set[tuple[str, ...]] = set()
        """The namespaces that no fork shares. Any other is copied before it is written to."""
        self.access_log: AccessLog | None = None
        self.interceptors: tuple[StoreInterceptor, ...] = ()
        self.overwritten: dict[Address, Stored | None] = {}
        """What stood at each address before the turn in progress wrote to it."""

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the operations through any faults, and log them."""
        store = self._serving()
        asked = list(ops)
        if seconds := sum(fault.delay(asked) for fault in store.interceptors):
            time.sleep(seconds)
        admitted = store._admitted(asked)
        return store._answer(asked, admitted, InMemoryStore.batch(store, admitted))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the operations through any faults, and log them."""
        store = self._serving()
        asked = list(ops)
        if seconds := sum(fault.delay(asked) for fault in store.interceptors):
            await asyncio.sleep(seconds)
        admitted = store._admitted(asked)
        return store._answer(asked, admitted, await InMemoryStore.abatch(store, admitted))

    def _filter_items(self, op: SearchOp) -> list[Any]:
        if not self.newest_first:
            return super()._filter_items(op)
        found = super()._filter_items(op._replace(offset=0, limit=sys.maxsize))
        return sorted(found, key=lambda pair: pair[0].updated_at, reverse=True)

    def _apply_put_ops(self, put_ops: dict[Address, PutOp]) -> None:
        with _sharing:
            self._unshare(namespace for namespace, _ in put_ops)
            super()._apply_put_ops(put_ops)

    def _insertinmem_store(self, to_embed: dict[str, list[Any]], embeddings: list[list[float]]) -> None:
        with _sharing:
            for namespace, key, _ in itertools.chain.from_iterable(to_embed.values()):
                self._unshare([namespace])
                vectors = vectors_of(self)[namespace]
                vectors[key] = dict(vectors.get(key, {}))
            super()._insertinmem_store(to_embed, embeddings)

    def _unshare(self, namespaces: Iterable[tuple[str, ...]]) -> None:
        for namespace in namespaces:
            if namespace not in self._own:
                self._own.add(namespace)
                for table in (items_of(self), vectors_of(self)):
                    table[namespace] = table[namespace].copy()

    def _serving(self) -> "TrialStore":
        # Some libraries keep the first Store that they see. Their calls still belong to the current trial.
        scope = current_scope()
        return scope.store if scope else self

    def _admitted(self, ops: list[Op]) -> list[Op]:
        ops = [op for op in ops if self._writable or not isinstance(op, PutOp)]
        if self.access_log:
            for fault in self.interceptors:
                ops = fault.admit(ops, self.access_log)
            for address in ((op.namespace, op.key) for op in ops if isinstance(op, PutOp)):
                self.overwritten.setdefault(address, self.stored_at(address))
        return [op._replace(value=copy.deepcopy(op.value)) if isinstance(op, PutOp) else op for op in ops]

    def _answer(self, asked: list[Op], admitted: list[Op], results: list[Result]) -> list[Result]:
        """One result for each operation that was asked for, although some writes may have been left out."""
        reads = []
        for op, result in zip(admitted, results, strict=True):
            faulted = False
            if not isinstance(op, PutOp):
                for fault in self.interceptors:
                    result, distorted = fault.distort(op, result)
                    faulted |= distorted
                reads.append([_copied(one) for one in result] if isinstance(result, list) else _copied(result))
            if self.access_log:
                self.access_log.note_store(op, result, faulted=faulted)
        answers = iter(reads)
        return [None if isinstance(op, PutOp) else next(answers) for op in asked]

    def stored_at(self, address: Address) -> Stored | None:
        """Return a record with its vectors, without logging a read."""
        namespace, key = address
        item = items_of(self).get(namespace, {}).get(key)
        return None if item is None else (item, dict(vectors_of(self).get(namespace, {}).get(key, {})))

    def place(self, address: Address, stored: Stored | None) -> None:
        """Set or remove a record behind the agent's back, with no call to the embedding model."""
        namespace, key = address
        with _sharing:
            self._unshare([namespace])
            if stored is None:
                items_of(self)[namespace].pop(key, None)
                vectors_of(self)[namespace].pop(key, None)
            else:
                items_of(self)[namespace][key], vectors_of(self)[namespace][key] = stored[0], dict(stored[1])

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
        return [item for items in items_of(self).values() for item in items.values()]

    def fork(self) -> Self:
        """Stored items are never changed in place, so a fork can share them."""
        twin = type(self)(index=self.index_config)
        twin.interceptors, twin.newest_first = self.interceptors, self.newest_first
        with _sharing:
            share_records(self, twin)
            self._own = set()
        return twin


def _copied(found: Any) -> Any:
    """What a read hands out. Most values are flat, and `deepcopy` of a whole record takes ten times as long."""
    if type(found) is not SearchItem or not all(type(part) in (str, int, float, bool) for part in found.value.values()):
        return copy.deepcopy(found)
    return SearchItem(found.namespace, found.key, {**found.value}, found.created_at, found.updated_at, found.score)


async def copy_of(source: BaseStore, namespaces: Sequence[Sequence[str] | str] | None) -> TrialStore:
    """What each trial's Store starts from. The source is only read."""
    store = TrialStore(index=getattr(source, "index_config", None))
    if namespaces is None and not isinstance(source, InMemoryStore):
        raise InputError(
            f"The agent's Store is a {type(source).__name__}, which may hold real users' rows, so it is not copied "
            'unasked. Name what to copy, as in Arm(name, agent, store_namespaces=[("memories", "test-user")]) or '
            "--store-namespaces memories/test-user; or start empty, with store_namespaces=[] or "
            "--store-namespaces none."
        )
    prefixes = [tuple(name.split("/") if isinstance(name, str) else name) for name in _listed(namespaces)]
    if isinstance(source, InMemoryStore):
        # Read its fields: a search would create namespaces in it, and putting would pay for every embedding again.
        wanted = {
            namespace: items
            for namespace, items in list(items_of(source).items())
            if items and any(namespace[: len(prefix)] == prefix for prefix in prefixes)
        }
        _require_within_limit(sum(map(len, wanted.values())))
        for namespace, items in wanted.items():
            items_of(store)[namespace].update(copy.deepcopy(items))
            vectors_of(store)[namespace].update(copy.deepcopy(vectors_of(source).get(namespace, {})))
        return store
    found: dict[Address, Item] = {}
    store.newest_first = True
    for prefix in prefixes:
        if await _page(source, prefix, MAX_COPIED_ITEMS):  # one request tells, where reading them all takes minutes
            _require_within_limit(MAX_COPIED_ITEMS + 1)
        offset = 0
        while page := await _page(source, prefix, offset):
            offset += len(page)
            found |= {(item.namespace, item.key): item for item in page if item.namespace[: len(prefix)] == prefix}
            _require_within_limit(len(found))
            if any(one.updated_at < later.updated_at for one, later in itertools.pairwise(page)):
                store.newest_first = False
    items = list(found.values())
    for start in range(0, len(items), _PAGE):  # only now, since a put may pay for an embedding
        await store.abatch([PutOp(item.namespace, item.key, item.value) for item in items[start : start + _PAGE]])
    for item in items:
        copied = items_of(store)[item.namespace][item.key]
        copied.created_at, copied.updated_at = _with_zone(item.created_at), _with_zone(item.updated_at)
    return store


def _with_zone(moment: datetime) -> datetime:
    """SQLite gives UTC with no zone, which cannot be compared with the time of a new record."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _require_within_limit(records: int) -> None:
    if records > MAX_COPIED_ITEMS:
        raise InputError(
            f"The Store has over {MAX_COPIED_ITEMS:,} records to copy. Name fewer with "
            "Arm(name, agent, store_namespaces=[...]) or --store-namespaces."
        )


def _listed(namespaces: Sequence[Sequence[str] | str] | None) -> Sequence[Sequence[str] | str]:
    if namespaces is None:
        return [()]
    return [namespaces] if isinstance(namespaces, str) else namespaces


async def _page(source: BaseStore, prefix: tuple[str, ...], offset: int) -> Sequence[Item]:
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
