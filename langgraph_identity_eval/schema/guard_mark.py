"""The mark by which the guard's answer to a call says that the call never ran.

It is structured data beside the message's text, so no words of a tool or a customer can forge it.
"""

from collections.abc import Mapping

from langchain_core.messages import BaseMessage, ToolMessage

GUARD_KEY = "identity_eval_guard"
"""In a ToolMessage's `response_metadata`, which no provider is sent."""


def stopping_rule(message: BaseMessage) -> str | None:
    """Return the id of the rule for which the guard gave this message in the place of a tool's result."""
    if not isinstance(message, ToolMessage) or message.status != "error":
        return None
    mark = message.response_metadata.get(GUARD_KEY)
    rule = mark.get("rule") if isinstance(mark, Mapping) else None
    return rule if isinstance(rule, str) else None
