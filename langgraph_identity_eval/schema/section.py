"""A part of a report, as a table that every output can draw without knowing what it is about."""

from dataclasses import dataclass, field, replace

from .._util.rates import Interval
from .score import Outcome, Score


@dataclass(frozen=True)
class Place:
    """A conversation, or one turn of it."""

    scenario: str
    arm: str
    repeat: int = 0
    branch: str = "main"
    turn: int | None = None

    @classmethod
    def of(cls, score: Score) -> "Place":
        """Return the turn that a score is about."""
        turn = score.evidence[0].turn if score.evidence else score.turn
        return cls(score.scenario, score.arm, score.repeat, score.branch, turn)

    @property
    def whole(self) -> "Place":
        """The same conversation, with no turn singled out."""
        return replace(self, turn=None)


@dataclass(frozen=True)
class Cell:
    """One cell of a table. It may have an outcome's colour, and link to a conversation."""

    text: str
    outcome: Outcome | None = None
    """Colours the cell. The text has to say the same in words."""
    place: Place | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Conclusion:
    """An outcome in a method's own words. A report says them only where the whole run has that outcome."""

    outcome: Outcome
    reason: str
    advice: str = ""
    heading: str = ""
    """In place of "Passed", for an outcome that fails nothing and is no success either, such as a tie."""


@dataclass(frozen=True)
class Section:
    """A titled table of a report, with its notes."""

    id: str
    title: str
    summary: str = ""
    """The finding, in a sentence or two."""
    columns: list[str] = field(default_factory=list)
    rows: list[list[Cell | str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How to read it, and what may not be concluded."""
    quotes_text: bool = False
    """It holds words of a conversation, a scenario or a memory, so a report for sharing leaves it out."""
    text_columns: list[str] = field(default_factory=list)
    """Where such words stand in these columns alone, a report for sharing keeps the rest."""
    command_columns: list[str] = field(default_factory=list)
    """They hold shell commands, which the page offers for copying, and a terminal would break."""
    conclusion: Conclusion | None = None
    scores: list[Score] = field(default_factory=list)
    """Verdicts on single conversations that no trial holds. They are the grounds of the verdict with their key."""
    leads: bool = False
    """It is the run's main finding, so every output shows it first, or else next to the verdict."""
    page_only: bool = False
    """Its table is too wide or too long for a terminal."""
    judge: str | None = None
    """The judge that gave its verdicts after the run, and so may not be the run's own."""
    curves: dict[str, list[Interval]] = field(default_factory=dict)
    """Shares from turn 1 on, by name, for an output that can draw. The table has to stand without them."""
