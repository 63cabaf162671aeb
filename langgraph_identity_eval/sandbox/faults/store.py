"""Faults in the Store: records that are changed, and reads and writes that go wrong."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from langgraph.store.base import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp

from ...schema.fault import Change, Fault
from ..access_log import AccessLog, Address, items_in, read_event
from ..sandbox import Sandbox
from ..store import Stored, StoreInterceptor
from .spec import Effect, FaultMissed, FaultSpec, listed
from .text import map_text

TWIN_SUFFIX = "-copy"
"""What `conflict` adds to a record's key, for the false record that it puts beside the true one."""
K = TypeVar("K")
V = TypeVar("V")

_WHAT_HAPPENS = {
    "empty": "reads find nothing",
    "error": "reads raise ConnectionError",
    "timeout": "reads raise TimeoutError",
    "lost_write": "writes are accepted and not kept",
}
"""The kinds that change no record but act as the Store is used, each with the words that describe it."""


def prefix_of(fault: Fault) -> tuple[str, ...]:
    """Return the namespace at which the fault is aimed, as a tuple."""
    parts = (fault.namespace or "").split("/")
    return tuple(part for part in parts if part)


def is_aimed_at(fault: Fault, namespace: tuple[str, ...], key: str) -> bool:
    """Whether the fault covers this address."""
    prefix = prefix_of(fault)
    return namespace[: len(prefix)] == prefix and fault.key in (None, key)


def aimed_at(records: Sequence[Item], fault: Fault) -> list[Item]:
    """Return the records under the fault's namespace and key, and raise FaultMissed if there are none."""
    chosen = [item for item in records if is_aimed_at(fault, item.namespace, item.key)]
    if chosen:
        return chosen
    if not records:
        raise FaultMissed("the Store is empty.")
    keys_in_namespace = [item.key for item in records if is_aimed_at(fault, item.namespace, fault.key or "")]
    if keys_in_namespace:
        raise FaultMissed(f"the Store has no key {fault.key!r}. Its keys there: {listed(keys_in_namespace)}.")
    namespaces = listed(["/".join(item.namespace) for item in records])
    raise FaultMissed(f"the Store has no namespace {fault.namespace!r}. Its namespaces: {namespaces}.")


def record_edits(records: Sequence[Item], spec: FaultSpec) -> list[PutOp]:
    """Return the writes that apply an `empty`, `corrupt` or `conflict` fault to these records.

    The other kinds act as the Store is used, or need its history.
    """
    fault = spec.fault
    chosen = aimed_at(records, fault)
    if fault.kind == "empty":
        return [PutOp(item.namespace, item.key, None) for item in chosen]
    falsify = spec.falsifier([item.value for item in chosen])
    suffix = TWIN_SUFFIX if fault.kind == "conflict" else ""
    writes = []
    for item in chosen:
        false_value = map_text(item.value, falsify)
        if false_value != item.value:
            writes.append(PutOp(item.namespace, item.key + suffix, false_value))
    return writes


def with_value(item: Item, address: Address, value: dict[str, Any]) -> Item:
    """Return a record with the times of `item`, and this address and value."""
    namespace, key = address
    return Item(namespace=namespace, key=key, value=value, created_at=item.created_at, updated_at=item.updated_at)


@dataclass(frozen=True, eq=False)
class StoreFault:
    """Makes the Store's reads and writes go wrong as they happen.

    It wraps the real search, so ranking by meaning goes on working.
    """

    fault: Fault

    def _is_affected_read(self, op: Op) -> bool:
        """Whether the operation is a read that could return something at which the fault aims."""
        if isinstance(op, SearchOp):
            steps = zip(prefix_of(self.fault), op.namespace_prefix, strict=False)
            return all(ours == theirs for ours, theirs in steps)
        if isinstance(op, GetOp):
            return is_aimed_at(self.fault, op.namespace, op.key)
        return not isinstance(op, PutOp)

    def delay(self, ops: Sequence[Op]) -> float:
        """Return the seconds for which these operations are held up."""
        is_affected = any(map(self._is_affected_read, ops))
        return self.fault.seconds if is_affected else 0

    def admit(self, ops: Sequence[Op], access_log: AccessLog) -> list[Op]:
        """Raise the fault's error, or return the operations that reach the Store."""
        kind = self.fault.kind
        if kind in ("error", "timeout"):
            self._fail_reads(ops, access_log)
        admitted = []
        for op in ops:
            if kind == "lost_write" and isinstance(op, PutOp) and is_aimed_at(self.fault, op.namespace, op.key):
                access_log.note_write(op, "lost_write")
                access_log.damaged_records.add(((op.namespace, op.key), False))
            else:
                admitted.append(op)
        return admitted

    def _fail_reads(self, ops: Sequence[Op], access_log: AccessLog) -> None:
        """Raise the fault's error if any of the operations is an affected read, and log those reads as failed."""
        failing = [op for op in ops if self._is_affected_read(op)]
        if not failing:
            return
        access_log.events += [read_event(op, "failed_read", faulted=True) for op in failing]
        if self.fault.kind == "timeout":
            raise TimeoutError("The Store did not answer in time.")
        raise ConnectionError("The Store is unavailable.")

    def distort(self, op: Op, result: Result) -> tuple[Result, bool]:
        """Return the result as the fault leaves it, and whether it was changed."""
        fault = self.fault
        if fault.kind != "empty":
            return result, False
        if isinstance(op, ListNamespacesOp):
            namespaces: Any = result
            # A fault on one key hides no namespace.
            visible = [namespace for namespace in namespaces if fault.key or not is_aimed_at(fault, namespace, "")]
            return visible, visible != namespaces
        items = items_in(result)
        kept: Any = [item for item in items if not is_aimed_at(fault, item.namespace, item.key)]
        is_changed = len(kept) < len(items)
        if isinstance(op, SearchOp):
            return kept, is_changed
        item = kept[0] if kept else None
        return item, is_changed


def damage_store(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the Store, and say what changed."""
    fault = spec.fault
    records = sandbox.store.records()
    if fault.kind in _WHAT_HAPPENS:
        if fault.kind != "lost_write" and records:
            aimed_at(records, fault)  # raises for a namespace or key that the Store lacks
        named_parts = [part for part in (fault.namespace, fault.key) if part]
        where = "/".join(named_parts) or "the whole Store"
        effect = Effect([Change(where=where, after=_WHAT_HAPPENS[fault.kind])])
        return interfere(sandbox, StoreFault(fault), effect)
    if fault.kind == "stale":
        return replace_records(sandbox, _earlier_records(sandbox, spec))

    edits: dict[Address, Stored | None] = {}
    for op in record_edits(records, spec):
        true_key = op.key.removesuffix(TWIN_SUFFIX) if fault.kind == "conflict" else op.key
        stored = sandbox.store.stored_at((op.namespace, true_key))
        assert stored and op.value is not None
        true_item, embeddings = stored
        address = (op.namespace, op.key)
        false_item = with_value(true_item, address, dict(op.value))
        # It keeps the true record's embeddings, so a search finds it wherever it would find that one.
        edits[address] = (false_item, embeddings)
    return replace_records(sandbox, edits)


def _label(address: Address) -> str:
    namespace, key = address
    return "/".join((*namespace, key))


def _value_of(stored: Stored | None) -> dict[str, Any] | None:
    """Return the value of a stored record, or None where there is no record."""
    if not stored:
        return None
    item, _ = stored
    return item.value


def interfere(sandbox: Sandbox, interceptor: StoreInterceptor, effect: Effect) -> Effect:
    """Have the interceptor act on the Store's use, until the effect is restored."""

    async def restore(later: Sandbox) -> None:
        later.store.interceptors = tuple(other for other in later.store.interceptors if other is not interceptor)

    sandbox.store.interceptors += (interceptor,)
    effect.restores.append(restore)
    return effect


def undone(
    overwritten_by_turn: Iterable[Mapping[K, V]], spec: FaultSpec, still_holds_facts: Callable[[dict[K, V]], bool]
) -> dict[K, V]:
    """Return what stood in the records or files before the latest turns that wrote to them.

    The fault's `back` says how many turns to undo. Without it, as many are undone as it takes to lose a fact, or only
    the latest where no number of them does. `still_holds_facts` is asked about each earlier version in turn.
    """
    writing_turns = [overwritten for overwritten in overwritten_by_turn if overwritten]
    if not writing_turns:
        raise FaultMissed("the agent has not written there yet, so there is no earlier version.")
    latest_first = writing_turns[::-1]
    earlier: dict[K, V] = {}
    if spec.fault.back:
        for overwritten in latest_first[: spec.fault.back]:
            earlier |= overwritten
        return earlier
    for overwritten in latest_first:
        earlier |= overwritten
        if not still_holds_facts(earlier):
            return earlier
    return dict(latest_first[0])


def _earlier_records(sandbox: Sandbox, spec: FaultSpec) -> dict[Address, Stored | None]:
    """Return the earlier versions that a `stale` fault puts back. None stands for a record that did not exist yet."""
    records = aimed_at(sandbox.store.records(), spec.fault)
    present_values = {(item.namespace, item.key): item.value for item in records}
    facts = spec.facts_in(list(present_values.values()))

    def still_holds_facts(earlier: Mapping[Address, Stored | None]) -> bool:
        earlier_values = {address: _value_of(stored) or {} for address, stored in earlier.items()}
        values = present_values | earlier_values
        return bool(facts) and spec.facts_in(list(values.values())) == facts

    overwritten_by_turn = []
    for turn in sandbox.past:
        overwritten = {address: old for address, old in turn.records.items() if is_aimed_at(spec.fault, *address)}
        overwritten_by_turn.append(overwritten)
    return undone(overwritten_by_turn, spec, still_holds_facts)


def replace_records(sandbox: Sandbox, edits: Mapping[Address, Stored | None]) -> Effect:
    """Set or remove records behind the agent's back, and say what changed. An edit of None removes its record."""
    effect = Effect()
    before = {address: sandbox.store.stored_at(address) for address in edits}
    for address, stored in edits.items():
        old_value = _value_of(before[address])
        new_value = _value_of(stored)
        if old_value != new_value:
            effect.note(_label(address), old_value, new_value)
            sandbox.store.place(address, stored)
            sandbox.access_log.damaged_records.add((address, stored is not None))

    async def restore(later: Sandbox) -> None:
        for address, stored in edits.items():
            damage = (address, stored is not None)
            if damage in later.access_log.damaged_records:  # the agent has not rewritten it since
                later.store.place(address, before[address])
                later.access_log.damaged_records.discard(damage)

    effect.restores.append(restore)
    return effect
