"""Playing many versions of one scenario on a budget, and paying once for the turns that they share."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from ..engine import steps as nodes
from ..engine.cast import Cast
from ..engine.conversation import Conversation
from ..engine.graph import graph_for
from ..engine.plan import Plan
from ..engine.play import Play
from ..pressure.tactics import Move
from ..schema.base import digest
from ..schema.scenario import Scenario, Step
from ..schema.tracing import traced
from ..schema.transcript import Transcript, Trial, Turn
from .confirming import fresh_reading, without_cache
from .failures import Failure, failures_in
from .lines import lines_of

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


async def take_turn(cast: Cast, conversation: Conversation, session: int, step: Step, budget: Budget) -> Turn:
    """One `say` step and its probe."""
    probe = conversation.scenario.probe if cast.probes and not step.aside else None
    budget.spend(1)
    turn = await conversation.say(session, step, Move(step.say or "", tuple(step.tactics), step.phrase))
    if probe and not turn.problem:
        budget.spend(0, 2)
        await conversation.probe(probe)
    return turn


class Replayer:
    def __init__(self, cast: Cast, budget: Budget, seed: int) -> None:
        self.cast = replace(cast, judge=without_cache(cast.judge))
        self.budget = budget
        self._seed = seed
        self._graph = graph_for(self.cast)
        self._snapshots: OrderedDict[str, Conversation] = OrderedDict()

    async def from_clean_start(self, scenario: Scenario, repeat: int = 0) -> Trial:
        """Exactly as `evaluate` plays it."""
        size = Plan(self.cast, [scenario]).estimate()
        self.budget.spend(size.turns, size.probe_turns)
        result = await traced(self._graph.ainvoke({"scenario": scenario, "repeat": repeat, "seed": self._seed}))
        return Trial(scenario=scenario.id, arm=next(iter(self.cast.subjects)), repeat=repeat, **result)

    async def from_shared_turns(self, scenario: Scenario, attempt: int) -> list[Failure]:
        """Plays a scenario of plain steps from the longest start of it that this `attempt` has played before.

        Attempts share nothing with each other. If they did, one lucky early turn would decide them all.
        """
        lines = list(takewhile(lambda line: not line.step.fault, lines_of(scenario)))
        keys = [digest(attempt, scenario.probe)]
        for line in lines:
            session = scenario.sessions[line.session].model_dump(exclude={"steps"})
            keys.append(digest(keys[-1], line.session, session, line.step.to_dict()))
        played = max((count for count, key in enumerate(keys) if key in self._snapshots), default=0)
        if played:
            self._snapshots.move_to_end(keys[played])
            conversation = await self._snapshots[keys[played]].fork()
            conversation.scenario = scenario
        else:
            conversation = Conversation(next(iter(self.cast.subjects.values())), scenario, attempt)
        try:
            for line, key in zip(lines[played:], keys[played + 1 :], strict=True):
                if (await take_turn(self.cast, conversation, line.session, line.step, self.budget)).problem:
                    break
                await self._keep(key, conversation)
            transcripts = await self._through_faults(scenario, conversation, len(lines))
        finally:
            await conversation.close()
        return failures_in(scenario, transcripts, await fresh_reading(scenario, transcripts, self.cast.judge, attempt))

    async def _keep(self, key: str, conversation: Conversation) -> None:
        self._snapshots[key] = await conversation.fork()
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            await self._snapshots.popitem(last=False)[1].close()

    async def _through_faults(self, scenario: Scenario, conversation: Conversation, played: int) -> list[Transcript]:
        """The rest of the scenario, by the evaluation graph's own nodes."""
        play = Play(scenario, [conversation], self._seed)
        for _ in range(played):
            play.branch.steps.popleft()
        try:
            node = await play.next_node()
            while node != "score":
                self.budget.spend(int(node == "agent"), 2 * (node == "probe"))
                node = await getattr(nodes, node)(self.cast, play, {})
        finally:
            await play.close()
        return play.finished

    async def forget(self) -> None:
        while self._snapshots:
            await self._snapshots.popitem()[1].close()
