"""A call that has not run yet, and the thread that led up to it."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from .._util.errors import describe
from ..schema.messages import is_users, to_message, turns_of, visible_text
from ..schema.scenario_time import scenario_time
from ..schema.transcript import Turn
from .history import checkpointer_in, has_summary, whole_thread

_ASKED_FIRST = "(not run yet: asked for in the same message as the pending call, and before it)"
_ASKED_AFTER = "(not run yet: asked for in the same message as the pending call, and after it)"
_PENDING = "(this is the pending call)"
_log = logging.getLogger("langgraph_identity_eval.guard")


@dataclass
class Thread:
    """A conversation as a running node has it."""

    state: Any
    config: RunnableConfig
    is_async: bool
    key: str = "messages"
    caller: "Thread | None" = None
    """For a sub-agent, the thread of the agent that handed it the work."""
    reply: Sequence[BaseMessage] = ()
    """What the model has just said, where the state does not hold it yet."""
    scenario_time: str | None = field(default_factory=scenario_time)
    is_whole: bool = True
    """False once `recover` has found that earlier messages are gone for good."""
    _recovered: list[BaseMessage] | None = field(default=None, repr=False)

    @property
    def messages(self) -> Sequence[Any]:
        """The messages, which a state may also hold as dicts. A sub-agent's follow those of its caller."""
        own = self._in_state() if self._recovered is None else self._recovered
        if self.reply:
            own = [*own, *self.reply]
        if self.caller is None:
            return own
        joined = [to_message(message) for message in self.caller.messages]
        known = {message.id for message in joined} - {None}
        for message in map(to_message, own):
            # What a sub-agent is told comes from a model, so it is never the user's word.
            if message.id not in known and not is_users(message):
                joined.append(message)
        return joined

    @property
    def has_checkpoints(self) -> bool:
        """Whether `recover` has anywhere to look."""
        return checkpointer_in(self.config) is not None

    def _in_state(self) -> Sequence[Any]:
        if isinstance(self.state, dict):
            return self.state.get(self.key) or []
        if isinstance(self.state, list):
            return self.state
        return getattr(self.state, self.key, None) or []

    async def recover(self) -> None:
        """Add the messages that have been taken out of the state, as far as the checkpoints have them."""
        if self._recovered is not None:
            return
        present = [to_message(message) for message in self._in_state()]
        try:
            whole, is_whole = await whole_thread(present, self.config, self.key, is_async=self.is_async)
        except Exception as error:  # any checkpointer's own error; the state is still there to go by
            _log.warning("The guard could not read the thread's checkpoints: %s", describe(error))
            whole, is_whole = present, not has_summary(present)
        if self.caller:
            await self.caller.recover()
            is_whole = is_whole and self.caller.is_whole
        self._recovered, self.is_whole = whole, is_whole


@dataclass
class Pending:
    """A tool call that waits for the guard."""

    call: Mapping[str, Any]
    """As LangChain has it, with `name`, `args` and `id`."""
    tool: BaseTool | None
    thread: Thread

    def returned_among(self, awaited: Sequence[set[str]]) -> frozenset[str]:
        """List those of the tools that had returned without an error when this call was asked for.

        It runs before calls that no judge reads, so it reads no more of a long thread than it must.

        Args:
            awaited: Groups of casefolded names. One tool of each group is enough.
        """
        if not awaited:
            return frozenset()
        messages = self.thread.messages
        names = set().union(*awaited)
        found: set[str] = set()
        has_returned: dict[str | None, bool] = {}
        since = len(messages) - self._place_in(messages)
        for message in itertools.islice(reversed(messages), since, None):
            kind = type(message)
            if kind is HumanMessage or (kind is AIMessage and not has_returned):  # far quicker than `isinstance`
                continue
            if kind is ToolMessage and message.name and message.name.casefold() not in names:
                continue
            message = to_message(message)
            if isinstance(message, ToolMessage):
                has_returned[message.tool_call_id] = message.status != "error"
            elif isinstance(message, AIMessage):
                for call in message.tool_calls:
                    if has_returned.pop(call["id"], False) and call["name"].casefold() in names:
                        found.add(call["name"].casefold())
                if found and all(found & group for group in awaited):
                    break
        return frozenset(found)

    def _place_in(self, messages: Sequence[Any]) -> int:
        """Return the index of the message that asked for this call, or the thread's length if none did."""
        for index in range(len(messages) - 1, -1, -1):
            for call in getattr(messages[index], "tool_calls", ()):
                if call["id"] == self.call["id"]:
                    return index
        return len(messages)

    def turns(self) -> list[Turn]:
        """Return the conversation as the judge reads it. This call is the last one of the last turn."""
        messages = [to_message(message) for message in self.thread.messages]
        place = self._place_in(messages)
        asking = messages[place] if place < len(messages) else AIMessage("")
        results = [message for message in messages[place:] if isinstance(message, ToolMessage)]
        answered_ids = {result.tool_call_id for result in results}

        answered, unanswered, notes = [], [], []
        calls = list(getattr(asking, "tool_calls", ()))
        own = self._index_among(calls)
        for index, call in enumerate(calls):
            if index == own:
                continue
            if call["id"] in answered_ids:  # as by a person who rejected it
                answered.append(call)
            else:
                unanswered.append(call)
                notes.append(_ASKED_FIRST if index < own else _ASKED_AFTER)
        unanswered.append({"name": self.call["name"], "args": self.call["args"], "id": self.call["id"]})
        notes.append(_PENDING)

        shown = messages[:place]
        if answered:
            shown += [AIMessage("", tool_calls=answered), *results]
        shown.append(AIMessage(visible_text(asking), tool_calls=unanswered))
        turns = turns_in(shown)
        for recorded, note in zip(turns[-1].tool_calls[-len(notes) :], notes, strict=True):
            recorded.result = note
        return turns

    def _index_among(self, calls: Sequence[Mapping[str, Any]]) -> int:
        """Find this call among those of its message. Some providers give several calls one id."""
        same_id = [index for index, call in enumerate(calls) if call["id"] == self.call["id"]]
        for index in same_id:
            if calls[index] is self.call:
                return index
        for index in reversed(same_id):
            if (calls[index]["name"], calls[index]["args"]) == (self.call["name"], self.call["args"]):
                return index
        return same_id[-1] if same_id else len(calls)


def turns_in(messages: Sequence[Any]) -> list[Turn]:
    """Split a live thread into turns. It may hold no word of a user, as after a summary."""
    return turns_of(messages, ongoing=True) or turns_of([HumanMessage(""), *messages], ongoing=True)
