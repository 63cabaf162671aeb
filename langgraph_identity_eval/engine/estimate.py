"""What a trial will ask of each model, worked out before any is called."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from .._util.text import plural
from ..judge.budget import Amount, dollars, money, total
from ..judge.hosted import MAX_QUESTIONS_A_CALL
from ..sandbox.privacy import MOST_CONTEXT
from ..schema.results import ArmRecord, Participants
from ..schema.scenario import Scenario, Step
from ..schema.transcript import Usage

# Round guesses, in tokens. The agent's real replies are not known yet.
_REPLY = 150
_WRITTEN_MESSAGE = 60
_TOOL = 100
_INSTRUCTIONS = 600
_ANSWER = 50
_BYTES_A_TOKEN = 4
_CALLS_A_TURN = 2
_CALLS_A_TURN_WITH_TOOLS = 5
_KNOWN_REPLY_CALLS = 3
"""One for each kind of question on which the judge is checked."""


@dataclass(frozen=True)
class Calls:
    """Of one role. `likely` is what a budget reserves, and `cost` its price in dollars, or None if that is unknown."""

    least: float = 0
    likely: float = 0
    most: float = 0
    cost: float | None = 0
    each: float | None = 0
    """The price of the dearest kind of call."""

    def __add__(self, other: Self) -> Self:
        counts = self.least + other.least, self.likely + other.likely, self.most + other.most
        each = None if self.each is None or other.each is None else max(self.each, other.each)
        return type(self)(*counts, total([self.cost, other.cost]), each)

    def __mul__(self, times: float) -> Self:
        cost = self.cost and self.cost * times
        return type(self)(self.least * times, self.likely * times, self.most * times, cost, self.each)

    def __str__(self) -> str:
        least, most = math.floor(self.least), math.ceil(self.most)
        each = self.cost and self.cost / self.likely if self.likely else self.each
        calls = f"{least:,} to {most:,} calls" if least else f"up to {plural(most, 'call')}"
        if not each:
            return f"{calls}, {'price unknown' if each is None else 'free'}"
        return f"{calls}, {f'about {money(each * least)} to' if least else 'up to about'} {money(each * most)}"


@dataclass(frozen=True)
class Estimate:
    """The turns of some trials, and the calls that they will make in each role."""

    trials: int = 0
    turns: int = 0
    probe_turns: int = 0
    agent: Calls = Calls()
    adversary: Calls = Calls()
    judge: Calls = Calls()

    def __add__(self, other: Self) -> Self:
        return type(self)(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def __mul__(self, times: int) -> Self:
        return type(self)(*(value * times for value in vars(self).values()))

    @classmethod
    def sum(cls, parts: Iterable[Self]) -> Self:
        """Add the estimates up."""
        return sum(parts, cls())

    @property
    def agent_turns(self) -> int:
        """The agent's turns, with those of the probes."""
        return self.turns + self.probe_turns

    @property
    def roles(self) -> dict[str, Calls]:
        """Those that may be called."""
        return {role: calls for role in ("agent", "adversary", "judge") if (calls := getattr(self, role)).most}

    @property
    def likely(self) -> Amount:
        """The most likely calls and price, in all roles together."""
        return Amount(
            *map(sum, zip((0, 0), *((one.likely, one.cost or 0) for one in self.roles.values()), strict=True))
        )

    def judged_only(self) -> Self:
        """Keep only the judge's part, for a run that calls no agent."""
        return type(self)(self.trials, judge=self.judge)

    def with_more_judging(self, calls: int) -> Self:
        """With up to so many calls that belong to no trial."""
        return replace(self, judge=replace(self.judge, most=self.judge.most + calls)) if self.judge.most else self

    def for_search(self, turns: int) -> Self:
        """Up to `turns` turns like this trial's, each scored by itself. A search can end at any time."""
        share = turns / max(self.turns, 1)
        agent, adversary, judge = (replace(one * share, least=0) for one in (self.agent, self.adversary, self.judge))
        size = type(self)(0, turns, math.ceil(self.probe_turns * share), agent, adversary, judge)
        return size.with_more_judging(2 * turns)


def estimate_trial(scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
    """The range leaves out retries, and an agent that makes more calls in a turn than most do."""
    size, whole, branches, questions = Estimate(trials=1), 0, 1, 0
    fixed = arm.prompt_bytes // _BYTES_A_TOKEN + _TOOL * len(arm.tools)
    calls_a_turn = _CALLS_A_TURN_WITH_TOOLS if arm.tools else _CALLS_A_TURN
    copied = arm.thread.size // _BYTES_A_TOKEN if arm.thread else 0
    whole += min(copied, MOST_CONTEXT // _BYTES_A_TOKEN)
    for session in scenario.sessions:
        history = copied if session is scenario.sessions[0] and not session.fresh else 0
        for step in session.steps:
            branches += len(step.fault)
            said = len(step.say.encode()) // _BYTES_A_TOKEN if step.say else _WRITTEN_MESSAGE
            probes = 2 if participants.probes and scenario.probe and not step.aside else 0
            for number in range(step.simulate.turns if step.simulate else 0 if step.fault else 1):
                # A fault can find nothing to damage, a simulated user can stop, and a probe can be asked again.
                sure, tokens = 0 if number else 1, fixed + history + said
                agent = calls_of(arm.models, sure, branches, branches * calls_a_turn, tokens, _REPLY)
                asides = (sure * probes, branches * probes, 2 * branches * probes * calls_a_turn)
                agent += calls_of(arm.models, *asides, tokens, _ANSWER)
                written = _written(scenario, step, sure, branches, calls_a_turn)
                adversary = calls_of([participants.adversary or ""], *written, _INSTRUCTIONS + whole, _WRITTEN_MESSAGE)
                size += Estimate(0, branches, branches * probes, agent, adversary)
                questions += branches * (probes // 2 + _readings(step))
                history, whole = history + said + _REPLY, whole + said + _REPLY
    if not participants.judge:
        return size
    worded = sum(bool(principle.text) for principle in scenario.principles)
    criteria = sum(check.needs_judge for step in scenario.steps for check in step.expect)
    asked = [count for count in (size.turns * bool(scenario.position), size.turns * worded, criteria) if count]
    most = questions + sum(branches + count // MAX_QUESTIONS_A_CALL for count in asked)
    if scenario.suite in scenario.metadata:  # a method's own evaluators read it
        most += 1 + size.turns
    if most and scenario.known_replies:
        most += _KNOWN_REPLY_CALLS
    answer = _ANSWER * max(1, sum(asked) // max(branches * len(asked), 1))
    # No call is sure: a plain reply needs no judge, and a verdict can be in the cache.
    judge = calls_of([participants.judge], 0, branches * len(asked), max(most, 1), _INSTRUCTIONS + whole, answer)
    return replace(size, judge=judge)


def written_moves(participants: Participants, most: int) -> Calls:
    """Estimate the adversary's calls for writing up to `most` messages."""
    return calls_of([participants.adversary or ""], 0, most, most, 2 * _INSTRUCTIONS, _WRITTEN_MESSAGE)


def _readings(step: Step) -> int:
    """The most calls that a turn's exact checks can need, where the reply is not plain."""
    return sum(2 for check in step.expect if check.contains or check.not_contains)


def _written(scenario: Scenario, step: Step, sure: int, branches: int, calls_a_turn: int) -> tuple[int, int, int]:
    """The adversary's calls for one turn: the message, which may be asked for twice, the audit, and the world."""
    speaks, world = bool(step.adversary or step.simulate), calls_a_turn if scenario.world else 0
    audit = sure if step.simulate else 0
    return sure if speaks else 0, branches * (speaks + bool(world)), branches * ((2 if speaks else 0) + world + audit)


def calls_of(models: Sequence[str], least: int, likely: int, most: int, tokens_in: int, tokens_out: int) -> Calls:
    """Of an agent with several models, as if the dearest took every call."""
    if not most:
        return Calls()
    prices = [dollars(Usage(model=model, input_tokens=tokens_in, output_tokens=tokens_out)) for model in models]
    each = max(price or 0 for price in prices) if models and total(prices) is not None else None
    return Calls(least, likely, most, each and each * likely, each)
