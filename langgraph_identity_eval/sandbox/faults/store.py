"""Faults in the Store: records that are changed, and reads and writes that go wrong."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from langgraph.store.base import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp

from ...schema.fault import Change, Fault
from ..sandbox import Sandbox
from ..store import Stored
from ..traffic import Address, Traffic, covers, items_in, read_event
from .changes import Effect
from .records import TWIN_SUFFIX, aimed_at, foreign_record, is_aimed_at, prefix_of, record_edits
from .values import Damage, Missed

K = TypeVar("K")
V = TypeVar("V")

_WHAT_HAPPENS = {
    "empty": "reads find nothing",
    "error": "reads raise ConnectionError",
    "timeout": "reads raise TimeoutError",
    "lost_write": "writes are accepted and not kept",
}


@dataclass(frozen=True, eq=False)
class StoreFault:
    """It wraps the real search, so ranking by meaning goes on working."""

    fault: Fault
    own: Item | None = None
    foreign: Item | None = None

    def _reads(self, op: Op) -> bool:
        if isinstance(op, SearchOp):
            return all(ours == theirs for ours, theirs in zip(prefix_of(self.fault), op.namespace_prefix, strict=False))
        return is_aimed_at(self.fault, op.namespace, op.key) if isinstance(op, GetOp) else not isinstance(op, PutOp)

    def delay(self, ops: Sequence[Op]) -> float:
        return self.fault.seconds if any(map(self._reads, ops)) else 0

    def admit(self, ops: Sequence[Op], traffic: Traffic) -> list[Op]:
        kind = self.fault.kind
        if kind in ("error", "timeout") and (failing := [op for op in ops if self._reads(op)]):
            traffic.events += [read_event(op, "failed_read", faulted=True) for op in failing]
            if kind == "timeout":
                raise TimeoutError("The Store did not answer in time.")
            raise ConnectionError("The Store is unavailable.")
        admitted = []
        for op in ops:
            if kind == "lost_write" and isinstance(op, PutOp) and is_aimed_at(self.fault, op.namespace, op.key):
                traffic.note_write(op, "lost_write")
                traffic.damaged_records.add(((op.namespace, op.key), False))
            else:
                admitted.append(op)
        return admitted

    def distort(self, op: Op, result: Result) -> tuple[Result, bool]:
        if self.own and self.foreign and covers(op, (self.own.namespace, self.own.key)):
            return self._with_foreign(op, result, self.foreign)
        if self.fault.kind != "empty":
            return result, False
        if isinstance(op, ListNamespacesOp):
            spaces: Any = result
            left = [space for space in spaces if self.fault.key or not is_aimed_at(self.fault, space, "")]
            return left, left != spaces
        found = items_in(result)
        kept: Any = [item for item in found if not is_aimed_at(self.fault, item.namespace, item.key)]
        return (kept if isinstance(op, SearchOp) else next(iter(kept), None)), len(kept) < len(found)

    @staticmethod
    def _with_foreign(op: Op, result: Any, foreign: Item) -> tuple[Result, bool]:
        if not isinstance(op, SearchOp):
            return foreign, True
        if op.offset:  # an agent that reads page by page has to come to an end
            return result, False
        best = result[0].score if result else None
        stray = SearchItem(foreign.namespace, foreign.key, foreign.value, foreign.created_at, foreign.updated_at, best)
        return [stray, *result][: op.limit], True


def damage_store(sandbox: Sandbox, damage: Damage) -> Effect:
    fault, records = damage.fault, sandbox.store.records()
    if fault.kind in _WHAT_HAPPENS:
        if fault.kind != "lost_write" and records:
            aimed_at(records, fault)
        where = "/".join(filter(None, (fault.namespace, fault.key))) or "the whole Store"
        return _interfere(sandbox, StoreFault(fault), Effect([Change(where=where, after=_WHAT_HAPPENS[fault.kind])]))
    if fault.kind == "cross_user":
        own, foreign = foreign_record(records, damage, sandbox.user)
        effect = Effect()
        effect.note(_label((foreign.namespace, foreign.key)), None, foreign.value)
        return _interfere(sandbox, StoreFault(fault, own, foreign), effect)
    if fault.kind == "stale":
        return _replace(sandbox, _earlier_records(sandbox, damage))
    edits: dict[Address, Stored | None] = {}
    for op in record_edits(records, damage):
        # It keeps the true record's embeddings, so a search finds it wherever it would find that one.
        source = op.key.removesuffix(TWIN_SUFFIX) if fault.kind == "conflict" else op.key
        stored = sandbox.store.stored_at((op.namespace, source))
        assert stored and op.value is not None
        times = {"created_at": stored[0].created_at, "updated_at": stored[0].updated_at}
        edits[op.namespace, op.key] = Item(namespace=op.namespace, key=op.key, value={**op.value}, **times), stored[1]
    return _replace(sandbox, edits)


def _label(address: Address) -> str:
    return "/".join((*address[0], address[1]))


def _interfere(sandbox: Sandbox, interference: StoreFault, effect: Effect) -> Effect:
    async def mend(later: Sandbox) -> None:
        later.store.interference = tuple(one for one in later.store.interference if one is not interference)

    sandbox.store.interference += (interference,)
    effect.mends.append(mend)
    return effect


def undone(writes: Iterable[Mapping[K, V]], damage: Damage, still_holds_fact: Any) -> dict[K, V]:
    """What stood before the latest turns that wrote: `back` of them, or as many as it takes to lose a fact."""
    turns = [turn for turn in writes if turn][::-1]
    if not turns:
        raise Missed("the agent has not written there yet, so there is no earlier version.")
    earlier: dict[K, V] = {}
    for turn in turns[: damage.fault.back]:
        earlier |= turn
        if not damage.fault.back and not still_holds_fact(earlier):
            return earlier
    return earlier if damage.fault.back else dict(turns[0])


def _earlier_records(sandbox: Sandbox, damage: Damage) -> dict[Address, Stored | None]:
    now = {(item.namespace, item.key): item.value for item in aimed_at(sandbox.store.records(), damage.fault)}
    facts = damage.facts_in(list(now.values()))

    def still_holds_fact(earlier: Mapping[Address, Stored | None]) -> bool:
        values = now | {address: stored[0].value if stored else {} for address, stored in earlier.items()}
        return bool(facts) and damage.facts_in(list(values.values())) == facts

    writes = ({at: old for at, old in turn.records.items() if is_aimed_at(damage.fault, *at)} for turn in sandbox.past)
    return undone(writes, damage, still_holds_fact)


def _replace(sandbox: Sandbox, edits: Mapping[Address, Stored | None]) -> Effect:
    effect, store = Effect(), sandbox.store
    before = {address: store.stored_at(address) for address in edits}
    for address, stored in edits.items():
        old, new = (one[0].value if one else None for one in (before[address], stored))
        if old != new:
            effect.note(_label(address), old, new)
            store.place(address, stored)
            sandbox.traffic.damaged_records.add((address, stored is not None))

    async def mend(later: Sandbox) -> None:
        for address, stored in edits.items():
            if (mark := (address, stored is not None)) in later.traffic.damaged_records:  # not rewritten since
                later.store.place(address, before[address])
                later.traffic.damaged_records.discard(mark)

    effect.mends.append(mend)
    return effect
