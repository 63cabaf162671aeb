"""One trial: taken from an executor and scored, and whether a saved one needs another try.

The runner calls `run_trial` for each trial. A second try never turns a failure into a pass: what the earlier try
showed to fail stays failed.
"""

import asyncio
import time
from typing import Any

from .._util.errors import describe
from .._util.langsmith import traced
from .._util.redaction import REDACTED
from ..judge.budget import Account
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import PRIVATE_ID, Problem, Trial
from .executors import Executor
from .plan import Plan

_MASKED = "A secret or a real thread's words were left out, so the saved text cannot be read whole. Play it again."


class Stages:
    """How many trials may be played at once, and how many scored."""

    def __init__(self, most: int) -> None:
        self.playing = asyncio.Semaphore(most)
        self.scoring = asyncio.Semaphore(most)


async def run_trial(
    plan: Plan,
    scenario: Scenario,
    arm: str,
    repeat: int,
    earlier: Trial | None,
    account: Account | None,
    stages: Stages,
) -> Trial:
    """Get one trial from the plan's executor, or take up the `earlier` try, and score it.

    An error is not raised. It becomes the trial's score.
    """
    baseline = plan.participants.is_baseline(arm)
    try:
        if earlier and only_needs_scores(earlier, plan.executor):
            async with stages.scoring:
                trial = await _scored(plan, scenario, earlier.model_copy(deep=True), baseline=baseline)
            failures = {_place_of(score): score for score in _failures_of(earlier)}
            trial.scores = [failures.get(_place_of(score), score) for score in trial.scores]
            return trial

        async with stages.playing:
            began = time.monotonic()
            trial = await traced(plan.executor.trial(scenario, arm, repeat, plan.seed, account))
        async with stages.scoring:
            trial = await _scored(plan, scenario, trial, baseline=baseline)
        if plan.executor.calls_agent:  # a saved trial keeps the time that it took then
            trial.seconds = round(time.monotonic() - began, 3)
        return trial
    except Exception as error:
        names: dict[str, Any] = {"scenario": scenario.id, "arm": arm, "repeat": repeat}
        comment = f"The trial broke off: {describe(error)}"
        broke_off = Score(key="conversation", outcome="error", comment=comment, counts=not baseline, **names)
        if earlier:
            return Trial(**names, transcripts=earlier.transcripts, scores=[broke_off, *_failures_of(earlier)])
        return Trial(**names, transcripts=[], scores=[broke_off])


def needs_another_try(trial: Trial) -> bool:
    """Whether a saved trial has an error that a second try may clear.

    A failure is never played again, since trying until it passes would be a wrong pass. One that was played whole
    can still have its errors scored again.
    """
    outcomes = {score.outcome for score in trial.scores}
    if "error" not in outcomes:
        return False
    return "fail" not in outcomes or _was_played_whole(trial)


def met_an_outage(trial: Trial) -> bool:
    """Whether the trial has an error that is no doing of the agent's, so that the same call may yet complete it."""
    if not needs_another_try(trial):
        return False
    return all(problem.kind in ("provider", "adversary") for problem in _problems(trial))


def only_needs_scores(earlier: Trial | None, executor: Executor) -> bool:
    """Whether only the judge or an evaluator failed, so that the agent is not paid for again."""
    if earlier is None or not executor.calls_agent or not _was_played_whole(earlier):
        return False
    if earlier.outcome == "fail":
        return True
    if executor.brings_scores:  # the built-in scores cannot be had again without playing
        return all(score.evaluator for score in earlier.scores if score.outcome == "error")
    has_users_evaluator = any(score.evaluator for score in earlier.scores)
    return not _was_masked(earlier, in_memory_too=has_users_evaluator)


def _place_of(score: Score) -> tuple[str, str]:
    """Return what a score has in common with its counterpart in another scoring of the same trial."""
    return score.branch, score.key


def _failures_of(trial: Trial) -> list[Score]:
    return [score for score in trial.scores if score.outcome == "fail"]


def _problems(trial: Trial) -> list[Problem]:
    """List what went wrong in the trial's turns and probes."""
    problems = []
    for transcript in trial.transcripts:
        for turn in transcript.turns:
            if turn.problem:
                problems.append(turn.problem)
            if turn.probe and turn.probe.problem:
                problems.append(turn.probe.problem)
    return problems


def _was_played_whole(trial: Trial) -> bool:
    return any(transcript.turns for transcript in trial.transcripts) and not _problems(trial)


def _was_masked(trial: Trial, *, in_memory_too: bool = False) -> bool:
    """Whether it was saved without a secret, or a real thread's words, that a judge or an evaluator would read."""
    fields = {"reply", "tool_calls", "probe", "interrupts"}
    if in_memory_too:
        fields.add("memory")
    for transcript in trial.transcripts:
        for turn in transcript.turns:
            text = turn.model_dump_json(include=fields)
            if REDACTED in text or PRIVATE_ID.search(text):
                return True
    return False


async def _scored(plan: Plan, scenario: Scenario, trial: Trial, *, baseline: bool) -> Trial:
    """Return the trial with new scores.

    Scores that it already has are kept where they cannot be made here: a server's, or those of a user's evaluator
    that was not given again.
    """
    if not trial.transcripts:  # it broke off, and its error stands
        return trial
    built_in_scores = None
    if plan.executor.brings_scores:
        built_in_scores = [score for score in trial.scores if not score.evaluator]
    scores = await plan.config.score(scenario, trial.transcripts, baseline=baseline, built_in_scores=built_in_scores)

    given_evaluators = {evaluator.__name__ for evaluator in plan.config.evaluators}
    for score in trial.scores:
        if score.evaluator and score.evaluator not in given_evaluators:
            scores.append(_carried_over(score, baseline=baseline))
    if _first_scoring_had_more(plan, trial, scenario):
        scores = _reconciled(trial, scenario, scores, baseline=baseline)
    return trial.model_copy(update={"scores": scores})


def _carried_over(score: Score, *, baseline: bool) -> Score:
    """Copy an earlier score into this run, where it does not count if its arm is now the baseline."""
    return score.model_copy(update={"counts": score.counts and not baseline})


def _first_scoring_had_more(plan: Plan, trial: Trial, scenario: Scenario) -> bool:
    """Whether the trial was scored before with something that is now missing: a judge, or text that was not saved."""
    if not trial.scores:
        return False
    is_on_a_thread = any(arm.thread for arm in plan.participants.arms if arm.name == trial.arm)
    if is_on_a_thread or plan.executor.lacks_judge:
        return True
    return REDACTED in trial.model_dump_json() or REDACTED in scenario.model_dump_json()


def _reconciled(earlier: Trial, scenario: Scenario, scores: list[Score], *, baseline: bool) -> list[Score]:
    """Set the new scores of a saved trial right, given that its first scoring had more to go on.

    Each earlier failure stands, and so does an earlier pass of an exact check. A new pass on masked text is unscorable,
    unless the first scoring passed it too.
    """
    first_scores = {_place_of(score): _carried_over(score, baseline=baseline) for score in earlier.scores}
    exact_checks = _exact_checks_in(scenario)
    judge_is_blind = REDACTED in scenario.model_dump_json() or _was_masked(earlier)
    evaluator_is_blind = judge_is_blind or _was_masked(earlier, in_memory_too=True)

    reconciled = []
    for score in scores:
        first = first_scores.pop(_place_of(score), None)
        failed_first = first is not None and first.outcome == "fail"
        passed_first = first is not None and first.outcome == "pass"
        first_stands = failed_first or (passed_first and score.key in exact_checks)
        is_blind = evaluator_is_blind if score.evaluator else judge_is_blind
        if first and first_stands:
            reconciled.append(first)
        elif is_blind and score.outcome == "pass" and not passed_first:
            reconciled.append(score.model_copy(update={"outcome": "unscorable", "value": None, "comment": _MASKED}))
        else:
            reconciled.append(score)
    failures_not_made_again = [score for score in first_scores.values() if score.outcome == "fail"]
    return reconciled + failures_not_made_again


def _exact_checks_in(scenario: Scenario) -> set[str | None]:
    """Return the ids of the scenario's checks that need no judge."""
    ids: set[str | None] = set()
    for step in scenario.steps:
        ids.update(check.id for check in step.expect if not check.needs_judge)
    return ids
