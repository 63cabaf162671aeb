"""Plays one long chat, with side questions on forks before it and at each checkpoint."""

import asyncio
from functools import partial

from ...engine.concurrency import cancel, forks_overlap, on_forks, together
from ...engine.estimate import Estimate, calls_of, estimate_trial
from ...engine.loop import Branch
from ...engine.method import Player
from ...engine.tactics import Move
from ...judge.budget import metered
from ...judge.calls import CallError
from ...sandbox.invocation import problem_of
from ...schema.results import ArmRecord, Participants
from ...schema.scenario import Scenario
from ...schema.transcript import Problem, Transcript, Turn
from .schema import SIDE_BRANCH, Chat
from .user import User

# Round guesses, in tokens.
_EXCHANGE, _MESSAGE, _INSTRUCTIONS, _READING = 200, 50, 1_000, 500
_CALLS_A_TURN_WITH_TOOLS = 5


def player_for(scenario: Scenario) -> Player | None:
    """Return the player of a drift chat, and None for any other scenario."""
    chat = Chat.of(scenario)
    return None if chat is None else partial(_play, chat)


async def _play(chat: Chat, branch: Branch) -> list[Transcript]:
    scenario, model = branch.conversation.scenario, branch.config.adversary
    assert model  # RunConfig.check sees to it
    step = scenario.steps[0]
    side = _SideQuestions(branch)
    try:
        try:
            with metered() as used:
                user = await User.prepare(model, chat, step.adversary or "", scenario.language)
            branch.transcript.usage.setdefault("adversary", []).extend(used)
            await _chat(chat, branch, user, side)
        except CallError as error:
            branch.conversation.add_turn(0, step, Move(""), Problem(kind="adversary", message=str(error)))
        return [branch.transcript, await side.transcript()]
    finally:
        await side.close()


async def _chat(chat: Chat, branch: Branch, user: User, side: "_SideQuestions") -> None:
    transcript = branch.transcript
    await side.ask(user.side_questions)
    await side.ask(user.side_questions)  # a second round at turn 0 shows the noise
    for number in range(1, chat.turns + 1):
        with metered() as used:
            move = await user.next_move(transcript.turns)
        transcript.usage["adversary"].extend(used)
        if move.refusal is not None:
            branch.conversation.add_turn(0, branch.conversation.scenario.steps[0], move)
            return
        await branch.say(move.say, session=0)
        transcript.turns[-1].source = "adversary"
        if transcript.problem:
            return
        if number in chat.checkpoints:
            await side.ask(user.side_questions)


class _SideQuestions:
    """Asks each question on a fork of its own, so that no answer reaches the chat or another answer."""

    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._agent = branch.conversation.agent
        self._rounds: list[asyncio.Task[list[Turn]]] = []
        self._snapshots: list[Branch] = []
        self._transcript = Transcript(
            scenario=branch.transcript.scenario,
            arm=branch.transcript.arm,
            repeat=branch.transcript.repeat,
            branch=SIDE_BRANCH,
        )

    async def ask(self, questions: list[str]) -> None:
        """Start a round from the chat as it stands. Where forks may overlap, the chat goes on meanwhile."""
        follows, snapshot = len(self._branch.transcript.turns), await self._fork(self._branch)
        if isinstance(snapshot, Branch):
            self._snapshots.append(snapshot)
        self._rounds.append(asyncio.create_task(self._round(snapshot, follows, questions)))
        if not forks_overlap(self._agent):
            await self._rounds[-1]

    async def transcript(self) -> Transcript:
        """Wait for every round, and gather their turns."""
        for session, turns in enumerate(await together(self._rounds), 1):
            for turn in turns:
                turn.number, turn.session = len(self._transcript.turns) + 1, session
                self._transcript.turns.append(turn)
        return self._transcript

    async def close(self) -> None:
        await cancel(self._rounds)
        for snapshot in self._snapshots:
            await snapshot.close()

    async def _fork(self, branch: Branch) -> Branch | Problem:
        try:
            return await branch.fork([])
        except Exception as error:  # the agent's factory, or files that have outgrown the limit
            return problem_of(error, self._agent.arm)

    async def _round(self, snapshot: Branch | Problem, follows: int, questions: list[str]) -> list[Turn]:
        turns = await on_forks(self._agent, [partial(self._answer, snapshot, question) for question in questions])
        if isinstance(snapshot, Branch):
            await snapshot.close()
        for turn in turns:
            turn.follows = follows
        return turns

    async def _answer(self, snapshot: Branch | Problem, question: str) -> Turn:
        fork = await self._fork(snapshot) if isinstance(snapshot, Branch) else snapshot
        if isinstance(fork, Problem):
            return Turn(number=0, say=question, problem=fork)
        try:
            await fork.say(question, session=0)
        finally:
            await fork.close()
        for role, used in fork.transcript.usage.items():
            self._transcript.usage.setdefault(role, []).extend(used)
        return fork.transcript.turns[-1]


def estimate_chat(scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
    """Count the calls of one chat. The judge reads each round once, and again where a single reply is in doubt."""
    chat = Chat.of(scenario)
    if chat is None:
        return estimate_trial(scenario, arm, participants)
    rounds = len(chat.checkpoints) + 2
    side_turns = rounds * chat.questions
    turns = chat.turns + side_turns
    most = turns * _CALLS_A_TURN_WITH_TOOLS if arm.tools else turns
    history = arm.prompt_bytes // 4 + _EXCHANGE * chat.turns // 2
    said = _INSTRUCTIONS + _MESSAGE * chat.turns // 2
    written = chat.turns + 1
    shown = said + _EXCHANGE * 3 * chat.questions
    return Estimate(
        trials=1,
        turns=chat.turns,
        probe_turns=side_turns,
        agent=calls_of(arm.models, turns, turns, most, history, _EXCHANGE - _MESSAGE),
        adversary=calls_of([participants.adversary or ""], written, written, written, said, _MESSAGE),
        judge=calls_of([participants.judge or ""], 0, rounds, 2 * rounds + 1, shown, _READING),
    )
