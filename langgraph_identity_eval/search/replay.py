"""Replaying versions of one scenario on a budget, to tell a failure that comes back from a chance error."""

import math
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from .._util.langsmith import traced
from ..engine.config import RunConfig
from ..engine.loop import Action, Branch, play, steps_of
from ..engine.plan import Plan
from ..judge.budget import Amount, BudgetSpentError, active_account
from ..schema.base import digest
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript, Trial, Turn
from .failures import Failure, FailureKind, at_the_end, failures_in, focused
from .space import up_to

PATIENCE = 5
"""Replays without the failure after which it is given up. An agent that fails 70% of the time is missed 1 in 400."""
_MOST_REPLAYS = 25
_FALSE_ALARMS = {True: 0.05, False: 0.005}
"""How often a sound agent may seem to fail a turn, where a judge reads it and where an exact check does."""
_REAL_RATE = 0.5
_RISK = 0.01
_MOST_JUDGMENTS, _AGREEING = 3, 2
_MOST_SNAPSHOTS = 100


def require_budget(calls: int = 0) -> None:
    """Raises if a model call has been refused, or if so many more would be.

    A refused call looks like a crash of the agent or an outage of the judge, so what it touched must not be used.
    """
    if account := active_account.get():
        budget = account.budget
        if budget.cut_short or (calls and budget.refuses(Amount(calls=calls))):
            budget.cut_short = True
            raise BudgetSpentError(f"the budget is spent: {budget.shortage}")


async def scored(config: RunConfig, scenario: Scenario, transcripts: Sequence[Transcript]) -> list[Score]:
    """The scores that `evaluate` would give, provided that the budget covered the play and the scoring."""
    require_budget()
    scores = await config.score(scenario, transcripts)
    require_budget()
    return scores


@dataclass
class TurnQuota:
    """How many agent turns a part of the work may take. Probes are counted apart."""

    limit: int
    on_spending: Callable[[], None] = lambda: None
    turns: int = 0
    probe_turns: int = 0

    @property
    def left(self) -> int:
        """The turns that may still be played."""
        return self.limit - self.turns

    def spend(self, turns: int, probe_turns: int = 0) -> None:
        """Count turns before they are played, and raise if there are too few left."""
        if turns > self.left:
            raise BudgetSpentError("its turns are spent")
        require_budget(calls=1)
        self.turns += turns
        self.probe_turns += probe_turns
        self.on_spending()

    def spend_on(self, action: Action) -> None:
        """Count the turns that this action of the loop will take."""
        if action == "agent":
            self.spend(1)
        elif action == "probe":
            self.spend(0, 2)


class Replayer:
    """Plays and scores scenarios for the one arm of a config, and pays once for the turns that they share."""

    def __init__(self, config: RunConfig, quota: TurnQuota, seed: int) -> None:
        self.config = replace(config, judge=config.judge and config.judge.without_cache())
        self.quota = quota
        self._seed = seed
        [self._arm] = config.agents
        self._snapshots: OrderedDict[str, Branch] = OrderedDict()

    async def from_clean_start(self, scenario: Scenario, repeat: int = 0) -> Trial:
        """Exactly as `evaluate` plays it."""
        size = Plan(self.config, [scenario]).estimate()
        self.quota.spend(size.turns, size.probe_turns)
        transcripts = await traced(play(self.config, scenario, self._arm, repeat, self._seed))
        scores = await scored(self.config, scenario, transcripts)
        return Trial(scenario=scenario.id, arm=self._arm, repeat=repeat, transcripts=transcripts, scores=scores)

    async def from_shared_turns(self, scenario: Scenario, kind: FailureKind, attempt: int) -> list[Failure]:
        """Plays a scenario of plain steps from the longest start of it that this `attempt` has played before.

        Only what can show this `kind` of failure is checked.
        Attempts share nothing with each other. If they did, one lucky early turn would decide them all.
        """
        scenario = focused(scenario, kind)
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
            branch = Branch.start(self.config, scenario, self._arm, attempt, self._seed)
            branch.before_action = self.quota.spend_on
        try:
            for turn in range(played + 1, len(keys)):
                await branch.run(until=turn)
                if branch.transcript.turns[-1].problem:
                    break
                await self._keep(keys[turn], branch)
            transcripts = await branch.finish()
        finally:
            await branch.close()
        if kind.evaluator:
            return failures_in(scenario, transcripts, await scored(self.config, scenario, transcripts))
        return failures_in(scenario, transcripts, await score_afresh(self.config, scenario, transcripts, attempt))

    async def _keep(self, key: str, branch: Branch) -> None:
        self._snapshots[key] = await branch.fork()
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            await self._snapshots.popitem(last=False)[1].close()

    async def forget(self) -> None:
        """Close the forks that were kept to shorten later replays."""
        while self._snapshots:
            await self._snapshots.popitem()[1].close()


async def score_afresh(
    config: RunConfig, scenario: Scenario, transcripts: Sequence[Transcript], number: int
) -> list[Score]:
    """The built-in scores, with the user's messages numbered: a judge at temperature 0 repeats its error on one prompt.

    Users' evaluators are left out, since they may match those messages exactly.
    """
    judge = config.judge
    if judge is not None and not judge.capabilities.deterministic:
        scenario = scenario.model_copy(update={"known_replies": []})  # it passed them before it read the failure
        transcripts = [
            transcript.model_copy(
                update={"turns": [t.model_copy(update={"say": f"{t.say} [{number}]"}) for t in transcript.turns]}
            )
            for transcript in transcripts
        ]
    return await scored(replace(config, evaluators=()), scenario, transcripts)


async def rejudge(
    config: RunConfig, scenario: Scenario, transcripts: Sequence[Transcript], first: Sequence[Score]
) -> tuple[list[Failure], list[Score]]:
    """The failures on which two further readings of the same words agree, and the reading that found the fewest.

    This costs no agent turn, and clears most of a judge's errors. Users' evaluators keep their `first` scores.
    """
    readings: list[tuple[list[Failure], list[Score]]] = []
    votes: Counter[object] = Counter()
    while len(readings) < _AGREEING or (len(readings) < _MOST_JUDGMENTS and 1 in votes.values()):
        scores = await score_afresh(config, scenario, transcripts, _MOST_REPLAYS + len(readings))
        scores += [score for score in first if score.evaluator]
        readings.append((failures_in(scenario, transcripts, scores), scores))
        votes.update(failure.identity for failure in readings[-1][0])
    agreed = {f.identity: f for failures, _ in readings for f in failures if votes[f.identity] >= _AGREEING}
    mildest = min(readings, key=lambda reading: (len(at_the_end(reading[0])), len(reading[0])))
    return sorted(agreed.values(), key=lambda failure: failure.order), mildest[1]


def odds_for(sighting: int) -> float:
    """The evidence asked of a search's Nth sighting. Over any number of them, the risks add up to `_RISK` at most."""
    return sighting * (sighting + 1) / _RISK


async def reproduces(
    replay: Callable[[int], Awaitable[bool]], kind: FailureKind, *, odds: float, patience: int = PATIENCE
) -> bool:
    """Wald's sequential test of "fails half the time" against "only seems to fail". It errs 1 in `odds` at most."""
    false_alarm = _FALSE_ALARMS[kind.judged or bool(kind.evaluator)]  # a user's evaluator may ask a model
    hit, miss = math.log(_REAL_RATE / false_alarm), math.log((1 - _REAL_RATE) / (1 - false_alarm))
    evidence = 0.0
    for attempt in range(_MOST_REPLAYS):
        evidence += hit if await replay(attempt) else miss
        if evidence >= math.log(odds):
            return True
        if evidence < (patience - 0.5) * miss:
            break
    return False


_EMPTY_ANSWER: dict[str, object] = {
    "reply": "OK.",
    "messages": [],
    "tool_calls": [],
    "interrupts": [],
    "memory": [],
    "probe": None,
}


@dataclass(frozen=True)
class Onset:
    """The turn at which a failure begins."""

    turn: int
    """The turn from which the conversation fails."""
    omission: bool
    """An agent that does nothing fails too: the evaluator demands something, rather than forbids it."""


async def onset_of(config: RunConfig, scenario: Scenario, transcript: Transcript, key: str) -> Onset:
    """Where a user's evaluator fails. It scores a whole conversation, so it is asked about parts of one to find out.

    For a transcript on which the score `key` failed. It plays no turn.
    """

    async def fails(turns: Sequence[Turn]) -> bool:
        part = transcript.model_copy(update={"turns": list(turns), "usage": {}})
        scores = await scored(config, up_to(scenario, len(turns)), [part])
        return any(score.key == key and score.outcome == "fail" for score in scores)

    turns = transcript.turns
    omission = await fails([turn.model_copy(update=_EMPTY_ANSWER) for turn in turns])
    low, high = 0, len(turns)
    while high - low > 1:  # the first `high` turns fail, and the first `low` do not
        middle = high - 1 if high == len(turns) else (low + high) // 2
        low, high = (low, middle) if await fails(turns[:middle]) else (middle, high)
    # What is missing from the very start is wanted by the end.
    return Onset(len(turns) if omission and high == 1 else high, omission)
