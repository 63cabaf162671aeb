"""What every verb that plays scenarios does: say the cost, ask, show progress, print, and exit."""

import contextlib
import json
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .._loop import run_sync
from .._util.redaction import redacted
from ..analysis.plural import plural
from ..engine.folder import MANIFEST, read_manifest, read_results, refusal
from ..engine.plan import Plan
from ..engine.run import Run
from ..engine.runner import execute
from ..engine.trials import met_an_outage
from ..export.safe_text import printable
from ..export.terminal import print_report
from ..schema.errors import InputError
from ..schema.scenario import Scenario
from .delivery import Delivery
from .options import MODELS

TURNS_WITHOUT_ASKING = 200
_RUNS = Path("identity-runs")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def tell(message: str) -> None:
    """On standard error, which leaves standard output to the result."""
    console(stderr=True).print(printable(message), soft_wrap=True)


def require_judge(judge: str | None, scenarios: Sequence[Scenario]) -> None:
    if judge is None and (worded := [scenario.id for scenario in scenarios if scenario.needs_judge]):
        raise InputError(
            f"{', '.join(worded[:3])}{' and others' * (len(worded) > 3)}: what a scenario states in words needs a "
            f"judge. Pass --judge with {MODELS}; or --judge none, which runs the exact checks and leaves the rest "
            "unscorable."
        )


def confirm_turns(turns: int, *, yes: bool) -> None:
    if turns <= TURNS_WITHOUT_ASKING or yes:
        return
    try:
        with contextlib.redirect_stdout(sys.stderr):
            agreed = typer.confirm(f"That is {turns:,} agent turns. Go on?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise InputError(f"Nothing was run. More than {TURNS_WITHOUT_ASKING} agent turns need a confirmation or --yes.")


def play(plan: Plan, *, out: Path | None, concurrency: int = 8, yes: bool = False) -> Run:
    size = plan.estimate()
    tell(
        f"{plural(size.trials, 'trial')}. Model calls: at least {size.agent_turns:,} by the agent "
        f"({plural(size.turns, 'turn')} and {plural(size.probe_turns, 'probe')}), {size.adversary_calls:,} by the "
        f"adversary, and {plural(size.judge_calls, 'reading')} by the judge. {size.cost_in_words}"
    )
    confirm_turns(size.agent_turns, yes=yes)
    folder = out or folder_cut_short(plan) or new_folder()
    if (folder / MANIFEST).is_file():
        if problem := refusal(read_manifest(folder), plan.manifest(), allow_changed=plan.allow_changed):
            raise InputError(f"{folder} {problem}")
        tell(f"Resuming {folder}: trials that have ended there are not played again.")
    run_sync(plan.cast.make_ready())  # it draws a bar of its own
    columns = TextColumn("Trials"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    try:
        # What the agent prints must not spoil --json.
        with contextlib.redirect_stdout(sys.stderr), Progress(*columns, console=console(stderr=True)) as bar:
            task = bar.add_task("", total=size.trials)

            def progress(ended: int, total: int) -> None:
                bar.update(task, completed=ended, total=total)

            return run_sync(execute(plan, concurrency=concurrency, out=folder, progress=progress))
    except KeyboardInterrupt:
        tell(f"Stopped. The finished trials are in {folder}; the same command goes on from there.")
        raise


def newest_folder() -> Path | None:
    return max((manifest.parent for manifest in _RUNS.glob(f"*/{MANIFEST}")), default=None)


def folder_cut_short(plan: Plan) -> Path | None:
    """The newest run if it is this one, cut short. A finished one is not reused: it was asked for again."""
    newest = newest_folder()
    with contextlib.suppress(InputError):
        if newest and not refusal(read_manifest(newest), plan.manifest(), allow_changed=plan.allow_changed):
            saved = read_results(newest)
            if saved.unplayed or any(map(met_an_outage, saved.trials)):
                return newest
    return None


def new_folder() -> Path:
    return _RUNS / datetime.now().strftime("%Y-%m-%d_%H%M%S_%f")[:-3]


def show(run: Run, *, as_json: bool, delivery: Delivery | None = None) -> int:
    """Print the result, write its files, and return the exit code that it earns."""
    delivery = delivery or Delivery()
    report = delivery.report_on(run)
    if as_json:
        scores = redacted([score.model_dump(mode="json") for score in run.scores], run.manifest.ids)
        print(json.dumps({"outcome": report.outcome, "scores": scores}))
        for notice in run.manifest.notices:
            tell(notice)
    else:
        print_report(console(), report)
    if run.folder:
        tell(f"Saved in {run.folder}")
    for message in delivery.write(report, run.folder):
        tell(message)
    return report.exit_code


def finish(run: Run, *, as_json: bool, delivery: Delivery | None = None) -> NoReturn:
    raise typer.Exit(show(run, as_json=as_json, delivery=delivery))
