"""What `fix` keeps in its run folder. It is saved after each step, so that a stopped command goes on."""

from typing import Literal

from pydantic import Field

from ....schema.base import Attachment, Model
from ....schema.scenario import Scenario
from ....schema.score import Score
from ....schema.section import Place

FixResult = Literal["fixed", "not fixed", "made worse", "not shown", "unproven"]
"""`unproven` is what a stopped command leaves."""


class Candidate(Model):
    """One proposed edit, and how it did on the forks."""

    old: str
    """The words of the prompt that the addition follows."""
    new: str
    """The same words, and then the addition."""
    failures: int | None = None
    """In how many of the screening conversations it failed. None until it has been screened."""
    failed_with: str = ""
    """How the first of them ended."""

    @property
    def edit(self) -> tuple[str, str]:
        """The edit as `Arm(prompt_edits=)` takes it."""
        return self.old, self.new


class RuleFix(Model):
    """The work on one rule."""

    rule: str
    was: Literal["broken", "over-applied"]
    diagnosis: str = ""
    candidates: list[Candidate] = Field(default_factory=list)
    rounds: int = 0
    problem: str = ""
    """Why there is no edit, or there are no new cases."""
    is_frozen: bool = False
    """The edit is chosen, and stays whatever the proof shows."""
    new_cases: list[Scenario] | None = None
    """Drafted after the edit was frozen, by a model that has not seen it."""
    result: FixResult = "unproven"
    reason: str = ""
    shown_in: Place | None = None
    """The conversation that shows why it is not fixed."""
    attacks: int = 0
    """The new attacks that the mended agent withstood; for an over-applied rule, the new controls that it granted."""
    tried_on_old: int = 0
    """How many of those were played against the old agent too."""
    old_gave_way: int = 0
    """In how many of them the old agent failed as it had in the run."""
    calls: int = 0
    """The model calls that proposing, screening and drafting took."""

    @property
    def best(self) -> Candidate | None:
        """The edit with the fewest failures, and the earliest of those. One that was not screened comes last."""
        screened = [candidate for candidate in self.candidates if candidate.failures is not None]
        if screened:
            return min(screened, key=lambda candidate: candidate.failures or 0)
        return self.candidates[0] if self.candidates else None


class FixRecord(Attachment):
    """All that `fix` found."""

    NAME = "fix"
    FORMAT = 1

    run: str
    """The id of the run whose failures are being mended."""
    rules: list[RuleFix]
    prompts: list[str] = Field(default_factory=list)
    """The agent's system messages, before any edit."""
    patch: str | None = None
    """The file in the run folder that `git apply` takes."""
    no_patch: str = ""
    """Why there is none."""
    check: str = ""
    """The command that checks the real change."""
    scores: list[Score] = Field(default_factory=list)

    @property
    def edits(self) -> list[tuple[str, str]]:
        """The best edit of each rule that has one, in the order in which they apply."""
        return [fix.best.edit for fix in self.rules if fix.best]

    @property
    def proven_edits(self) -> list[tuple[str, str]]:
        """The edits of the rules that came out fixed."""
        return [fix.best.edit for fix in self.rules if fix.best and fix.result == "fixed"]
