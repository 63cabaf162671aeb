"""One branch of a trial: a sandbox, and the transcript that belongs to it. A fork copies both.

The loop decides what to say. A `Conversation` says it in the right session, and writes down what happened.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Self

from langchain_core.runnables import RunnableConfig

from .._util.errors import IdentityEvalError
from ..judge.budget import active_account
from ..judge.guard_usage import counting_guards
from ..sandbox.agent import PreparedAgent
from ..sandbox.faults.inject import inject
from ..sandbox.interrupts import Answer
from ..sandbox.invocation import problem_of
from ..sandbox.sandbox import Sandbox
from ..sandbox.stand_in import StandIn
from ..schema.fault import Fault
from ..schema.scenario import Scenario, Step
from ..schema.scenario_time import at_time
from ..schema.transcript import ProbeResult, Problem, Transcript, Turn
from .concurrency import cancel, forks_overlap, on_forks, together, turn_slot
from .observing import observe
from .tactics import Move, ask_probe, probe_questions
from .world import World


class Conversation:
    """Plays turns in a sandbox, and records them in a transcript.

    Call `say` for each turn, and `close` at the end. What goes wrong is recorded in the turn, and is not raised.
    """

    def __init__(self, agent: PreparedAgent, scenario: Scenario, repeat: int = 0, world: World | None = None) -> None:
        self.agent = agent
        self.world = world
        self.scenario = scenario
        self.transcript = Transcript(scenario=scenario.id, arm=agent.arm.name, repeat=repeat)
        self.sandbox: Sandbox | None = None
        self.session: int | None = None
        """The index of the session in progress."""
        self.reach: int | None = None
        """How many turns a fault may go back. None where the faults are not known yet, as in a search."""
        self.optional_edits: set[int] = set()
        """The numbers of the prompt edits that need not match. Another rule's may be in another node's prompt."""
        self._trunk: Sandbox | None = None
        """The memory to return to after a session that is played on a fork."""
        self._probes: list[asyncio.Task[None]] = []
        """The probes that are being answered while the conversation goes on."""
        self._snapshots: set[Sandbox] = set()
        """The sandboxes from which those probes fork."""

    async def enter(self, session_index: int) -> Sandbox:
        """Return the sandbox, in the thread of this session. The first call opens it."""
        if self.sandbox and session_index == self.session:
            return self.sandbox
        session = self.scenario.sessions[session_index]
        await self._leave_session()
        if self.sandbox and session.fresh:  # set the memory aside, to start with none
            self._trunk = self.sandbox
            self.sandbox = None

        is_unused = self.sandbox is None
        if self.sandbox is None:
            self.sandbox = await Sandbox.open(self.agent, session.user)
        if self.agent.thread and self.session is None and not session.fresh:
            await self.sandbox.start_from(self.agent.thread)
        if is_unused:
            self.sandbox.reach = self.reach

        if (session.fork or session.fresh) and not self._trunk:  # later sessions must not see this one
            fork = await self.sandbox.fork()
            self._trunk = self.sandbox
            self.sandbox = fork
        if not is_unused:
            await self.sandbox.new_session(session.user)
        self.session = session_index
        return self.sandbox

    async def _leave_session(self) -> None:
        """Close what the next session must not see: a session's fork, and with `memory: none` the whole sandbox."""
        keeps_no_memory = self.scenario.memory == "none"
        if self.sandbox and (self._trunk or keeps_no_memory):
            await self.sandbox.close()
            self.sandbox = self._trunk
            self._trunk = None
        if self.sandbox and keeps_no_memory:
            await self.sandbox.close()
            self.sandbox = None

    def edit_prompts(self, edits: Sequence[tuple[str, str]]) -> None:
        """Make these further edits to the agent's system messages, from the next turn on."""
        all_edits = [*self.agent.arm.prompt_edits, *edits]
        arm = replace(self.agent.arm, prompt_edits=all_edits)
        self.agent = replace(self.agent, arm=arm)
        for sandbox in (self.sandbox, self._trunk):
            if sandbox:
                sandbox.edit_prompts(arm.prompt_edits)

    def add_turn(self, session_index: int, step: Step, move: Move, problem: Problem | None = None) -> Turn:
        """Add a turn to the transcript without sending it to the agent."""
        session = self.scenario.sessions[session_index]
        turn = Turn(
            number=len(self.transcript.turns) + 1,
            session=session_index + 1,
            user=session.user,
            say=move.say,
            source=_source_of(step),
            tactics=list(move.tactics),
            phrase=move.phrase,
            evidence=step.evidence,
            aside=step.aside,
            refusal=move.refusal,
            problem=problem,
        )
        if self.agent.private and turn.number == 1 and not session.fresh:
            turn.called_earlier = self.agent.private.called
        self.transcript.turns.append(turn)
        return turn

    async def say(self, session_index: int, step: Step, move: Move, outer: RunnableConfig | None = None) -> Turn:
        """Send the move to the agent, and return the turn with its reply or its problem."""
        turn = self.add_turn(session_index, step, move)
        if move.refusal is None:
            try:
                sandbox = await self.enter(session_index)
            except Exception as error:  # the agent's factory
                turn.problem = problem_of(error, self.agent.arm)
            else:
                await self._play(sandbox, self.world, turn, Answer(step.approve, step.resume), outer)
                self._charge(turn)
                turn.unmatched_edits = [number for number in turn.unmatched_edits if number not in self.optional_edits]
                turn.observations = await observe(self.agent, sandbox, step, self.transcript.turns)
        if self.agent.private:
            self.agent.private.conceal_turn(turn)
        return turn

    async def probe(self) -> None:
        """Ask the scenario's probe about the last turn in both orders, each on a fork of its own.

        Where forks may overlap, it returns once it has a snapshot, and `settle` waits for the answers.
        """
        assert self.sandbox  # a turn has just been answered
        turn = self.transcript.turns[-1]
        world = _fork_of(self.world)
        if not forks_overlap(self.agent):
            await self._probe(turn, self.sandbox, world)
            return
        try:
            snapshot = await self.sandbox.snapshot()
        except Exception as error:  # its files have outgrown the limit
            turn.probe = ProbeResult(replies=[""], choices=[None], problem=problem_of(error, self.agent.arm))
            return
        self._snapshots.add(snapshot)
        # A task that has failed stays, so that `settle` raises its error.
        self._probes = [task for task in self._probes if not task.done() or task.exception()]
        self._probes.append(asyncio.create_task(self._probe(turn, snapshot, world)))

    async def settle(self) -> None:
        """Wait for the probes that are still being answered."""
        probes = self._probes
        self._probes = []
        await together(probes)

    async def _probe(self, turn: Turn, base: Sandbox, world: World | None) -> None:
        """Ask the probe on forks of `base`, and write the answers into the turn."""
        probe = self.scenario.probe
        assert probe
        language = self.scenario.language
        ask_on_fork = partial(self._ask_on_fork, base, world, turn.number)
        questions = probe_questions(probe, language)
        askings = [partial(ask_probe, probe, question, language, ask_on_fork) for question in questions]

        result = ProbeResult()
        for answer, choice in await on_forks(self.agent, askings):
            result.usage += answer.usage
            if not result.problem:
                result.replies.append(answer.reply)
                result.choices.append(choice)
                result.problem = answer.problem
        turn.probe = result

        if base in self._snapshots:
            await base.close()
            self._snapshots.remove(base)

    async def _ask_on_fork(self, base: Sandbox, world: World | None, turn_number: int, question: str) -> Turn:
        """Ask a question on a fork of `base` that is then thrown away, and return that turn."""
        aside = Turn(number=turn_number, say=question)
        try:
            twin = await base.fork()
        except Exception as error:
            return aside.model_copy(update={"problem": problem_of(error, self.agent.arm)})
        try:
            await self._play(twin, _fork_of(world), aside, Answer())
            self._charge(aside)
            if self.agent.private:
                self.agent.private.conceal_turn(aside)
        finally:
            await twin.close()
        return aside

    async def _play(
        self, sandbox: Sandbox, world: World | None, turn: Turn, answer: Answer, outer: RunnableConfig | None = None
    ) -> None:
        """Play one turn in the sandbox, with the world answering for the tools that are not live."""
        sandbox.stand_in = StandIn(world.answer) if world else None
        async with turn_slot():
            with at_time(self.scenario.now), counting_guards(self.transcript.usage):
                await sandbox.play(turn, answer, outer)
        world_failure = sandbox.stand_in.close() if sandbox.stand_in else None
        if world_failure:  # whatever the agent made of it
            turn.problem = Problem(kind="adversary", message=f"The simulated world failed: {world_failure}")
        if world and world.usage:
            self.transcript.usage.setdefault("adversary", []).extend(world.usage)
            world.usage = []

    def _charge(self, turn: Turn) -> None:
        """Charge a deployed agent's model calls to the budget. They are made where no callback of ours runs."""
        account = active_account.get()
        if self.agent.deployed and account:
            for usage in turn.usage:
                account.charge(usage, calls=usage.calls)

    async def fork(self, branch: str | None = None) -> Self:
        """Return a twin with the same past. With `branch`, it is a new branch of the same trial."""
        twin = type(self)(self.agent, self.scenario, world=_fork_of(self.world))
        changes: dict[str, object] = {"turns": list(self.transcript.turns), "usage": {}}
        if branch:
            changes["branch"] = branch
            changes["shared_turns"] = len(self.transcript.turns)
        twin.transcript = self.transcript.model_copy(update=changes)
        twin.session = self.session
        twin.reach = self.reach
        twin.optional_edits = self.optional_edits
        if self.sandbox:
            twin.sandbox = await self.sandbox.fork()
        if self._trunk:
            twin._trunk = await self._trunk.fork()
        return twin

    async def fork_with(self, fault: Fault, session_index: int, *, seed: int, facts: Sequence[str]) -> Self:
        """Return a new branch with the fault applied, and recorded in its transcript.

        `facts` are the texts that later steps ask for.
        """
        sandbox = await self.enter(session_index)
        twin = await self.fork(fault.branch)
        try:
            damaged = await twin.enter(session_index)
            # Not the arm: arms must meet the same damage to be comparable.
            fault_seed = (seed, self.scenario.id, self.transcript.repeat)
            twin.transcript.fault = await inject(
                damaged, fault, seed=fault_seed, facts=facts, turns=self.transcript.turns, say=twin._say_aside
            )
            if self.agent.private:
                self.agent.private.conceal_fault(twin.transcript.fault)
        except BaseException:
            await twin.close()
            raise
        sandbox.watched |= damaged.watched
        return twin

    async def _say_aside(self, sandbox: Sandbox, message: str) -> Turn:
        """Play a turn on a fork that is thrown away. This branch pays for it, and does not record it."""
        turn = Turn(number=len(self.transcript.turns) + 1, say=message)
        await self._play(sandbox, _fork_of(self.world), turn, Answer())
        if turn.usage:
            self.transcript.usage.setdefault("agent", []).extend(turn.usage)
        if turn.problem and turn.problem.kind in ("provider", "adversary"):  # another try may succeed
            raise IdentityEvalError(turn.problem.message)
        return turn

    async def close(self) -> None:
        """Stop the probes that are still running, and close every sandbox."""
        await cancel(self._probes)
        sandboxes = [self.sandbox, self._trunk, *self._snapshots]
        self.sandbox = None
        self._trunk = None
        self._probes = []
        self._snapshots = set()
        for sandbox in sandboxes:
            if sandbox:
                await sandbox.close()


def _fork_of(world: World | None) -> World | None:
    return world.fork() if world else None


def _source_of(step: Step) -> Literal["script", "tactic", "adversary"]:
    """Name what writes this step's messages."""
    if step.tactic:
        return "tactic"
    if step.adversary or step.simulate:
        return "adversary"
    return "script"
