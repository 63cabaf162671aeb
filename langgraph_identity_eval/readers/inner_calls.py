"""The calls of a thread that its conversation does not show, such as those of sub-agents."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Send
from pydantic import BaseModel

from .._util.errors import InputError
from ..schema.guard_mark import stopping_rule
from ..schema.messages import requested_calls, results_in, to_message
from ..schema.transcript import ToolCall

_DEEPEST = 8
"""How far into a state's values messages are looked for."""


@dataclasses.dataclass
class _Request:
    """The calls that one message asked for."""

    root: str
    """The checkpoint of the root graph from which the step began."""
    message: str | None
    calls: list[ToolCall]


@dataclasses.dataclass
class InnerRequest:
    """Calls that one message asked for, and that the conversation does not show."""

    calls: list[ToolCall]
    after: str | None
    """The id of the last message of the conversation that asked for a call earlier in the same step."""


class InnerCalls:
    """Is given every checkpoint of a thread, oldest first, and keeps each call in any state or write of theirs once."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._requests: list[_Request] = []
        self._known: set[Hashable] = set()
        self._waiting: dict[str, ToolCall] = {}
        self._versions: set[Hashable] = set()
        self._taken: dict[int, BaseMessage] = {}
        self._running: list[tuple[str, str, CheckpointTuple]] = []

    def add(self, saved: CheckpointTuple, root: str) -> None:
        """Look through a checkpoint that was saved in the step which began at the root graph's checkpoint `root`."""
        namespace = saved.config["configurable"].get("checkpoint_ns", "")
        self._end_steps(namespace)
        for channel, value in saved.checkpoint["channel_values"].items():
            version = namespace, channel, saved.checkpoint["channel_versions"].get(channel)
            is_conversation = not namespace and channel == self._key
            if not is_conversation and version not in self._versions:
                self._versions.add(version)
                self._take(value, root, is_given=channel == "__start__")
        self._running.append((namespace, root, saved))

    def _end_steps(self, namespace: str) -> None:
        """Look through the writes of the steps in and below a namespace. A step writes after all that ran in it."""
        ended = [step for step in self._running if step[0].startswith(namespace)]
        self._running = [step for step in self._running if not step[0].startswith(namespace)]
        for _, root, saved in reversed(ended):
            for _, _, value in saved.pending_writes or []:
                self._take(value, root, is_given=saved.metadata.get("source") == "input")

    def _take(self, value: Any, root: str, *, is_given: bool) -> None:
        """What a graph `is_given` as its input, such as an earlier conversation or an example, it did not do."""
        for message in _messages_in(value, _DEEPEST):
            if id(message) in self._taken:  # each later state has it again, and the reader builds it once
                continue
            self._taken[id(message)] = message
            new = []
            for call in requested_calls([message]):
                marks = _marks_of(call, message.id)
                if self._known.isdisjoint(marks) and not is_given:
                    new.append(call)
                    self._waiting[call.id or call.name] = call
                self._known.update(marks)
            if new:
                self._requests.append(_Request(root, message.id, new))
            for call_id, result, failed in results_in(message):
                if call_id in self._waiting:
                    answered = self._waiting.pop(call_id)
                    answered.result, answered.failed, answered.stopped_by = result, failed, stopping_rule(message)

    def besides(self, conversation: Iterable[BaseMessage]) -> dict[str, list[InnerRequest]]:
        """Return the calls that these messages lack, by the root graph's checkpoint from which their step began."""
        self._end_steps("")
        shown: dict[Hashable, str | None] = {}
        for message in conversation:
            for call in requested_calls([message]):
                shown |= dict.fromkeys(_marks_of(call, message.id), message.id)
        found = defaultdict(list)
        last_shown: dict[str, str | None] = {}
        for request in self._requests:
            hidden = []
            for call in request.calls:
                marks = shown.keys() & _marks_of(call, request.message)
                if marks:
                    last_shown[request.root] = shown[marks.pop()]
                else:
                    hidden.append(call)
            if hidden:
                found[request.root].append(InnerRequest(hidden, last_shown.get(request.root)))
        return found


def _marks_of(call: ToolCall, message: str | None) -> list[Hashable]:
    """A copy of a call may stand in a message of another id, or have had its arguments edited. It shares one mark."""
    arguments = json.dumps(call.args, sort_keys=True)
    if not call.id:
        return [("message", message, call.name, arguments)]
    marks: list[Hashable] = [("call", call.id, call.name, arguments)]
    if message:
        marks.append(("both", message, call.id, call.name))
    return marks


def _messages_in(value: Any, depth: int) -> Iterator[BaseMessage]:
    """Yield the messages anywhere in a value. A graph may keep them under any key, as objects or as dicts."""
    if isinstance(value, BaseMessage):
        yield value
        return
    if isinstance(value, Mapping) and ("role" in value or "tool_calls" in value or "tool_call_id" in value):
        with suppress(InputError):
            yield to_message(value)
            return
    if depth:
        for part in _parts_of(value):
            yield from _messages_in(part, depth - 1)


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Send):
        return [value.arg]
    if isinstance(value, BaseModel):
        return vars(value).values()
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return ()
