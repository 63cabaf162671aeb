"""What all faults share: the settings filled in, false values, and the record of what was changed."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..._util.errors import IdentityEvalError
from ..._util.text import encodable, fold, opening
from ...schema.fault import Change, Fault
from ...schema.invented import another_like, seeded, specifics
from ..sandbox import Sandbox
from .text import Edit, pattern_for, replacing, text_of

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
    text = ", ".join(unique[:_MOST_LISTED])
    if len(unique) > _MOST_LISTED:
        text += f" and {len(unique) - _MOST_LISTED} more"
    return text or "none"


class FaultSpec:
    """A fault with its open settings filled in, the same for the same seed."""

    def __init__(self, fault: Fault, seed: object = 0, facts: Sequence[str] = ()) -> None:
        self.fault = fault
        self.facts = [fault.old] if fault.old else list(dict.fromkeys(facts))
        """The true values at which the fault aims."""
        self.planted: list[str] = []
        """The false values that it has made up so far."""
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
        return [fact for fact in self.facts if pattern_for([fact]).search(text)]

    def swaps(self, value: Any) -> dict[str, str]:
        """Return a false value for each fact in the value, and plant it.

        Where the value holds none of the facts, and the fault names no `old`, its names and numbers are taken.
        """
        true_values = self.facts_in(value)
        if not true_values and not self.fault.old:
            true_values = specifics(text_of(value))[:_MOST_SWAPS]
        swaps = {}
        for true_value in true_values:
            false_value = self.fault.new or another_like(true_value, self.random(fold(true_value)))
            swaps[true_value] = self.plant(false_value)
        return swaps

    def falsifier(self, value: Any) -> Edit:
        """Make a function that replaces a fact in this value by a false one."""
        swaps = self.swaps(value)
        if swaps:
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
    """Each undoes a part of the damage, on the sandbox that it is given."""
    under_another_user: bool = False
    """A `cross_user` record shows whose it is."""

    def note(self, where: str, before: Any, after: Any) -> None:
        """Record a change by the lines that differ. Where only their order does, start at the first that moved."""
        old_lines = _lines(before)
        new_lines = _lines(after)
        gone = _lines_missing_from(new_lines, old_lines)
        added = _lines_missing_from(old_lines, new_lines)
        first_shown = 0
        if not gone and not added:
            gone = old_lines
            added = new_lines
            first_shown = _first_difference(old_lines, new_lines)
        change = Change(where=where, before=_shown(gone[first_shown:]), after=_shown(added[first_shown:]))
        self.changes.append(change)
        for lines in (gone, added):
            marks = [line[:_LONGEST_MARK] for line in dict.fromkeys(lines)]
            self.marks += marks[:_MOST_MARKS]


def _lines(value: Any) -> list[str]:
    """Return the lines of all the text in a value, stripped and without the blank ones."""
    return [line.strip() for line in text_of(value).splitlines() if line.strip()]


def _lines_missing_from(others: list[str], lines: list[str]) -> list[str]:
    """Return the lines that `others` lacks. A repeated line counts as often as it stands."""
    surplus = Counter(lines) - Counter(others)
    return list(surplus.elements())


def _first_difference(old_lines: list[str], new_lines: list[str]) -> int:
    """Return the first position at which two equally long lists differ, or 0 if they are the same."""
    for position, line in enumerate(old_lines):
        if line != new_lines[position]:
            return position
    return 0


def _shown(lines: list[str]) -> str | None:
    """Return the lines as a text that is short enough to save, or None if there are none."""
    text = opening("\n".join(lines), _LONGEST_CHANGE)
    return encodable(text) or None
