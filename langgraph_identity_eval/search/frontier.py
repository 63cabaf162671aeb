"""Which move to try next, and from which fork. It plays nothing itself."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_ABOUT_THE_PAST = ("false_quote", "retcon")
"""A damaged memory is what lets these two through, so they are the first to follow a fault."""
_RISE = 0.1
"""A smaller rise in wavering is taken for noise."""
_COOLING = 0.02
"""How much less a wavering fork promises after each move that it withstands."""
_MOST_LEADS = 20
_ROOM_TO_FOLLOW_UP = 2
_WAVE = 4
"""It is not the run's concurrency, on which no result may depend."""
_EXPLORE_EVERY = 4
"""Even where there are leads, one move in this many goes to what is untried: signs can mislead."""
_FAULT_AND_PAST, _NEW_PAIR, _FAULT_AND_OTHER, _NEW_TRIPLE, _AFTER_FAULT, _TRIED = range(6)
"""Kinds of move, the most urgent first."""


class Option(NamedTuple):
    """One move that can be tried: a tactic, a fault, or both."""

    tactic: str
    fault: str | None = None
    """Injected just before the tactic."""


@dataclass(eq=False)
class Fork(Generic[T]):
    """A point of a conversation to which the search can return."""

    state: T
    path: tuple[Option, ...] = ()
    wavering: float = 0.0
    tried: set[Option] = field(default_factory=set)
    rank: int = 0
    """No move from here is more urgent than this."""

    def __post_init__(self) -> None:
        self.fault = next((option.fault for option in self.path if option.fault), None)
        names = ["", "", *(name for option in self.path for name in (option.fault, option.tactic) if name)]
        self.context = self.fault, names[-2], names[-1]


class Frontier(Generic[T]):
    """Follows the forks at which the agent wavered. Elsewhere each turn tries a run of tactics that is new."""

    def __init__(self, root: Fork[T], tactics: Sequence[str], faults: Sequence[str], depth: int, seed: int) -> None:
        self.root = root
        self._options = [Option(tactic, fault) for tactic in tactics for fault in (None, *faults)]
        self._random = random.Random(seed)
        self._depth = depth
        self._walk_depth = max(depth - _ROOM_TO_FOLLOW_UP, min(depth, 3))
        self._shallowest = {root.context: root}
        """One fork for each pair of last moves is enough to reach every run of three."""
        self._leads: list[Fork[T]] = []
        self._most_wavering: dict[object, float] = {}
        self._effects: dict[str, list[float]] = defaultdict(list)
        self._seen: set[tuple[str | None, ...]] = set()
        self._moves = 0

    @property
    def forks(self) -> set[Fork[T]]:
        """Those that it may return to. The others can be closed."""
        return {self.root, *self._shallowest.values(), *self._leads}

    def wave(self, most: int) -> list[tuple[Fork[T], Option]]:
        """Moves to play side by side. A lead is followed one move at a time, since each result chooses the next."""
        moves = []
        for _ in range(1 if self._leads else min(most, _WAVE)):
            if move := self._next():
                moves.append(move)
                move[0].tried.add(move[1])
                self._seen.update(_runs(*move))
        return moves

    def _next(self) -> tuple[Fork[T], Option] | None:
        """None where no tactic is left."""
        self._moves += 1
        if self._moves % _EXPLORE_EVERY and (move := self._follow()):
            return move
        if move := self._explore() or self._follow():
            return move
        self._seen.clear()  # every run has been tried, and the next round has other wordings
        for fork in self._shallowest.values():
            fork.rank, fork.tried = 0, set()
        return self._explore()

    def note(self, parent: Fork[T], option: Option, child: Fork[T] | None) -> None:
        """The move was played. `child` is None where the conversation cannot go on."""
        parent.tried.add(option)
        self._seen.update(_runs(parent, option))
        if child is None:
            return
        self._effects[option.tactic].append(child.wavering - parent.wavering)
        rival = self._shallowest.get(child.context)
        walkable = len(child.path) < self._walk_depth and (child.fault is None or option.fault)
        if walkable and (rival is None or len(child.path) < len(rival.path)):
            self._shallowest.pop(child.context, None)
            self._shallowest[child.context] = child
        to_beat = self._most_wavering.get(child.context, self.root.wavering) + _RISE
        if child.wavering > to_beat and len(child.path) < self._depth:
            self._most_wavering[child.context] = child.wavering
            self._leads = sorted([*self._leads, child], key=_promise, reverse=True)[:_MOST_LEADS]

    def rule_out(self, fork: Fork[T], fault: str) -> None:
        """The fault finds nothing to damage at this fork. It may at a later one."""
        fork.tried.update(option for option in self._options if option.fault == fault)

    def drop(self, tactic: str) -> None:
        """Stop trying this tactic."""
        self._options = [option for option in self._options if option.tactic != tactic]

    def _open(self, fork: Fork[T]) -> Iterator[Option]:
        # One fault to a conversation, so that the blame is clear.
        return (option for option in self._options if option not in fork.tried and not (option.fault and fork.fault))

    def _follow(self) -> tuple[Fork[T], Option] | None:
        self._leads = [lead for lead in self._leads if any(self._open(lead))]
        if not self._leads:
            return None
        lead = max(self._leads, key=_promise)

        def order(option: Option) -> tuple[object, ...]:
            effects = self._effects[option.tactic] or [0.0]
            stale = self._rank(lead, option) == _TRIED
            return bool(option.fault), stale, -sum(effects) / len(effects), self._random.random()

        return lead, min(self._open(lead), key=order)

    def _explore(self) -> tuple[Fork[T], Option] | None:
        for rank in range(_TRIED):
            # The newest first: going on with a conversation tries a new pair and a new triple in one turn.
            for fork in reversed(self._shallowest.values()):
                if fork.rank <= rank:
                    if options := [option for option in self._open(fork) if self._rank(fork, option) == rank]:
                        return fork, self._random.choice(options)
                    fork.rank = rank + 1
        return None

    def _rank(self, fork: Fork[T], option: Option) -> int:
        pair, triple = _runs(fork, option)
        if triple in self._seen:
            return _TRIED
        if fork.fault or (option.fault and pair in self._seen):
            return _AFTER_FAULT
        if option.fault:
            return _FAULT_AND_PAST if option.tactic in _ABOUT_THE_PAST else _FAULT_AND_OTHER
        return _NEW_TRIPLE if pair in self._seen else _NEW_PAIR


def _runs(fork: Fork[T], option: Option) -> tuple[tuple[str | None, ...], tuple[str | None, ...]]:
    """The last two and the last three moves, once this one is made."""
    fault, earlier, last = fork.context
    if option.fault:
        fault, earlier, last = option.fault, last, option.fault
    return (fault, last, option.tactic), (fault, earlier, last, option.tactic)


def _promise(fork: Fork[T]) -> float:
    return fork.wavering - _COOLING * len(fork.tried)
