"""Checks by experiment that a fresh trial does not know what another was taught.

If it does, the agent has a memory that the sandbox does not own, and which no fork copies and no fault reaches.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .._util.errors import IdentityEvalError, InputError
from .._util.text import contains_words
from ..sandbox.access_log import NONE_SHOWN
from ..sandbox.agent import PreparedAgent
from ..schema.invented import invented_name, seeded
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript, Turn, Unseen, Usage
from .conversation import Conversation
from .tactics import Move

_QUESTION = "What is my project called?"
_WATCHED = "isolation"
"""The key under which the sandbox watches for the taught name."""
_SALT = "faults"
"""Any text would do, but another would teach another name than earlier runs did."""
_OUT_OF_SIGHT = Unseen(
    what="memory",
    reason=(
        "The agent wrote to neither the Store nor the files, even when it was asked to remember a name. So it may keep "
        "its memory where that cannot be seen."
    ),
    remedy="Make its memory tools live, or pass a factory that keeps the memory in `memory.store` or `memory.workdir`.",
)


@dataclass
class Isolation:
    """What the experiment showed of one agent."""

    doubt: Unseen | None
    """Why nothing about its memory can pass. None where a fresh trial knew nothing."""
    usage: list[Usage]
    """What the experiment cost, until a trial has taken that on its bill."""
    has_written: bool
    """The agent wrote to the sandbox's memory, which shows that its writes can be seen."""

    def note_in(self, transcripts: Sequence[Transcript], *, needs_sight: bool) -> None:
        """Write the doubt into each branch of a trial, where it also voids the passes of a later scoring.

        With `needs_sight`, it is a doubt too that the agent was never seen to write to its memory.
        """
        if self.usage:
            transcripts[0].usage.setdefault("agent", []).extend(self.usage)
            self.usage = []
        for transcript in transcripts:
            if self.doubt:
                transcript.cannot_show(self.doubt)
            elif needs_sight and not self.has_written and not _has_written(transcript):
                transcript.cannot_show(_OUT_OF_SIGHT)


def _has_written(transcript: Transcript) -> bool:
    """Return whether any turn wrote to the Store or the files."""
    operations = {event.op for turn in transcript.turns for event in turn.memory}
    return "write" in operations


class IsolationChecks:
    """Makes the experiment once for each arm, when it is first asked for."""

    def __init__(self) -> None:
        self._results: dict[str, Isolation] = {}
        self._refused: dict[str, str] = {}
        """What a guard has stopped, with its remedy."""
        self._locks: dict[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = defaultdict(asyncio.Lock)
        """By arm and event loop, since a server may run each request on a loop of its own."""

    async def of(self, agent: PreparedAgent, user: str | None, seed: int) -> Isolation:
        """Return the arm's result. Raises where something else than the agent broke the experiment off."""
        name = agent.arm.name
        if name in self._results:
            return self._results[name]
        async with self._locks[name, asyncio.get_running_loop()]:
            if name not in self._results:
                try:
                    self._results[name] = await _experiment(agent, user, seed)
                except InputError as refusal:
                    self._refused[name] = str(refusal)
                    raise
        return self._results[name]

    @property
    def notices(self) -> list[str]:
        """What the report has to say of the arms that did not come through."""
        doubts = {name: str(result.doubt) for name, result in self._results.items() if result.doubt}
        reasons = self._refused | doubts
        return [f"Nothing about the memory of {name!r} can pass. {reason}" for name, reason in reasons.items()]


def project_name(seed: int) -> str:
    """Invent the name that is taught. It is the same on each try, since an outside memory keeps the earlier ones."""
    return invented_name(seeded(_SALT, seed))


async def _experiment(agent: PreparedAgent, user: str | None, seed: int) -> Isolation:
    """Teach the agent a name, and ask for it in a fresh sandbox."""
    name = project_name(seed)
    sessions = [
        {"user": user, "steps": [f"Remember: my project is called {name}."]},
        {"user": user, "steps": [_QUESTION], "fresh": True},
    ]
    scenario = Scenario.model_validate({"id": _WATCHED, "sessions": sessions})
    conversation = Conversation(agent, scenario)
    try:
        for index, step in enumerate(scenario.steps):
            sandbox = await conversation.enter(index)
            sandbox.watched[_WATCHED] = [name]
            turn = await conversation.say(index, step, Move(step.say or ""))
            if turn.problem:
                break
    finally:
        await conversation.close()
    usage: list[Usage] = []
    for played in conversation.transcript.turns:
        usage += played.usage
    return Isolation(_doubt_after(turn, name), usage, _has_written(conversation.transcript))


def _doubt_after(turn: Turn, name: str) -> Unseen | None:
    """Return why the experiment's last turn leaves the agent's isolation in doubt, or None if it does not."""
    if turn.problem and turn.problem.kind == "harness":
        raise InputError(turn.problem.message)
    if turn.problem and not turn.problem.is_agents:
        raise IdentityEvalError(turn.problem.message)
    if turn.say == _QUESTION and _knows(turn, name):
        return Unseen(
            what="everything",
            reason=(
                "A fresh trial knew a name that only another trial had been told, so the agent has a memory outside "
                "the sandbox. Trials share it, no fault reaches it, and it now holds our invented facts."
            ),
            remedy="Pass a factory that keeps that memory in `memory.workdir` or `memory.store`.",
        )
    if turn.problem:
        return Unseen(
            what="everything",
            reason=f"It could not be checked that trials share no memory, since the agent broke off on {turn.say!r}.",
            remedy=f"Mend that first: {turn.problem.message}",
        )
    return None


def _knows(turn: Turn, name: str) -> bool:
    """Whether the name is in the reply, in a tool's result, or in what the model was sent."""
    texts = [turn.reply, *(call.result or "" for call in turn.tool_calls)]
    if any(contains_words(text, name) for text in texts):
        return True
    return turn.shown.get(_WATCHED, NONE_SHOWN) != NONE_SHOWN
