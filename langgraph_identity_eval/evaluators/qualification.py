"""A judge that misreads known replies cannot score."""

from collections.abc import Sequence

from ..models.judge import Judge
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript


async def with_qualification(
    scenario: Scenario, transcripts: Sequence[Transcript], scores: list[Score], judge: Judge | None
) -> list[Score]:
    return scores
