"""Saying what a fault changed."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from ...schema.fault import Change
from ...schema.text import encodable, opening
from ..sandbox import Sandbox
from .values import text_of

_LONGEST_CHANGE = 2000
_LONGEST_MARK = 200
_MOST_MARKS = 200


@dataclass
class Effect:
    changes: list[Change] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    """Text whose presence and order in a prompt show whether the damage reached the model."""
    mends: list[Callable[[Sandbox], Awaitable[None]]] = field(default_factory=list)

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
