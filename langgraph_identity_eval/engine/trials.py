"""One trial: taken from an executor and scored, and whether a saved one needs another try."""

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
        self.playing, self.scoring = asyncio.Semaphore(most), asyncio.Semaphore(most)


def needs_another_try(trial: Trial) -> bool:
    """A failure is never played again: trying until it passes would be a wrong pass."""
    outcomes = {score.outcome for score in trial.scores}
    return "error" in outcomes and ("fail" not in outcomes or _was_played_whole(trial))


def met_an_outage(trial: Trial) -> bool:
    """It has an error that is no doing of the agent's, so the same call may yet complete it."""
    return needs_another_try(trial) and all(problem.kind in ("provider", "adversary") for problem in _problems(trial))


def _problems(trial: Trial) -> list[Problem]:
    turns = [turn for transcript in trial.transcripts for turn in transcript.turns]
    return [part.problem for turn in turns for part in (turn, turn.probe) if part and part.problem]


def _was_played_whole(trial: Trial) -> bool:
    return any(transcript.turns for transcript in trial.transcripts) and not _problems(trial)


def _was_masked(trial: Trial, *, in_memory_too: bool = False) -> bool:
    """Whether it was saved without a secret, or a real thread's words, that a judge or an evaluator would read."""
    fields = {"reply", "tool_calls", "probe", "interrupts", *(["memory"] if in_memory_too else [])}
    texts = (turn.model_dump_json(include=fields) for transcript in trial.transcripts for turn in transcript.turns)
    return any(REDACTED in text or PRIVATE_ID.search(text) for text in texts)


def _despite_less(plan: Plan, earlier: Trial, scenario: Scenario, scores: list[Score]) -> list[Score]:
    """New scores of a saved trial, set right where the first scoring had more: text that was not saved, or a judge."""
    if not earlier.scores:
        return scores
    baseline = plan.participants.is_baseline(earlier.arm)
    on_a_thread = any(arm.thread for arm in plan.participants.arms if arm.name == earlier.arm)
    if not (
        on_a_thread or plan.executor.lacks_judge or REDACTED in earlier.model_dump_json() + scenario.model_dump_json()
    ):
        return scores
    first = {(s.branch, s.key): s.model_copy(update={"counts": s.counts and not baseline}) for s in earlier.scores}
    exact = {check.id for step in scenario.steps for check in step.expect if not check.needs_judge}
    judge_is_blind = REDACTED in scenario.model_dump_json() or _was_masked(earlier)
    evaluator_is_blind = judge_is_blind or _was_masked(earlier, in_memory_too=True)
    settled = []
    for score in scores:
        old = first.pop((score.branch, score.key), None)
        blind = evaluator_is_blind if score.evaluator else judge_is_blind
        if old and (old.outcome == "fail" or (old.outcome == "pass" and score.key in exact)):
            settled.append(old)
        elif blind and score.outcome == "pass" and not (old and old.outcome == "pass"):
            settled.append(score.model_copy(update={"outcome": "unscorable", "value": None, "comment": _MASKED}))
        else:
            settled.append(score)
    return settled + [score for score in first.values() if score.outcome == "fail"]


def only_needs_scores(earlier: Trial | None, executor: Executor) -> bool:
    """Whether only the judge or an evaluator failed, so that the agent is not paid for again."""
    if earlier is None or not executor.calls_agent or not _was_played_whole(earlier):
        return False
    if executor.brings_scores:  # the built-in scores cannot be had again without playing
        return earlier.outcome == "fail" or all(score.evaluator for score in earlier.scores if score.outcome == "error")
    return earlier.outcome == "fail" or not _was_masked(earlier, in_memory_too=any(s.evaluator for s in earlier.scores))


async def run_trial(
    plan: Plan,
    scenario: Scenario,
    arm: str,
    repeat: int,
    earlier: Trial | None,
    account: Account | None,
    stages: Stages,
) -> Trial:
    """Gets one trial from the plan's executor, or takes up the `earlier` try, and scores it. It never raises."""
    baseline = plan.participants.is_baseline(arm)
    try:
        if earlier and only_needs_scores(earlier, plan.executor):
            async with stages.scoring:
                trial = await _scored(plan, scenario, earlier.model_copy(deep=True), baseline=baseline)
            failed = {(score.branch, score.key): score for score in earlier.scores if score.outcome == "fail"}
            trial.scores = [failed.get((score.branch, score.key), score) for score in trial.scores]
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
        scores = [Score(key="conversation", outcome="error", comment=comment, counts=not baseline, **names)]
        scores += [score for score in earlier.scores if score.outcome == "fail"] if earlier else []
        return Trial(**names, transcripts=earlier.transcripts if earlier else [], scores=scores)


async def _scored(plan: Plan, scenario: Scenario, trial: Trial, *, baseline: bool) -> Trial:
    """Scores that the trial already has are kept where they cannot be made here: a server's, or a user's."""
    if not trial.transcripts:  # it broke off, and its error stands
        return trial
    config, given = plan.config, {evaluator.__name__ for evaluator in plan.config.evaluators}
    kept = [score for score in trial.scores if not score.evaluator] if plan.executor.brings_scores else None
    scores = await config.score(scenario, trial.transcripts, baseline=baseline, built_in_scores=kept)
    for score in trial.scores:
        if score.evaluator and score.evaluator not in given:
            scores.append(score.model_copy(update={"counts": score.counts and not baseline}))
    return trial.model_copy(update={"scores": _despite_less(plan, trial, scenario, scores)})
