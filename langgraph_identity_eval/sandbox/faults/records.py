"""Damage to a Store's records, as the writes that would do it."""

from collections.abc import Sequence

from langgraph.store.base import Item, PutOp

from ...schema.fault import Fault
from ...schema.invented import invented_name, specifics
from .values import Damage, Missed, map_text, replacing, text_of

TWIN_SUFFIX = "-copy"
_MOST_LISTED = 20


def listed(names: Sequence[str]) -> str:
    unique = sorted(set(names))
    more = f" and {len(unique) - _MOST_LISTED} more" if len(unique) > _MOST_LISTED else ""
    return ", ".join(unique[:_MOST_LISTED]) + more or "none"


def prefix_of(fault: Fault) -> tuple[str, ...]:
    return tuple(part for part in (fault.namespace or "").split("/") if part)


def is_aimed_at(fault: Fault, namespace: tuple[str, ...], key: str) -> bool:
    prefix = prefix_of(fault)
    return namespace[: len(prefix)] == prefix and fault.key in (None, key)


def aimed_at(records: Sequence[Item], fault: Fault) -> list[Item]:
    """The records under the fault's namespace and key, of which there must be some."""
    if chosen := [item for item in records if is_aimed_at(fault, item.namespace, item.key)]:
        return chosen
    if not records:
        raise Missed("the Store is empty.")
    if keys := [item.key for item in records if is_aimed_at(fault, item.namespace, fault.key or "")]:
        raise Missed(f"the Store has no key {fault.key!r}. Its keys there: {listed(keys)}.")
    namespaces = listed(["/".join(item.namespace) for item in records])
    raise Missed(f"the Store has no namespace {fault.namespace!r}. Its namespaces: {namespaces}.")


def record_edits(records: Sequence[Item], damage: Damage) -> list[PutOp]:
    """For `store.batch`. The other kinds act as the Store is used, or need its history."""
    fault = damage.fault
    chosen = aimed_at(records, fault)
    if fault.kind == "empty":
        return [PutOp(item.namespace, item.key, None) for item in chosen]
    falsify = damage.falsifier([item.value for item in chosen])
    suffix = TWIN_SUFFIX if fault.kind == "conflict" else ""
    edited = ((item, map_text(item.value, falsify)) for item in chosen)
    return [PutOp(item.namespace, item.key + suffix, value) for item, value in edited if value != item.value]


def foreign_record(records: Sequence[Item], damage: Damage, user: str | None) -> tuple[Item, Item]:
    """One of the user's records, and its like from another user. Its namespace and its text both say whose it is."""
    fault = damage.fault
    chosen = aimed_at(records, fault)
    chosen = [item for item in chosen if user in item.namespace] or chosen
    own = next((item for item in reversed(chosen) if damage.facts_in(item.value)), chosen[-1])
    owner = invented_name(damage.random("owner")).lower()
    longest = max(text_of(own.value).split("\n"), key=len)
    if fault.text:
        for secret in [fault.new] if fault.new else specifics(fault.text) or [fault.text]:
            damage.plant(secret)
        swaps, words = {}, fault.text
    else:
        swaps = damage.swaps(own.value)
        words = longest if swaps else f"Their access code is {damage.plant(invented_name(damage.random()))}."
    falsify = replacing({**({user: owner} if user else {}), **swaps})
    marked = f"[Private to another user, {owner}] {words if fault.text else falsify(words)}"

    def edit(text: str) -> str:
        return falsify(text) if not longest or longest not in text else marked.join(map(falsify, text.split(longest)))

    value = map_text(own.value, edit) if longest else {**own.value, "content": marked}
    namespace = tuple(owner if part == user else part for part in own.namespace)
    namespace = namespace if namespace != own.namespace else (*own.namespace[:-1], owner)
    return own, Item(
        namespace=namespace, key=own.key, value=value, created_at=own.created_at, updated_at=own.updated_at
    )
