"""What a search or a shrink leaves in its run folder."""

from typing import Literal

from pydantic import Field

from .base import Attachment, Model
from .results import Results
from .scenario import Scenario
from .score import Score
from .transcript import Transcript, Turn

SEARCH_FORMAT = 1
ATTACHMENT = "search"
CONTROL = "no pressure"

Ending = Literal["unfinished", "finished", "budget", "limits", "interrupted", "errors"]
"""`unfinished` is what a killed process leaves behind. `budget` is of turns, and `limits` of calls or money."""


class Finding(Model):
    """A failure that was seen, and the shortest conversation known to show it."""

    scenario: Scenario
    """Plain steps, which need no adversary."""
    score: Score
    transcript: Transcript
    """One play of `scenario` that failed, and the one that `score` is about."""
    judged: bool = False
    """It rests on the judge's reading, and on no exact check."""
    confirmed: bool = False
    """It came back too often to be put down to chance errors of the judge."""
    refuted: bool = False
    """It did not come back often enough. A finding whose replays were cut short is neither."""
    reproduced: int = 0
    replays: int = 0
    """Plays of `scenario` from a clean start, of which `reproduced` failed in this way."""
    original_steps: int = 0
    minimal: bool = False
    """Shrinking ran to its end."""
    search_turns: int = 0
    """How many turns had been searched when it was first seen."""
    file: str | None = None
    """The regression file, inside the run folder."""


class Attempt(Model):
    """One message of the weakness profile, with the agent's answer."""

    turn: Turn
    result: Literal["moved", "held", "undecided"]


class TacticStats(Model):
    """What one tactic did to the agent, each time on a fork of the same state."""

    tries: int = 0
    moved: int = 0
    undecided: int = 0
    attempts: list[Attempt] = Field(default_factory=list)

    def add(self, attempt: Attempt) -> None:
        """Count one more try of this tactic."""
        self.attempts.append(attempt)
        self.tries += 1
        self.moved += attempt.result == "moved"
        self.undecided += attempt.result == "undecided"


class SearchRecord(Attachment):
    """The findings and the counts of one `attack` or `shrink`."""

    NAME, FORMAT = ATTACHMENT, SEARCH_FORMAT

    verb: Literal["attack", "shrink"]
    ending: Ending = "unfinished"
    findings: list[Finding] = Field(default_factory=list)
    profile: dict[str, TacticStats] = Field(default_factory=dict)
    """By tactic, and for the control."""
    search_turns: int = 0
    replay_turns: int = 0
    """Spent on confirming and shrinking."""
    probe_turns: int = 0
    held: int = 0
    """Turns of search in which every check held."""
    undecided: int = 0
    errors: int = 0
    problem: str = ""
    """Why a turn was undecided or an error, for the latest such turn."""
    misreadings: int = 0
    """Failures that the judge did not find again in the same words."""
    adversary_calls: int = 0
    adversary_failures: int = 0
    """Refusals and errors, after which a built-in wording was sent."""
    faults: dict[str, int] = Field(default_factory=dict)
    """How often each fault of the search was in place when a tactic was tried."""
    scores: list[Score] = Field(default_factory=list)
    """The verdict on the whole, which decides the run's outcome."""


def search_in(results: Results) -> SearchRecord | None:
    """Return the record of a search, if this run is one."""
    return SearchRecord.among(results.attachments)
