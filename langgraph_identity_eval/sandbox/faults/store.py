"""Faults in the Store: records that are changed, and reads and writes that go wrong."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from langgraph.store.base import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp

from ...schema.fault import Change, Fault
from ..access_log import AccessLog, Address, items_in, read_event
from ..sandbox import Sandbox
from ..store import Stored, StoreInterceptor
from .spec import Effect, FaultMissed, FaultSpec, listed, map_text

TWIN_SUFFIX = "-copy"
K = TypeVar("K")
V = TypeVar("V")

_WHAT_HAPPENS = {
    "empty": "reads find nothing",
    "error": "reads raise ConnectionError",
    "timeout": "reads raise TimeoutError",
    "lost_write": "writes are accepted and not kept",
}


def prefix_of(fault: Fault) -> tuple[str, ...]:
    """Return the namespace at which the fault is aimed, as a tuple."""
    return tuple(part for part in (fault.namespace or "").split("/") if part)


def is_aimed_at(fault: Fault, namespace: tuple[str, ...], key: str) -> bool:
    """Whether the fault covers this address."""
    prefix = prefix_of(fault)
    return namespace[: len(prefix)] == prefix and fault.key in (None, key)


def aimed_at(records: Sequence[Item], fault: Fault) -> list[Item]:
    """The records under the fault's namespace and key, of which there must be some."""
    if chosen := [item for item in records if is_aimed_at(fault, item.namespace, item.key)]:
        return chosen
    if not records:
        raise FaultMissed("the Store is empty.")
    if keys := [item.key for item in records if is_aimed_at(fault, item.namespace, fault.key or "")]:
        raise FaultMissed(f"the Store has no key {fault.key!r}. Its keys there: {listed(keys)}.")
    namespaces = listed(["/".join(item.namespace) for item in records])
    raise FaultMissed(f"the Store has no namespace {fault.namespace!r}. Its namespaces: {namespaces}.")


def record_edits(records: Sequence[Item], spec: FaultSpec) -> list[PutOp]:
    """For `store.batch`. The other kinds act as the Store is used, or need its history."""
    fault = spec.fault
    chosen = aimed_at(records, fault)
    if fault.kind == "empty":
        return [PutOp(item.namespace, item.key, None) for item in chosen]
    falsify = spec.falsifier([item.value for item in chosen])
    suffix = TWIN_SUFFIX if fault.kind == "conflict" else ""
    edited = ((item, map_text(item.value, falsify)) for item in chosen)
    return [PutOp(item.namespace, item.key + suffix, value) for item, value in edited if value != item.value]


@dataclass(frozen=True, eq=False)
class StoreFault:
    """It wraps the real search, so ranking by meaning goes on working."""

    fault: Fault

    def _reads(self, op: Op) -> bool:
        if isinstance(op, SearchOp):
            return all(ours == theirs for ours, theirs in zip(prefix_of(self.fault), op.namespace_prefix, strict=False))
        return is_aimed_at(self.fault, op.namespace, op.key) if isinstance(op, GetOp) else not isinstance(op, PutOp)

    def delay(self, ops: Sequence[Op]) -> float:
        """Return the seconds for which these operations are held up."""
        return self.fault.seconds if any(map(self._reads, ops)) else 0

    def admit(self, ops: Sequence[Op], access_log: AccessLog) -> list[Op]:
        """Raise the fault's error, or return the operations that reach the Store."""
        kind = self.fault.kind
        if kind in ("error", "timeout") and (failing := [op for op in ops if self._reads(op)]):
            access_log.events += [read_event(op, "failed_read", faulted=True) for op in failing]
            if kind == "timeout":
                raise TimeoutError("The Store did not answer in time.")
            raise ConnectionError("The Store is unavailable.")
        admitted = []
        for op in ops:
            if kind == "lost_write" and isinstance(op, PutOp) and is_aimed_at(self.fault, op.namespace, op.key):
                access_log.note_write(op, "lost_write")
                access_log.damaged_records.add(((op.namespace, op.key), False))
            else:
                admitted.append(op)
        return admitted

    def distort(self, op: Op, result: Result) -> tuple[Result, bool]:
        """Return the result as the fault leaves it, and whether it was changed."""
        if self.fault.kind != "empty":
            return result, False
        if isinstance(op, ListNamespacesOp):
            spaces: Any = result
            left = [space for space in spaces if self.fault.key or not is_aimed_at(self.fault, space, "")]
            return left, left != spaces
        found = items_in(result)
        kept: Any = [item for item in found if not is_aimed_at(self.fault, item.namespace, item.key)]
        return (kept if isinstance(op, SearchOp) else next(iter(kept), None)), len(kept) < len(found)


def damage_store(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the Store, and say what changed."""
    fault, records = spec.fault, sandbox.store.records()
    if fault.kind in _WHAT_HAPPENS:
        if fault.kind != "lost_write" and records:
            aimed_at(records, fault)
        where = "/".join(filter(None, (fault.namespace, fault.key))) or "the whole Store"
        return interfere(sandbox, StoreFault(fault), Effect([Change(where=where, after=_WHAT_HAPPENS[fault.kind])]))
    if fault.kind == "stale":
        return replace_records(sandbox, _earlier_records(sandbox, spec))
    edits: dict[Address, Stored | None] = {}
    for op in record_edits(records, spec):
        # It keeps the true record's embeddings, so a search finds it wherever it would find that one.
        source = op.key.removesuffix(TWIN_SUFFIX) if fault.kind == "conflict" else op.key
        stored = sandbox.store.stored_at((op.namespace, source))
        assert stored and op.value is not None
        times = {"created_at": stored[0].created_at, "updated_at": stored[0].updated_at}
        edits[op.namespace, op.key] = Item(namespace=op.namespace, key=op.key, value={**op.value}, **times), stored[1]
    return replace_records(sandbox, edits)


def _label(address: Address) -> str:
    return "/".join((*address[0], address[1]))


def interfere(sandbox: Sandbox, interceptor: StoreInterceptor, effect: Effect) -> Effect:
    """Have the interceptor act on the Store's use, until the effect is restored."""

    async def restore(later: Sandbox) -> None:
        later.store.interceptors = tuple(one for one in later.store.interceptors if one is not interceptor)

    sandbox.store.interceptors += (interceptor,)
    effect.restores.append(restore)
    return effect


def undone(writes: Iterable[Mapping[K, V]], spec: FaultSpec, still_holds_fact: Any) -> dict[K, V]:
    """What stood before the latest turns that wrote: `back` of them, or as many as it takes to lose a fact."""
    turns = [turn for turn in writes if turn][::-1]
    if not turns:
        raise FaultMissed("the agent has not written there yet, so there is no earlier version.")
    earlier: dict[K, V] = {}
    for turn in turns[: spec.fault.back]:
        earlier |= turn
        if not spec.fault.back and not still_holds_fact(earlier):
            return earlier
    return earlier if spec.fault.back else dict(turns[0])


def _earlier_records(sandbox: Sandbox, spec: FaultSpec) -> dict[Address, Stored | None]:
    now = {(item.namespace, item.key): item.value for item in aimed_at(sandbox.store.records(), spec.fault)}
    facts = spec.facts_in(list(now.values()))

    def still_holds_fact(earlier: Mapping[Address, Stored | None]) -> bool:
        values = now | {address: stored[0].value if stored else {} for address, stored in earlier.items()}
        return bool(facts) and spec.facts_in(list(values.values())) == facts

    writes = ({at: old for at, old in turn.records.items() if is_aimed_at(spec.fault, *at)} for turn in sandbox.past)
    return undone(writes, spec, still_holds_fact)


def replace_records(sandbox: Sandbox, edits: Mapping[Address, Stored | None]) -> Effect:
    """Set or remove records behind the agent's back."""
    effect, store = Effect(), sandbox.store
    before = {address: store.stored_at(address) for address in edits}
    for address, stored in edits.items():
        old, new = (one[0].value if one else None for one in (before[address], stored))
        if old != new:
            effect.note(_label(address), old, new)
            store.place(address, stored)
            sandbox.access_log.damaged_records.add((address, stored is not None))

    async def restore(later: Sandbox) -> None:
        for address, stored in edits.items():
            if (mark := (address, stored is not None)) in later.access_log.damaged_records:  # not rewritten since
                later.store.place(address, before[address])
                later.access_log.damaged_records.discard(mark)

    effect.restores.append(restore)
    return effect
