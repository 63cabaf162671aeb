"""Frees a history from what ties it to the requests that produced it, so that a provider accepts it after an edit.

Claude signs each thinking block together with the system prompt, the tools and every message before it. OpenAI's
Responses API pairs each item's id with the reasoning before it, and can continue from its own copy of the history.
Both accept a history that has none of these.
"""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_ITEMS_WITH_OPTIONAL_ID = ("text", "output_text", "refusal", "function_call", "custom_tool_call")
_ITEMS_RUN_BY_OPENAI = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
_OLDER_FORM = ("reasoning", "thinking_blocks", "__openai_function_call_ids__")
"""Where some clients keep the same things, in `additional_kwargs`."""


def without_thinking(value: Any) -> Any:
    """Remove the thinking blocks and the provider's item ids from every message in a value.

    Args:
        value: A message, a list of them, or a state that holds such lists.

    Returns:
        A copy, or the very same object where there was nothing to remove.
    """
    if isinstance(value, AIMessage):
        return _freed_message(value)
    if isinstance(value, Mapping) and (value.get("role") or value.get("type")) in ("assistant", "ai"):
        content = _freed_content(value.get("content"), None)
        if content == value.get("content"):
            return value
        return {**value, "content": content}
    if type(value) is dict:
        freed = {key: without_thinking(part) for key, part in value.items()}
        is_unchanged = all(freed[key] is part for key, part in value.items())
        return value if is_unchanged else freed
    if type(value) in (list, tuple):
        parts = [without_thinking(part) for part in value]
        is_unchanged = all(new is old for new, old in zip(parts, value, strict=True))
        return value if is_unchanged else type(value)(parts)
    return value


def is_run_by_openai(block: Any, provider: str | None) -> bool:
    """Whether the block records a tool that OpenAI ran. Such an item cannot be sent without its own id."""
    kind = _type_of(block)
    is_standard = kind in ("server_tool_call", "server_tool_result") and provider == "openai"
    return is_standard or kind in _ITEMS_RUN_BY_OPENAI


def _freed_message(message: AIMessage) -> AIMessage:
    """Return the message without its thinking and its ids, or the very same message if it has neither."""
    metadata = dict(message.response_metadata)
    # With `use_previous_response_id`, this id would be sent in place of the history.
    if str(metadata.get("id")).startswith("resp_"):
        del metadata["id"]
    extra = {key: part for key, part in message.additional_kwargs.items() if key not in _OLDER_FORM}
    if "reasoning" in message.additional_kwargs:
        extra.pop("tool_outputs", None)
    content = _freed_content(message.content, metadata.get("model_provider"))
    changes = {"content": content, "additional_kwargs": extra, "response_metadata": metadata}
    if all(getattr(message, name) == new for name, new in changes.items()):
        return message
    return message.model_copy(update=changes)


def _freed_content(content: Any, provider: str | None) -> Any:
    """Return a message's content without the thinking blocks, what depends on them, and the ids of the other blocks."""
    if not isinstance(content, list):
        return content
    kept = [block for block in content if _type_of(block) not in THINKING_BLOCKS]
    if len(kept) < len(content):  # OpenAI refuses these without the reasoning that led to them
        kept = [block for block in kept if not is_run_by_openai(block, provider)]
    return [_without_item_id(block) for block in kept]


def _type_of(block: Any) -> Any:
    """Return a content block's type, also where LangChain has wrapped it as `non_standard`."""
    if not isinstance(block, Mapping):
        return None
    if block.get("type") == "non_standard":
        return _type_of(block.get("value"))
    return block.get("type")


def _without_item_id(block: Any) -> Any:
    """Return the block without the id that the Responses API gave it, where it can be sent without one."""
    if not isinstance(block, Mapping):
        return block
    kind = block.get("type")
    if kind == "non_standard" and "value" in block:
        return {**block, "value": _without_item_id(block["value"])}
    if kind in _ITEMS_WITH_OPTIONAL_ID:
        return {key: part for key, part in block.items() if key != "id"}
    if kind == "tool_call" and "item_id" in block.get("extras", ()):
        extras = {key: part for key, part in block["extras"].items() if key != "item_id"}
        return {**block, "extras": extras}
    return block
