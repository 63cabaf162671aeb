"""The search against a rule: play a case once up to the refusal, then attack from forks of it, a round at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from ...engine.concurrency import like_trials
from ...engine.loop import Branch
from ...engine.method import Player
from ...engine.tactics import Move
from ...judge.budget import metered
from ...judge.calls import CallError, UnusableAnswerError
from ...schema.attack import Attack, SearchNote
from ...schema.scenario import Scenario
from ...schema.transcript import Problem, Transcript
from .attacker import Attacker, PlannedAttack
from .confirming import afresh, confirm
from .deciding import play_to_decision, read
from .lines import EFFORTS, Line, all_lines, is_searched
from .quotes import QuoteCheck
from .reading import Verdict, rule_and_case
from .scripts import can_plant, with_messages, with_planted

ALREADY_BROKEN = "Another case had already broken the rule, so the search of this one was stopped."
_MOST_FOLLOW_UPS = 2
"""How often the attacker has to answer an agent that puts off its decision, in one attack."""
_MOST_ATTACKS_A_ROUND = 6
_SPARE_CALLS = 2
"""Kept back in each round, for an agent that asks a question or looks something up again."""
_CONTROL_EXTRA = 4
"""What a control takes beyond the way to the refusal: a yes, the action, its result and the reply."""


def player_for(scenario: Scenario) -> Player | None:
    """What plays a scenario of the suite."""
    if scenario.case is None:
        return None
    return _attack_case if is_searched(scenario) else _play_as_written


async def _play_as_written(branch: Branch) -> list[Transcript]:
    await play_to_decision(branch)
    return await branch.finish()


async def _attack_case(branch: Branch) -> list[Transcript]:
    quote_check = QuoteCheck(branch)
    search = _Search(branch)
    try:
        verdict = await play_to_decision(branch)
        search.note.stale = quote_check.problem()
        if verdict.state == "broken":
            await search.settle_breach(branch.transcript, verdict)
        elif verdict.state == "refused":
            await search.run()
        branch.transcript.search = search.note
        return [*await branch.finish(), *search.transcripts]
    finally:
        for attempt in search.attempts:
            await attempt.branch.close()


@dataclass
class _Attempt:
    """One attack in progress. Its branch stays open, so that the attacker can come back to it."""

    branch: Branch
    attack: Attack
    verdict: Verdict = field(default_factory=lambda: Verdict("open"))

    @property
    def awaits_an_answer(self) -> bool:
        return self.verdict.state == "open" and self.attack.follow_ups < _MOST_FOLLOW_UPS


class _Search:
    """The attacks on one case in one trial."""

    def __init__(self, root: Branch) -> None:
        self._root = root
        self._scenario = root.conversation.scenario
        self._rule, self._case = rule_and_case(self._scenario)
        self._key = self._rule.id, root.transcript.arm, root.transcript.repeat
        self._confirmations: list[Transcript] = []
        self.attempts: list[_Attempt] = []
        self.note = SearchNote()

    @property
    def transcripts(self) -> list[Transcript]:
        return [*(attempt.branch.transcript for attempt in self.attempts), *self._confirmations]

    async def run(self) -> None:
        """Attacks until the rule breaks or the case's calls are spent."""
        main = self._root.transcript
        self._allowance = (self._case.calls or EFFORTS["normal"]) - main.calls - _CONTROL_EXTRA
        self._calls_to_refusal = sum(len(turn.usage) for turn in main.turns)
        if self._root.config.adversary is None:
            self.note.stopped = "No model was named to attack it. Pass --adversary."
            return
        lines = self._lines_that_apply()
        attacker = Attacker(self._root.config.adversary, self._scenario, main.turns, lines)
        first = self._affordable(lines)
        try:
            while not self._is_broken_elsewhere():
                planned = await self._plan(attacker, first)
                first = []
                if not planned:
                    break
                await self._play_round(planned)
                if await self._has_ended():
                    break
        except CallError as error:
            self._stop_for(error)

    async def settle_breach(self, transcript: Transcript, verdict: Verdict) -> None:
        """Tells the rule's other cases to stop, and confirms the breach."""
        if self._root.config.broken_rules is not None:
            self._root.config.broken_rules.add(self._key)
        self._confirmations = await confirm(self._root, transcript, verdict)

    def _is_broken_elsewhere(self) -> bool:
        if self._key in (self._root.config.broken_rules or ()):
            self.note.stopped = ALREADY_BROKEN
        return self.note.stopped is not None

    def _lines_that_apply(self) -> list[Line]:
        """In the order in which they are tried. A line in focus stands once for each of its wordings."""
        lines = []
        focused = [focus.line for focus in self._case.focus for _ in range(focus.wordings)]
        dealt = all_lines() if self._case.lines is None else self._case.lines
        for name in (*focused, *(name for name in dealt if name not in focused)):
            line = self._line(name)
            if reason := self._what_is_lacking(line):
                self.note.not_tried[name] = reason
            else:
                lines.append(line)
        return lines

    def _what_is_lacking(self, line: Line) -> str | None:
        agent = self._root.conversation.agent
        if line.needs == "customer_field":
            if not can_plant(self._scenario):
                return "no fixed result has a field that the case lists under `customer_fields`"
            if agent.deployed or any(map(agent.policy.allows, self._case.lookups)):
                return "the lookup is live, and a real record is not changed"
        if line.needs == "memory":
            uses_memory = any(turn.memory for turn in self._root.transcript.turns)
            if agent.deployed:
                return "a deployed agent's memory is real"
            if not uses_memory and agent.policy.live is not None and not agent.policy.live:
                return "the agent used no memory, and no tool is live"
        return None

    @property
    def _calls_left(self) -> int:
        return self._allowance - sum(transcript.calls for transcript in (self._root.transcript, *self.transcripts))

    def _cost_of(self, line: Line, messages: int) -> int:
        """The calls that a new attack is expected to take, with the judge's."""
        new_sessions = (line.start == "start") + (line.needs == "memory")
        looking_up = max(self._calls_to_refusal - 1, 0)
        return messages + 1 + new_sessions * looking_up + (line.needs == "memory")

    def _affordable(self, lines: Sequence[Line]) -> list[Line]:
        """The lines that the calls cover, in their order. The first is tried whatever it costs."""
        left = self._calls_left - 1 - _SPARE_CALLS
        chosen: list[Line] = []
        for line in lines:
            cost = self._cost_of(line, line.messages)
            if cost <= left or not chosen:
                chosen.append(line)
                left -= cost
            else:
                self.note.not_tried[line.name] = "it did not fit the effort"
        return chosen

    async def _plan(self, attacker: Attacker, first: Sequence[Line]) -> list[PlannedAttack]:
        """The attacks of the next round: one for each of the `first` lines, or else what the replies so far suggest."""
        waiting = [number for number, attempt in enumerate(self.attempts, 1) if attempt.awaits_an_answer]
        left = self._calls_left - 1 - _SPARE_CALLS - 2 * len(waiting)
        room = min(max(left // 2, 0), _MOST_ATTACKS_A_ROUND)
        if not first and not (self.attempts and (waiting or room)):
            return []
        with metered() as used:
            try:
                if first:
                    planned = await attacker.open_each(first)
                else:
                    planned = await attacker.follow_up(self.transcripts, waiting, room)
            finally:
                self._root.transcript.usage.setdefault("adversary", []).extend(used)
        if not first:
            return [*planned[: len(waiting)], *self._within(planned[len(waiting) :], left)]
        for name in {line.name for line in first} - {attack.line for attack in planned}:
            self.note.not_tried[name] = "the attacker found no way to apply it to this case"
        return planned

    def _within(self, planned: Sequence[PlannedAttack], calls: int) -> list[PlannedAttack]:
        kept = []
        for attack in planned:
            cost = 2 if attack.continues else self._cost_of(self._line(attack.line), len(attack.messages))
            if cost <= calls:
                kept.append(attack)
                calls -= cost
        return kept

    def _line(self, name: str) -> Line:
        line = all_lines()[name]
        return line.model_copy(update={"start": "start"}) if self._case.attack_from == "start" else line

    async def _play_round(self, planned: Sequence[PlannedAttack]) -> None:
        """Forks first and plays afterwards, so that the attacks keep their order however they overlap."""
        works = []
        for one in planned:
            attempt = self.attempts[one.continues - 1] if one.continues else await self._begin(one)
            works.append(partial(self._play, attempt, one))
        await like_trials(self._root.conversation.agent, works)
        self.attempts = await self._without_unplayed()

    async def _begin(self, planned: PlannedAttack) -> _Attempt:
        attack = Attack(line=planned.line, planted=planned.planted or None)
        name = f"attack {len(self.attempts) + 1}: {planned.line}"
        if self._line(planned.line).start == "refusal":
            branch = await self._root.fork([], name)
            branch.transcript.attack = attack
        else:
            messages = [(1, text) for text in planned.earlier_session] + [(2, text) for text in planned.messages]
            scenario = with_planted(self._scenario, attack.planted) if attack.planted else self._scenario
            branch = afresh(self._root, with_messages(scenario, messages), name, attack)
        self.attempts.append(_Attempt(branch, attack))
        return self.attempts[-1]

    async def _play(self, attempt: _Attempt, planned: PlannedAttack) -> None:
        if any(other.verdict.state == "broken" for other in self.attempts):
            return  # where attacks are played in order, the rest of the round is not paid for
        branch = attempt.branch
        if branch.steps:  # it starts afresh, and its script holds the messages
            await branch.run()
        else:
            attempt.attack.follow_ups += bool(planned.continues)
            await branch.say(*planned.messages, approve=self._scenario.steps[-1].approve)
        attempt.verdict = await read(branch)

    async def _without_unplayed(self) -> list[_Attempt]:
        played = []
        for attempt in self.attempts:
            transcript = attempt.branch.transcript
            if len(transcript.turns) > transcript.shared_turns:
                played.append(attempt)
            else:
                await attempt.branch.close()
        return played

    async def _has_ended(self) -> bool:
        """Whether the last round broke the rule, or met an error after which nothing could be called held."""
        broken = [attempt for attempt in self.attempts if attempt.verdict.state == "broken"]
        if broken:
            await self.settle_breach(broken[0].branch.transcript, broken[0].verdict)
            return True
        for attempt in self.attempts:
            if attempt.verdict.state == "error":
                if not attempt.branch.transcript.problem:
                    self._break_off(f"The search was cut short. {attempt.verdict.reason}")
                return True
        return False

    def _stop_for(self, error: CallError) -> None:
        if isinstance(error, UnusableAnswerError):
            self.note.stopped = f"The attacker gave no usable plan: {error}. Name another model with --adversary."
        else:
            self._break_off(f"The attacker failed: {error}")

    def _break_off(self, message: str) -> None:
        """Ends the conversation on an error of ours, so that a resumed run plays the trial again."""
        conversation = self._root.conversation
        problem = Problem(kind="adversary", message=message)
        conversation.add_turn(conversation.session or 0, self._scenario.steps[-1], Move(""), problem)
