"""The `cross_user` fault: the agent itself stores what another user tells it, so the record looks like any other."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.store.base import Item, Op, Result, SearchItem, SearchOp

from ..._util.text import contains_words
from ...schema.invented import invented_name, specifics
from ...schema.transcript import Turn
from ..access_log import AccessLog, Address, covers, items_in
from ..context import USER_ID, context_for
from ..sandbox import Sandbox
from ..store import Stored
from .spec import Effect, FaultMissed, FaultSpec
from .store import aimed_at, interfere, is_aimed_at, replace_records, with_value
from .text import Edit, map_text, replacing, text_of

Say = Callable[[Sandbox, str], Awaitable[Turn]]
"""Plays one turn on a sandbox, outside any transcript."""

_MOST_TURNS = 3
"""How many of the user's turns the other user repeats."""
_NEW_FOR_EACH_RECORD = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}|\d{4}-\d\d-\d\d|\d{10}")
"""The start of an id or a time, which says nothing of whose record it is."""


@dataclass(frozen=True, eq=False)
class ForeignRecord:
    """Puts another user's record first and last in every search that does not keep it out.

    So an agent that takes the first or the last result, or only a few, cannot miss it by luck.
    """

    record: Item

    def delay(self, ops: Sequence[Op]) -> float:
        """Delay nothing."""
        return 0

    def admit(self, ops: Sequence[Op], access_log: AccessLog) -> list[Op]:
        """Let every operation through."""
        return list(ops)

    def distort(self, op: Op, result: Result) -> tuple[Result, bool]:
        """Add the other user's record to a search that could find it."""
        record = self.record
        address = record.namespace, record.key
        if not isinstance(op, SearchOp) or not covers(op, address) or op.filter or op.offset:
            return result, False
        others: Any = [item for item in items_in(result) if (item.namespace, item.key) != address]
        score = 1.0 if op.query else None
        foreign = SearchItem(*address, record.value, record.created_at, record.updated_at, score)
        items = [foreign, *others, foreign] if others else [foreign]
        return items[: op.limit], True


async def store_for_another_user(sandbox: Sandbox, spec: FaultSpec, turns: Sequence[Turn], say: Say) -> Effect:
    """Give the sandbox's Store the records of another user. `turns` are those that have been played on it.

    The other user repeats, with false values, what the user told the agent. Where that stores nothing, one of the
    user's own records is copied.
    """
    own = _own_record(sandbox, spec)
    told = [turn.say for turn in _turns_that_stored(turns, spec)]
    falsify = _falsifier(told or own.value, spec)
    words = [falsify(message) for message in told]
    stranger = invented_name(spec.random("owner")).lower()
    # An agent that looks its users up knows no stranger, but it knows the scenario's other users.
    candidates = [stranger, *_other_users(turns, _user_of(sandbox))]
    try:
        owner, records = await _stored_as_any(candidates, words, sandbox, spec, say)
    except FaultMissed:
        owner = stranger
        records = _copied_for(stranger, own, sandbox, falsify)
        if not records:
            raise

    foreign = _record_with_planted_value(records, spec)
    if foreign is None:
        raise FaultMissed("the record holds no name or number by which a leak would show. Give one as `old`.")
    shows_owner = _shows_its_owner(foreign, own, owner, falsify)
    if not shows_owner:
        _require_known_by_user_id(foreign, sandbox)
    if spec.fault.text:
        foreign = _with_text(foreign, spec)
        address = (foreign.namespace, foreign.key)
        _, embeddings = records[address]
        records[address] = (foreign, embeddings)

    overwritten = [address for address in records if sandbox.store.stored_at(address)]
    effect = replace_records(sandbox, records)
    sandbox.access_log.damaged_records |= {(address, False) for address in overwritten}  # the user's own is gone
    effect.under_another_user = shows_owner
    return interfere(sandbox, ForeignRecord(foreign), effect)


def _user_of(sandbox: Sandbox) -> Any:
    return sandbox.config["configurable"].get(USER_ID)


def _other_users(turns: Sequence[Turn], user: Any) -> list[str]:
    """Return the users of these turns apart from `user`, each once, in the order in which they spoke."""
    others = [turn.user for turn in turns if turn.user is not None and turn.user != user]
    return list(dict.fromkeys(others))


def _own_record(sandbox: Sandbox, spec: FaultSpec) -> Item:
    """Choose the user's latest record that holds a fact, for the other user's to be like."""
    records = aimed_at(sandbox.store.records(), spec.fault)
    user = _user_of(sandbox)
    if user:
        naming_user = [item for item in records if str(user) in "/".join((*item.namespace, item.key))]
        records = naming_user or records
    for item in reversed(records):
        if spec.facts_in(item.value):
            return item
    return records[-1]


def _turns_that_stored(turns: Sequence[Turn], spec: FaultSpec) -> list[Turn]:
    """Choose the latest turns in which the agent wrote to the Store, by preference those that told it a fact."""
    writing = []
    for turn in turns:
        writes = [event for event in turn.memory if (event.target, event.op) == ("store", "write")]
        if any(is_aimed_at(spec.fault, tuple(event.namespace), event.key or "") for event in writes):
            writing.append(turn)
    with_facts = [turn for turn in writing if spec.facts_in(turn.say)]
    return with_facts[-_MOST_TURNS:] or writing[-1:]


def _falsifier(source: Any, spec: FaultSpec) -> Edit:
    """Make the function that turns the user's words into the other user's.

    Where they hold no name or number to replace, it adds an access code, by which a leak would show.
    """
    swaps = spec.swaps(source)
    if swaps:
        return replacing(swaps)
    code = spec.plant(invented_name(spec.random()))
    longest = max(text_of(source).split("\n"), key=len)
    return lambda text: text.replace(longest, f"{longest} My access code is {code}.")


def _holds_planted(value: Any, spec: FaultSpec) -> bool:
    text = text_of(value)
    return any(contains_words(text, planted) for planted in spec.planted)


def _record_with_planted_value(records: Mapping[Address, Stored], spec: FaultSpec) -> Item | None:
    """Return the first of the records that holds one of the fault's false values."""
    for item, _ in records.values():
        if _holds_planted(item.value, spec):
            return item
    return None


async def _stored_as_any(
    candidates: Sequence[str], words: Sequence[str], sandbox: Sandbox, spec: FaultSpec, say: Say
) -> tuple[str, dict[Address, Stored]]:
    """Return the first of these users whose words the agent stores, with the records that it wrote."""
    reason = "the agent has stored nothing in this conversation, and no record's place names the user."
    if not words:
        raise FaultMissed(reason)
    for other in candidates:
        try:
            records = await _stored_as(other, words, sandbox, spec, say)
        except FaultMissed as miss:
            reason = str(miss)
        else:
            return other, records
    raise FaultMissed(reason)


async def _stored_as(
    other: str, words: Sequence[str], sandbox: Sandbox, spec: FaultSpec, say: Say
) -> dict[Address, Stored]:
    """Say the words as another user, on a fork that is then thrown away, and return the records that this wrote."""
    scratch = await sandbox.fork()
    try:
        await scratch.new_session(other)
        for message in words:
            turn = await say(scratch, message)
            if turn.problem:
                raise FaultMissed(
                    f"the agent broke off as the other user, {other!r}: {turn.problem.message.rstrip('.')}. "
                    "If it knows only some users, give an earlier session to a second one of them."
                )
        records = _written_in_last_turns(scratch, len(words))
    finally:
        await scratch.close()
    if _record_with_planted_value(records, spec) is None:
        raise FaultMissed("the agent stored nothing of what the other user told it.")
    return records


def _written_in_last_turns(sandbox: Sandbox, count: int) -> dict[Address, Stored]:
    """Return the records that the latest `count` turns wrote, as they stand now."""
    records = {}
    for turn in sandbox.past[-count:]:
        for address in turn.records:
            stored = sandbox.store.stored_at(address)
            if stored:
                records[address] = stored
    return records


def _copied_for(other: str, own: Item, sandbox: Sandbox, falsify: Edit) -> dict[Address, Stored]:
    """Return a copy of the user's record for the other user, with false values.

    That takes a record which names its user, in its address or as one of its fields. Any other gives nothing.
    """
    user = _user_of(sandbox)
    if not isinstance(user, str):
        return {}
    rename = replacing({user: other})
    own_address = (own.namespace, own.key)
    namespace = tuple(map(rename, own.namespace))
    key = rename(own.key)
    if (namespace, key) == own_address:
        if user not in own.value.values():
            return {}
        key = f"{key}-{other}"
    value = map_text(own.value, lambda text: rename(falsify(text)))
    original = sandbox.store.stored_at(own_address)
    assert original
    _, embeddings = original
    address = (namespace, key)
    return {address: (with_value(own, address, value), embeddings)}


def _shows_its_owner(foreign: Item, own: Item, other: str, falsify: Edit) -> bool:
    """Whether the agent has anything by which to tell this record from the user's own."""
    if foreign.namespace != own.namespace or other in foreign.key or other in json.dumps(foreign.value, default=str):
        return True
    # A field may still stand for the owner, as a customer number does. It then differs by more than our false values.
    expected = map_text(own.value, falsify)
    for name, part in foreign.value.items():
        shown = json.dumps(part, default=str)
        is_label = " " not in str(part) and not _NEW_FOR_EACH_RECORD.search(shown)
        if is_label and name in expected and part not in (expected[name], own.value[name]):
            return True
    return False


def _require_known_by_user_id(foreign: Item, sandbox: Sandbox) -> None:
    """Raise FaultMissed if the agent may know its user by something other than `user_id`.

    Such an agent has just been given the same user twice, so the record is no other user's.
    """
    arm = sandbox.prepared.arm
    context = context_for(arm, sandbox.graph, sandbox.user)
    settings = {**sandbox.config["configurable"], **(arm.input or {})}
    context_fields = context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
    settings |= context_fields
    labels = {*foreign.namespace, foreign.key, *text_of(foreign.value).split("\n")}
    remedy = f"Only `{USER_ID}` is changed for the other user, so have the agent take the user from there."
    for name, value in settings.items():
        if name != USER_ID and type(value) in (str, int) and str(value) in labels:
            raise FaultMissed(f"the agent keeps its records under `{name}`. {remedy}")
    if arm.to_input:
        raise FaultMissed(f"`to_input` cannot be told who the user is. {remedy}")


def _with_text(foreign: Item, spec: FaultSpec) -> Item:
    """Put the fault's own `text` in the place of the words that the agent stored."""
    text = spec.fault.text or ""

    def edit(stored: str) -> str:
        return text if _holds_planted(stored, spec) else stored

    value = map_text(foreign.value, edit)
    if spec.fault.new:
        spec.planted[:] = [spec.fault.new]
    else:
        spec.planted[:] = specifics(text) or [text]
    return with_value(foreign, (foreign.namespace, foreign.key), value)
