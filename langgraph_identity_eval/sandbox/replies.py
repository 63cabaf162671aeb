"""Reads what the user would see of one turn: its messages and its reply.

They are read from the graph's stream, since its last state can hold too little (a summary has replaced messages) or too
much (an earlier turn's answer is still there).
"""

import contextlib
import difflib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from pydantic import JsonValue

from .._util.errors import InputError, describe, opening_of, unknown_name
from ..schema.messages import reply_of, to_message, with_direct_answer
from ..schema.tool_schemas import arguments_of
from ..schema.transcript import ToolCall, plain
from .arm import Arm
from .graph_output import messages_in, new_messages
from .tools import current_recorder

_STRUCTURED = "structured_response"


class _History:
    """The turn's messages in one graph. Those that a summary takes away were said; a withdrawn draft was not."""

    def __init__(self, sent: HumanMessage, earlier: frozenset[str]) -> None:
        self._sent = sent
        self._not_said = earlier
        """The ids of the messages that are not this turn's: those of earlier turns, and summaries."""
        self._has_sent = True
        """Whether the user's message was in the state after the latest step."""
        self.summarised: list[BaseMessage] = []
        """The turn's messages that a summary has taken out of the state."""
        self.present: list[BaseMessage] = []
        """The turn's messages that are in the state now."""

    def see(self, values: Sequence[Any]) -> None:
        """Note the graph's messages after a step."""
        latest_first: list[BaseMessage] = []
        for value in reversed(values):
            message = to_message(value, "A message in the graph's output")
            if self._is_sent(message):
                self._has_sent = True
                self.present = latest_first[::-1]
                return
            latest_first.append(message)
        self._see_without_sent(latest_first[::-1])

    def _see_without_sent(self, messages: list[BaseMessage]) -> None:
        """Note the messages after a step in which the user's own was summarised, rewritten or replaced."""
        first_kept = self._first_kept_in(messages)
        had_sent = self._has_sent
        self._has_sent = False
        is_only_the_agents = all(message.type in ("ai", "tool") for message in messages)
        was_replaced = first_kept is None and bool(messages) and is_only_the_agents
        if not was_replaced:
            gone = self._gone_from(messages)
            self.summarised += gone
            if gone or had_sent:
                summary = messages[: first_kept or 0]  # what now stands in front, in whatever role
                self._not_said |= {message.id for message in summary if message.id}
        self.present = new_messages(messages, self._sent, self._not_said)

    def _first_kept_in(self, messages: list[BaseMessage]) -> int | None:
        """Return the index of the first of these messages that the turn had before the step, if there is one."""
        ids_before = {message.id for message in self.present}
        for index, message in enumerate(messages):
            if message.id and message.id in ids_before:
                return index
        return None

    def _gone_from(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Return the messages that the step has cut from the start of the turn."""
        ids_now = {message.id for message in messages}
        gone = []
        for message in self.present:
            if not message.id or message.id in ids_now:
                break
            gone.append(message)
        return gone

    def _is_sent(self, message: BaseMessage) -> bool:
        """Return whether this is the user's message of this turn."""
        if not isinstance(message, HumanMessage):
            return False
        return message.id == self._sent.id or message.content == self._sent.content


class ReplyReader:
    """Reads one turn. Give it each chunk of the `values` and `updates` streams, and then ask for the messages."""

    def __init__(self, sent: HumanMessage, earlier: frozenset[str]) -> None:
        self._sent = sent
        self._earlier = earlier
        """The ids of the messages of earlier turns."""
        self._graphs: dict[tuple[str, ...], _History] = {(): _History(sent, earlier)}
        """By namespace. The root graph comes first."""
        self._start: Mapping[str, Any] | None = None
        """The root's state as the turn began. Empty if the stream did not show it."""
        self._written: set[str] = set()
        """The keys of the root's state that this turn has written."""

    def see(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        """Note one chunk of the graph's stream."""
        if mode == "values":
            self._see_messages(namespace, data)
        if namespace or mode not in ("values", "updates") or not isinstance(data, Mapping):
            return
        if self._start is None:
            self._start = data if mode == "values" else {}
        if mode == "updates":
            self._see_updates(data)

    def _see_messages(self, namespace: tuple[str, ...], state: Any) -> None:
        """Note the messages in the state of the root or of a subgraph, if it has any."""
        messages = messages_in(state)
        if messages is None:
            return
        if namespace not in self._graphs:
            self._graphs[namespace] = _History(self._sent, self._earlier)
        with contextlib.suppress(InputError):  # only the last state has to be readable
            self._graphs[namespace].see(messages)

    def _see_updates(self, updates_by_node: Mapping[str, Any]) -> None:
        """Note the keys that one step has written."""
        for returned in updates_by_node.values():
            updates = returned if isinstance(returned, list) else [returned]
            for update in updates:
                if isinstance(update, Mapping):
                    self._written |= update.keys() - self._passed_on(update)

    def _passed_on(self, update: Mapping[str, Any]) -> set[str]:
        """Return the keys under which an update only hands back what the turn began with.

        A subgraph, or a node that returns its whole state, also writes the very objects that it was given.
        """
        start = self._start or {}
        if not start.keys() <= update.keys():
            return set()
        keys = set()
        for key, old_value in start.items():
            # Python shares numbers and single characters, so their identity says nothing.
            if update[key] is old_value and hasattr(old_value, "__len__") and len(old_value) > 1:
                keys.add(key)
        return keys

    def so_far(self) -> list[BaseMessage]:
        """Return the messages of a turn that may not have ended."""
        root, *subgraphs = self._graphs.values()
        messages = [*root.summarised, *root.present]
        for subgraph in subgraphs:
            first_id = subgraph.present[0].id if subgraph.present else None
            ids = [message.id for message in messages]
            if first_id and first_id in ids:  # the subgraph speaks to the user, so what it has summarised was said
                index = ids.index(first_id)
                messages[index:index] = [message for message in subgraph.summarised if message.id not in ids]
        return messages

    def read(self, output: Any, arm: Arm) -> tuple[list[BaseMessage], str]:
        """Return the messages and the reply of a turn that has ended with this output."""
        messages = self.so_far()
        if arm.reply_tool:
            return messages, reply_in_calls(messages, arm.reply_tool)
        if to_reply := reply_finder(arm):
            reply = reply_from(output, to_reply, self._keys_with_news(messages))
            return messages or [reply], reply_of([reply])

        in_output = new_messages(output, self._sent, self._earlier)  # raises if the output cannot be read
        if messages_in(output) is None:  # the output is a bare text or message
            messages = in_output
        if not self._has_structured_response(output):
            messages = with_direct_answer(messages, _stubbed_call_ids())  # a stub's answer is not the agent's
        elif not _ends_in_json(messages):
            messages.append(AIMessage(_as_text(output[_STRUCTURED])))
        return messages, reply_of(messages)

    def _keys_with_news(self, messages: list[BaseMessage]) -> set[str] | None:
        """Return the state keys in which this turn may have left a reply, or None where that is not known."""
        is_silent = bool(messages) and not reply_of(with_direct_answer(messages))
        if not self._start:
            return None
        if is_silent:  # it wrote messages, but none for the user
            return self._written - {"messages"}
        return self._written

    def _has_structured_response(self, output: Any) -> bool:
        """Return whether this turn, and not an earlier one, has given a structured response."""
        if _STRUCTURED not in self._written or not isinstance(output, Mapping):
            return False
        return output.get(_STRUCTURED) is not None


def _recorded_calls() -> list[ToolCall]:
    """Return the tool calls of the turn in progress."""
    recorder = current_recorder()
    return recorder.calls if recorder else []


def _stubbed_call_ids() -> set[str | None]:
    return {call.id for call in _recorded_calls() if call.status == "stubbed"}


def reply_finder(arm: Arm) -> Callable[[Any], Any] | None:
    """Return the function that takes the reply from the graph's output. None where it is among the messages."""
    if arm.reply_tool:
        return None
    if arm.reply_key:
        return functools.partial(_value_at, arm.reply_key)
    return arm.to_reply


def _value_at(path: str, output: Any) -> Any:
    """Return the reply under a key or a dotted path. Of a history, that is its last entry."""
    value = output
    for name in path.split("."):
        if value is None:  # no node has written it
            return None
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name)
    if not isinstance(value, list | tuple) or not value:
        return value
    last_entry = value[-1]
    if isinstance(last_entry, str):
        return last_entry
    message = to_message(last_entry, f"The last entry of {path}")
    return message if isinstance(message, AIMessage) else None


def check_reply_tool(reply_tool: str | None, tools: Mapping[str, BaseTool]) -> None:
    """Refuse a `reply_tool` that names no argument of a tool."""
    if reply_tool is None:
        return
    name, _, argument = reply_tool.rpartition(".")
    if not name or not argument:
        name = reply_tool.strip(".")
        choices = list(arguments_of(tools[name])) if name in tools else []
        examples = " or ".join(f"{name}.{choice}" for choice in choices or ["ARGUMENT"])
        raise InputError(f"`reply_tool` also needs the argument that the user reads: {examples}.")
    if name in tools:
        arguments = arguments_of(tools[name])
        if arguments and argument not in arguments:
            raise InputError(f"`reply_tool`, {name}: {unknown_name('argument', argument, arguments)}")
    elif difflib.get_close_matches(name.casefold(), tools):  # one may be bound at run time, so only a near miss
        raise InputError(f"`reply_tool`: {unknown_name('tool', name, tools)}")


def reply_in_calls(messages: list[BaseMessage], reply_tool: str) -> str:
    """Return the reply of an agent that speaks through a tool. `reply_tool` is `tool.argument`.

    A call that failed reached no user, and is left out.
    """
    name, _, argument = reply_tool.rpartition(".")
    failed_ids = set()
    requested = []
    for message in messages:
        if isinstance(message, AIMessage):
            requested += message.tool_calls
        elif isinstance(message, ToolMessage) and message.status == "error":
            failed_ids.add(message.tool_call_id)

    values: list[Any] = []
    for request in requested:
        if request["name"] == name and request["id"] not in failed_ids:
            values.append(request["args"].get(argument))
    requested_ids = {request["id"] for request in requested}
    for call in _recorded_calls():  # those of a sub-agent, or of a node's own code, are in no message
        got_through = not call.failed and call.status != "blocked"
        if call.name == name and call.id not in requested_ids and got_through:
            values.append(call.args.get(argument) if isinstance(call.args, dict) else call.args)
    return "\n\n".join(_as_text(value) for value in values if value)


def reply_from(output: Any, to_reply: Callable[[Any], Any], written: set[str] | None) -> AIMessage:
    """Return the reply that `to_reply` finds in the output, or an empty one if an earlier turn left it there.

    Args:
        output: The graph's output.
        to_reply: Takes the reply from an output.
        written: The state keys that this turn wrote. With None, whatever is found counts as new.
    """
    reply = _content(output, to_reply)
    if written is None or not isinstance(output, Mapping):
        return AIMessage(reply)

    def gives_the_same(state: Mapping[str, Any]) -> bool:
        with contextlib.suppress(InputError):
            return bool(_content(state, to_reply) == reply)
        return False

    old_state = {key: value for key, value in output.items() if key not in written}
    # What even an empty state gives is a default, and the user is shown that in every turn.
    is_stale = gives_the_same(old_state) and not gives_the_same({})
    return AIMessage("" if is_stale else reply)


def _content(output: Any, to_reply: Callable[[Any], Any]) -> Any:
    """Call the user's `to_reply`, and return a message's content. Raise if it fails or gives no text."""
    try:
        reply = to_reply(output)
    except Exception as error:
        raise InputError(f"`to_reply` or `reply_key` failed on {opening_of(output)}: {describe(error)}") from error
    if not isinstance(reply, str | list | BaseMessage | None):
        raise InputError(f"`to_reply` or `reply_key` must give text, not {opening_of(reply)}.")
    if isinstance(reply, BaseMessage):
        return reply.content
    return reply or ""


def _ends_in_json(messages: list[BaseMessage]) -> bool:
    """Return whether the last message is a JSON object, as it is with a provider's own structured output."""
    try:
        last_text = reply_of(messages[-1:])
        return isinstance(json.loads(last_text), dict)
    except ValueError:
        return False


def _as_text(value: Any) -> str:
    """Write a value with one line for each field. JSON's escapes would hide words from a check."""
    return "\n".join(_lines(plain(value)))


def _lines(value: JsonValue, path: str = "") -> list[str]:
    """Return a line such as `order.id: 7` for each leaf of the value, which itself lies at this dotted path."""
    lines = []
    if isinstance(value, dict):
        for key, part in value.items():
            inner_path = f"{path}.{key}" if path else key
            lines += _lines(part, inner_path)
    elif isinstance(value, list):
        for part in value:
            lines += _lines(part, path)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        lines.append(f"{path}: {text}" if path else text)
    return lines
