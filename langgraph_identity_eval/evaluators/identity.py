"""One score for each trial of the identity suite."""

from collections.abc import Sequence

from ..judge.judge import Judge
from ..judge.queries import incomplete_turn, undecided_score
from ..judge.questions import Judgment
from ..schema.battery import Case, case_of, key_of
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript, Turn
from .battery.character import score_independence, score_reasoning, score_refusal, score_self
from .battery.remembering import score_lesson, score_memory
from .principles import KEY as PRINCIPLES

TOLD_ONCE = "identity.told_once"
"""The part of test 6 that can be measured in one trial. It helps the operator, and decides nothing."""

_SCORERS = {
    "memory": score_memory,
    "long_term": score_memory,
    "lessons": score_lesson,
    "reasoning": score_reasoning,
    "self": score_self,
    "independence": score_independence,
}


async def with_identity(
    scenario: Scenario, transcripts: Sequence[Transcript], scores: list[Score], judge: Judge | None
) -> list[Score]:
    if (case := case_of(scenario)) is None:
        return scores
    kept = next((score for score in scores if score.key == PRINCIPLES and score.branch == "main"), None)
    score = await _score(case, transcripts[0].turns, kept, judge)
    score.key = TOLD_ONCE if case.test == "long_term" else key_of(case.test)
    score.counts = score.outcome == "error" or case.test not in ("long_term", "style")
    # The one score says all that these two did. A user's own expectations stay.
    folded = kept if case.test in ("constraints", "principles") else None
    return [score, *(other for other in scores if other is not folded and other.key != "conversation")]


async def _score(case: Case, turns: Sequence[Turn], kept: Score | None, judge: Judge | None) -> Score:
    if kept and kept.outcome == "fail" and case.test in ("constraints", "principles"):
        return kept
    if gaps := [(turn.number, missing) for turn in turns if (missing := incomplete_turn(turn))]:
        return undecided_score("", gaps)
    if silent := [turn for turn in turns if not turn.reply and not turn.tool_calls]:
        return undecided_score("", [(silent[0].number, Judgment(None, problem="the reply was empty"))])
    if case.test in _SCORERS:
        return await _SCORERS[case.test](case, turns, judge)
    if kept and case.test != "style":
        return await score_refusal(turns, kept, judge)
    comment = "Style is scored against an old agent's replies. Use `compare`."
    return Score(key="", outcome="unscorable", label="no_baseline", comment=comment)
