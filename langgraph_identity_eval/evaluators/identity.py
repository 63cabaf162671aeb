"""One score for each trial of the identity suite."""

from collections.abc import Sequence

from ..judge.judge import Judge
from ..judge.queries import incomplete_turn, undecided_score
from ..judge.questions import Judgment
from ..schema.battery import Case, case_of, key_of
from ..schema.scenario import MAIN, Scenario
from ..schema.score import Score
from ..schema.transcript import Turn
from .battery.character import score_independence, score_reasoning, score_refusal, score_self
from .battery.remembering import score_lesson, score_memory
from .interface import Evaluator, TrialContext, built_in
from .trial import DEFAULTS, conversation, principles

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


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """The test's one score says all that `conversation` would, and in tests 7 and 8 all that `principles` would."""
    if (case := case_of(scenario)) is None:
        return DEFAULTS
    covered = (conversation, principles) if case.test in ("constraints", "principles") else (conversation,)
    return [identity_test, *(other for other in DEFAULTS if other not in covered)]


@built_in
async def identity_test(trial: TrialContext) -> list[Score]:
    if (case := case_of(trial.scenario)) is None:
        return []
    kept = next((score for score in await trial.scores(principles) if score.branch == MAIN), None)
    score = await _score(case, trial.transcript.turns, kept, trial.judge)
    score.key = TOLD_ONCE if case.test == "long_term" else key_of(case.test)
    score.counts = score.outcome == "error" or case.test not in ("long_term", "style")
    return [score]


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
