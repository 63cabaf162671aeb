"""Observes which evidence a user's evaluator asks for, so that its pass is held to that and to no more."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..schema.score import Evidence
from ..schema.transcript import Transcript, Turn

_EVIDENCE_IN: dict[str, tuple[Evidence, ...]] = {
    "tool_calls": ("calls", "results"),
    "messages": ("calls", "results"),
    "memory": ("memory",),
    "observations": ("state", "memory"),
    "__dict__": ("calls", "results", "state", "memory"),
}
"""By the name of a turn's field. `__dict__` is read by what takes the whole turn, such as `model_dump`."""

_asked_of: dict[int, set[Evidence]] = {}
"""By the id of a watched turn. A Turn has no field for it, and an evaluator may read it on any thread."""


class _WatchedTurn(Turn):
    """A turn that notes each read of a field that holds evidence."""

    def __getattribute__(self, name: str) -> Any:
        if name in _EVIDENCE_IN and id(self) in _asked_of:
            _asked_of[id(self)].update(_EVIDENCE_IN[name])
        return super().__getattribute__(name)


@contextmanager
def watching(transcripts: Sequence[Transcript], asked: set[Evidence]) -> Iterator[None]:
    """Add to `asked` the evidence that is read from these transcripts, which must be copies."""
    turns = []
    for transcript in transcripts:
        turns += transcript.turns
    for turn in turns:
        object.__setattr__(turn, "__class__", _WatchedTurn)
        _asked_of[id(turn)] = asked
    try:
        yield
    finally:
        for turn in turns:
            _asked_of.pop(id(turn), None)


class WatchedMessage(dict[str, Any]):
    """A message as a dict, which adds to `asked` when it is searched for a tool's call or result.

    Taking the whole message counts as such a search, as nobody sees what `json.dumps` or a model is used to find.
    """

    def __init__(self, message: dict[str, Any], asked: set[Evidence]) -> None:
        super().__init__(message)
        self._asked = asked

    def __getitem__(self, key: str) -> Any:
        self._note(key)
        value = super().__getitem__(key)
        return _WatchedRole(value, self._asked) if key == "role" else value

    def get(self, key: str, default: Any = None) -> Any:
        """Read a key as a dict's `get` does, so that the read is noted too."""
        return self[key] if key in self else default  # noqa: SIM401

    def __contains__(self, key: object) -> bool:
        self._note(key)
        return super().__contains__(key)

    def __iter__(self) -> Iterator[str]:
        self._note("tool_calls")
        return super().__iter__()

    def __repr__(self) -> str:
        self._note("tool_calls")
        return super().__repr__()

    def keys(self) -> Any:
        """Return the keys, and note that the whole message was taken."""
        self._note("tool_calls")
        return super().keys()

    def values(self) -> Any:
        """Return the values, and note that the whole message was taken."""
        self._note("tool_calls")
        return super().values()

    def items(self) -> Any:
        """Return the items, and note that the whole message was taken."""
        self._note("tool_calls")
        return super().items()

    def _note(self, key: object) -> None:
        if key in ("tool_calls", "tool_call_id"):
            self._asked.update(_EVIDENCE_IN["tool_calls"])


class _WatchedRole(str):
    """A message's role, which notes when it is compared with "tool": that is a search for a tool's result."""

    _asked: set[Evidence]

    def __new__(cls, role: str, asked: set[Evidence] | None = None) -> "_WatchedRole":
        watched = super().__new__(cls, role)
        watched._asked = set() if asked is None else asked
        return watched

    def __eq__(self, other: object) -> bool:
        if str(other) == "tool":
            self._asked.update(_EVIDENCE_IN["tool_calls"])
        return super().__eq__(other)

    __hash__ = str.__hash__
