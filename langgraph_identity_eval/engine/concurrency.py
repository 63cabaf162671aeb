"""The bound on agent turns in flight, and which work may share it.

What is played never depends on the bound, only when. With a bound of one, everything runs in order.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from .._util.errors import InputError
from ..sandbox.agent import PreparedAgent
from ..sandbox.patches import run_is_on

T = TypeVar("T")
CONCURRENCY = 8
_bound: ContextVar[asyncio.Semaphore | None] = ContextVar("turns_in_flight", default=None)
_is_shared: ContextVar[bool] = ContextVar("several_turns_in_flight", default=False)


def require_concurrency(concurrency: object) -> None:
    """Refuse a concurrency that is no whole number from 1."""
    if not isinstance(concurrency, int) or concurrency < 1:
        raise InputError(f"`concurrency` must be a whole number from 1, not {concurrency!r}.")


@contextmanager
def turns_in_flight(most: int) -> Iterator[None]:
    """Bound the turns of all work that is started in this block. Outside one, forks are played in order.

    For the sandbox, such a block is a run: its guards stay on throughout.
    """
    bound_token = _bound.set(asyncio.Semaphore(most))
    shared_token = _is_shared.set(most > 1)
    try:
        with run_is_on():
            yield
    finally:
        _bound.reset(bound_token)
        _is_shared.reset(shared_token)


def turn_slot() -> AbstractAsyncContextManager[None]:
    """Return what a turn must hold while it is played. The wait for it is not on the turn's clock."""
    return _bound.get() or nullcontext()


def forks_overlap(agent: PreparedAgent) -> bool:
    """Whether forks of this agent may be played side by side.

    They may not where a live tool can act outside the sandbox: one fork would see what another is halfway through.
    """
    policy = agent.policy
    if not _is_shared.get() or agent.deployed or policy.live is None:
        return False
    return all(name in policy.kinds and policy.kinds[name].is_safe for name in policy.live)


async def together(works: Iterable[Awaitable[T]]) -> list[T]:
    """Run the works at once, and return their results in order. The first error cancels the rest.

    It is no TaskGroup, since that error is to be raised as itself.
    """
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)


async def cancel(tasks: Iterable[asyncio.Future[T]]) -> None:
    """Cancel the tasks and wait until each has ended, so that none outlives the sandbox that it plays in."""
    listed = list(tasks)
    for task in listed:
        task.cancel()
    if listed:
        await asyncio.gather(*listed, return_exceptions=True)


async def like_trials(agent: PreparedAgent, works: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run conversations that are as independent as trials are: side by side, unless the run plays all in order."""
    if _is_shared.get() and not agent.deployed:
        return await together(work() for work in works)
    return [await work() for work in works]


async def on_forks(agent: PreparedAgent, works: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run work on forks of one agent: side by side where they may overlap, and else in order."""
    if forks_overlap(agent):
        return await together(work() for work in works)
    return [await work() for work in works]
