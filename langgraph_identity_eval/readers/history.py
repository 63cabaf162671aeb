"""All that was said along one branch of a thread, from its messages at each checkpoint."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from ..schema.messages import as_from_harness, is_users, requested_calls, to_message, visible_text

Key = Hashable
"""What tells one message of a thread from the others."""


class History:
    """Is given a thread's states, oldest first, and keeps every message that stood in one of them.

    What a summary took away is kept, and the summary is left out. So is a draft that was withdrawn within its turn.
    """

    def __init__(self) -> None:
        self.messages: dict[Key, BaseMessage] = {}
        """In the order of the conversation."""
        self.arrivals: dict[Key, int] = {}
        """For each message, the index of the state in which it first stood."""
        self._state: Sequence[Any] = []
        self._present: dict[Key, BaseMessage] = {}
        self._summaries: set[Key] = set()
        self._graphs_own: set[Key] = set()
        self._first_keys: dict[Key, Key] = {}
        self._steps = 0
        self._user_may_speak = True

    def add(self, state: Sequence[Any], *, after_input: bool = True) -> None:
        """Take in the next state.

        Args:
            state: Its messages.
            after_input: Whether anything came from outside since the last state. The first human messages after that
                are the user's. Any later one was written by a node.
        """
        self._user_may_speak |= after_input
        only_grew = state[: len(self._state)] == self._state
        added = _by_identity(state[len(self._state) :]) if only_grew else {}
        if only_grew and self._present.keys().isdisjoint(added):  # as most do: it spares a long thread quadratic work
            self._present |= added
            self._keep(added)
        else:
            self._take_rewritten(_by_identity(state))
        self._state = state
        self._steps += 1

    def _take_rewritten(self, found: dict[Key, BaseMessage]) -> None:
        now = self._under_first_keys(found)
        if self._present.keys() - now.keys():
            self._summaries.update(self._put_in_front(now))
            self._forget_drafts(now)
        inserted = self._inserted(now)
        self._keep(now)
        if inserted:
            moved = {key for keys in inserted.values() for key in keys}
            order = []
            for key in self.messages:
                if key not in moved:
                    order += [*inserted.get(key, []), key]
            self.messages = {key: self.messages[key] for key in order}
        self._present = now

    def _under_first_keys(self, found: dict[Key, BaseMessage]) -> dict[Key, BaseMessage]:
        """A message that was saved without an id gets one when the list is rewritten, and is still the same."""
        keys = {self._first_keys.get(key, key) for key in found}
        gone = [key for key, message in self._present.items() if key not in keys and not message.id]
        for key, message in found.items():
            if key in self.arrivals or key in self._first_keys:
                continue
            twin = next((old for old in gone if mark_of(self._present[old]) == mark_of(message)), None)
            if twin is not None:
                gone.remove(twin)
                self._first_keys[key] = twin
        return {self._first_keys.get(key, key): message for key, message in found.items()}

    def _put_in_front(self, now: dict[Key, BaseMessage]) -> list[Key]:
        """List the new messages that stand before the first one that was kept."""
        keys = list(now)
        first_kept = next((index for index, key in enumerate(keys) if key in self._present), 0)
        return [key for key in keys[:first_kept] if key not in self.messages]

    def _forget_drafts(self, now: dict[Key, BaseMessage]) -> None:
        """A reply that is removed while its question stays was withdrawn, unless the user has spoken since."""
        drafts: list[Key] = []
        for key, message in reversed(self._present.items()):
            if message.type == "human":
                if key in now:
                    for draft in drafts:
                        self.messages.pop(draft, None)
                return
            if key not in now and message.type == "ai" and not requested_calls([message]):
                drafts.append(key)

    def _inserted(self, now: dict[Key, BaseMessage]) -> dict[Key, list[Key]]:
        """Find the new messages that were put before a known one, such as the result for a call that was cancelled."""
        inserted: dict[Key, list[Key]] = {}
        waiting: list[Key] = []
        for key in now:
            if key in self.messages and waiting:
                inserted[key], waiting = waiting, []
            elif key not in self.messages and key not in self._summaries:
                waiting.append(key)
        return inserted

    def _keep(self, messages: dict[Key, BaseMessage]) -> None:
        user_spoke = False
        for key, message in messages.items():
            if key in self._summaries:
                continue
            if key not in self.arrivals and is_users(message):
                user_spoke = True
                if not self._user_may_speak:
                    self._graphs_own.add(key)
            self.arrivals.setdefault(key, self._steps)
            self.messages[key] = as_from_harness(message) if key in self._graphs_own else message
        if user_spoke:
            self._user_may_speak = False

    def arrivals_of_users_messages(self) -> list[int]:
        """For each of the user's messages, give the index of the state in which it first stood."""
        return [self.arrivals[key] for key, message in self.messages.items() if is_users(message)]


def whole_history(states: Iterable[Sequence[Any]]) -> list[BaseMessage]:
    """Return all that was said in these states, which come oldest first."""
    history = History()
    for state in states:
        history.add(state)
    return list(history.messages.values())


def mark_of(message: BaseMessage) -> object:
    """Return what two copies of one message have in common, whatever their ids."""
    calls = [(call.name, call.args, call.id) for call in requested_calls([message])]
    return message.type, visible_text(message), calls, getattr(message, "tool_call_id", None)


def _by_identity(state: Sequence[Any]) -> dict[Key, BaseMessage]:
    found: dict[Key, BaseMessage] = {}
    copies: Counter[str] = Counter()
    for number, value in enumerate(state, 1):
        message = to_message(value, f"The thread's message {number}")
        name = message.id or repr(message)
        copies[name] += 1
        found[name, copies[name]] = message
    return found
