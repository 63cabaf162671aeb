"""`evaluate`: plays every trial of a plan, saving each as it ends."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._loop import run_sync
from ..evaluators.across_arms import compare_arms
from ..judge.budget import Limits
from ..judge.judge import JudgeLike
from ..sandbox.arm import LiveTools
from ..schema.errors import InputError
from ..schema.results import Results
from ..schema.transcript import Trial
from ..suites.loading import load_scenarios
from .cast import Cast
from .folder import opened
from .plan import Plan
from .run import Run, attach
from .schedule import Schedule
from .served import ServedCast, served_cast
from .trials import needs_another_try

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
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    server: str | Sequence[str] | None = None,
    allow_changed: bool = False,
) -> Run:
    """`evaluate`, for async callers."""
    loaded = load_scenarios(scenarios)
    limits = Limits(max_calls, max_cost, requests_per_minute)
    cast: Cast
    if server:
        fixed = {"adversary": adversary, "live_tools": live_tools, "probes": None if probes else probes}
        cast = await served_cast(agent, server, loaded, judge, **fixed)
    else:
        cast = await Cast.of(agent, judge=judge, adversary=adversary, live_tools=live_tools, probes=probes)
    return await execute(Plan(cast, loaded, repeats, seed, limits, allow_changed), concurrency=concurrency, out=out)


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
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    server: str | Sequence[str] | None = None,
    allow_changed: bool = False,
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
        max_calls: Stop before more model calls than this, by agent, adversary and judge together.
        max_cost: Stop at this many dollars, at list prices.
        requests_per_minute: Space model calls to this rate.
        server: The URL of an Agent Server, or several. `agent` is then the name of the evaluation graph there.
        allow_changed: Resume `out` although the agent has changed, in a way that you know to be harmless.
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
    held = opened(folder, manifest, allow_changed=plan.allow_changed) if folder else None
    with held or nullcontext((Results(manifest), None)) as (results, log):
        trials = {trial.key: trial for trial in results.trials}
        keys = results.manifest.trial_keys
        waiting = [key for key in keys if key not in trials or needs_another_try(trials[key])]
        done = len(keys) - len(waiting)

        def ended(trial: Trial) -> None:
            nonlocal done
            trials[trial.key] = trial
            if log:
                log.append(trial)
            done += 1
            if progress:
                progress(done, len(keys))

        if waiting:
            await plan.cast.make_ready()
        if progress:
            progress(done, len(keys))
        schedule = Schedule(plan, waiting, trials, ended)
        if shortage := await schedule.play(concurrency):
            again = "Run it again to go on" if folder else "Give `out` to be able to go on"
            results.notices.append(f"Stopped, since the next trial does not fit the budget: {shortage}. {again}.")
        results.notices += plan.cast.notices if isinstance(plan.cast, ServedCast) else ()
        results.trials = [trials[key] for key in keys if key in trials]
        run = Run(**vars(results), folder=folder)
        if not shortage:
            for name, data in (await schedule.charged(compare_arms(run, plan.cast.judge))).items():
                attach(run, name, data)
    return run
