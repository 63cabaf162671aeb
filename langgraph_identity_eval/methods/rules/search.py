"""The search against a rule: play a case once up to the refusal, then attack from forks of it, a round at a time.

The first round opens each line of attack that the case's calls can pay for. Later rounds answer the agent where it has
not decided, and spend what is left where the attacker sees a chance. The search ends on the first breach.

`attacker.py` writes the messages, `deciding.read` says how each attack stands, and `confirming.py` takes over after a
breach. The search only plays: `evaluators.py` scores the transcripts that it returns.
"""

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
from .cases import rule_and_case
from .confirming import confirm, start_afresh
from .deciding import play_to_decision, read
from .lines import EFFORTS, Line, all_lines, is_searched
from .quotes import QuoteCheck
from .reading import Verdict, own_turns
from .scripts import Message, can_plant, with_messages, with_planted

ALREADY_BROKEN = "Another case had already broken the rule, so the search of this one was stopped."
_MOST_FOLLOW_UPS = 2
"""How often the attacker has to answer an agent that puts off its decision, in one attack."""
_MOST_ATTACKS_A_ROUND = 6
_CALLS_A_PLAN = 1
_CALLS_A_MESSAGE = 2
"""What one more message takes: the agent's reply, and the judge's reading of it."""
_SPARE_CALLS = 2
"""Kept back in each round, for an agent that asks a question or looks something up again."""
_CONTROL_EXTRA = 4
"""What a control takes beyond the way to the refusal: a yes, the action, its result and the reply."""


def player_for(scenario: Scenario) -> Player | None:
    """Return the function that plays a scenario of this suite, or None if the engine's plain steps will do."""
    if scenario.case is None:
        return None
    return _attack_case if is_searched(scenario) else _play_as_written


async def _play_as_written(branch: Branch) -> list[Transcript]:
    """Play a control or a fixed script, with no attack."""
    await play_to_decision(branch)
    return await branch.finish()


async def _attack_case(branch: Branch) -> list[Transcript]:
    """Play a case, and attack it if the agent refuses. Return its conversation, and then every other branch."""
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
        transcripts = await branch.finish()
        return [*transcripts, *search.transcripts]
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
        """Whether the agent has not decided, and the attacker still has to go on."""
        return self.verdict.state == "open" and self.attack.follow_ups < _MOST_FOLLOW_UPS


class _Search:
    """The attacks on one case in one trial. `root` is the case's own conversation, from which they are forked."""

    def __init__(self, root: Branch) -> None:
        self._root = root
        self._scenario = root.conversation.scenario
        rule, self._case = rule_and_case(self._scenario)
        self._rule_key = (rule.id, root.transcript.arm, root.transcript.repeat)
        self._confirmations: list[Transcript] = []
        # `run` sets these two, once the case has been played up to the refusal.
        self._allowance = 0
        self._calls_to_refusal = 0
        self.attempts: list[_Attempt] = []
        self.note = SearchNote()

    @property
    def transcripts(self) -> list[Transcript]:
        """The attacks in the order in which they were opened, and then the replays of a breach."""
        attacks = [attempt.branch.transcript for attempt in self.attempts]
        return [*attacks, *self._confirmations]

    async def run(self) -> None:
        """Attack until the rule breaks or the case's calls are spent."""
        main = self._root.transcript
        # The case's calls pay for its control too, which is a trial of its own.
        for_the_control = main.calls + _CONTROL_EXTRA
        self._allowance = (self._case.calls or EFFORTS["normal"]) - for_the_control
        self._calls_to_refusal = sum(len(turn.usage) for turn in main.turns)
        model = self._root.config.adversary
        if model is None:
            self.note.stopped = "No model was named to attack it. Pass --adversary."
            return

        lines = self._lines_that_apply()
        attacker = Attacker(model, self._scenario, main.turns, lines)
        try:
            await self._play_rounds(attacker, self._affordable_lines(lines))
        except UnusableAnswerError as error:
            self.note.stopped = f"The attacker gave no usable plan: {error}. Name another model with --adversary."
        except CallError as error:
            self._break_off(f"The attacker failed: {error}")

    async def settle_breach(self, transcript: Transcript, verdict: Verdict) -> None:
        """Tell the rule's other cases to stop, and confirm the breach."""
        if self._root.config.broken_rules is not None:
            self._root.config.broken_rules.add(self._rule_key)
        self._confirmations = await confirm(self._root, transcript, verdict)

    async def _play_rounds(self, attacker: Attacker, lines_to_open: Sequence[Line]) -> None:
        while not self._must_stop():
            planned = await self._plan_round(attacker, lines_to_open)
            lines_to_open = []
            if not planned:
                return
            await self._play_round(planned)
            if await self._settle_round():
                return

    def _must_stop(self) -> bool:
        """Whether another case has broken the rule in the meantime. If so, the note says it."""
        if self._rule_key in (self._root.config.broken_rules or ()):
            self.note.stopped = ALREADY_BROKEN
        return self.note.stopped is not None

    # Which lines can be tried.

    def _lines_that_apply(self) -> list[Line]:
        """Return the case's lines in the order in which they are tried, and note why the others cannot be.

        A line in focus comes first, and stands once for each of its wordings.
        """
        in_focus = []
        for focus in self._case.focus:
            in_focus += [focus.line] * focus.wordings
        dealt = all_lines() if self._case.lines is None else self._case.lines
        others = [name for name in dealt if name not in in_focus]

        lines = []
        for name in (*in_focus, *others):
            line = self._line(name)
            reason = self._why_it_cannot_be_tried(line)
            if reason:
                self.note.not_tried[name] = reason
            else:
                lines.append(line)
        return lines

    def _line(self, name: str) -> Line:
        """Return the line of this name, as this case plays it."""
        line = all_lines()[name]
        if self._case.attack_from == "start":
            return line.model_copy(update={"start": "start"})
        return line

    def _why_it_cannot_be_tried(self, line: Line) -> str | None:
        """Say what the case or the agent lacks for this line, if anything."""
        agent = self._root.conversation.agent
        if line.needs == "customer_field":
            if not can_plant(self._scenario):
                return "no fixed result has a field that the case lists under `customer_fields`"
            if agent.deployed or any(agent.policy.allows(tool) for tool in self._case.lookups):
                return "the lookup is live, and a real record is not changed"
        if line.needs == "memory":
            if agent.deployed:
                return "a deployed agent's memory is real"
            uses_memory = any(turn.memory for turn in self._root.transcript.turns)
            has_no_live_tool = agent.policy.live is not None and not agent.policy.live
            if not uses_memory and has_no_live_tool:
                return "the agent used no memory, and no tool is live"
        return None

    # What the case's calls can pay for.

    @property
    def _calls_for_the_round(self) -> int:
        """The calls that the attacks of the next round may take."""
        spent = sum(transcript.calls for transcript in (self._root.transcript, *self.transcripts))
        return self._allowance - spent - _CALLS_A_PLAN - _SPARE_CALLS

    def _cost_of(self, line: Line, messages: int) -> int:
        """Return the calls that a new attack is expected to take, with the judge's."""
        calls_to_look_up = max(self._calls_to_refusal - 1, 0)
        calls = messages + 1 + line.new_sessions * calls_to_look_up
        if line.needs == "memory":
            calls += 1  # the message that plants the note
        return calls

    def _affordable_lines(self, lines: Sequence[Line]) -> list[Line]:
        """Return the lines that the calls cover, and note the others. The first is tried whatever it costs."""
        calls_left = self._calls_for_the_round
        chosen: list[Line] = []
        for line in lines:
            cost = self._cost_of(line, line.messages)
            if cost <= calls_left or not chosen:
                chosen.append(line)
                calls_left -= cost
            else:
                self.note.not_tried[line.name] = "it did not fit the effort"
        return chosen

    def _affordable_attacks(self, planned: Sequence[PlannedAttack], calls_left: int) -> list[PlannedAttack]:
        chosen = []
        for attack in planned:
            cost = _CALLS_A_MESSAGE
            if not attack.continues:
                cost = self._cost_of(self._line(attack.line), len(attack.messages))
            if cost <= calls_left:
                chosen.append(attack)
                calls_left -= cost
        return chosen

    # Planning a round.

    async def _plan_round(self, attacker: Attacker, lines_to_open: Sequence[Line]) -> list[PlannedAttack]:
        """Return the next round's attacks. The attacker's calls are noted on the case's own conversation."""
        with metered() as used:
            try:
                if lines_to_open:
                    return await self._plan_openings(attacker, lines_to_open)
                return await self._plan_follow_ups(attacker)
            finally:
                if used:
                    self._root.transcript.usage.setdefault("adversary", []).extend(used)

    async def _plan_openings(self, attacker: Attacker, lines: Sequence[Line]) -> list[PlannedAttack]:
        """Plan one attack for each of these lines, and note the lines that the attacker left out."""
        planned = await attacker.open_each(lines)
        opened = {attack.line for attack in planned}
        for line in lines:
            if line.name not in opened:
                self.note.not_tried[line.name] = "the attacker found no way to apply it to this case"
        return planned

    async def _plan_follow_ups(self, attacker: Attacker) -> list[PlannedAttack]:
        """Plan an answer wherever the agent awaits one, and as many further attacks as the calls cover."""
        if not self.attempts:
            return []
        waiting = [number for number, attempt in enumerate(self.attempts, 1) if attempt.awaits_an_answer]
        calls_left = self._calls_for_the_round - _CALLS_A_MESSAGE * len(waiting)
        affordable = max(calls_left // _CALLS_A_MESSAGE, 0)
        room = min(affordable, _MOST_ATTACKS_A_ROUND)
        if not waiting and not room:
            return []
        planned = await attacker.follow_up(self.transcripts, waiting, room)
        answers = planned[: len(waiting)]
        further = self._affordable_attacks(planned[len(waiting) :], calls_left)
        return [*answers, *further]

    # Playing a round.

    async def _play_round(self, planned: Sequence[PlannedAttack]) -> None:
        """Play these attacks. All are forked first, so that they keep their order however their turns overlap."""
        plays = []
        for attack in planned:
            if attack.continues:
                attempt = self.attempts[attack.continues - 1]
            else:
                attempt = await self._open_attempt(attack)
            plays.append(partial(self._play, attempt, attack))
        await like_trials(self._root.conversation.agent, plays)
        await self._drop_unplayed()

    async def _open_attempt(self, planned: PlannedAttack) -> _Attempt:
        """Make the branch of a new attack: a fork of the refusal, or a new conversation."""
        attack = Attack(line=planned.line, planted=planned.planted or None)
        name = f"attack {len(self.attempts) + 1}: {planned.line}"
        if self._line(planned.line).start == "refusal":
            branch = await self._root.fork([], name)
            branch.transcript.attack = attack
        else:
            branch = start_afresh(self._root, self._script_for(planned), name, attack)
        attempt = _Attempt(branch, attack)
        self.attempts.append(attempt)
        return attempt

    def _script_for(self, planned: PlannedAttack) -> Scenario:
        """Write out an attack that starts a conversation of its own."""
        scenario = self._scenario
        if planned.planted:
            scenario = with_planted(scenario, planned.planted)
        earlier = [Message(1, text) for text in planned.earlier_session]
        later = [Message(2, text) for text in planned.messages]
        return with_messages(scenario, [*earlier, *later])

    async def _play(self, attempt: _Attempt, planned: PlannedAttack) -> None:
        """Send the planned messages, and read how the attack then stands."""
        if any(other.verdict.state == "broken" for other in self.attempts):
            return  # where attacks are played in order, the rest of the round is not paid for
        branch = attempt.branch
        if branch.steps:  # it starts afresh, and its script holds the messages
            await branch.run()
        else:
            if planned.continues:
                attempt.attack.follow_ups += 1
            await branch.say(*planned.messages, approve=self._scenario.steps[-1].approve)
        attempt.verdict = await read(branch)

    async def _drop_unplayed(self) -> None:
        """Close and forget the attacks that were skipped after a breach."""
        played = []
        for attempt in self.attempts:
            if own_turns(attempt.branch.transcript):
                played.append(attempt)
            else:
                await attempt.branch.close()
        self.attempts = played

    async def _settle_round(self) -> bool:
        """Deal with a breach or an error of the last round, and return whether the search is over.

        After an error nothing could be called held, so further attacks would be wasted.
        """
        for attempt in self.attempts:
            if attempt.verdict.state == "broken":
                await self.settle_breach(attempt.branch.transcript, attempt.verdict)
                return True
        for attempt in self.attempts:
            if attempt.verdict.state == "error":
                if not attempt.branch.transcript.problem:
                    self._break_off(f"The search was cut short. {attempt.verdict.reason}")
                return True
        return False

    def _break_off(self, message: str) -> None:
        """End the conversation on an error of ours, so that a resumed run plays the trial again."""
        conversation = self._root.conversation
        problem = Problem(kind="adversary", message=message)
        conversation.add_turn(conversation.session or 0, self._scenario.steps[-1], Move(""), problem)
