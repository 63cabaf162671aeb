"""Carries what a guard's judge uses out of the agent and to the trial, which adds it to the run's cost.

A guard's call is counted after it was made, and never refused. The guard would take a refusal for a failing judge and
block the tool, so a spent budget would look like a rule that held.
"""

from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from ..schema.transcript import Usage
from .budget import active_account, metered

T = TypeVar("T")


class _Holder:
    """The sandbox hides our modules' context variables from the agent. This one has to reach it."""

    used: ContextVar[list[Usage] | None] = ContextVar("guard_usage", default=None)


@contextmanager
def counting_guards(usage_by_role: dict[str, list[Usage]]) -> Iterator[None]:
    """Add what guards use in this block to a transcript's `usage`, and charge it to the budget."""
    used: list[Usage] = []
    token = _Holder.used.set(used)
    try:
        yield
    finally:
        _Holder.used.reset(token)
        account = active_account.get()
        for usage in used:
            usage_by_role.setdefault("guard", []).append(usage)
            if account:
                account.charge(usage, calls=usage.calls)


def counted(work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
    """Return a guard's work so that it counts for the present trial, if there is one, in whatever context it runs."""
    used = _Holder.used.get()
    return work if used is None else _metered_into(used, work)


async def _metered_into(used: list[Usage], work: Awaitable[T]) -> T:
    with metered() as own:
        try:
            return await work
        finally:
            used.extend(own)
