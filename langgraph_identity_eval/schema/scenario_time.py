"""Tells a guard inside a trial what time it is in the scenario. A trial's records have their own dates."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class _Holder:
    """The sandbox hides our modules' context variables from the agent. This one has to reach it."""

    now: ContextVar[str | None] = ContextVar("scenario_time", default=None)


@contextmanager
def at_time(now: str | None) -> Iterator[None]:
    """Have the turns that this block plays take place at a scenario's `now`."""
    token = _Holder.now.set(now)
    try:
        yield
    finally:
        _Holder.now.reset(token)


def scenario_time() -> str | None:
    """Return the `now` of the scenario that is being played, if there is one."""
    return _Holder.now.get()
