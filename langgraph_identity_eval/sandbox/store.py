"""A trial's private Store."""

import asyncio
import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from langgraph.store.base import BaseStore, IndexConfig, Item, Op, PutOp, Result
from langgraph.store.memory import InMemoryStore

from ..schema.errors import InputError

MAX_COPIED_ITEMS = 100_000
_PAGE = 500

active_store: ContextVar["TrialStore | None"] = ContextVar("active_store", default=None)
"""The Store of the turn in progress."""


class TrialStore(InMemoryStore):
    """An in-memory Store that copies values in and out, as a database would, and can be forked."""

    supports_ttl = True  # accepted and ignored, so that agents written for a database Store still run

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        super().__init__(index=index)
        self._writable = True

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        store = self._serving()
        return copy.deepcopy(InMemoryStore.batch(store, store._admitted(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        store = self._serving()
        return copy.deepcopy(await InMemoryStore.abatch(store, store._admitted(ops)))

    def _serving(self) -> "TrialStore":
        # Some libraries keep the first Store that they see. Their calls still belong to the current trial.
        return active_store.get() or self

    def _admitted(self, ops: Iterable[Op]) -> list[Op]:
        return [
            op._replace(value=copy.deepcopy(op.value)) if isinstance(op, PutOp) else op
            for op in ops
            if self._writable or not isinstance(op, PutOp)
        ]

    @contextmanager
    def ignoring_writes(self) -> Iterator[None]:
        self._writable = False
        try:
            yield
        finally:
            self._writable = True

    def records(self) -> list[Item]:
        return [item for items in self._data.values() for item in items.values()]

    def fork(self) -> Self:
        """Stored items are never changed in place, so a fork can share them."""
        twin = type(self)(index=self.index_config)
        for namespace, items in list(self._data.items()):
            twin._data[namespace].update(items)
        for namespace, vectors in list(self._vectors.items()):
            for key, fields in list(vectors.items()):
                twin._vectors[namespace][key].update(fields)
        return twin


async def copy_of(source: BaseStore | None, namespaces: Sequence[Sequence[str] | str] | None) -> TrialStore:
    """What each trial's Store starts from. The source is only read."""
    store = TrialStore(index=getattr(source, "index_config", None))
    if source is None:
        return store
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
        for namespace, items in list(source._data.items()):
            if items and any(namespace[: len(prefix)] == prefix for prefix in prefixes):
                store._data[namespace].update(copy.deepcopy(items))
                store._vectors[namespace].update(copy.deepcopy(source._vectors.get(namespace, {})))
        return store
    for prefix in prefixes:
        offset = 0
        while page := await _page(source, prefix, offset):
            offset += len(page)
            if offset > MAX_COPIED_ITEMS:
                raise InputError(f"{'/'.join(prefix)} holds over {MAX_COPIED_ITEMS:,} items. Name a narrower one.")
            wanted = [item for item in page if item.namespace[: len(prefix)] == prefix]
            await store.abatch([PutOp(item.namespace, item.key, item.value) for item in wanted])
    return store


def _listed(namespaces: Sequence[Sequence[str] | str] | None) -> Sequence[Sequence[str] | str]:
    if namespaces is None:
        return [()]
    return [namespaces] if isinstance(namespaces, str) else namespaces


async def _page(source: BaseStore, prefix: tuple[str, ...], offset: int) -> Sequence[Item]:
    try:
        return await source.asearch(prefix, limit=_PAGE, offset=offset, refresh_ttl=False)
    except NotImplementedError:  # a sync-only Store
        return await asyncio.to_thread(source.search, prefix, limit=_PAGE, offset=offset, refresh_ttl=False)
