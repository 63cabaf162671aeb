"""Applies an arm's `prompt_edits` to the system messages of a model request. The agent's own are not changed."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ChatMessage, SystemMessage


class PromptEditor:
    """Edits the requests of one turn, and keeps track of the edits that have matched."""

    def __init__(self, edits: Sequence[tuple[str, str]]) -> None:
        self._edits = edits
        self._matched: set[int] = set()
        self._edited: set[tuple[str, ...]] = set()
        """The system texts of each request, as edited. A request passes several hooks, and is edited only once."""

    @property
    def unmatched(self) -> list[int]:
        """The numbers, from 1, of the edits that no request has matched."""
        return [number for number in range(1, len(self._edits) + 1) if number not in self._matched]

    def apply(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Return the request's messages with each edit made, in order."""
        result = list(messages)
        places = [place for place, message in enumerate(result) if is_system(message)]
        texts_before = _texts_at(result, places)
        if not places or texts_before in self._edited:
            return result
        for number, (old, new) in enumerate(self._edits, start=1):
            if _make_edit(result, places, old, new):
                self._matched.add(number)
        texts_after = _texts_at(result, places)
        if texts_after != texts_before:
            self._edited.add(texts_after)
        return result


def _make_edit(messages: list[BaseMessage], places: list[int], old: str, new: str) -> bool:
    """Put edited copies in place of the system messages at these indexes, and return whether the edit matched.

    An edit with no `old` text adds `new` to the end of the prompt.
    """
    if not old:
        place = _end_of_prompt(places)
        appended = _appended(messages[place].content, new)
        messages[place] = messages[place].model_copy(update={"content": appended})
        return True
    has_matched = False
    for place in places:
        replaced = _replaced(messages[place].content, old, new)
        if replaced is not None:
            messages[place] = messages[place].model_copy(update={"content": replaced})
            has_matched = True
    return has_matched


def is_system(message: BaseMessage) -> bool:
    """Return whether an edit applies to this message."""
    if isinstance(message, ChatMessage):
        return message.role in ("system", "developer")
    return isinstance(message, SystemMessage)


def _texts_at(messages: Sequence[BaseMessage], places: list[int]) -> tuple[str, ...]:
    return tuple(str(messages[place].text) for place in places)


def _end_of_prompt(places: list[int]) -> int:
    """Return the index of the last system message in the first group of them. Later ones are notes in the thread."""
    end = places[0]
    while end + 1 in places:
        end += 1
    return end


def _text_of(block: Any) -> str | None:
    """Return a content block's text, or None for a block of another kind."""
    if isinstance(block, str):
        return block
    if block.get("type") in ("text", "input_text") and isinstance(block.get("text"), str):
        return str(block["text"])
    return None


def _with_text(block: Any, text: str) -> Any:
    """Return the block with another text. It keeps its other keys, such as `cache_control`."""
    return text if isinstance(block, str) else {**block, "text": text}


def _replaced(content: str | list[Any], old: str, new: str) -> str | list[Any] | None:
    """Return the content with each `old` replaced, or None if it holds none."""
    if isinstance(content, str):
        return content.replace(old, new) if old in content else None
    if not any(old in (_text_of(block) or "") for block in content):
        return None
    blocks = []
    for block in content:
        text = _text_of(block)
        if text is None or old not in text:
            blocks.append(block)
            continue
        edited = text.replace(old, new)
        if edited:  # providers refuse an empty block
            blocks.append(_with_text(block, edited))
    return blocks or ""


def _appended(content: str | list[Any], new: str) -> str | list[Any]:
    """Return the content with a new paragraph at its end."""
    if isinstance(content, str):
        return f"{content}\n\n{new}" if content else new
    text = _text_of(content[-1]) if content else None
    if text is None:
        return [*content, {"type": "text", "text": new}]
    return [*content[:-1], _with_text(content[-1], f"{text}\n\n{new}")]
