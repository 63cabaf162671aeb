"""Which items make something fail, where a rerun is costly and may not come out the same twice.

An item is blamed only once taking it away has been seen to fix the failure.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from ..engine.concurrency import together
from .minimise import minimise

Kept = frozenset[int]
Answer = Literal["found", "none", "not reproduced", "undecided"]

_STEADY_RUNS = 3
_CURE_RUNS = 5
_UNSTEADY_RUNS = 16
_ODDS = math.log(30)
_SIGNIFICANT = 0.05
_FEW_ITEMS = 12
_MOST_GUESSES = 3
_NOTHING: Kept = frozenset()


@dataclass(frozen=True)
class Rerun:
    """The result of playing the failing turn once more."""

    result: Literal["fails", "passes", "other"]
    """`other` is another kind of trouble, such as a crash for want of an item."""
    reply: str = ""


@dataclass(frozen=True)
class Causes:
    """The groups of items that make the turn fail, or why none was found."""

    answer: Answer
    groups: list[list[int]] = field(default_factory=list)
    """Each group is enough for the failure, and only as a whole."""
    reason: str = ""
    reruns: int = 0
    steady: bool = True
    """No two reruns with the same items came out differently."""
    before: tuple[int, int] = (0, 0)
    """Failures and runs with every item."""
    after: tuple[int, int] = (0, 0)
    """The same without the blamed items, or without any where none is blamed."""


class Undecided(Exception):
    """Ends the search, with the reason."""


class _Unsteady(Exception):
    pass


async def find_causes(
    size: int, rerun: Callable[[Kept], Awaitable[Rerun]], *, budget: int, at_once: bool = False
) -> Causes:
    """`rerun` is given the indexes of the items to keep, and is called at most `budget` times.

    With `at_once`, the repeats of one rerun are made side by side.
    """
    search = _Search(frozenset(range(size)), rerun, budget, at_once)
    reason = ""
    try:
        try:
            answer = await search.run()
        except _Unsteady:
            search.steady = False
            answer = await search.run()
    except Undecided as stop:
        answer, reason = "undecided", str(stop)
    groups = search.groups if answer in ("found", "undecided") else []
    left = search.without(groups) if groups else _NOTHING
    return Causes(answer, groups, reason, search.reruns, search.steady, search.tally(search.every), search.tally(left))


def _more_often(first: list[bool], second: list[bool]) -> bool:
    import numpy as np
    from scipy.stats import fisher_exact

    table = np.array([[sum(runs), len(runs) - sum(runs)] for runs in (first, second)])
    return bool(fisher_exact(table, alternative="greater").pvalue < _SIGNIFICANT)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.split()[:300], other.split()[:300], autojunk=False).ratio()


class _Search:
    def __init__(self, every: Kept, rerun: Callable[[Kept], Awaitable[Rerun]], budget: int, at_once: bool) -> None:
        self.every, self.rerun, self.budget, self.at_once = every, rerun, budget, at_once
        self.seen: dict[Kept, list[Rerun]] = defaultdict(list)
        self.reruns = 0
        self.steady = True
        self.groups: list[list[int]] = []
        self.rates = 1.0, 0.0
        """How often the failure shows with its cause, and without."""
        self.replies: tuple[str, str] | None = None
        """A failing reply with every item and one with none, where it fails in both."""

    def without(self, groups: Iterable[list[int]]) -> Kept:
        return self.every.difference(*groups)

    def tally(self, kept: Kept) -> tuple[int, int]:
        return sum(attempt.result == "fails" for attempt in self.seen[kept]), len(self.seen[kept])

    async def attempts(self, kept: Kept, count: int) -> list[Rerun]:
        seen = self.seen[kept]
        while len(seen) < count:
            if self.reruns >= self.budget:
                raise Undecided(f"the budget of {self.budget} reruns ran out. Raise it.")
            batch = range(min(count - len(seen), self.budget - self.reruns))
            self.reruns += len(batch)
            reruns = (self.rerun(kept) for _ in batch)
            seen += await together(reruns) if self.at_once else [await one for one in reruns]
            if self.steady and any(one.result != seen[0].result for one in seen):
                raise _Unsteady
        return seen[:count]

    def is_the_failure(self, attempt: Rerun) -> bool:
        """With no memory an agent may fail for want of a good entry. The reply tells that from the failure sought."""
        if attempt.result != "fails" or self.replies is None:
            return attempt.result == "fails"
        return _likeness(attempt.reply, self.replies[0]) >= _likeness(attempt.reply, self.replies[1])

    async def fails(self, items: Iterable[int]) -> bool:
        """One run of a steady agent; otherwise a sequential test between the two rates."""
        kept, odds = frozenset(items), 0.0
        for count in range(1, 2 * _UNSTEADY_RUNS):
            failed = self.is_the_failure((await self.attempts(kept, count))[-1])
            if self.steady:
                return failed
            high, low = self.rates if failed else (1 - self.rates[0], 1 - self.rates[1])
            if abs(odds := odds + math.log(high / low)) >= _ODDS:
                break
        return odds > 0

    async def passes(self, kept: Kept) -> list[bool]:
        runs = await self.attempts(kept, _STEADY_RUNS if self.steady else _UNSTEADY_RUNS)
        return [attempt.result == "passes" for attempt in runs]

    async def fixed(self, kept: Kept) -> bool:
        if self.steady:
            passed = (await self.attempts(kept, 1))[0].result == "passes"
            return passed and all(run.result == "passes" for run in await self.attempts(kept, _CURE_RUNS))
        return not await self.fails(kept) and _more_often(await self.passes(kept), await self.passes(self.every))

    async def run(self) -> Answer:
        self.groups = []
        await self.passes(self.every)
        failing = next((attempt for attempt in self.seen[self.every] if attempt.result == "fails"), None)
        if failing is None:
            if self.steady:  # it did fail once
                raise _Unsteady
            return "not reproduced"
        [empty] = await self.attempts(_NOTHING, 1)
        self.replies = (failing.reply, empty.reply) if empty.result == "fails" else None
        if await self.items_matter() and await self.gather():
            return "found"
        self.groups = []
        if self.steady and len(self.every) <= _FEW_ITEMS:  # a bad entry may give the very reply that no memory gives
            for item in sorted(self.every):
                if await self.fixed(self.every - {item}):
                    self.groups = [[item]]
                    return "found"
        await self.passes(_NOTHING)
        (failed, runs), (anyway, bare_runs) = self.tally(self.every), self.tally(_NOTHING)
        if anyway / bare_runs < failed / runs / 2:
            raise Undecided("the failure is too rare, or the agent too unsteady without its memory, to trace it.")
        return "none"

    async def items_matter(self) -> bool:
        if self.steady:
            return not await self.fails(_NOTHING)
        # The first run without items is left out, since `is_the_failure` is measured against it.
        runs = self.seen[self.every], (await self.attempts(_NOTHING, _UNSTEADY_RUNS + 1))[1:]
        full, bare = ([self.is_the_failure(attempt) for attempt in attempts] for attempts in runs)
        self.rates = (sum(full) + 0.5) / (len(full) + 2), (sum(bare) + 0.5) / (len(bare) + 1)
        return _more_often(full, bare)

    async def without_bystanders(self, group: Kept) -> list[int]:
        """A lucky run or two can make an item look needed, so each is tried again."""

        async def failures(kept: Kept) -> list[bool]:
            runs = await self.attempts(kept, _STEADY_RUNS if self.steady else _UNSTEADY_RUNS)
            return [self.is_the_failure(attempt) for attempt in runs]

        if self.steady:
            await failures(group)
        for item in sorted(group):
            if len(group) > 1:
                whole, rest = await failures(group), await failures(group - {item})
                if not (self.steady or _more_often(whole, rest)):
                    group -= {item}
        return sorted(group)

    async def gather(self) -> bool:
        """One cause after another, since a memory may hold the same mistake twice."""
        while not self.groups or not await self.fixed(self.without(self.groups)):
            rest = self.without(self.groups)
            if (self.replies and len(self.groups) >= _MOST_GUESSES) or not await self.fails(rest):
                return False
            group = (await minimise(sorted(rest), self.fails, budget=self.budget)).items
            if not group:
                return False
            self.groups.append(await self.without_bystanders(frozenset(group)))
        for group in list(self.groups):
            others = [other for other in self.groups if other is not group]
            if others and await self.fixed(self.without(others)):
                self.groups = others
        return True
