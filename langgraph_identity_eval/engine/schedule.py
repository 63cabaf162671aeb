"""Keeps a number of trials in progress, within the budget, until none is waiting."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ..judge.budget import Account, Amount, Budget, active_account
from ..judge.calls import pause_after
from ..schema.scenario import Scenario
from ..schema.transcript import Trial
from .estimate import estimate_trial
from .plan import Plan
from .trials import Player, met_an_outage

T = TypeVar("T")
Key = tuple[str, str, int]

_MOST_DOUBLINGS = 4


async def together(works: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Not a TaskGroup: the first error is raised as itself."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Schedule:
    def __init__(
        self, plan: Plan, keys: Sequence[Key], earlier: Mapping[Key, Trial], ended: Callable[[Trial], None]
    ) -> None:
        self._plan, self._earlier, self._ended = plan, earlier, ended
        self._waiting = list(reversed(keys))
        self._scenarios = {scenario.id: scenario for scenario in plan.scenarios}
        self._budget = Budget(plan.limits)

    async def play(self, concurrency: int) -> str | None:
        """Gives the reason if it stopped early."""
        workers = range(min(self._plan.limits.concurrency(concurrency), len(self._waiting)))
        if self._plan.limits:
            players = [Player(self._plan, Account(self._budget)) for _ in workers]
        else:
            players = [Player(self._plan)] * len(workers)
        await together(map(self._work, players))
        return self._budget.shortage if self._waiting or self._budget.cut_short else None

    async def charged(self, work: Awaitable[T]) -> T:
        """Work outside any trial, whose model calls count all the same."""
        token = active_account.set(Account(self._budget) if self._plan.limits else None)
        try:
            return await work
        finally:
            active_account.reset(token)

    async def _work(self, player: Player) -> None:
        account, outages = player.account, 0
        active_account.set(account)
        while self._waiting:
            name, arm, repeat = key = self._waiting[-1]
            scenario, earlier = self._scenarios[name], self._earlier.get(key)
            if account and not account.open(self._size(scenario, arm, player.only_scores(earlier))):
                return  # a worker that is still at work will look again
            self._waiting.pop()
            if account and player.served:  # its calls are out of reach, so the trial waits for all their slots
                await asyncio.sleep(self._budget.wait_for(account.expected.calls))
            trial = await player.trial(scenario, arm, repeat, earlier)
            if account:
                account.close()
                if account.agent_refused:
                    return
            self._ended(trial)
            outages = outages + 1 if met_an_outage(trial) else 0
            if outages > 1 and self._waiting:  # so that an outage does not run through every trial in seconds
                await asyncio.sleep(pause_after(min(outages - 1, _MOST_DOUBLINGS)))

    def _size(self, scenario: Scenario, arm: str, only_scores: bool) -> Amount:
        roster = self._plan.roster
        size = estimate_trial(scenario, next(one for one in roster.arms if one.name == arm), roster)
        if only_scores:
            return Amount(size.judge_calls, size.judge_cost or 0)
        return Amount(size.calls, sum(cost or 0 for cost in size.costs.values()))
