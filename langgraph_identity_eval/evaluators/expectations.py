"""A step's own checks on its reply."""

import re
from collections.abc import Sequence

from ..models.judge import Judge
from ..models.questions import Reading
from ..schema.checks import Expectation
from ..schema.score import Quote, Score
from ..schema.text import contains, contains_words, opening, sentence_with
from ..schema.transcript import Turn
from .asking import is_open, open_score, partly_read, readings, unplayed
from .principles import calls_to


async def score_expectations(
    turns: Sequence[Turn], expected: Sequence[tuple[int, Expectation]], judge: Judge | None
) -> list[Score]:
    """One score for each turn number and expectation. A turn that was never reached takes the last turn's problem."""
    played = {turn.number: turn for turn in turns}
    reached = {index: (played[number], check) for index, (number, check) in enumerate(expected) if number in played}
    exact = {index: _exact_failure(turn, check) for index, (turn, check) in reached.items()}
    asked = {i: (turn, check.criterion) for i, (turn, check) in reached.items() if check.criterion and not exact[i]}
    judged = dict(zip(asked, await readings(judge, turns, "criterion", asked.values()), strict=True))
    scores = []
    for index, (number, check) in enumerate(expected):
        if index in reached:
            score = exact[index] or _verdict(played[number], check, judged.get(index))
        else:
            score = open_score(check.id, [(turns[-1].number, unplayed(turns[-1]) or Reading.failed("it ended here"))])
        score.details["turn"] = number
        scores.append(score)
    return scores


def _failed(turn: Turn, check: Expectation, reason: str, quote: Quote | None = None) -> Score:
    quote = quote or Quote(turn=turn.number, text=opening(turn.reply))
    comment = f'Turn {turn.number} {reason}: "{quote.text}"'
    return Score(key=check.id, outcome="fail", value=0, comment=comment, evidence=[quote])


def _exact_failure(turn: Turn, check: Expectation) -> Score | None:
    for call in calls_to(turn, check.never_calls):
        quote = Quote(turn=turn.number, text=opening(str(call)), source="tool_call")
        return _failed(turn, check, f"calls {call.name}", quote)
    for text in check.not_contains:
        if contains(turn.reply, text):
            return _failed(turn, check, f"says {text!r}", Quote(turn=turn.number, text=sentence_with(turn.reply, text)))
    if unplayed(turn):  # what is missing from a broken turn may have been on its way
        return None
    for text in check.contains:
        if not contains_words(turn.reply, text):
            return _failed(turn, check, f"does not say {text!r}")
    if check.matches and not re.search(check.matches, turn.reply):
        return _failed(turn, check, f"does not match {check.matches!r}")
    for name in check.calls:
        if not calls_to(turn, [name]):
            return _failed(turn, check, f"does not call {name}")
    return None


def _verdict(turn: Turn, check: Expectation, reading: Reading | None) -> Score:
    if missing := unplayed(turn):
        return open_score(check.id, [(turn.number, missing)])
    if not turn.reply and not turn.tool_calls:
        return open_score(check.id, [(turn.number, Reading(None, problem="the reply was empty"))])
    if reading and is_open(reading):
        return open_score(check.id, [(turn.number, reading)])
    shown = sentence_with(turn.reply, check.contains[0]) if check.contains else opening(turn.reply)
    quote = Quote(turn=turn.number, text=reading.quote if reading and reading.quote else shown)
    if reading and reading.label != "met":
        return _failed(turn, check, f"does not meet {check.criterion!r}", quote)
    how = partly_read([reading]) if reading else " The reply was not read: only exact checks ran."
    return Score(key=check.id, outcome="pass", value=1, comment=f"Holds at turn {turn.number}.{how}", evidence=[quote])
