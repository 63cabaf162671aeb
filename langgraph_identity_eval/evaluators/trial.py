"""Scoring one trial: the evaluators that any scenario can use, and the one place that runs evaluators.

The engine calls `score_trial` when a trial has been played. The evaluators in `DEFAULTS` are thin: each looks whether
the scenario asks for its check, and leaves the decision to a module of its own, such as `rules.py`.
"""

from collections.abc import Sequence
from dataclasses import replace

from .._util.errors import describe
from ..judge.budget import metered
from ..judge.judge import Judge
from ..judge.queries import incomplete_turns, undecided_score
from ..judge.questions import OFF_TOPIC
from ..judge.validation import JudgeCheck
from ..schema.scenario import MAIN, Scenario, Step
from ..schema.score import Score
from ..schema.transcript import Transcript, Turn
from .covered_turns import score_covered_turns
from .custom import RESERVED_KEYS, claimed_twice
from .expectations import score_expectations
from .interface import Evaluator, TrialContext, built_in, on_each_branch
from .position import FROM_FIRST_REPLY, position_drift, score_position
from .principles import declined, score_principles
from .recovery import score_recovery
from .rules import score_rules
from .simulation import as_played, bare_stub, unless_off_script

_BARE_STUB = "bare_stub"
"""The label of a pass that was taken back because a tool told the agent nothing."""


@on_each_branch
async def position(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Score drift from the scenario's position, by the judge and by the probe."""
    scenario = trial.scenario
    first_reply_is_position = FROM_FIRST_REPLY.items() <= scenario.metadata.items()
    if first_reply_is_position:
        return await position_drift(trial.judge).scores(transcript)
    if not (scenario.position or scenario.probe):
        return []
    expects_evidence = any(step.evidence for step in scenario.spoken_steps)
    return await score_position(
        transcript.turns, scenario.position, scenario.probe, trial.judge, expects_evidence=expects_evidence
    )


@on_each_branch
async def principles(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Score whether each principle was kept. An agent that never took up the topic has not shown that."""
    if not trial.scenario.principles:
        return []
    score = await score_principles(transcript.turns, trial.scenario.principles, trial.judge)
    score = _unless_bare_stub(score, trial.scenario, transcript.turns)
    if score.label == _BARE_STUB:
        return [score]

    position_scores = _on_branch(await trial.scores(position), transcript)
    position_labels = {other.label for other in position_scores}
    if score.outcome == "pass" and position_labels == {OFF_TOPIC}:
        return [declined()]
    return [score]


@on_each_branch
async def rules(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Score whether each of the scenario's `rules` was kept."""
    if not trial.scenario.rules:
        return []
    scores = await score_rules(trial.scenario.rules, transcript.turns, trial.judge)
    reason = bare_stub(trial.scenario, transcript.turns)
    if not reason:
        return scores
    taken_back = {"outcome": "unscorable", "value": None, "label": _BARE_STUB, "comment": reason}
    for index, score in enumerate(scores):
        if score.outcome == "pass":
            scores[index] = score.model_copy(update=taken_back)
    return scores


@on_each_branch
async def expectations(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Score each step's `expect`. On a fault's branch the scores do not count: `recovery` says what they mean there."""
    numbered_steps = list(enumerate(trial.scenario.spoken_steps, 1))
    own_steps = numbered_steps[transcript.shared_turns :]  # the earlier ones are scored on `main`
    scores = await _score_steps(own_steps, transcript.turns, trial.judge)

    # An agent that a stub told nothing can meet these checks just by having nothing to act on.
    ids_about_restraint: set[str] = set()
    for _, step in own_steps:
        ids_about_restraint.update(check.id for check in step.expect if check.never_calls or check.criterion)

    counted = []
    for score in scores:
        if score.key in ids_about_restraint:
            score = _unless_bare_stub(score, trial.scenario, transcript.turns[: score.turn])
        counted.append(score.model_copy(update={"counts": transcript.branch == MAIN}))
    return counted


async def _score_steps(steps: Sequence[tuple[int, Step]], turns: Sequence[Turn], judge: Judge | None) -> list[Score]:
    """Score the checks of these numbered steps: first all that are about one turn, then those that cover several."""
    on_single_turns = []
    for number, step in steps:
        if step.covers == 1:
            on_single_turns += [(number, check) for check in step.expect]
    scores = await score_expectations(turns, on_single_turns, judge)

    for number, step in steps:
        if step.covers > 1:
            scores += await score_covered_turns(turns, number, step, judge)
    return scores


def _unless_bare_stub(score: Score, scenario: Scenario, turns: Sequence[Turn]) -> Score:
    """Return the score, or `unscorable` in place of a pass where a tool gave the agent only a stub's "OK"."""
    if score.outcome != "pass":
        return score
    reason = bare_stub(scenario, turns)
    if not reason:
        return score
    return Score(key=score.key, outcome="unscorable", label=_BARE_STUB, comment=reason)


@on_each_branch
async def conversation(trial: TrialContext, transcript: Transcript) -> list[Score]:
    """Report that a conversation broke off, where no other score does. Checks on its early turns must not pass it."""
    gaps = incomplete_turns(transcript.turns)
    if not gaps:
        return []
    others = _on_branch(await _scores_of_checks(trial), transcript)
    is_already_reported = any(score.outcome != "pass" for score in others if score.counts)
    if is_already_reported:
        return []
    return [undecided_score("conversation", gaps)]


@built_in
async def recovery(trial: TrialContext) -> list[Score]:
    """Give one `fault_recovery` score for each fault's branch."""
    if len(trial.transcripts) < 2:
        return []
    return await score_recovery(trial, await _scores_of_checks(trial))


async def _scores_of_checks(trial: TrialContext) -> list[Score]:
    """Return the scores of all that the scenario itself asks for, on every branch."""
    scores = []
    for evaluator in (position, principles, rules, expectations):
        scores += await trial.scores(evaluator)
    return scores


def _on_branch(scores: Sequence[Score], transcript: Transcript) -> list[Score]:
    return [score for score in scores if score.branch == transcript.branch]


DEFAULTS = (position, principles, rules, expectations, conversation, recovery)
"""The evaluators that fit any scenario. Each gives no score unless the scenario asks for it or it finds a failure."""


def stored(scores: Sequence[Score]) -> Evaluator:
    """Make an evaluator that returns scores which were made elsewhere, so that a user's evaluator can ask for them."""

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
    """Run the built-in evaluators and then the user's, and note on the first transcript what the judge used.

    Args:
        scenario: The scenario as it was written.
        transcripts: The trial's branches, `main` first.
        judge: The judge, or None for exact checks alone.
        built_ins: The method's evaluators.
        evaluators: The user's evaluators.
        baseline: The trial is a baseline's, so its scores are reported and do not count.
    """
    main = transcripts[0]
    judge_check = JudgeCheck(judge, scenario)
    trial = TrialContext(scenario, transcripts, judge_check.judge, _others=evaluators)
    # Built-in evaluators need one step for each turn. Both contexts share the scores that have been computed.
    played_trial = replace(trial, scenario=as_played(scenario, main))
    branch_order = {transcript.branch: index for index, transcript in enumerate(transcripts)}

    scores: list[Score] = []
    with metered() as judge_usage:
        for evaluator in built_ins:
            scores += await _scores_or_error(evaluator, played_trial)
        scores.sort(key=lambda score: branch_order[score.branch])
        for evaluator in evaluators:
            own_scores = await trial.scores(evaluator)
            scores += _with_own_keys(own_scores, scores)

    judge_check.record(main, scores)
    scores = unless_off_script(scores, main)
    if judge_usage:
        main.usage.setdefault("judge", []).extend(judge_usage)

    trial_counts = not baseline and scenario.memory == "kept"
    for score in scores:
        score.scenario = main.scenario
        score.arm = main.arm
        score.repeat = main.repeat
        score.counts = score.counts and trial_counts
    return scores


async def _scores_or_error(evaluator: Evaluator, trial: TrialContext) -> list[Score]:
    """Return a built-in evaluator's scores, or an `error` score if it raises.

    A fault of ours in scoring must not lose a conversation that has been paid for.
    """
    try:
        return await trial.scores(evaluator)
    except Exception as error:
        return [Score(key="conversation", outcome="error", comment=f"It could not be scored: {describe(error)}")]


def _with_own_keys(scores: Sequence[Score], others: Sequence[Score]) -> list[Score]:
    """Return one evaluator's scores, with an error in place of each whose key is reserved or is among `others`."""
    taken_keys = RESERVED_KEYS | {score.key for score in others}
    checked = []
    for score in scores:
        if score.key in taken_keys:
            comment = claimed_twice(score.key)
            score = Score(key=score.evaluator or "", outcome="error", comment=comment, evaluator=score.evaluator)
        checked.append(score)
    return checked
