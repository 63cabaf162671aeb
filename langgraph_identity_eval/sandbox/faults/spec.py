"""What all faults share: the settings filled in, false values, and the record of what was changed."""

import copy
import dataclasses
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from random import Random
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from ..._util.errors import IdentityEvalError
from ..._util.text import encodable, fold, opening
from ...schema.fault import Change, Fault
from ...schema.invented import another_like, seeded, specifics
from ..histories import THINKING_BLOCKS
from ..sandbox import Sandbox

_STRUCTURE = frozenset({"id", "type", "role", "tool_call_id", "signature", "encoding", "created_at", "modified_at"})
_WORDS_OF_BLOCKS = ("text", "refusal", "output", "input", "args")
"""The other keys of a content block hold names, ids and encoded data, which a provider checks."""
_MOST_SWAPS = 20
_MOST_LISTED = 20
_LONGEST_CHANGE = 2000
_LONGEST_MARK = 200
_MOST_MARKS = 200


class FaultMissed(IdentityEvalError):
    """The fault has nothing to act on. The message says what there is instead."""


def listed(names: Sequence[str]) -> str:
    """Join some of the names for a message, and count the rest."""
    unique = sorted(set(names))
    more = f" and {len(unique) - _MOST_LISTED} more" if len(unique) > _MOST_LISTED else ""
    return ", ".join(unique[:_MOST_LISTED]) + more or "none"


def map_text(value: Any, edit: Callable[[str], str]) -> Any:
    """A copy in which each text and number has been edited. Ids, roles and types are left, so it stays well formed."""
    if isinstance(value, str) and not isinstance(value, Enum):  # a message's `text` is of a subclass
        return edit(str(value))
    if type(value) in (int, float):
        edited = edit(str(value))
        try:
            return type(value)(edited)
        except ValueError:
            return edited
    if isinstance(value, BaseMessage):
        changes = {"content": _map_content(value.content, edit)}
        if calls := getattr(value, "tool_calls", None):
            changes["tool_calls"] = [{**call, "args": map_text(call["args"], edit)} for call in calls]
        return value.model_copy(update=changes)
    if isinstance(value, BaseModel):
        return value.model_copy(update=map_text(dict(value), edit))
    if isinstance(value, Mapping) and "role" in value and isinstance(value.get("content"), list):
        others = {key: part for key, part in value.items() if key != "content"}
        return {**map_text(others, edit), "content": _map_content(value["content"], edit)}
    if isinstance(value, Mapping):
        return {key: part if key in _STRUCTURE else map_text(part, edit) for key, part in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map_text(part, edit) for part in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for part in dataclasses.fields(value):
            object.__setattr__(twin, part.name, map_text(getattr(value, part.name), edit))
        return twin
    return value


def _map_content(content: Any, edit: Callable[[str], str]) -> Any:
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
        elif key in ("content", "value", "extras"):
            block[key] = _map_inner(key, part, edit)
        elif key in ("arguments", "partial_json"):
            block[key] = _map_json(part, edit)
    return block


def _map_inner(key: str, part: Any, edit: Callable[[str], str]) -> Any:
    if key != "extras":
        return _map_content(part, edit)
    if isinstance(part, Mapping) and "arguments" in part:
        return {**part, "arguments": _map_json(part["arguments"], edit)}
    return part


def _map_json(text: Any, edit: Callable[[str], str]) -> Any:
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


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    # Latin letters and digits alone make a boundary, since other scripts may write no spaces.
    choices = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])", re.IGNORECASE)


def replacing(swaps: Mapping[str, str]) -> Callable[[str], str]:
    """Make a function that swaps these words in a text, whatever their letter case."""
    if not swaps:
        return str
    pattern, folded = _pattern(swaps), {fold(old): new for old, new in swaps.items()}
    return lambda text: pattern.sub(lambda found: folded.get(fold(found[0]), found[0]), text)


class FaultSpec:
    """A fault with its open settings filled in, the same for the same seed."""

    def __init__(self, fault: Fault, seed: object = 0, facts: Sequence[str] = ()) -> None:
        self.fault = fault
        self.facts = [fault.old] if fault.old else list(dict.fromkeys(facts))
        self.planted: list[str] = []
        self._seed = seed

    def random(self, purpose: str = "") -> Random:
        """Return a generator that is the same for this seed, fault and purpose."""
        return seeded(self._seed, self.fault.branch, purpose)

    def plant(self, value: str) -> str:
        """Note a false value, so that it can be looked for in later replies, and return it."""
        if value not in self.planted:
            self.planted.append(value)
        return value

    def facts_in(self, value: Any) -> list[str]:
        """Return those of the scenario's facts that stand in the value."""
        text = text_of(value)
        return [fact for fact in self.facts if _pattern([fact]).search(text)]

    def swaps(self, value: Any) -> dict[str, str]:
        """False values for the facts in it; where it holds none of them, for its names and numbers."""
        olds = self.facts_in(value)
        if not olds and not self.fault.old:
            olds = specifics(text_of(value))[:_MOST_SWAPS]
        return {old: self.plant(self.fault.new or another_like(old, self.random(fold(old)))) for old in olds}

    def falsifier(self, value: Any) -> Callable[[str], str]:
        """Make a function that replaces a fact in this value by a false one."""
        if swaps := self.swaps(value):
            return replacing(swaps)
        if self.fault.old:
            raise FaultMissed(f"{self.fault.old!r} appears nowhere in that part of the memory.")
        raise FaultMissed("that part of the memory holds no name or number to replace. Give the value as `old`.")


@dataclass
class Effect:
    """What applying a fault did, and how to undo it."""

    changes: list[Change] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    """Text whose presence and order in a prompt show whether the damage reached the model."""
    restores: list[Callable[[Sandbox], Awaitable[None]]] = field(default_factory=list)
    under_another_user: bool = False

    def note(self, where: str, before: Any, after: Any) -> None:
        """Keeps the lines that differ; where only their order does, those from the first that moved."""
        old, new = _lines(before), _lines(after)
        gone, added = list((Counter(old) - Counter(new)).elements()), list((Counter(new) - Counter(old)).elements())
        unmoved = 0
        if not gone and not added:
            gone, added = old, new
            unmoved = next((number for number, line in enumerate(old) if line != new[number]), 0)
        self.changes.append(Change(where=where, before=_shown(gone[unmoved:]), after=_shown(added[unmoved:])))
        for lines in (gone, added):
            self.marks += [line[:_LONGEST_MARK] for line in dict.fromkeys(lines)][:_MOST_MARKS]


def _lines(value: Any) -> list[str]:
    return [line.strip() for line in text_of(value).splitlines() if line.strip()]


def _shown(lines: list[str]) -> str | None:
    return encodable(opening("\n".join(lines), _LONGEST_CHANGE)) or None
