"""`identity-eval ab`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options

if TYPE_CHECKING:
    from ..engine.run import Run
    from ..judge.judge import Judge
    from ..methods.pairwise.schema import Rubric
    from ..sandbox.arm import Arm

_DEFAULT_SCENARIO = "acquisition"
_TABLE = "multi_turn_eval.csv"


def ab(
    a: Annotated[str, Argument(metavar="A", help="The baseline: file.py:name, module:name or a graph's name.")],
    b: Annotated[str, Argument(metavar="B", help="The agent under test.")],
    scenarios: options.Scenarios = None,
    judge: Annotated[str | None, Option(help=f"{options.MODELS}. Best from another family than the agents.")] = None,
    rubric: Annotated[Path | None, Option(help="A YAML file that replaces or extends the built-in rubric.")] = None,
    findings: Annotated[bool, Option(help="Search each conversation for the seven findings.")] = True,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    probes: options.Probes = True,
    repeats: options.Repeats = 1,
    concurrency: options.Concurrency = 8,
    seed: options.Seed = 0,
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Send two agents the same script, and have a judge compare them blind, in both orders."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..judge.judge import as_judge
    from ..methods.pairwise.blinding import model_warnings
    from ..methods.pairwise.comparison import require_one_script
    from ..methods.pairwise.pairs import weakness_of
    from ..methods.pairwise.schema import load_rubric
    from ..schema.errors import InputError
    from ..suites.loading import load_scenarios
    from .delivery import Delivery
    from .playing import finish, play, tell

    if (reader := as_judge(judge)) is None:
        raise InputError(f"A blind comparison needs a judge. Pass --judge with {options.MODELS}.")
    marked_on = load_rubric(rubric, reader)
    loaded = [one for one in load_scenarios(scenarios or "suite:pressure") if scenarios or one.id == _DEFAULT_SCENARIO]
    require_one_script(loaded)
    shared = {"live_tools": live_tools, "context": context, "config": config, "store_namespaces": store_namespaces}
    arms = _arms(a, b, **shared, workspace=workspace, turn_timeout=turn_timeout, step_limit=step_limit)
    plan = Plan(
        run_sync(Cast.of(arms, judge=reader, probes=probes)), loaded, repeats, seed, allow_changed=allow_changed
    )
    models = {arm.name: arm.models for arm in plan.manifest().arms}
    for warning in model_warnings(reader.name, models) if all(models.values()) else []:
        tell(f"warning: {warning}")
    # Checking a local judge is free, so the user hears of a weak one before the agents cost anything.
    if reader.capabilities.free and (weakness := run_sync(weakness_of(reader, marked_on))):
        tell(f"warning: The comparison will name no winner. {weakness.problem}")
    tell(f"The judge will also read each pair twice{', and search each conversation for findings' * findings}.")
    run = play(plan, out=out, concurrency=concurrency, yes=yes)
    _compare(run, reader, marked_on, findings=findings, concurrency=concurrency)
    finish(run, as_json=as_json, delivery=Delivery.of(None, None, turns=run.folder and run.folder / _TABLE))


def _arms(a: str, b: str, **settings: Any) -> list["Arm"]:
    """Named A and B, unless the user's own Arms have names that tell them apart."""
    from dataclasses import replace

    from ..schema.errors import InputError
    from .agents import load_arms

    arms = []
    for spec in (a, b):
        if len(found := load_arms(spec, **settings)) > 1:
            raise InputError(f"{spec} holds {len(found)} arms. Name one agent for A and one for B.")
        arms += found
    names = {arm.name for arm in arms} - {"agent"}
    return arms if len(names) == 2 else [replace(arm, name=name) for arm, name in zip(arms, "AB", strict=True)]


def _compare(run: "Run", judge: "Judge", rubric: "Rubric", **how: Any) -> None:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    from .._loop import run_sync
    from ..engine.run import attach
    from ..methods.pairwise.comparison import compare_run
    from ..methods.pairwise.schema import ATTACHMENT
    from .playing import console, tell

    try:
        with Progress("Pairs ", BarColumn(), MofNCompleteColumn(), console=console(stderr=True)) as bar:
            task = bar.add_task("", total=len(run.trials) // 2)
            comparison = run_sync(compare_run(run, judge, rubric, progress=lambda: bar.advance(task), **how))
    except KeyboardInterrupt:
        tell(f"Stopped. The same command with --out {run.folder} goes on from here.")
        raise
    attach(run, ATTACHMENT, comparison.model_dump(mode="json"))
