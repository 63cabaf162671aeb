"""What the user would see of one turn, read from the graph's stream: its last state can hold too little or too much."""

import contextlib
import difflib
import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from pydantic import JsonValue

from .._util.errors import InputError, describe, opening_of, unknown_name
from ..schema.messages import reply_of, to_message, with_direct_answer
from ..schema.transcript import plain
from .arm import Arm, messages_in, new_messages
from .tools import arguments_of, current_recorder

_STRUCTURED = "structured_response"


class _History:
    """The turn's messages in one graph. Those that a summary takes away were said; a withdrawn draft was not."""

    def __init__(self, sent: HumanMessage, earlier: frozenset[str]) -> None:
        self._sent, self._not_said = sent, earlier
        self._has_sent = True
        self.summarised: list[BaseMessage] = []
        self.present: list[BaseMessage] = []

    def see(self, values: Sequence[Any]) -> None:
        """Note the graph's messages after a step."""
        latest_first: list[BaseMessage] = []
        for value in reversed(values):
            message = to_message(value, "A message in the graph's output")
            if self._is_sent(message):
                self._has_sent, self.present = True, latest_first[::-1]
                return
            latest_first.append(message)
        self._see_without_sent(latest_first[::-1])

    def _see_without_sent(self, messages: list[BaseMessage]) -> None:
        """The user's message has been summarised, rewritten or replaced."""
        ids, before = {message.id for message in messages} - {None}, {message.id for message in self.present}
        first_kept = next((i for i, message in enumerate(messages) if message.id and message.id in before), None)
        had_sent, self._has_sent = self._has_sent, False
        was_replaced = first_kept is None and messages and all(one.type in ("ai", "tool") for one in messages)
        if not was_replaced:
            gone = list(itertools.takewhile(lambda message: message.id and message.id not in ids, self.present))
            self.summarised += gone
            if gone or had_sent:  # what now stands in front is the summary, in whatever role
                self._not_said |= {message.id for message in messages[: first_kept or 0] if message.id}
        self.present = new_messages(messages, self._sent, self._not_said)

    def _is_sent(self, message: BaseMessage) -> bool:
        return isinstance(message, HumanMessage) and (
            message.id == self._sent.id or message.content == self._sent.content
        )


class ReplyReader:
    """Give it each chunk of the turn's `values` and `updates` streams, and then ask for the turn's messages."""

    def __init__(self, sent: HumanMessage, earlier: frozenset[str]) -> None:
        self._sent, self._earlier = sent, earlier
        self._graphs: dict[tuple[str, ...], _History] = {(): _History(sent, earlier)}
        self._start: Mapping[str, Any] | None = None
        self._written: set[str] = set()

    def see(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        """Note one chunk of the graph's stream."""
        if mode == "values" and (messages := messages_in(data)) is not None:
            if namespace not in self._graphs:
                self._graphs[namespace] = _History(self._sent, self._earlier)
            with contextlib.suppress(InputError):  # only the last state has to be readable
                self._graphs[namespace].see(messages)
        if namespace or mode not in ("values", "updates") or not isinstance(data, Mapping):
            return
        if self._start is None:
            self._start = data if mode == "values" else {}
        if mode == "updates":
            for update in (one for given in data.values() for one in (given if isinstance(given, list) else [given])):
                if isinstance(update, Mapping):
                    self._written |= update.keys() - self._passed_on(update)

    def _passed_on(self, update: Mapping[str, Any]) -> set[str]:
        """A subgraph, or a node that returns its whole state, also writes the very objects that it was given."""
        start = self._start or {}
        if not start.keys() <= update.keys():
            return set()
        # Python shares numbers and single characters, so their identity says nothing.
        return {k for k, old in start.items() if update[k] is old and hasattr(old, "__len__") and len(old) > 1}

    def so_far(self) -> list[BaseMessage]:
        """The messages of a turn that may not have ended."""
        root, *subgraphs = self._graphs.values()
        said = [*root.summarised, *root.present]
        for graph in subgraphs:
            ids = [message.id for message in said]
            if graph.present and graph.present[0].id and graph.present[0].id in ids:  # it speaks to the user
                at = ids.index(graph.present[0].id)
                said[at:at] = [message for message in graph.summarised if message.id not in ids]
        return said

    def read(self, output: Any, arm: Arm) -> tuple[list[BaseMessage], str]:
        """The messages and the reply of a turn that has ended."""
        said = self.so_far()
        if arm.reply_tool:
            return said, reply_in_calls(said, arm.reply_tool)
        if to_reply := reply_finder(arm):
            silent = {"messages"} if said and not reply_of(with_direct_answer(said)) else set()
            message = reply_from(output, to_reply, self._written - silent if self._start else None)
            return said or [message], reply_of([message])
        last = new_messages(output, self._sent, self._earlier)
        said = said if messages_in(output) is not None else last
        if _STRUCTURED in self._written and isinstance(output, Mapping) and output.get(_STRUCTURED) is not None:
            if not _ends_in_json(said):
                said.append(AIMessage("\n".join(_lines(plain(output[_STRUCTURED])))))
        else:  # a stub's answer is not the agent's
            calls = recorder.calls if (recorder := current_recorder()) else []
            said = with_direct_answer(said, {call.id for call in calls if call.status == "stubbed"})
        return said, reply_of(said)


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
    if isinstance(value, list | tuple) and value:
        value = value[-1]
        if not isinstance(value, str):
            message = to_message(value, f"The last entry of {path}")
            return message if isinstance(message, AIMessage) else None
    return value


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


def reply_in_calls(said: list[BaseMessage], reply_tool: str) -> str:
    """Return what the turn's calls of the tool gave as this argument. A call that failed reached no user."""
    name, _, argument = reply_tool.rpartition(".")
    failed = {
        message.tool_call_id for message in said if isinstance(message, ToolMessage) and message.status == "error"
    }
    asked = [call for message in said if isinstance(message, AIMessage) for call in message.tool_calls]
    sent = [call["args"] for call in asked if call["name"] == name and call["id"] not in failed]
    asked_ids = {call["id"] for call in asked}
    recorder = current_recorder()
    for call in recorder.calls if recorder else []:  # those of a sub-agent, or of a node's own code
        if call.name == name and call.id not in asked_ids and not call.failed and call.status != "blocked":
            sent.append(call.args if isinstance(call.args, dict) else {argument: call.args})
    values = [arguments[argument] for arguments in sent if arguments.get(argument)]
    return "\n\n".join("\n".join(_lines(plain(value))) for value in values)


def reply_from(output: Any, to_reply: Callable[[Any], Any], written: set[str] | None) -> AIMessage:
    """What `to_reply` finds, unless an earlier turn left it in the state. This turn wrote the keys `written`."""
    reply = _content(output, to_reply)
    if written is None or not isinstance(output, Mapping):
        return AIMessage(reply)

    def gives_the_same(state: Mapping[str, Any]) -> bool:
        with contextlib.suppress(InputError):
            return bool(_content(state, to_reply) == reply)
        return False

    is_stale = gives_the_same({key: value for key, value in output.items() if key not in written})
    return AIMessage("" if is_stale and not gives_the_same({}) else reply)  # a default is shown in every turn


def _content(output: Any, to_reply: Callable[[Any], Any]) -> Any:
    try:
        reply = to_reply(output)
    except Exception as error:
        raise InputError(f"`to_reply` or `reply_key` failed on {opening_of(output)}: {describe(error)}") from error
    if not isinstance(reply, str | list | BaseMessage | None):
        raise InputError(f"`to_reply` or `reply_key` must give text, not {opening_of(reply)}.")
    return reply.content if isinstance(reply, BaseMessage) else reply or ""


def _ends_in_json(said: list[BaseMessage]) -> bool:
    """A provider's own structured output is already the last message's text."""
    try:
        return isinstance(json.loads(reply_of(said[-1:])), dict)
    except ValueError:
        return False


def _lines(value: JsonValue, name: str = "") -> list[str]:
    """One line for each field. JSON's escapes would hide words from a check."""
    if isinstance(value, dict):
        return [line for key, part in value.items() for line in _lines(part, f"{name}.{key}" if name else key)]
    if isinstance(value, list):
        return [line for part in value for line in _lines(part, name)]
    text = value if isinstance(value, str) else json.dumps(value)
    return [f"{name}: {text}" if name else text]
