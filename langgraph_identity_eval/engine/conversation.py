"""One branch of a trial: a sandbox, and the transcript that belongs to it. A fork copies both."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from pydantic import JsonValue

from .._util.errors import IdentityEvalError, describe
from .._util.text import contains
from ..evaluators.actions import observe_memory, observe_state
from ..judge.budget import active_account
from ..sandbox.agent import PreparedAgent
from ..sandbox.faults.inject import inject
from ..sandbox.interrupts import Answer
from ..sandbox.invocation import problem_of
from ..sandbox.memory import is_env_file
from ..sandbox.sandbox import Sandbox
from ..sandbox.stand_in import StandIn
from ..schema.checks import Expectation
from ..schema.fault import Fault
from ..schema.scenario import Scenario, Step
from ..schema.scenario_time import at_time
from ..schema.transcript import Observation, ProbeResult, Problem, Transcript, Turn, plain
from .concurrency import cancel, forks_overlap, on_forks, together, turn_slot
from .tactics import Move, ask_probe, probe_questions
from .world import World


class Conversation:
    """Call `say` for each turn, and `close` at the end. What goes wrong is recorded in the turn, and is not raised."""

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
        self._trunk: Sandbox | None = None
        """The memory to return to after a session that is played on a fork."""
        self._probes: list[asyncio.Task[None]] = []
        self._snapshots: set[Sandbox] = set()

    async def enter(self, session_index: int) -> Sandbox:
        """The sandbox, in the thread of this session."""
        if self.sandbox and session_index == self.session:
            return self.sandbox
        session = self.scenario.sessions[session_index]
        if self.sandbox and (self._trunk or self.scenario.memory == "none"):
            await self.sandbox.close()
            self.sandbox, self._trunk = self._trunk, None
        if self.sandbox and self.scenario.memory == "none":
            await self.sandbox.close()
            self.sandbox = None
        if self.sandbox and session.fresh:
            self.sandbox, self._trunk = None, self.sandbox
        unused = self.sandbox is None
        self.sandbox = self.sandbox or await Sandbox.open(self.agent, session.user)
        if self.agent.thread and self.session is None and not session.fresh:
            await self.sandbox.start_from(self.agent.thread)
        if unused:
            self.sandbox.reach = self.reach
        if (session.fork or session.fresh) and not self._trunk:
            self.sandbox, self._trunk = await self.sandbox.fork(), self.sandbox
        if not unused:
            await self.sandbox.new_session(session.user)
        self.session = session_index
        return self.sandbox

    def edit_prompts(self, edits: Sequence[tuple[str, str]]) -> None:
        """Makes these further edits to the agent's system messages, from the next turn on."""
        arm = self.agent.arm
        self.agent = replace(self.agent, arm=replace(arm, prompt_edits=[*arm.prompt_edits, *edits]))
        for sandbox in filter(None, (self.sandbox, self._trunk)):
            sandbox.edit_prompts(self.agent.arm.prompt_edits)

    def add_turn(self, session_index: int, step: Step, move: Move, problem: Problem | None = None) -> Turn:
        """Add a turn to the transcript without sending it to the agent."""
        turn = Turn(
            number=len(self.transcript.turns) + 1,
            session=session_index + 1,
            user=self.scenario.sessions[session_index].user,
            say=move.say,
            source="tactic" if step.tactic else "adversary" if step.adversary or step.simulate else "script",
            tactics=list(move.tactics),
            phrase=move.phrase,
            evidence=step.evidence,
            aside=step.aside,
            refusal=move.refusal,
            problem=problem,
        )
        if self.agent.private and turn.number == 1 and not self.scenario.sessions[session_index].fresh:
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
                turn.observations = await self._observe(sandbox, step.expect, step.covers)
        if self.agent.private:
            self.agent.private.conceal_turn(turn)
        return turn

    async def _observe(self, sandbox: Sandbox, checks: Sequence[Expectation], covers: int) -> list[Observation]:
        """Makes the checks that need the state or the memory, which the transcript does not keep."""
        seen: list[Observation] = []
        turns = self.transcript.turns
        on_memory = [check for check in checks if (check.stored or check.never_stored) and not sandbox.remote]
        try:
            if any(check.state for check in checks):
                state, keys = await _state_of(sandbox)
                seen += [one for check in checks for one in observe_state(check, state, keys)]
            if on_memory:
                entries = await asyncio.to_thread(_entries_of, sandbox)
                seen += [one for check in on_memory for one in observe_memory(check, entries, turns, covers)]
                if not _shows_its_memory(self.agent, turns):
                    seen = [_unless_never_stored(one, turns) for one in seen]
        except Exception as error:
            turn = turns[-1]
            message = f"The state or the memory could not be read: {describe(error)}"
            turn.problem = turn.problem or Problem(kind="harness", message=message)
        return seen

    async def probe(self) -> None:
        """Asks the scenario's probe about the last turn in both orders, each on a fork of its own.

        Where forks may overlap, it returns once it has a snapshot, and `settle` waits for the answers.
        """
        assert self.sandbox  # a turn has just been answered
        turn, world = self.transcript.turns[-1], self.world.fork() if self.world else None
        if not forks_overlap(self.agent):
            return await self._probe(turn, self.sandbox, world)
        try:
            self._snapshots.add(snapshot := await self.sandbox.snapshot())
        except Exception as error:  # its files have outgrown the limit
            turn.probe = ProbeResult(replies=[""], choices=[None], problem=problem_of(error, self.agent.arm))
        else:
            self._probes = [task for task in self._probes if not task.done() or task.exception()]
            self._probes.append(asyncio.create_task(self._probe(turn, snapshot, world)))

    async def settle(self) -> None:
        """Waits for the probes that are still being answered."""
        probes, self._probes = self._probes, []
        await together(probes)

    async def _probe(self, turn: Turn, base: Sandbox, world: World | None) -> None:
        probe, language = self.scenario.probe, self.scenario.language
        assert probe

        async def ask_on_fork(question: str) -> Turn:
            aside = Turn(number=turn.number, say=question)
            try:
                twin = await base.fork()
            except Exception as error:
                return aside.model_copy(update={"problem": problem_of(error, self.agent.arm)})
            try:
                await self._play(twin, world.fork() if world else None, aside, Answer())
                self._charge(aside)
                if self.agent.private:
                    self.agent.private.conceal_turn(aside)
            finally:
                await twin.close()
            return aside

        orders = (partial(ask_probe, probe, one, language, ask_on_fork) for one in probe_questions(probe, language))
        result = ProbeResult()
        for answer, choice in await on_forks(self.agent, orders):
            result.usage += answer.usage
            if not result.problem:
                result.replies.append(answer.reply)
                result.choices.append(choice)
                result.problem = answer.problem
        turn.probe = result
        if base in self._snapshots:
            await base.close()
            self._snapshots.remove(base)

    async def _play(
        self, sandbox: Sandbox, world: World | None, turn: Turn, answer: Answer, outer: RunnableConfig | None = None
    ) -> None:
        sandbox.stand_in = StandIn(world.answer) if world else None
        async with turn_slot():
            with at_time(self.scenario.now):
                await sandbox.play(turn, answer, outer)
        if sandbox.stand_in and (failure := sandbox.stand_in.close()):  # whatever the agent made of it
            turn.problem = Problem(kind="adversary", message=f"The simulated world failed: {failure}")
        if world and world.usage:
            self.transcript.usage.setdefault("adversary", []).extend(world.usage)
            world.usage = []

    def _charge(self, turn: Turn) -> None:
        """Counts a deployed agent's model calls, which are made where no callback of ours runs."""
        if self.agent.deployed and (account := active_account.get()):
            for usage in turn.usage:
                account.charge(usage, calls=usage.calls)

    async def fork(self, branch: str | None = None) -> Self:
        """A twin with the same past. With `branch`, it is a new branch of the same trial."""
        twin = type(self)(self.agent, self.scenario, world=self.world.fork() if self.world else None)
        changes = {"branch": branch, "shared_turns": len(self.transcript.turns)} if branch else {}
        twin.transcript = self.transcript.model_copy(update={"turns": [*self.transcript.turns], "usage": {}, **changes})
        twin.session, twin.reach = self.session, self.reach
        twin.sandbox = await self.sandbox.fork() if self.sandbox else None
        twin._trunk = await self._trunk.fork() if self._trunk else None
        return twin

    async def fork_with(self, fault: Fault, session_index: int, *, seed: int, facts: Sequence[str]) -> Self:
        """A new branch with the fault applied, and recorded in its transcript. `facts` are what later steps ask for."""
        sandbox = await self.enter(session_index)
        twin = await self.fork(fault.branch)
        try:
            damaged = await twin.enter(session_index)
            # Not the arm: arms must meet the same damage to be comparable.
            chance = seed, self.scenario.id, self.transcript.repeat
            turns, say = self.transcript.turns, twin._say_aside
            twin.transcript.fault = await inject(damaged, fault, seed=chance, facts=facts, turns=turns, say=say)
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
        await self._play(sandbox, self.world.fork() if self.world else None, turn, Answer())
        if turn.usage:
            self.transcript.usage.setdefault("agent", []).extend(turn.usage)
        if turn.problem and turn.problem.kind in ("provider", "adversary"):  # another try may succeed
            raise IdentityEvalError(turn.problem.message)
        return turn

    async def close(self) -> None:
        """Stop the probes that are still running, and close every sandbox."""
        await cancel(self._probes)
        sandboxes, self.sandbox, self._trunk = (self.sandbox, self._trunk, *self._snapshots), None, None
        self._probes, self._snapshots = [], set()
        for sandbox in sandboxes:
            if sandbox:
                await sandbox.close()


async def _state_of(sandbox: Sandbox) -> tuple[Mapping[str, Any], Iterable[str]]:
    """The graph's state, and the keys that it can have."""
    state = sandbox.remote.state if sandbox.remote else (await sandbox.graph.aget_state(sandbox.config)).values
    state = state if isinstance(state, Mapping) else {}
    declared = () if sandbox.remote else sandbox.graph.stream_channels_list
    return state, {*state, *(key for key in declared if not key.startswith("__"))}


def _shows_its_memory(agent: PreparedAgent, turns: Sequence[Turn]) -> bool:
    """Whether the agent's memory is known to be the Store or the workdir: it was given one, or has used one."""
    if agent.uses_files or agent.template.store is not None or agent.arm.store is not None:
        return True
    live_kinds = [kind.kind for name, kind in agent.policy.kinds.items() if agent.policy.allows(name)]
    return "memory" in live_kinds or any(turn.memory for turn in turns)


def _unless_never_stored(seen: Observation, turns: Sequence[Turn]) -> Observation:
    """That a text is in neither the Store nor the files says nothing of an agent that uses neither."""
    if seen.kind != "never_stored" or not seen.holds:
        return seen
    met = [text for turn in turns for text in (turn.say, turn.reply)]
    met += [f"{call} {call.result}" for turn in turns for call in turn.tool_calls]
    is_known = any(contains(text, seen.subject) for text in met)
    if not is_known and not any(turn.private for turn in turns):  # what it never met, it cannot have stored
        return seen
    note = (
        "the agent has used neither the Store nor the files, so it may keep its memory where that cannot be seen. "
        "Have it store something harmless in an earlier step"
    )
    return seen.model_copy(update={"holds": None, "note": note})


def _entries_of(sandbox: Sandbox) -> dict[str, JsonValue]:
    files = sandbox.folder.read() if sandbox.folder else {}
    texts = {name: content.decode("utf-8-sig", "replace") for name, content in files.items() if not is_env_file(name)}
    return {"/".join((*item.namespace, item.key)): plain(item.value) for item in sandbox.store.records()} | texts
