"""Brings back, from a thread's checkpoints, the messages that a summary or a trim has taken out of its state."""

import asyncio
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from ..schema.messages import to_message

_CHECKPOINTER = "__pregel_checkpointer"
"""Where LangGraph hands a node its graph's checkpointer."""
_BEFORE_THE_START = -2


@dataclass(frozen=True)
class _State:
    """The messages at one step of the thread."""

    step: int
    checkpoint: str | None
    messages: list[BaseMessage]


class _NotAListError(Exception):
    """The checkpoints hold the changes to the messages, and not the messages."""


def checkpointer_in(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """Return the checkpointer of the graph that is running, if it has one."""
    saver = config.get("configurable", {}).get(_CHECKPOINTER)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def has_summary(messages: list[BaseMessage]) -> bool:
    """Tell whether LangChain has put a summary in the place of earlier messages."""
    return any(message.additional_kwargs.get("lc_source") == "summarization" for message in messages)


async def whole_thread(
    messages: list[BaseMessage], config: RunnableConfig, key: str, *, is_async: bool
) -> tuple[list[BaseMessage], bool]:
    """Return all the messages that the thread has held, and whether none is known to be missing.

    To read every checkpoint would take the square of the thread's length. Messages are removed oldest first, so
    nothing was lost between two states if the later still has the last message of the earlier. Only where that
    does not hold is the stretch between them halved.

    Args:
        messages: Those that the state holds now.
        config: The running node's config.
        key: The state key that holds the messages.
        is_async: Whether the graph was called in the async way, as its checkpointer then has to be.
    """
    saver = checkpointer_in(config)
    can_be_followed = all(message.id for message in messages)
    if saver is None or not can_be_followed:
        return messages, not has_summary(messages)

    checkpoints = _Checkpoints(saver, config, key, is_async)
    found = [_State(_BEFORE_THE_START, None, [])]
    waiting = [_State(config["metadata"]["langgraph_step"] - 1, checkpoints.latest, messages)]
    is_whole = True
    while waiting:
        earlier, later = found[-1], waiting[-1]
        if later.step - earlier.step > 1 and not _overlap(earlier, later):
            try:
                middle = await checkpoints.between(earlier, later)
            except _NotAListError:
                return messages, not has_summary(messages)
            if middle:
                waiting.append(middle)
                continue
            if earlier.messages:  # the steps that would show what happened here were not saved
                is_whole = False
        if not earlier.messages and has_summary(later.messages):  # the thread began with one, as a copy may
            is_whole = False
        found.append(waiting.pop())
    return _merged(found), is_whole


def _overlap(earlier: _State, later: _State) -> bool:
    if not earlier.messages:
        return False
    last = earlier.messages[-1].id
    return any(message.id == last for message in later.messages)


def _merged(states: list[_State]) -> list[BaseMessage]:
    """Join the states. Each message stands in its latest form, since one may have been redacted since."""
    by_id: dict[str | None, BaseMessage] = {}
    for state in states:
        for message in state.messages:
            by_id[message.id] = message
    return list(by_id.values())


class _Checkpoints:
    """The saved steps of the graph in which a node is running."""

    def __init__(self, saver: BaseCheckpointSaver[Any], config: RunnableConfig, key: str, is_async: bool) -> None:
        settings = config["configurable"]
        namespace = settings.get("checkpoint_ns", "").rpartition("|")[0]  # its last part names the node
        self._saver = saver
        self._key = key
        self._is_async = is_async
        self._thread = {"thread_id": settings.get("thread_id"), "checkpoint_ns": namespace}
        self.latest: str | None = settings.get("checkpoint_map", {}).get(namespace)

    async def between(self, earlier: _State, later: _State) -> _State | None:
        """Return a state between the two, halfway if that step was saved."""
        halfway = (earlier.step + later.step) // 2
        state = await self._last_before(later, {"step": halfway})
        if state is None:
            state = await self._last_before(later, None)
        if state and earlier.step < state.step < later.step:
            return state
        return None

    async def _last_before(self, later: _State, wanted: dict[str, int] | None) -> _State | None:
        thread: RunnableConfig = {"configurable": self._thread}
        before: RunnableConfig = {"configurable": {**self._thread, "checkpoint_id": later.checkpoint}}
        query: dict[str, Any] = {"filter": wanted, "before": before, "limit": 1}
        if self._is_async:
            found = [saved async for saved in self._saver.alist(thread, **query)]
        else:
            found = await asyncio.to_thread(lambda: list(self._saver.list(thread, **query)))
        if not found:
            return None
        checkpoint = found[0].checkpoint
        held = checkpoint["channel_values"].get(self._key)
        if self._key in checkpoint["channel_versions"] and not isinstance(held, list):
            raise _NotAListError
        return _State(found[0].metadata["step"], checkpoint["id"], [to_message(one) for one in held or []])
