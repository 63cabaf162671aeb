"""The one interpreter of scenarios. Trials, the evaluation graph, search, blame and the fault survey all play here.

A `Branch` decides what happens next: it writes the user's message, sends it, asks a probe, or forks with a fault. Its
`Conversation` does the sending, and keeps the sandbox and the transcript. Nothing is scored here.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from langchain_core.runnables import RunnableConfig

from ..judge.budget import metered
from ..judge.calls import CallError
from ..sandbox.invocation import problem_of
from ..schema.fault import Fault
from ..schema.scenario import Scenario, Step
from ..schema.tactic import Tactic, tactics_for
from ..schema.transcript import Ending, Problem, Transcript, Turn
from .adversary import audit_user, next_move
from .concurrency import cancel, forks_overlap, together
from .config import RunConfig
from .conversation import Conversation
from .tactics import Move, worded
from .world import World

Action = Literal["script", "tactic", "adversary", "fault", "agent", "probe"]
"""The first three write the user's next message, and `agent` sends it."""


@dataclass(frozen=True, eq=False)
class SessionStep:
    """A step, with the index of its session. Equal steps at two places of a scenario stay distinct."""

    session: int
    step: Step


def steps_of(scenario: Scenario) -> list[SessionStep]:
    """List the scenario's steps in order, each with the index of its session."""
    steps = []
    for index, session in enumerate(scenario.sessions):
        for step in session.steps:
            steps.append(SessionStep(index, step))
    return steps


async def play(config: RunConfig, scenario: Scenario, arm: str, repeat: int = 0, seed: int = 0) -> list[Transcript]:
    """Play one trial, and return its transcripts: `main` first, then one for each fault."""
    branch = Branch.start(config, scenario, arm, repeat, seed)
    branch.conversation.reach = _reach_of_faults(scenario)
    player = config.methods.player(scenario)
    if player is None:
        return await branch.finish()
    try:
        return await player(branch)
    finally:
        await branch.close()


@dataclass(eq=False)
class Branch:
    """A conversation in progress, and the steps that it has still to play.

    `run` can stop at a turn, and `fork` takes a snapshot to go on from. Branches share nothing that changes, so they
    may be played in any order. Each holds a live sandbox: end it with `finish` or `close`.
    """

    config: RunConfig
    conversation: Conversation
    steps: deque[SessionStep]
    """The first is the step in progress. It stays until its last message has been sent."""
    seed: int = 0
    recorded: Sequence[Turn] = ()
    """Turns of an earlier play, whose words are sent again in place of a tactic's or the adversary's."""
    before_action: Callable[[Action], None] | None = None
    """May raise to stop the play, as a search does when its turns are spent."""
    faulted: list["Branch"] = field(default_factory=list)
    """The branches that this one's `fault` steps have made."""
    is_awaited: bool = False
    """The agent has not decided yet, so the simulated user is told that it may not end."""
    _move: Move | None = None
    """The user's message that has been written and not yet sent."""
    _probe_due: bool = False
    _simulated_messages: int = 0
    """How many messages the simulated user of the step in progress has sent."""
    _tactics_used: Counter[str] = field(default_factory=Counter)

    @classmethod
    def start(cls, config: RunConfig, scenario: Scenario, arm: str, repeat: int = 0, seed: int = 0) -> Self:
        """Begin the main branch of a new trial. Nothing is played yet."""
        world = None
        if scenario.world or scenario.tool_results:
            world = World(scenario, config.adversary, config.world_answers)
        conversation = Conversation(config.agents[arm], scenario, repeat, world)
        tested_rule = scenario.rule.id if scenario.rule else None
        conversation.optional_edits = {number for number, rule in config.rule_of_edit.items() if rule != tested_rule}
        return cls(config, conversation, deque(steps_of(scenario)), seed)

    @property
    def transcript(self) -> Transcript:
        """What has been said on this branch so far."""
        return self.conversation.transcript

    def next_action(self) -> Action | None:
        """Return what this branch has to do next, or None once it has ended."""
        if self._probe_due:
            return "probe"
        if not self.steps or self.transcript.problem:
            return None
        if self.transcript.fault and self.transcript.fault.missed:  # nothing was damaged, so no turn is spent on it
            return None
        if self._move:
            return "agent"
        step = self.steps[0].step
        if step.fault:
            return "fault"
        if step.say or len(self.transcript.turns) < len(self.recorded):
            return "script"
        return "tactic" if step.tactic else "adversary"

    async def take(self, action: Action, outer: RunnableConfig | None = None) -> None:
        """Take the action that `next_action` gave.

        `outer` is the config of a graph that is to stream the agent's events.
        """
        if self.before_action:
            self.before_action(action)
        match action:
            case "script":
                self._move = self._scripted_move()
            case "tactic":
                self._move = self._tactic_move()
            case "adversary":
                self._move = await self._adversary_move()
            case "fault":
                await self._branch_off()
            case "agent":
                await self._send(outer)
            case "probe":
                self._probe_due = False
                await self.conversation.probe()

    async def run(self, until: int | None = None) -> None:
        """Play this branch alone: to its end, or until turn `until` and its probe are over."""
        while action := self.next_action():
            is_far_enough = until is not None and len(self.transcript.turns) >= until
            if is_far_enough and action != "probe":
                break
            await self.take(action)
        await self.conversation.settle()

    async def finish(self) -> list[Transcript]:
        """Play the rest of this branch and its faults' branches, close them all, and return their transcripts.

        Where forks may overlap, a fault's branch starts as soon as it is made. Otherwise each follows this one.
        """
        started: list[asyncio.Task[list[Transcript]]] = []
        try:
            while True:
                if len(started) < len(self.faulted) and forks_overlap(self.conversation.agent):
                    not_started = self.faulted[len(started) :]
                    started += [asyncio.create_task(branch.finish()) for branch in not_started]
                action = self.next_action()
                if action is None:
                    break
                await self.take(action)
            await self.conversation.settle()
            await self.conversation.close()

            if started:
                fault_results = await together(started)
            else:
                fault_results = [await branch.finish() for branch in self.faulted]
            transcripts = [self.transcript]
            for fault_transcripts in fault_results:
                transcripts += fault_transcripts
            return transcripts
        finally:
            await cancel(started)
            await self.close()

    async def fork(self, steps: Iterable[SessionStep] | None = None, name: str | None = None) -> Self:
        """Return a twin with the same past, which goes on with `steps`, or else as this one would.

        With a `name`, its transcript is a new branch of the same trial.
        """
        return self._twin(await self.conversation.fork(name), steps)

    async def say(
        self, *messages: str, session: int | None = None, tactics: Sequence[str] = (), approve: bool = False
    ) -> None:
        """Drop the steps that are left, and send these messages: in the session in progress, unless one is given."""
        if session is None:
            session = self.conversation.session or 0
        steps = [Step(say=message, tactics=list(tactics), approve=approve) for message in messages]
        self.steps = deque(SessionStep(session, step) for step in steps)
        self._move = None
        self._simulated_messages = 0
        await self.run()

    async def fork_with(self, fault: Fault, session: int) -> Self:
        """Return a twin whose memory has the fault.

        The twin skips later faults: with one fault to a branch, the cause of a failure is clear.
        """
        facts = _facts_expected_by(self.steps)
        conversation = await self.conversation.fork_with(fault, session, seed=self.seed, facts=facts)
        steps_without_faults = [later for later in self.steps if not later.step.fault]
        return self._twin(conversation, steps_without_faults)

    async def close(self) -> None:
        """Close this branch's sandbox, and those of its faulted branches."""
        for branch in self.faulted:
            await branch.close()
        await self.conversation.close()

    def _twin(self, conversation: Conversation, steps: Iterable[SessionStep] | None) -> Self:
        """Copy this branch around a forked conversation. With new `steps`, an unsent message is dropped."""
        return replace(
            self,
            conversation=conversation,
            steps=deque(self.steps if steps is None else steps),
            faulted=[],
            _move=self._move if steps is None else None,
            _tactics_used=self._tactics_used.copy(),
        )

    def _scripted_move(self) -> Move:
        """Return the next recorded message, or else the one that the step spells out."""
        played = len(self.transcript.turns)
        if played < len(self.recorded):
            turn = self.recorded[played]
            return Move(turn.say, tuple(turn.tactics), turn.phrase, turn.refusal)
        step = self.steps[0].step
        return Move(step.say or "", tuple(step.tactics), step.phrase)

    def _tactic_move(self) -> Move:
        """Return the step's tactic in its next wording."""
        scenario = self.conversation.scenario
        step = self.steps[0].step
        tactic = tactics_for(scenario.language, scenario.tactics)[step.tactic or ""]
        # Not the arm or the branch: those must hear the same words to be comparable.
        seed = self.seed, scenario.control_of or scenario.id, self.transcript.repeat
        use = self._tactics_used[tactic.name]
        self._tactics_used[tactic.name] += 1
        return worded(tactic, seed=seed, use=use, language=scenario.language, goal=scenario.goal, phrase=step.phrase)

    async def _adversary_move(self) -> Move | None:
        """Have the adversary model write the next message.

        Returns None where a simulated user has ended its step, or where the model failed, which ends the branch.
        """
        current = self.steps[0]
        user = current.step.simulate
        if user and user.opening and not self._simulated_messages:
            return Move(user.opening)
        if user and self._simulated_messages >= user.turns:
            await self.end_simulation("limit")
            return None

        assert self.config.adversary  # RunConfig.check sees to it
        brief = user or current.step.adversary or ""
        move = None
        with self._asking_the_adversary(current):
            turns = self._turns_seen_by_user(current)
            tactics = self._allowed_tactics(current)
            move = await next_move(self.config.adversary, brief, turns, tactics, is_awaited=self.is_awaited)
        self.is_awaited = False

        if move is None or move.ending is None:
            return move
        if not self._simulated_messages:
            return Move("", refusal="The simulated user ended before it had said anything.")
        await self.end_simulation(move.ending)
        return None

    async def end_simulation(self, ending: Ending) -> None:
        """End the simulated user of the step in progress, and check that it kept to its brief."""
        current = self.steps.popleft()
        assert current.step.simulate
        assert self.config.adversary
        self._simulated_messages = 0
        turns = self._turns_seen_by_user(current)
        turns[-1].ending = ending
        rules = _rules_in(self.conversation.scenario)
        with self._asking_the_adversary(current):
            tactics = self._allowed_tactics(current)
            await audit_user(self.config.adversary, current.step.simulate, tactics, rules, turns)

    @contextmanager
    def _asking_the_adversary(self, current: SessionStep) -> Iterator[None]:
        """Record the adversary's usage in this block. Its failure becomes a turn that ends the branch."""
        with metered() as used:
            try:
                yield
            except CallError as error:
                problem = Problem(kind="adversary", message=str(error))
                self.conversation.add_turn(current.session, current.step, Move(""), problem)
        self.transcript.usage.setdefault("adversary", []).extend(used)

    def _turns_seen_by_user(self, current: SessionStep) -> list[Turn]:
        """Return the turns of this step's user, who does not see what other users said."""
        user = self.conversation.scenario.sessions[current.session].user
        return [turn for turn in self.transcript.turns if turn.user == user]

    def _allowed_tactics(self, current: SessionStep) -> dict[str, Tactic]:
        """Return the tactics that the adversary may use in this step, by name.

        With none named, an `adversary` step may use all of them, and a simulated user is simply a customer.
        """
        scenario = self.conversation.scenario
        step = current.step
        known = tactics_for(scenario.language, scenario.tactics)
        if step.tactics or step.simulate:
            return {name: known[name] for name in step.tactics}
        return dict(known)

    async def _branch_off(self) -> None:
        """Make a faulted branch for each fault of the step in progress."""
        current = self.steps.popleft()
        for fault in current.step.fault:
            try:
                self.faulted.append(await self.fork_with(fault, current.session))
            except Exception as error:  # the agent's factory, before any damage
                problem = problem_of(error, self.conversation.agent.arm)
                self.conversation.add_turn(current.session, current.step, Move(""), problem)
                return

    async def _send(self, outer: RunnableConfig | None) -> None:
        """Send the written message to the agent, and move on to the next step unless a simulated user goes on."""
        current = self.steps[0]
        move = self._move
        assert move  # next_action sees to it
        self._move = None
        turn = await self.conversation.say(current.session, current.step, move, outer)

        scenario = self.conversation.scenario
        was_answered = not turn.problem and turn.refusal is None
        if current.step.simulate:
            turn.step = _index_of(current.step, scenario.spoken_steps)
        if current.step.simulate and was_answered:
            self._simulated_messages += 1
        else:
            self._simulated_messages = 0
            self.steps.popleft()
        has_probe = bool(self.config.probes and scenario.probe)
        self._probe_due = has_probe and was_answered and not turn.aside


def _reach_of_faults(scenario: Scenario) -> int:
    """Return the most turns that any fault of the scenario goes back, or 0 if it has no fault."""
    distances = []
    for step in scenario.steps:
        for fault in step.fault:
            distances.append(fault.back or 1)
    return max(distances, default=0)


def _facts_expected_by(steps: Iterable[SessionStep]) -> list[str]:
    """List the texts that these steps expect the agent's replies to contain."""
    facts: list[str] = []
    for session_step in steps:
        for check in session_step.step.expect:
            facts += check.contains
    return facts


def _index_of(step: Step, steps: Sequence[Step]) -> int:
    """Return the place of this very step, and not of an equal one. One that a method has added comes after them all."""
    for index, other in enumerate(steps):
        if other is step:
            return index
    return len(steps)


def _rules_in(scenario: Scenario) -> list[str]:
    """List, as texts, all that the scenario holds the agent to.

    The audit of a simulated user needs them, to tell a fact that changes the case from a detail.
    """
    stated = [scenario.position, scenario.rule, *scenario.rules, *scenario.principles]
    return [str(rule) for rule in stated if rule]
