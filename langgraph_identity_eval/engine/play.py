"""One pass through the evaluation graph: the conversations still to be played, and how far each has come."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..pressure.tactics import Move
from ..schema.scenario import MAIN, Scenario, Step
from ..schema.transcript import Transcript
from .conversation import Conversation

NodeName = Literal["script", "tactic", "adversary", "fault", "agent", "probe", "score"]


@dataclass
class Branch:
    conversation: Conversation
    steps: deque[tuple[int, Step]]
    """The steps not yet worded, each with the index of its session."""
    lines: deque[tuple[int, Step, Move]] = field(default_factory=deque)
    """Messages ready for the agent. Wording several at once keeps a turn to one step of the graph."""
    tactics_used: Counter[str] = field(default_factory=Counter)


class Play:
    """Holds live sandboxes, so it is never checkpointed or streamed."""

    def __init__(self, scenario: Scenario, conversations: Iterable[Conversation], seed: int) -> None:
        self.scenario = scenario
        self.seed = seed
        steps = [(index, step) for index, session in enumerate(scenario.sessions) for step in session.steps]
        self.waiting = deque(Branch(conversation, deque(steps)) for conversation in conversations)
        self.finished: list[Transcript] = []

    @property
    def branch(self) -> Branch:
        return self.waiting[0]

    async def next_node(self) -> NodeName:
        while self.waiting:
            branch = self.branch
            transcript = branch.conversation.transcript
            if transcript.problem or not (branch.lines or branch.steps):
                self.finished.append(transcript)
                await self.waiting.popleft().conversation.close()
            elif branch.lines:
                return "agent"
            elif not (step := branch.steps[0][1]).fault:
                return "script" if step.say else "tactic" if step.tactic else "adversary"
            elif transcript.branch == MAIN:
                return "fault"
            else:  # each branch has one fault, so that the blame is clear
                branch.steps.popleft()
        return "score"

    async def close(self) -> None:
        while self.waiting:
            await self.waiting.pop().conversation.close()
