"""Finds the messages in a graph's output, and those of them that the present turn has added."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from .._util.errors import InputError, opening_of
from ..schema.messages import to_message


def messages_in(output: Any) -> Sequence[Any] | None:
    """Return the messages in a graph's state or output, if it has any."""
    if isinstance(output, list | tuple):
        return output
    messages = output.get("messages") if isinstance(output, Mapping) else getattr(output, "messages", None)
    return messages if isinstance(messages, list | tuple) else None


def new_messages(output: Any, sent: HumanMessage, earlier: frozenset[str]) -> list[BaseMessage]:
    """Return the messages in a graph's output that came after `sent`. `earlier` has the ids of past turns' messages.

    Only this turn's messages count, so that a silent agent is never credited with its last reply.
    """
    if isinstance(output, str):
        return [AIMessage(output)]
    if isinstance(output, BaseMessage):
        return [output]
    values = messages_in(output)
    if values is None and isinstance(output, Mapping) and "role" in output:
        values = [output]
    if values is None:
        raise InputError(
            f"The graph returned {opening_of(output)}, with no messages. Say where the reply is: "
            "Arm(name, graph, to_reply=lambda output: ...)."
        )

    latest_first: list[BaseMessage] = []
    for value in reversed(values):
        message = to_message(value, "A message in the graph's output")
        if isinstance(message, HumanMessage) and (message.id == sent.id or message.content == sent.content):
            return latest_first[::-1]
        latest_first.append(message)

    # Our message was summarised or rewritten. What follows the last user message, and is not known, is new.
    after_last_user = itertools.takewhile(lambda message: not isinstance(message, HumanMessage), latest_first)
    unknown = [message for message in after_last_user if message.id not in earlier]
    return unknown[::-1]
