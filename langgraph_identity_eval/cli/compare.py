"""`identity-eval compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from . import options

if TYPE_CHECKING:
    from ..engine.run import Run

_SIDES = "Each is an agent (file.py:name), a model for the reference agent, or a saved run's folder."
_DEFAULT = "  [default: {}]".format


def compare(
    sides: Annotated[list[str], Argument(metavar="OLD [NEW] [LATER]...", help=_SIDES)],
    workspace: Annotated[Path | None, Option(help="The agent's own files. The tests are made from them.")] = None,
    profile: Annotated[Path | None, Option(help="A profile or a prompt's file, to make the tests from.")] = None,
    scenarios: Annotated[Path | None, Option(help="Frozen tests, from `profile --suite`.")] = None,
    judge: options.Judge = None,
    quick: Annotated[bool, Option("--quick", help="Tests 1 to 3 only, which need no judge.")] = False,
    size: Annotated[int | None, Option(min=1, max=9, help="Scenarios for each test." + _DEFAULT(9))] = None,
    repeats: Annotated[int | None, Option(min=1, help="Trials for each scenario." + _DEFAULT("45 a test"))] = None,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    concurrency: options.Concurrency = 8,
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Is it still the same agent after a change of model or prompt? With OLD alone, save a baseline."""
    from ..engine.comparing import Comparison
    from ..schema.battery import QUICK, cases_of
    from ..schema.errors import InputError
    from .playing import confirm_turns, finish, new_folder, play, show, tell

    flags: dict[str, Any] = {"live_tools": live_tools, "context": context, "config": config}
    flags |= {"store_namespaces": store_namespaces, "turn_timeout": turn_timeout, "step_limit": step_limit}
    comparison = Comparison.of(
        [load_side(side, workspace, **flags) for side in sides],
        workspace=workspace,
        profile=profile,
        scenarios=scenarios,
        quick=quick,
        size=size,
        repeats=repeats,
        judge=judge,
        allow_changed=allow_changed,
    )
    judged = any(case.test not in QUICK for case in cases_of(comparison.manifest.scenarios).values())
    if judge is None and judged and comparison.plans:
        raise InputError(
            f"Tests 4 to 9 need a judge. Pass --judge with {options.MODELS}; or --quick for tests 1 to 3; or "
            "--judge none, and grade the rest with `identity-eval review`."
        )
    confirm_turns(sum(plan.estimate().agent_turns for plan in comparison.plans), yes=yes)
    folder = out or new_folder()
    try:
        run = comparison.play(lambda plan, side: play(plan, out=side, concurrency=concurrency, yes=True), folder)
    except KeyboardInterrupt:
        tell(f"To go on, run the same command with --out {folder}")
        raise
    if len(run.arms) > 1:
        finish(run, as_json=as_json)
    show(run, as_json=as_json)
    raise typer.Exit(_baseline_exit_code(run))


def _baseline_exit_code(run: "Run") -> int:
    """A baseline is a record: what the old agent fails does not count against it."""
    from .playing import tell

    if any(score.outcome == "error" for score in run.scores):
        tell(f"Some trials ended in an error. Run the same command with --out {run.folder} to try them again.")
        return 3
    tell(f"The baseline is saved. After the change: identity-eval compare {run.folder} NEW")
    return 0


def load_side(spec: str, workspace: Path | None, **flags: Any) -> Any:
    from ..engine.folder import MANIFEST
    from ..reference.comparing import names_a_model, side_of
    from .agents import load_arms

    # A graph in langgraph.json often has a package of its own name beside it.
    if os.path.isfile(Path(spec, MANIFEST)) or (":" not in spec and os.sep in spec and not spec.endswith(".py")):  # noqa: PTH113
        return spec
    if names_a_model(spec):
        if workspace is None:
            side_of(spec, None)  # says what is missing
        spec = f"reference:{spec}"
    arms = load_arms(spec, **flags, workspace=workspace if spec.startswith("reference:") else None)
    return side_of(arms, workspace)
