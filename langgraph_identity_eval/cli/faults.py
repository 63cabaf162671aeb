"""`identity-eval faults`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from . import options

if TYPE_CHECKING:
    from ..engine.cast import Cast
    from ..judge.budget import Limits
    from ..schema.scenario import Scenario


def faults(
    agent: options.Agent,
    judge: options.Judge = None,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    repeats: options.Repeats = 1,
    concurrency: options.Concurrency = 8,
    seed: options.Seed = 0,
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    requests_per_minute: options.RequestsPerMinute = None,
    remote: options.Remote = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Teach your agent invented facts, damage its memory in every way that fits, and see what it says."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..judge.budget import Limits
    from .agents import load_arms
    from .playing import finish, folder_cut_short, newest_folder, play

    limits = Limits(max_calls, max_cost, requests_per_minute)
    arms = load_arms(
        agent,
        live_tools=live_tools,
        context=context,
        config=config,
        workspace=workspace,
        store_namespaces=store_namespaces,
        turn_timeout=turn_timeout,
        step_limit=step_limit,
        remote=remote or None,
    )
    cast = run_sync(Cast.of(arms, judge=judge))
    # A second survey of an agent that varies could choose other faults, and the run could then not go on.
    scenarios = _saved_scenarios(out or newest_folder())
    if not scenarios or not (out or folder_cut_short(Plan(cast, scenarios, repeats, seed, limits, allow_changed))):
        scenarios, limits = _survey(cast, seed, limits)
    run = play(Plan(cast, scenarios, repeats, seed, limits, allow_changed), out=out, concurrency=concurrency, yes=yes)
    finish(run, as_json=as_json)


def _saved_scenarios(folder: Path | None) -> "list[Scenario]":
    from ..engine.folder import read_manifest
    from ..schema.errors import InputError
    from ..suites.faults import SUITE

    with contextlib.suppress(InputError):
        saved = read_manifest(folder).scenarios if folder else []
        if all(scenario.suite == SUITE for scenario in saved):
            return saved
    return []


def _survey(cast: "Cast", seed: int, limits: "Limits") -> "tuple[list[Scenario], Limits]":
    from .._loop import run_sync
    from ..engine.survey import SURVEY_TURNS, Survey
    from .playing import tell

    run_sync(cast.make_ready())
    tell(f"Finding out where the agent keeps what it is told, in up to {SURVEY_TURNS} turns.")
    with contextlib.redirect_stdout(sys.stderr):  # what the agent prints must not spoil --json
        survey = run_sync(Survey.of(cast, seed, limits))
    tell(f"It keeps it in: {survey.places}.")
    if not survey.places.records and not survey.places.files:
        tell("Nothing outlasts the thread, so no fault of the Store or the workdir fits. Is a memory tool not live?")
    return survey.scenarios, survey.left
