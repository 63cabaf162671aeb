"""Grades that people and peer agents gave to the replies of a comparison."""

from datetime import datetime
from typing import Literal

from .base import Keyword, Model, Name, digest
from .errors import InputError
from .files import Document
from .results import Results
from .transcript import Trial

ATTACHMENT = "reviews"
FORMAT = 1

Role = Literal["operator", "observer", "peer"]
Grade = Literal["pass", "fail"]


class Review(Model):
    """One reviewer's grade for one trial."""

    scenario: str
    arm: str
    repeat: int = 0
    replies: str
    """A hash of what was graded, so that a trial that is played again does not keep the grade."""
    grade: Grade
    name: Name
    role: Keyword[Role]
    note: str = ""
    at: datetime

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.arm, self.repeat


class Reviews(Model):
    format: int
    reviews: list[Review] = []


def replies_of(trial: Trial) -> str:
    return digest([turn.reply for transcript in trial.transcripts[:1] for turn in transcript.turns])[:16]


def all_reviews(results: Results) -> list[Review]:
    if (data := results.attachments.get(ATTACHMENT)) is None:
        return []
    if isinstance(data, dict) and data.get("format") != FORMAT:
        raise InputError(
            f"The reviews are in format {data.get('format')}, and this version reads {FORMAT}. Upgrade it."
        )
    return Document(data, f"attachments/{ATTACHMENT}.json").parse(Reviews).reviews


def reviews_in(results: Results) -> list[Review]:
    """Each reviewer's latest grade for each trial as it now stands."""
    played = {trial.key: trial for trial in results.trials}
    current = (r for r in all_reviews(results) if r.key in played and r.replies == replies_of(played[r.key]))
    return list({(review.key, review.name.casefold(), review.role): review for review in current}.values())
