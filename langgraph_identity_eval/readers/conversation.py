"""What every reader gives: a conversation's turns, and what its source could not show."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from .._util.errors import InputError
from ..schema.guard_mark import GUARD_KEY
from ..schema.messages import Exchange, attachment_in, exchanges_of, is_users, turn_of
from ..schema.transcript import ToolCall, Turn, Unseen


@dataclass
class SavedConversation:
    """One thread or one saved chat."""

    name: str
    where: str
    turns: list[Turn]
    """In the order in which they happened, with those of abandoned branches."""
    reference: dict[str, Any] = field(default_factory=dict)
    """What it says that it should be scored against."""
    thread: str | None = None
    """Its id in a checkpointer."""
    first_messages: list[int] = field(default_factory=list)
    """For each turn, the number of its first message among the user's. A user may write twice before a reply."""
    attachments: dict[int, str] = field(default_factory=dict)
    """By the number of a turn, what the user sent in it that is not text, such as `image`."""
    offered: list[str] = field(default_factory=list)
    """The tools that the source says the model was offered."""
    unread: dict[str, str] = field(default_factory=dict)
    """The text of each field of a log that was not read."""
    lacks_inner_steps: bool = False
    """It is from a checkpointer that holds no checkpoint of a subgraph or a sub-agent for it."""
    problem: str | None = None
    """Why it has no turns."""

    @property
    def tools(self) -> set[str]:
        """The names of the tools that were called or offered in it."""
        return {call.name for turn in self.turns for call in turn.tool_calls}.union(self.offered)

    def cannot_show(self, unseen: Iterable[Unseen]) -> None:
        """Note what the source lacks. It then holds for every turn."""
        for one in unseen:
            if self.turns and one not in self.turns[0].unseen:
                self.turns[0].unseen.append(one)

    def look_in_unread(self, tools: Iterable[str]) -> None:
        """Note each of these tools that an unread field names, since any record of a call has the tool's name."""
        for tool in tools:
            word = re.compile(rf"(?<!\w){re.escape(tool)}(?!\w)", re.IGNORECASE)
            for name, text in self.unread.items():
                if self.turns and word.search(text):
                    reason = f"`{name}` names {tool}, and no calls are read from there."
                    remedy = "List the calls under `tool_calls`, or leave that field out."
                    # It goes first, since it says more than that the log shows no calls.
                    self.turns[0].unseen.insert(0, Unseen(what="calls", reason=reason, remedy=remedy, tools=[tool]))
        self.unread = {}


@dataclass(eq=False)
class Branching:
    """An exchange, and the one that it came after. In a thread that was edited, several come after the same one."""

    messages: Exchange
    follows: "Branching | None" = None

    def path(self) -> list["Branching"]:
        """List the exchanges from the thread's start up to this one."""
        path: list[Branching] = []
        step: Branching | None = self
        while step:
            path.append(step)
            step = step.follows
        return path[::-1]


def in_a_row(messages: Iterable[Any]) -> list[Branching]:
    """Split the messages of a conversation that has no branches."""
    exchanges: list[Branching] = []
    for exchange in exchanges_of(messages):
        exchanges.append(Branching(exchange, exchanges[-1] if exchanges else None))
    return exchanges


def conversation_of(
    name: str, where: str, exchanges: Sequence[Branching], thread: str | None = None, last: Branching | None = None
) -> SavedConversation:
    """Make the turns of a conversation.

    Args:
        name: What the report calls it.
        where: Its place, for messages.
        exchanges: In the order in which they happened.
        thread: Its id in a checkpointer.
        last: Where the conversation now stands, if not at the last exchange. What does not lead there is abandoned.
    """
    if not exchanges:
        raise InputError(f"{where}: this conversation has no message from the user. Add it, or take this one out.")
    current = set((last or exchanges[-1]).path())
    has_branches = len(current) < len(exchanges)
    followed = {exchange.follows for exchange in exchanges}
    conversation = SavedConversation(name, where, [], thread=thread)
    numbers: dict[Branching | None, int] = {None: 0}
    users_messages: dict[Branching | None, int] = {None: 0}
    for exchange in exchanges:
        if exchanges[1:] and exchange not in followed and is_users(exchange.messages[-1]):
            continue  # a closing message, such as a goodbye, is no turn
        turn = turn_of(len(conversation.turns) + 1, exchange.messages)
        if has_branches:
            turn.abandoned, turn.follows = exchange not in current, numbers[exchange.follows]
        said = [message for message in exchange.messages if is_users(message)]
        numbers[exchange] = turn.number
        users_messages[exchange] = users_messages[exchange.follows] + len(said)
        conversation.turns.append(turn)
        conversation.first_messages.append(users_messages[exchange.follows] + 1)
        for attachment in filter(None, map(attachment_in, said)):
            conversation.attachments[turn.number] = attachment
    if not conversation.turns:
        raise InputError(f"{where}: the agent answered nothing in this conversation.")
    return conversation


def unspoken(calls: Sequence[ToolCall]) -> list[BaseMessage]:
    """Write calls that were asked for together as messages without words, such as those of a sub-agent."""
    request = AIMessage("", id=None)  # or it would get a random id, and differ from its copy on another branch
    results: list[BaseMessage] = []
    for call in calls:
        if isinstance(call.args, dict | None):
            request.tool_calls.append(tool_call(name=call.name, args=dict(call.args or {}), id=call.id))
        else:
            text = call.args if isinstance(call.args, str) else json.dumps(call.args, ensure_ascii=False)
            request.invalid_tool_calls.append(invalid_tool_call(name=call.name, args=text, id=call.id))
        if call.result is not None:
            results.append(result_of(call))
    # The empty message keeps a result from being taken for the answer that the user was shown.
    return [request, *results, AIMessage("", id=None)]


def result_of(call: ToolCall) -> ToolMessage:
    """Write a call's result as a message."""
    status = "error" if call.failed else "success"
    message = ToolMessage(call.result or "", tool_call_id=call.id or call.name, status=status, id=None)
    if call.stopped_by:
        message.response_metadata[GUARD_KEY] = {"rule": call.stopped_by}
    return message


def is_twin(one: ToolCall, other: ToolCall) -> bool:
    """Tell whether two records are of the same call: by their ids, or without ids by their arguments."""
    if one.name != other.name:
        return False
    if one.id and other.id:
        return one.id == other.id
    return one.args == other.args
