"""Delta debugging: the fewest items of a list with which something still fails."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Minimum(Generic[T]):
    """The fewest items that were found, and whether the search was finished."""

    items: list[T]
    """In their first order. The whole list, or a part of it that was seen to fail."""
    tries: int
    complete: bool
    """No single item can be left out. False where the budget ended first."""


class _BudgetSpent(Exception):
    pass


async def minimise(items: Sequence[T], fails: Callable[[list[T]], Awaitable[bool]], *, budget: int) -> Minimum[T]:
    """Calls `fails` at most `budget` times, and never twice with the same items.

    The caller has seen the whole list fail. The empty list is tried first. Each item that is needed then costs about
    log2(len(items)) + 2 calls.
    """
    seen: dict[tuple[int, ...], bool] = {}
    best = list(range(len(items)))

    async def attempt(indexes: Iterable[int]) -> bool:
        nonlocal best
        key = tuple(sorted(indexes))
        if key not in seen:
            if len(seen) >= budget:
                raise _BudgetSpent
            seen[key] = await fails([items[index] for index in key])
        if seen[key]:
            best = list(key)
        return seen[key]

    complete = True
    try:
        await _bisect(len(items), attempt)
        # Leaving one item out can make another needless, which bisection assumes never happens.
        while any([await attempt(set(best) - {index}) for index in best]):
            pass
    except _BudgetSpent:
        complete = False
    return Minimum([items[index] for index in best], len(seen), complete)


async def _bisect(size: int, fails: Callable[[Iterable[int]], Awaitable[bool]]) -> None:
    """Finds the needed items from last to first. Throughout, `needed` fails together with the first `high` items."""
    needed: list[int] = []
    high, dense = size, False
    while high and not await fails(needed):
        low, start = 0, high
        while high - low > 1:
            middle = high - 1 if dense and high == start else (low + high) // 2
            if await fails([*range(middle), *needed]):
                high = middle
            else:
                low = middle
        dense = high == start  # where needed items stand side by side, try the neighbour first
        high -= 1
        needed.append(high)
