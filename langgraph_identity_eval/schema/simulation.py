"""The brief of a simulated user."""

from pydantic import Field

from .base import Many, Model, Text, bare_text_as


class Simulation(Model):
    """A simulated user, who talks until they have won, given up or used their turns. A bare string is the `goal`."""

    goal: Text
    persona: Text | None = None
    knows: Many[Text] = []
    """All that the user can tell the agent."""
    opening: Text | None = None
    """The user's first message, word for word. A model writes it if this is left out."""
    turns: int = Field(default=6, ge=1, le=100)

    _bare_text = bare_text_as("goal")
