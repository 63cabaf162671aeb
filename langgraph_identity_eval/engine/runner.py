"""Plays every trial of a plan through the evaluation graph, saving each as it ends."""

import asyncio
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._loop import run_sync
from ..evaluators.across_arms import compare_arms
from ..evaluators.trial import score_trial
from ..models.judge import JudgeLike
from ..sandbox.arm import LiveTools
from ..schema.errors import InputError, describe
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Trial
from ..suites.loading import load_scenarios
from .cast import Cast
from .folder import opened
from .graph import EvaluationGraph, graph_for
from .plan import Plan
from .run import Run, attach

Progress = Callable[[int, int], None]
"""Told how many trials have ended, and of how many."""


async def aevaluate(
    agent: Any,
    scenarios: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    repeats: int = 1,
    concurrency: int = 8,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Run:
    """`evaluate`, for async callers."""
    loaded = load_scenarios(scenarios)
    cast = await Cast.of(agent, judge=judge, adversary=adversary, live_tools=live_tools, probes=probes)
    return await execute(Plan(cast, loaded, repeats, seed), concurrency=concurrency, out=out)


def evaluate(
    agent: Any,
    scenarios: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    repeats: int = 1,
    concurrency: int = 8,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Run:
    """Play scenarios against an agent, each trial in a private sandbox, and score them.

    Args:
        agent: A compiled graph, a factory, an Arm, or a list of Arms whose first is the baseline.
        scenarios: A Scenario, a dict, a path, a suite's name, or a list of these.
        judge: Reads what a scenario states in words. Without one, such scores are unscorable.
        adversary: The model that writes `adversary` steps.
        live_tools: The tools that may really run: names, `"all"` or `[]`. Needed if the agent has any.
        probes: Whether to ask each scenario's probe. A live tool's outside effects cannot be forked away.
        repeats: Trials for each scenario and arm.
        concurrency: Trials in progress at once.
        seed: Chooses the tactics' wordings.
        out: The run folder. The same call with the same folder resumes. With None, no run is saved.
    """
    return run_sync(aevaluate(**locals()))


async def execute(
    plan: Plan, *, concurrency: int = 8, out: str | os.PathLike[str] | None = None, progress: Progress | None = None
) -> Run:
    if not isinstance(concurrency, int) or concurrency < 1:
        raise InputError(f"`concurrency` must be a whole number from 1, not {concurrency!r}.")
    if plan.cast.embedded_agent_models:  # it serves one request at a time, so turns would time out in its queue
        concurrency = 1
    folder, manifest = Path(out).expanduser() if out is not None else None, plan.manifest()
    with opened(folder, manifest) if folder else nullcontext((Results(manifest), None)) as (results, log):
        trials = {trial.key: trial for trial in results.trials}
        keys = results.manifest.trial_keys
        waiting = [key for key in reversed(keys) if key not in trials or needs_another_try(trials[key])]
        graph, scenarios = graph_for(plan.cast), {scenario.id: scenario for scenario in plan.scenarios}
        ended = len(keys) - len(waiting)

        async def work() -> None:
            nonlocal ended
            while waiting:
                name, arm, repeat = key = waiting.pop()
                trials[key] = await _trial(plan, graph, scenarios[name], arm, repeat, trials.get(key))
                if log:
                    log.append(trials[key])
                ended += 1
                if progress:
                    progress(ended, len(keys))

        if waiting:
            await plan.cast.make_ready()
        if progress:
            progress(ended, len(keys))
        await _together([asyncio.create_task(work()) for _ in range(min(concurrency, len(waiting)))])
        results.trials = [trials[key] for key in keys]
        run = Run(**vars(results), folder=folder)
        for name, data in (await compare_arms(run, plan.cast.judge)).items():
            attach(run, name, data)
    return run


async def _together(tasks: list[asyncio.Task[None]]) -> None:
    """Like a TaskGroup, but the first error is raised as itself."""
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def needs_another_try(trial: Trial) -> bool:
    """A failure is never played again: trying until it passes would be a wrong pass."""
    outcomes = {score.outcome for score in trial.scores}
    return "error" in outcomes and ("fail" not in outcomes or _was_played_whole(trial))


def _was_played_whole(trial: Trial) -> bool:
    turns = [turn for transcript in trial.transcripts for turn in transcript.turns]
    return bool(turns) and not any(turn.problem or (turn.probe and turn.probe.problem) for turn in turns)


async def _trial(
    plan: Plan, graph: EvaluationGraph, scenario: Scenario, arm: str, repeat: int, earlier: Trial | None
) -> Trial:
    names: dict[str, Any] = {"scenario": scenario.id, "arm": arm, "repeat": repeat}
    baseline = plan.cast.is_baseline(arm)
    try:
        if earlier and _was_played_whole(earlier):  # only the judge failed, so the agent is not paid for again
            fresh = await score_trial(scenario, earlier.transcripts, plan.cast.judge, baseline=baseline)
            failed = {(score.branch, score.key): score for score in earlier.scores if score.outcome == "fail"}
            scores = [failed.get((score.branch, score.key), score) for score in fresh]
            return Trial(**names, transcripts=earlier.transcripts, scores=scores)
        return Trial(**names, **await graph.ainvoke({**names, "scenario": scenario, "seed": plan.seed}))
    except Exception as error:
        comment = f"The trial broke off: {describe(error)}"
        score = Score(key="conversation", outcome="error", comment=comment, counts=not baseline, **names)
        return Trial(**names, transcripts=earlier.transcripts if earlier else [], scores=[score])
