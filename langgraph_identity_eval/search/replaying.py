"""Playing many versions of one scenario on a budget, and paying once for the turns that they share."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from ..engine.cast import Cast
from ..engine.loop import Action, Branch, play, steps_of
from ..engine.plan import Plan
from ..evaluators.trial import score_trial
from ..schema.base import digest
from ..schema.scenario import Scenario
from ..schema.tracing import traced
from ..schema.transcript import Trial
from .confirming import fresh_reading, without_cache
from .failures import Failure, failures_in

_MOST_SNAPSHOTS = 100


class BudgetSpent(Exception):
    pass


@dataclass
class Budget:
    """Agent turns. Probes are counted apart."""

    limit: int
    on_spending: Callable[[], None] = lambda: None
    turns: int = 0
    probe_turns: int = 0

    @property
    def left(self) -> int:
        return self.limit - self.turns

    def spend(self, turns: int, probe_turns: int = 0) -> None:
        if turns > self.left:
            raise BudgetSpent
        self.turns += turns
        self.probe_turns += probe_turns
        self.on_spending()

    def spend_on(self, action: Action) -> None:
        if action == "agent":
            self.spend(1)
        elif action == "probe":
            self.spend(0, 2)


class Replayer:
    def __init__(self, cast: Cast, budget: Budget, seed: int) -> None:
        self.cast = replace(cast, judge=without_cache(cast.judge))
        self.budget = budget
        self._seed = seed
        [self._arm] = cast.subjects
        self._snapshots: OrderedDict[str, Branch] = OrderedDict()

    async def from_clean_start(self, scenario: Scenario, repeat: int = 0) -> Trial:
        """Exactly as `evaluate` plays it."""
        size = Plan(self.cast, [scenario]).estimate()
        self.budget.spend(size.turns, size.probe_turns)
        transcripts = await traced(play(self.cast, scenario, self._arm, repeat, self._seed))
        scores = await traced(score_trial(scenario, transcripts, self.cast.judge))
        return Trial(scenario=scenario.id, arm=self._arm, repeat=repeat, transcripts=transcripts, scores=scores)

    async def from_shared_turns(self, scenario: Scenario, attempt: int) -> list[Failure]:
        """Plays a scenario of plain steps from the longest start of it that this `attempt` has played before.

        Attempts share nothing with each other. If they did, one lucky early turn would decide them all.
        """
        lines = list(takewhile(lambda line: not line.step.fault, steps_of(scenario)))
        keys = [digest(attempt, scenario.probe)]
        for line in lines:
            session = scenario.sessions[line.session].model_dump(exclude={"steps"})
            keys.append(digest(keys[-1], line.session, session, line.step.to_dict()))
        played = max((count for count, key in enumerate(keys) if key in self._snapshots), default=0)
        if played:
            self._snapshots.move_to_end(keys[played])
            branch = await self._snapshots[keys[played]].fork(steps_of(scenario)[played:])
            branch.conversation.scenario = scenario
        else:
            branch = Branch.start(self.cast, scenario, self._arm, attempt, self._seed)
            branch.before_action = self.budget.spend_on
        try:
            for turn in range(played + 1, len(keys)):
                await branch.run(until=turn)
                if branch.transcript.turns[-1].problem:
                    break
                await self._keep(keys[turn], branch)
            transcripts = await branch.finish()
        finally:
            await branch.close()
        return failures_in(scenario, transcripts, await fresh_reading(scenario, transcripts, self.cast.judge, attempt))

    async def _keep(self, key: str, branch: Branch) -> None:
        self._snapshots[key] = await branch.fork()
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            await self._snapshots.popitem(last=False)[1].close()

    async def forget(self) -> None:
        while self._snapshots:
            await self._snapshots.popitem()[1].close()
