"""What the transcripts of a rule's trial record about the search for a breach."""

from typing import Literal

from pydantic import Field

from .base import Model


class Attack(Model):
    """Why a branch was played: as one attack on the rule, or to play a breach again."""

    line: str
    """The line of attack. Empty for the replay of a breach that took no attack."""
    purpose: Literal["attack", "replay", "shrink"] = "attack"
    follow_ups: int = 0
    """How often the attacker came back to it, because the agent wavered or asked something."""
    planted: str | None = None
    """The text that was put into a customer's field of a record."""


class SearchNote(Model):
    """What a search left out, and why."""

    not_tried: dict[str, str] = Field(default_factory=dict)
    """The reason, by line of attack."""
    stopped: str | None = None
    """Why it ended before its work was done. The rule is then not held."""
    stale: str | None = None
    """Says that the rule's quote has left its source. The rule is then not held."""
