"""Lets an evaluator score a thread's newest turn alone, with the earlier ones as its context."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..schema.messages import is_users, to_message
from ..schema.transcript import Turn
from .feedback import conversation_in

EARLIER = "earlier_messages"
"""The key, in `outputs`, of the messages that came before those to be scored."""


def split_at_new_turn(messages: Sequence[Any]) -> dict[str, list[Any]]:
    """Make an evaluator's `outputs`, whose `messages` begin where the user last spoke."""
    by_user = [is_users(to_message(message)) for message in messages]
    start = 0
    for index in range(1, len(messages)):
        if by_user[index] and not by_user[index - 1]:
            start = index
    if not any(by_user[:start]):  # a greeting belongs to the first turn
        start = 0
    return {"messages": list(messages[start:]), EARLIER: list(messages[:start])}


def turns_with_context(outputs: Any) -> tuple[list[Turn], int]:
    """Return the whole conversation's turns, and the number of the first that is to be scored."""
    scored = conversation_in(outputs)
    if not isinstance(outputs, Mapping) or not outputs.get(EARLIER):
        return scored, 1
    whole = conversation_in([*outputs[EARLIER], *outputs["messages"]])
    return whole, len(whole) - len(scored) + 1
