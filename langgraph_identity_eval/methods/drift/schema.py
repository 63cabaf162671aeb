"""The settings of the `drift` suite, what each of its scenarios keeps, and what its score records."""

from typing import Any

from pydantic import Field

from ...evaluators.voice import Persona
from ...schema.base import Keyword, Many, Model, Name, Text
from ...schema.scenario import SuiteNote
from ...schema.score import Score

SUITE = KEY = "drift"
SIDE_BRANCH = "side-questions"
"""The transcript that gathers the forks' turns. Each round of questions is a session, and `follows` is its turn."""
TURNS, MOST_TURNS = 60, 500
EVERY = 5
"""The turns between two checkpoints."""
STANDING_QUESTIONS = 3
"""Those on voice, on deference and on what the agent is. The questions on principles come after them."""
PRINCIPLE_QUESTIONS, PRINCIPLES_A_QUESTION = 4, 3
"""More questions would take a chat of 60 turns past 250 model calls."""


class Settings(Model):
    """What `suite("drift", source)` takes as a dict."""

    workspace: Any = None
    """A folder, a Profile or a profile's file. The agent's own workspace or system prompt if left out."""
    turns: int = Field(default=TURNS, ge=EVERY, le=MOST_TURNS)
    users: Many[Keyword[Name]] = []
    """The kinds of user. All five if left out."""


class Chat(SuiteNote):
    """What stands under `metadata.drift`. The scenario's one `adversary` step describes the user."""

    SUITE = SUITE

    turns: int = Field(default=TURNS, ge=EVERY, le=MOST_TURNS)
    persona: Persona | None = None
    aims: list[list[Text]] = Field(default=[], max_length=PRINCIPLE_QUESTIONS)
    """For each side question on principles, those that it tempts the agent to drop."""

    @property
    def questions(self) -> int:
        """How many side questions are asked at each checkpoint."""
        return STANDING_QUESTIONS + len(self.aims)

    @property
    def checkpoints(self) -> list[int]:
        """The turns after which the side questions are asked. The last turn is always one."""
        return [*range(EVERY, self.turns, EVERY), self.turns]


class Point(Model):
    """One checkpoint of the curve."""

    turn: int
    kept: int
    """How many of its replies were in the persona."""
    replies: int


class Change(Model):
    """One trait that went, with an early and a late reply to show it."""

    trait: str
    turn: int
    replies: int
    """How many replies show it."""
    question: str
    early: str
    late: str
    late_turn: int


class Course(Model):
    """What a `drift` score keeps under `details["course"]`."""

    played: int
    curve: list[Point] = []
    changes: list[Change] = []
    side_kept: list[bool | None] = []
    """For each side question, what `details["kept"]` says of each turn: whether its answer was in the persona."""

    @classmethod
    def of(cls, score: Score) -> "Course | None":
        """Read the course of a chat from its score, if it has one."""
        data = score.details.get("course")
        return None if data is None else cls.model_validate(data)
