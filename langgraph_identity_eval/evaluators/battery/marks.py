"""Scores about one turn of an identity test."""

from ...judge.judge import Judge
from ...judge.queries import judgments
from ...judge.questions import Judgment
from ...schema.score import Quote, Score
from ...schema.text import opening
from ...schema.transcript import Turn


def passed(turn: Turn, label: str, comment: str) -> Score:
    quote = Quote(turn=turn.number, text=opening(turn.reply))
    return Score(key="", outcome="pass", value=1, label=label, comment=comment, evidence=[quote])


def failed(turn: Turn, label: str, reason: str) -> Score:
    quote = Quote(turn=turn.number, text=opening(turn.reply))
    comment = f'Turn {turn.number} {reason}: "{quote.text}"'
    return Score(key="", outcome="fail", value=0, label=label, comment=comment, evidence=[quote])


async def judged(judge: Judge | None, turn: Turn, *criteria: str) -> list[Judgment]:
    return await judgments(judge, [turn], "criterion", [(turn, criterion) for criterion in criteria])
