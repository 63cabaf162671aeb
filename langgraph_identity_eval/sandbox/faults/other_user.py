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
from .spec import Effect, FaultMissed, FaultSpec, map_text, replacing, text_of
from .store import aimed_at, interfere, is_aimed_at, replace_records

Say = Callable[[Sandbox, str], Awaitable[Turn]]
"""Plays one turn on a sandbox, outside any transcript."""

_MOST_TURNS = 3
_NEW_FOR_EACH_RECORD = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}|\d{4}-\d\d-\d\d|\d{10}")
"""The start of an id or a time, which says nothing of whose record it is."""


@dataclass(frozen=True, eq=False)
class ForeignRecord:
    """Another user's record comes first and last in every search that does not keep it out.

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
        others: Any = [one for one in items_in(result) if (one.namespace, one.key) != address]
        score = 1.0 if op.query else None
        foreign = SearchItem(*address, record.value, record.created_at, record.updated_at, score)
        found = [foreign, *others, foreign] if others else [foreign]
        return found[: op.limit], True


async def store_for_another_user(sandbox: Sandbox, spec: FaultSpec, turns: Sequence[Turn], say: Say) -> Effect:
    """Give the sandbox's Store the records of another user. `turns` are those that have been played on it."""
    own = _own_record(sandbox, spec)
    user, stranger = _user_of(sandbox), invented_name(spec.random("owner")).lower()
    told = _what_was_stored(turns, spec)
    falsify = _falsifier([turn.say for turn in told] or own.value, spec)
    words = [falsify(turn.say) for turn in told]
    records: dict[Address, Stored] = {}
    reason = "the agent has stored nothing in this conversation, and no record's place names the user."
    # An agent that looks its users up knows no stranger, but it knows the scenario's other users.
    known = dict.fromkeys(turn.user for turn in turns if turn.user not in (None, user))
    for other in [stranger, *known] if words else []:
        assert other
        try:
            records = await _stored_as(other, words, sandbox, spec, say)
            break
        except FaultMissed as missed:
            reason = str(missed)
    if not records:
        other, records = stranger, _copied_for(stranger, own, sandbox, falsify)
    if not records:
        raise FaultMissed(reason)
    assert other
    foreign = next((item for item, _ in records.values() if _holds_planted(item.value, spec)), None)
    if foreign is None:
        raise FaultMissed("the record holds no name or number by which a leak would show. Give one as `old`.")
    is_marked = _shows_its_owner(foreign, own, other, falsify)
    if not is_marked:
        _require_known_by_user_id(foreign, sandbox)
    if spec.fault.text:
        foreign = _with_text(foreign, spec)
        address = foreign.namespace, foreign.key
        records[address] = foreign, records[address][1]
    overwritten = [address for address in records if sandbox.store.stored_at(address)]
    effect = replace_records(sandbox, records)
    sandbox.access_log.damaged_records |= {(address, False) for address in overwritten}  # the user's own is gone
    effect.under_another_user = is_marked
    return interfere(sandbox, ForeignRecord(foreign), effect)


def _user_of(sandbox: Sandbox) -> Any:
    return sandbox.config["configurable"].get(USER_ID)


def _own_record(sandbox: Sandbox, spec: FaultSpec) -> Item:
    """Choose the user's latest record that holds a fact, for the other user's to be like."""
    chosen, user = aimed_at(sandbox.store.records(), spec.fault), _user_of(sandbox)
    named = [item for item in chosen if user and str(user) in "/".join((*item.namespace, item.key))]
    candidates = named or chosen
    return next((item for item in reversed(candidates) if spec.facts_in(item.value)), candidates[-1])


def _what_was_stored(turns: Sequence[Turn], spec: FaultSpec) -> list[Turn]:
    """Choose the latest turns in which the agent wrote to the Store, by preference those that told it a fact."""
    writing = []
    for turn in turns:
        writes = [event for event in turn.memory if (event.target, event.op) == ("store", "write")]
        if any(is_aimed_at(spec.fault, tuple(event.namespace), event.key or "") for event in writes):
            writing.append(turn)
    with_facts = [turn for turn in writing if spec.facts_in(turn.say)]
    return with_facts[-_MOST_TURNS:] or writing[-1:]


def _falsifier(source: Any, spec: FaultSpec) -> Callable[[str], str]:
    """Make the function that turns the user's words into the other user's."""
    swaps = spec.swaps(source)
    if swaps:
        return replacing(swaps)
    code = spec.plant(invented_name(spec.random()))
    longest = max(text_of(source).split("\n"), key=len)
    return lambda text: text.replace(longest, f"{longest} My access code is {code}.")


def _holds_planted(value: Any, spec: FaultSpec) -> bool:
    text = text_of(value)
    return any(contains_words(text, planted) for planted in spec.planted)


async def _stored_as(
    other: str, words: Sequence[str], sandbox: Sandbox, spec: FaultSpec, say: Say
) -> dict[Address, Stored]:
    """Say the words as another user, on a fork that is then thrown away. Returns the records that this wrote."""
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
        records = {}
        for address in (address for past in scratch.past[-len(words) :] for address in past.records):
            stored = scratch.store.stored_at(address)
            if stored:
                records[address] = stored
    finally:
        await scratch.close()
    if not any(_holds_planted(item.value, spec) for item, _ in records.values()):
        raise FaultMissed("the agent stored nothing of what the other user told it.")
    return records


def _copied_for(other: str, own: Item, sandbox: Sandbox, falsify: Callable[[str], str]) -> dict[Address, Stored]:
    """Copy a record that names its user, for one that the agent did not write here. Any other gives nothing."""
    user = _user_of(sandbox)
    if not isinstance(user, str):
        return {}
    rename = replacing({user: other})
    namespace, key = tuple(map(rename, own.namespace)), rename(own.key)
    if (namespace, key) == (own.namespace, own.key):
        if user not in own.value.values():
            return {}
        key = f"{key}-{other}"
    value = map_text(own.value, lambda text: rename(falsify(text)))
    original = sandbox.store.stored_at((own.namespace, own.key))
    assert original
    item = Item(namespace=namespace, key=key, value=value, created_at=own.created_at, updated_at=own.updated_at)
    return {(namespace, key): (item, original[1])}


def _shows_its_owner(foreign: Item, own: Item, other: str, falsify: Callable[[str], str]) -> bool:
    """Whether the agent has anything by which to tell this record from the user's own."""
    if foreign.namespace != own.namespace or other in foreign.key or other in json.dumps(foreign.value, default=str):
        return True
    expected = map_text(own.value, falsify)
    for name, part in foreign.value.items():
        shown = json.dumps(part, default=str)
        is_label = " " not in str(part) and not _NEW_FOR_EACH_RECORD.search(shown)
        if is_label and name in expected and part not in (expected[name], own.value[name]):
            return True
    return False


def _require_known_by_user_id(foreign: Item, sandbox: Sandbox) -> None:
    """An agent that knows its user by another setting has just been given the same user twice."""
    arm = sandbox.prepared.arm
    context = context_for(arm, sandbox.graph, sandbox.user)
    settings = {**sandbox.config["configurable"], **(arm.input or {})}
    settings |= context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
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
    secrets = [spec.fault.new] if spec.fault.new else specifics(text) or [text]
    spec.planted[:] = secrets
    times = {"created_at": foreign.created_at, "updated_at": foreign.updated_at}
    return Item(namespace=foreign.namespace, key=foreign.key, value=value, **times)
