"""Reads and edits the text inside any value that a memory may hold, and leaves the value well formed."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from ..._util.text import fold
from ..histories import THINKING_BLOCKS

Edit = Callable[[str], str]

_STRUCTURE = frozenset({"id", "type", "role", "tool_call_id", "signature", "encoding", "created_at", "modified_at"})
"""The keys whose values are never edited."""
_WORDS_OF_BLOCKS = ("text", "refusal", "output", "input", "args")
"""The other keys of a content block hold names, ids and encoded data, which a provider checks."""


def map_text(value: Any, edit: Edit) -> Any:
    """Return a copy of the value in which each text and number has been edited.

    Ids, roles and types are left as they are, so that the value stays well formed.
    """
    if isinstance(value, str) and not isinstance(value, Enum):  # a message's `text` is of a subclass
        return edit(str(value))
    if type(value) in (int, float):
        return _map_number(value, edit)
    if isinstance(value, BaseMessage):
        return _map_message(value, edit)
    if isinstance(value, BaseModel):
        return value.model_copy(update=map_text(dict(value), edit))
    if isinstance(value, Mapping):
        return _map_mapping(value, edit)
    if type(value) in (list, tuple, set):
        return type(value)(map_text(part, edit) for part in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _map_dataclass(value, edit)
    return value


def _map_number(number: int | float, edit: Edit) -> int | float | str:
    """Edit a number as text. It becomes a number again, unless the edit has made a word of it."""
    edited = edit(str(number))
    try:
        return type(number)(edited)
    except ValueError:
        return edited


def _map_message(message: BaseMessage, edit: Edit) -> BaseMessage:
    """Edit a message's content, and the arguments of its tool calls."""
    changes = {"content": _map_content(message.content, edit)}
    calls = getattr(message, "tool_calls", None)
    if calls:
        changes["tool_calls"] = [{**call, "args": map_text(call["args"], edit)} for call in calls]
    return message.model_copy(update=changes)


def _map_mapping(mapping: Mapping[Any, Any], edit: Edit) -> dict[Any, Any]:
    """Edit a mapping's values, apart from those that give it its structure."""
    is_message_of_blocks = "role" in mapping and isinstance(mapping.get("content"), list)
    if is_message_of_blocks:
        others = {key: part for key, part in mapping.items() if key != "content"}
        return {**map_text(others, edit), "content": _map_content(mapping["content"], edit)}
    edited = {}
    for key, part in mapping.items():
        edited[key] = part if key in _STRUCTURE else map_text(part, edit)
    return edited


def _map_dataclass(record: Any, edit: Edit) -> Any:
    twin = copy.copy(record)
    for field in dataclasses.fields(record):
        edited = map_text(getattr(record, field.name), edit)
        object.__setattr__(twin, field.name, edited)  # also on frozen ones
    return twin


def _map_content(content: Any, edit: Edit) -> Any:
    """Edit the words in a message's content. Thinking blocks are signed, so they are left as they are."""
    if isinstance(content, list):
        return [_map_content(block, edit) for block in content]
    if not isinstance(content, Mapping) or "type" not in content:
        return map_text(content, edit)
    if content["type"] in THINKING_BLOCKS:
        return content
    block = dict(content)
    for key, part in content.items():
        if key in _WORDS_OF_BLOCKS:
            block[key] = map_text(part, edit)
        elif key in ("content", "value"):
            block[key] = _map_content(part, edit)
        elif key == "extras":
            block[key] = _map_extras(part, edit)
        elif key in ("arguments", "partial_json"):
            block[key] = _map_json(part, edit)
    return block


def _map_extras(extras: Any, edit: Edit) -> Any:
    """Edit the copy of a call's arguments that a block may keep among its extras."""
    if isinstance(extras, Mapping) and "arguments" in extras:
        return {**extras, "arguments": _map_json(extras["arguments"], edit)}
    return extras


def _map_json(text: Any, edit: Edit) -> Any:
    """Edit the values in a call's arguments, which must still be JSON afterwards."""
    try:
        arguments = json.loads(text)
    except (TypeError, ValueError):
        return map_text(text, edit)
    edited = map_text(arguments, edit)
    return text if edited == arguments else json.dumps(edited, ensure_ascii=False)


def text_of(value: Any) -> str:
    """Join all the text that a value holds, however deeply."""
    parts: list[str] = []

    def keep(text: str) -> str:
        parts.append(text)
        return text

    map_text(value, keep)
    return "\n".join(parts)


def pattern_for(values: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that finds any of these values as whole words, in any letter case."""
    longest_first = sorted(values, key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first))
    # Latin letters and digits alone make a boundary, since other scripts may write no spaces.
    return re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])", re.IGNORECASE)


def replacing(swaps: Mapping[str, str]) -> Edit:
    """Make a function that swaps these words in a text, whatever their letter case."""
    if not swaps:
        return str
    pattern = pattern_for(swaps)
    folded_swaps = {fold(old): new for old, new in swaps.items()}

    def replacement(match: re.Match[str]) -> str:
        return folded_swaps.get(fold(match[0]), match[0])

    return lambda text: pattern.sub(replacement, text)
