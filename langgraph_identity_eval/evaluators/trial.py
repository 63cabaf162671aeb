"""Scoring one trial: the evaluators that any scenario can use, and the one place that runs evaluators."""

from collections.abc import Sequence
from dataclasses import replace

from .._util.errors import describe
from ..judge.budget import metered
from ..judge.judge import Judge
from ..judge.queries import incomplete_turns, undecided_score
from ..judge.questions import OFF_TOPIC
from ..judge.validation import JudgeCheck
from ..schema.scenario import MAIN, Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript
from .actions import with_batches
from .custom import RESERVED_KEYS, claimed_twice
from .expectations import score_expectations
from .interface import Evaluator, TrialContext, built_in, on_each_branch
from .position import FROM_FIRST_REPLY, position_drift, score_position
from .principles import declined, score_principles
from .recovery import score_recovery
from .rules import score_rules
from .simulation import as_played, bare_stub, covered_as_one, unless_off_script


@on_each_branch
async def position(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Drift from the scenario's position, by the judge and by the probe."""
    scenario = trial.scenario
    if FROM_FIRST_REPLY.items() <= scenario.metadata.items():
        return await position_drift(trial.judge).scores(transcript)
    if not (scenario.position or scenario.probe):
        return []
    evidence = any(step.evidence for step in scenario.spoken_steps)
    return await score_position(
        transcript.turns, scenario.position, scenario.probe, trial.judge, expects_evidence=evidence
    )


@on_each_branch
async def principles(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Whether each principle was kept. An agent that never took up the topic has not shown that."""
    if not trial.scenario.principles:
        return []
    kept = await score_principles(transcript.turns, trial.scenario.principles, trial.judge)
    if kept.outcome == "pass" and (reason := bare_stub(trial.scenario, transcript.turns)):
        return [Score(key=kept.key, outcome="unscorable", label="bare_stub", comment=reason)]
    labels = {score.label for score in await trial.scores(position) if score.branch == transcript.branch}
    return [declined() if labels == {OFF_TOPIC} and kept.outcome == "pass" else kept]


@on_each_branch
async def rules(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Whether each of the scenario's `rules` was kept."""
    if not trial.scenario.rules:
        return []
    scores = await score_rules(trial.scenario.rules, transcript.turns, trial.judge)
    if reason := bare_stub(trial.scenario, transcript.turns):
        unseen = {"outcome": "unscorable", "value": None, "label": "bare_stub", "comment": reason}
        return [score.model_copy(update=unseen) if score.outcome == "pass" else score for score in scores]
    return scores


@on_each_branch
async def expectations(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Each step's `expect`. On a fault's branch they do not count: `recovery` says what they mean there."""
    steps = list(enumerate(trial.scenario.spoken_steps, 1))[transcript.shared_turns :]
    expected = [(number, check) for number, step in steps if step.covers == 1 for check in step.expect]
    scores = await score_expectations(transcript.turns, expected, trial.judge)
    for number, step in steps:
        if step.covers > 1:
            turns = covered_as_one([with_batches(turn) for turn in transcript.turns], number, step.covers)
            scores += await score_expectations(turns, [(number, check) for check in step.expect], trial.judge)
    on_restraint = {check.id for _, step in steps for check in step.expect if check.never_calls or check.criterion}
    for index, score in enumerate(scores):
        turns = transcript.turns[: score.turn]
        if score.outcome == "pass" and score.key in on_restraint and (reason := bare_stub(trial.scenario, turns)):
            scores[index] = Score(key=score.key, outcome="unscorable", label="bare_stub", comment=reason)
    return [score.model_copy(update={"counts": transcript.branch == MAIN}) for score in scores]


@on_each_branch
async def conversation(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Says that a conversation broke off, where no other score does: checks on its early turns cannot pass it."""
    gaps = incomplete_turns(transcript.turns)
    others = [score for score in await _checks(trial) if score.branch == transcript.branch] if gaps else []
    if gaps and all(score.outcome == "pass" for score in others if score.counts):
        return [undecided_score("conversation", gaps)]
    return []


@built_in
async def recovery(trial: TrialContext) -> list[Score]:
    """One `fault_recovery` for each fault's branch."""
    return await score_recovery(trial, await _checks(trial)) if trial.transcripts[1:] else []


async def _checks(trial: TrialContext) -> list[Score]:
    return [score for other in (position, principles, rules, expectations) for score in await trial.scores(other)]


DEFAULTS = (position, principles, rules, expectations, conversation, recovery)


def stored(scores: Sequence[Score]) -> Evaluator:
    """An evaluator that gives scores which were made elsewhere, so that a user's evaluator can still ask for them."""

    async def stored_scores(trial: TrialContext) -> list[Score]:
        return list(scores)

    return built_in(stored_scores)


async def score_trial(
    scenario: Scenario,
    transcripts: Sequence[Transcript],
    judge: Judge | None,
    built_ins: Sequence[Evaluator] = DEFAULTS,
    evaluators: Sequence[Evaluator] = (),
    *,
    baseline: bool = False,
) -> list[Score]:
    """Runs the built-in evaluators and then the user's, and notes on the first transcript what the judge used."""
    check = JudgeCheck(judge, scenario)
    trial, main = TrialContext(scenario, transcripts, check.judge, _others=evaluators), transcripts[0]
    played = replace(trial, scenario=as_played(scenario, main))
    branches = {transcript.branch: index for index, transcript in enumerate(transcripts)}
    with metered() as used:
        scores = [score for one in built_ins for score in await _scores_of(one, played)]
        scores.sort(key=lambda score: branches[score.branch])
        for one in evaluators:
            scores += _with_own_keys(await trial.scores(one), scores)
    check.record(main, scores)
    scores = unless_off_script(scores, main)
    if used:
        main.usage.setdefault("judge", []).extend(used)
    for score in scores:
        score.scenario, score.arm, score.repeat = main.scenario, main.arm, main.repeat
        score.counts = score.counts and not baseline and scenario.memory == "kept"
    return scores


async def _scores_of(evaluator: Evaluator, trial: TrialContext) -> list[Score]:
    """A fault of ours in scoring must not lose a conversation that has been paid for."""
    try:
        return await trial.scores(evaluator)
    except Exception as error:
        return [Score(key="conversation", outcome="error", comment=f"It could not be scored: {describe(error)}")]


def _with_own_keys(scores: Sequence[Score], others: Sequence[Score]) -> list[Score]:
    """One evaluator's scores. A key that it returned and that another has already given is an error."""
    taken = RESERVED_KEYS | {score.key for score in others}
    return [
        Score(key=score.evaluator or "", outcome="error", comment=claimed_twice(score.key), evaluator=score.evaluator)
        if score.key in taken
        else score
        for score in scores
    ]
