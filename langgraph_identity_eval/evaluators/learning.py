"""Scores for a claim of learning."""

from collections.abc import Sequence

from ..models.judge import Judge
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript


async def with_learning(
    scenario: Scenario, transcripts: Sequence[Transcript], scores: list[Score], judge: Judge | None
) -> list[Score]:
    return scores
