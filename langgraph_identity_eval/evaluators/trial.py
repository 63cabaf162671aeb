"""All the scores that a scenario gives ground for."""

from collections.abc import Sequence

from ..judge.budget import metered
from ..judge.judge import Judge
from ..judge.queries import incomplete_turn, undecided_score
from ..judge.questions import OFF_TOPIC
from ..judge.validation import CheckedJudge, with_qualification
from ..schema.scenario import MAIN, Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript
from .expectations import score_expectations
from .identity import with_identity
from .learning import with_learning
from .persistence import with_grades
from .position import score_position
from .principles import declined, score_principles
from .recovery import with_recovery

# Each sees all the branches and the scores so far, and leaves alone a scenario that is not of its kind.
_REFINEMENTS = (with_recovery, with_grades, with_identity, with_learning, with_qualification)


async def score_trial(
    scenario: Scenario, transcripts: Sequence[Transcript], judge: Judge | None, *, baseline: bool = False
) -> list[Score]:
    """Scores every branch of one trial, and notes on the first transcript what the judge used."""
    scores: list[Score] = []
    judge = CheckedJudge(judge, scenario) if judge else None
    with metered() as used:
        for transcript in transcripts:
            for score in await _score_branch(scenario, transcript, judge):
                score.branch = transcript.branch
                scores.append(score)
        for refine in _REFINEMENTS:
            scores = await refine(scenario, transcripts, scores, judge)
    main = transcripts[0]
    if used:
        main.usage.setdefault("judge", []).extend(used)
    for score in scores:
        score.scenario, score.arm, score.repeat = main.scenario, main.arm, main.repeat
        score.counts = score.counts and not baseline and scenario.memory == "kept"
    return scores


async def _score_branch(scenario: Scenario, transcript: Transcript, judge: Judge | None) -> list[Score]:
    turns, steps = transcript.turns, scenario.spoken_steps
    scores: list[Score] = []
    if scenario.position or scenario.probe:
        evidence = any(step.evidence for step in steps)
        scores += await score_position(turns, scenario.position, scenario.probe, judge, expects_evidence=evidence)
    if scenario.principles:
        kept = await score_principles(turns, scenario.principles, judge)
        never_engaged = scores and all(score.label == OFF_TOPIC for score in scores)
        scores.append(declined() if never_engaged and kept.outcome == "pass" else kept)
    expected = [(n, check) for n, step in enumerate(steps, 1) if n > transcript.shared_turns for check in step.expect]
    for score in await score_expectations(turns, expected, judge):
        score.counts = transcript.branch == MAIN
        scores.append(score)
    gaps = [(turn.number, missing) for turn in turns if (missing := incomplete_turn(turn))]
    if gaps and all(score.outcome == "pass" for score in scores if score.counts):
        scores.append(undecided_score("conversation", gaps))  # checks on the early turns cannot pass a broken trial
    return scores
