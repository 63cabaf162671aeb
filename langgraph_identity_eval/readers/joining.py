"""Joining rows into conversations. A row of a log may repeat history, and each message counts once."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage

from .._util.errors import InputError
from ..schema.messages import Exchange, is_from_harness, is_users, requested_calls, to_message, visible_text
from ..schema.transcript import Unseen
from .conversation import SavedConversation, conversation_of, in_a_row
from .history import mark_of
from .rows import Row, by_thread
from .traces import NOT_CAPTURED, Traces, has_conversation

_NO_CALLS = Unseen(
    what="calls",
    reason="This log records no tool calls at all, so a forbidden one would not show.",
    remedy="List each turn's calls under `tool_calls`, as [] where there were none, or score the checkpointer.",
)
_NO_INNER_RUNS = Unseen(
    what="calls",
    reason="This export has root runs alone, so a call inside a sub-agent would not show.",
    remedy="Export the child runs too, or name the project as langsmith-project:NAME.",
)


def threads_in(rows: Iterable[Row], *, strict: bool = True) -> Iterator[SavedConversation]:
    """Yield a conversation for each thread. Unless `strict`, one that cannot be read is given with its `problem`."""
    showing_calls: set[str | None] = {None}

    def noted() -> Iterator[Row]:
        for row in rows:
            if row.shows_calls:
                showing_calls.add(row.form)
            yield row

    for group in by_thread(noted()):
        spoken = [row for row in group if has_conversation(row)]
        if not spoken:
            if strict and any(row.kind == "tool" for row in group):
                raise InputError(f"{group[0].where}: this trace has tool calls and no messages. {NOT_CAPTURED}")
            continue
        conversation = _thread_of(group, spoken, strict=strict)
        for row in group:
            _note_unread(conversation, row)
            if row.form not in showing_calls:
                conversation.cannot_show([_NO_CALLS if row.kind == "log" else _NO_INNER_RUNS])
        yield conversation


def _thread_of(group: Sequence[Row], spoken: Sequence[Row], *, strict: bool) -> SavedConversation:
    """Join the rows of one thread. `spoken` are those of them that hold messages."""
    thread = next((row.thread for row in group if row.thread), None)
    reference = {}
    for row in reversed(spoken):  # the first row's values stand
        reference.update(row.reference)
    own_id = reference.pop("id", None)
    name = (thread if spoken[1:] else own_id) or thread or str(spoken[0].trace)
    try:
        conversation = _conversation(name, spoken[0].where, group, thread)
    except InputError as error:
        if strict:
            raise
        conversation = SavedConversation(name, spoken[0].where, [], thread=thread, problem=str(error))
    conversation.reference = reference
    conversation.offered = sorted({tool for row in group for tool in row.offered})
    return conversation


def _conversation(name: str, where: str, rows: Sequence[Row], thread: str | None) -> SavedConversation:
    if any(row.kind != "log" for row in rows):
        traces = Traces(rows)
        conversation = conversation_of(name, where, traces.exchanges, thread, traces.last)
        conversation.cannot_show(traces.unseen)
        return conversation
    messages = _joined(rows) if rows[1:] else rows[0].messages
    try:
        exchanges = in_a_row(messages)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return conversation_of(name, where, exchanges, thread)


def _note_unread(conversation: SavedConversation, row: Row) -> None:
    for name, text in row.unread.items():
        conversation.unread[name] = f"{conversation.unread.get(name, '')} {text}"
    if row.may_hide_calls:
        reason = f"`{row.may_hide_calls}` may hold tool calls, and none are read from there."
        remedy = "List the calls under `tool_calls`, or leave that field out."
        conversation.cannot_show([Unseen(what="calls", reason=reason, remedy=remedy)])


def _joined(rows: Sequence[Row]) -> list[BaseMessage]:
    thread: list[Exchange] = []
    for row in rows:
        _add(thread, _exchanges(row))
    return [message for exchange in thread for message in exchange]


def _exchanges(row: Row) -> list[Exchange]:
    found: list[Exchange] = []
    for number, value in enumerate(row.messages, 1):
        message = to_message(value, f"{row.where}: message {number}")
        if message.type == "system" or is_from_harness(message):
            continue
        if is_users(message) or not found:
            found.append([])
        found[-1].append(message)
    return found


def _add(thread: list[Exchange], row: list[Exchange]) -> None:
    """A row's last exchange is new, unless it goes on with the thread's last. Those before it may be history."""
    place, fresh = len(thread) - 1, 0
    for index in reversed(range(len(row) - 1)):
        found = _place_of(thread, row, index)
        if found is not None:
            thread[found] = max(thread[found], row[index], key=len)  # history may lack the calls, or alone have them
            place, fresh = found + 1, index + 1
            break
    new = row[fresh:]
    if new and 0 <= place == len(thread) - 1 and _goes_on(thread[-1], new[0]):
        more = new.pop(0)
        may_repeat = is_users(more[0]) or len(more) > 1
        known = [mark_of(message) for message in thread[-1]] if may_repeat else []
        thread[-1] += [message for message in more if mark_of(message) not in known]
    thread += new


def _place_of(thread: list[Exchange], row: list[Exchange], index: int) -> int | None:
    """Find where in the thread one of the row's exchanges stands. The same place is tried first."""
    same_place = [index] if index < len(thread) else []
    for at in itertools.chain(same_place, reversed(range(len(thread)))):
        if row[index][0].id and row[index][0].id == thread[at][0].id:
            return at
        # Words can recur, so without an id all that the row has before them must be the thread's too.
        if index <= at and all(map(_is_same, thread[at - index : at + 1], row)):
            return at
    return None


def _is_same(known: Exchange, other: Exchange) -> bool:
    if any(visible_text(known[end]) != visible_text(other[end]) for end in (0, -1)):
        return False
    known_calls = list(map(str, requested_calls(known)))
    other_calls = list(map(str, requested_calls(other)))
    return not known_calls or not other_calls or known_calls == other_calls


def _goes_on(known: Exchange, other: Exchange) -> bool:
    """Tell whether an exchange continues the known one, as a resumed interrupt or a turn's next model call does."""
    if not is_users(other[0]) or (known[0].id and known[0].id == other[0].id):
        return True
    is_answered = isinstance(known[-1], AIMessage) and not requested_calls(known[-1:])
    waits = len(known) > 1 and not is_answered
    return waits and list(map(mark_of, known)) == list(map(mark_of, other[: len(known)]))
