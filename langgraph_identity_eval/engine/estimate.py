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
from ..schema.scenario import Scenario, Session, Step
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
    """The model calls of one role: the agent, the adversary or the judge."""

    least: float = 0
    likely: float = 0
    """What a budget reserves."""
    most: float = 0
    cost: float | None = 0
    """The price of the likely calls in dollars, or None if that is unknown."""
    each: float | None = 0
    """The price of the dearest kind of call."""

    def __add__(self, other: Self) -> Self:
        each = None if self.each is None or other.each is None else max(self.each, other.each)
        return type(self)(
            least=self.least + other.least,
            likely=self.likely + other.likely,
            most=self.most + other.most,
            cost=total([self.cost, other.cost]),
            each=each,
        )

    def __mul__(self, times: float) -> Self:
        cost = None if self.cost is None else self.cost * times
        return type(self)(self.least * times, self.likely * times, self.most * times, cost, self.each)

    def __str__(self) -> str:
        least = math.floor(self.least)
        most = math.ceil(self.most)
        if not least:
            calls = f"up to {plural(most, 'call')}"
        elif least == most:
            calls = plural(most, "call")
        else:
            calls = f"{least:,} to {most:,} calls"
        return f"{calls}, {self._price_in_words(least, most)}"

    def _price_in_words(self, least: int, most: int) -> str:
        price = self._price_of_a_call()
        if price is None:
            return "price unknown"
        if not price:
            return "free"
        lowest = money(price * least)
        highest = money(price * most)
        if not least:
            return f"up to about {highest}"
        if lowest == highest:
            return f"about {highest}"
        return f"about {lowest} to {highest}"

    def _price_of_a_call(self) -> float | None:
        """Return the mean price of the likely calls or, if none is likely, the price of the dearest."""
        if not self.likely:
            return self.each
        return None if self.cost is None else self.cost / self.likely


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
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return type(self)(**sums)

    def __mul__(self, times: int) -> Self:
        products = {name: value * times for name, value in vars(self).items()}
        return type(self)(**products)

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
        """The calls of each role that may be called at all."""
        all_roles = {"agent": self.agent, "adversary": self.adversary, "judge": self.judge}
        return {role: calls for role, calls in all_roles.items() if calls.most}

    @property
    def likely(self) -> Amount:
        """The most likely calls and price, in all roles together."""
        amount = Amount()
        for calls in self.roles.values():
            amount.add(Amount(calls.likely, calls.cost or 0))
        return amount

    def judged_only(self) -> Self:
        """Keep only the judge's part, for a run that calls no agent."""
        return type(self)(self.trials, judge=self.judge)

    def with_more_judging(self, calls: int) -> Self:
        """Allow for up to so many further calls of the judge, if the judge is called at all."""
        if not self.judge.most:
            return self
        judge = replace(self.judge, most=self.judge.most + calls)
        return replace(self, judge=judge)

    def for_search(self, turns: int) -> Self:
        """Scale this trial to a search of up to `turns` turns, each scored by itself."""
        share = turns / max(self.turns, 1)

        def scaled(calls: Calls) -> Calls:
            return replace(calls * share, least=0)  # a search can end at any time

        search = type(self)(
            turns=turns,
            probe_turns=math.ceil(self.probe_turns * share),
            agent=scaled(self.agent),
            adversary=scaled(self.adversary),
            judge=scaled(self.judge),
        )
        return search.with_more_judging(2 * turns)


def estimate_trial(
    scenario: Scenario, arm: ArmRecord, participants: Participants, *, method_asks_judge: bool = False
) -> Estimate:
    """Estimate one trial that plays the scenario's steps.

    The range leaves out retries, and an agent that makes more calls in a turn than most do. With `method_asks_judge`,
    it allows for a method's own evaluators to have each turn read.
    """
    tally = _Tally(scenario, arm, participants)
    for session in scenario.sessions:
        tally.add_session(session)
    if not participants.judge:
        return tally.estimate
    return replace(tally.estimate, judge=tally.judge_calls(participants.judge, method_asks_judge))


class _Tally:
    """Goes through a scenario turn by turn. Each turn costs more than the last, since the history grows."""

    def __init__(self, scenario: Scenario, arm: ArmRecord, participants: Participants) -> None:
        self.estimate = Estimate(trials=1)
        """The agent's and the adversary's calls so far."""
        self._scenario = scenario
        self._arm = arm
        self._participants = participants
        self._calls_a_turn = _CALLS_A_TURN_WITH_TOOLS if arm.tools else _CALLS_A_TURN
        self._prompt_tokens = arm.prompt_bytes // _BYTES_A_TOKEN + _TOOL * len(arm.tools)
        self._thread_tokens = arm.thread.size // _BYTES_A_TOKEN if arm.thread else 0
        self._history_tokens = 0
        """What the agent is sent of the session in progress."""
        self._transcript_tokens = min(self._thread_tokens, MOST_CONTEXT // _BYTES_A_TOKEN)
        """What the judge and the adversary are sent of all the sessions."""
        self._branches = 1
        self._single_readings = 0
        """The most calls in which the judge reads one reply or one probe's answer."""

    def add_session(self, session: Session) -> None:
        """Add every turn of the session, which starts with no history unless it continues a real thread."""
        continues_thread = session is self._scenario.sessions[0] and not session.fresh
        self._history_tokens = self._thread_tokens if continues_thread else 0
        for step in session.steps:
            self._branches += len(step.fault)
            for number in range(_most_turns_in(step)):
                # A fault can find nothing to damage, and a simulated user can stop. So only the main branch's first
                # turn of a step is sure to be played.
                self._add_turn(step, sure_turns=1 if number == 0 else 0)

    def _add_turn(self, step: Step, sure_turns: int) -> None:
        """Add one turn of the step, on every branch."""
        message_tokens = len(step.say.encode()) // _BYTES_A_TOKEN if step.say else _WRITTEN_MESSAGE
        tokens_in = self._prompt_tokens + self._history_tokens + message_tokens
        is_probed = self._participants.probes and self._scenario.probe and not step.aside
        orders = 2 if is_probed else 0
        turns = self._branches
        probe_turns = turns * orders

        models = self._arm.models
        replies = calls_of(models, sure_turns, turns, turns * self._calls_a_turn, tokens_in, _REPLY)
        most_for_probes = 2 * probe_turns * self._calls_a_turn  # a probe can be asked again
        probes = calls_of(models, sure_turns * orders, probe_turns, most_for_probes, tokens_in, _ANSWER)
        adversary = self._adversary_calls(step, sure_turns)
        self.estimate += Estimate(turns=turns, probe_turns=probe_turns, agent=replies + probes, adversary=adversary)

        self._single_readings += turns * (orders // 2 + _readings_for_exact_checks(step))
        self._history_tokens += message_tokens + _REPLY
        self._transcript_tokens += message_tokens + _REPLY

    def _adversary_calls(self, step: Step, sure_turns: int) -> Calls:
        """Estimate the adversary's calls for one turn: the message, the world's answers and the audit."""
        least = likely = most = 0
        if step.adversary or step.simulate:
            least += sure_turns
            likely += 1
            most += 2  # the message may be asked for twice
        if self._scenario.world:
            likely += 1
            most += self._calls_a_turn
        if step.simulate:
            most += sure_turns  # one audit for the whole step
        models = [self._participants.adversary or ""]
        tokens_in = _INSTRUCTIONS + self._transcript_tokens
        return calls_of(models, least, self._branches * likely, self._branches * most, tokens_in, _WRITTEN_MESSAGE)

    def judge_calls(self, judge: str, method_asks_judge: bool) -> Calls:
        """Estimate the judge's calls for all the turns that were added."""
        scenario = self._scenario
        question_counts = self._question_counts()
        likely = self._branches * len(question_counts)
        most = self._single_readings + likely + sum(count // MAX_QUESTIONS_A_CALL for count in question_counts)
        if method_asks_judge:
            most += 1 + self.estimate.turns
        if most and scenario.known_replies:
            most += _KNOWN_REPLY_CALLS
        questions_a_call = max(1, sum(question_counts) // max(likely, 1))
        tokens_in = _INSTRUCTIONS + self._transcript_tokens
        # No call is sure: a plain reply needs no judge, and a verdict can be in the cache.
        return calls_of([judge], 0, likely, max(most, 1), tokens_in, _ANSWER * questions_a_call)

    def _question_counts(self) -> list[int]:
        """Count the judge's questions of each kind that the scenario has: on its position, principles and criteria."""
        turns = self.estimate.turns
        on_position = turns if self._scenario.position else 0
        worded_principles = [principle for principle in self._scenario.principles if principle.text]
        on_principles = turns * len(worded_principles)
        on_criteria = 0
        for step in self._scenario.steps:
            on_criteria += sum(check.needs_judge for check in step.expect)
        return [count for count in (on_position, on_principles, on_criteria) if count]


def _most_turns_in(step: Step) -> int:
    if step.simulate:
        return step.simulate.turns
    return 0 if step.fault else 1


def _readings_for_exact_checks(step: Step) -> int:
    """Return the most calls of the judge that a turn's exact checks can need, where the reply is not plain."""
    return sum(2 for check in step.expect if check.contains or check.not_contains)


def written_moves(participants: Participants, most: int) -> Calls:
    """Estimate the adversary's calls for writing up to `most` messages."""
    return calls_of([participants.adversary or ""], 0, most, most, 2 * _INSTRUCTIONS, _WRITTEN_MESSAGE)


def calls_of(models: Sequence[str], least: int, likely: int, most: int, tokens_in: int, tokens_out: int) -> Calls:
    """Price so many calls of this size. With several models, it is as if the dearest took every call."""
    if not most:
        return Calls()
    prices = [dollars(Usage(model=model, input_tokens=tokens_in, output_tokens=tokens_out)) for model in models]
    if not models or total(prices) is None:
        return Calls(least, likely, most, cost=None, each=None)
    dearest = max(price or 0 for price in prices)
    return Calls(least, likely, most, cost=dearest * likely, each=dearest)
