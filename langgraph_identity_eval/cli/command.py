"""What the verbs that play or score share: say the cost, ask, show progress, print, write the files, and exit."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import typer

from .._util.errors import InputError
from .._util.redaction import redacted
from .._util.sync import run_sync
from .._util.text import plural
from ..api import Run
from ..engine.config import RunConfig
from ..engine.estimate import Estimate
from ..engine.executors import Executor
from ..engine.folder import MANIFEST, attach, read_manifest, read_results, refusal
from ..engine.plan import Plan
from ..engine.runner import execute
from ..engine.trials import met_an_outage
from ..export.files import NO_TURNS_TO_SHARE, to_csv, to_junit, to_markdown
from ..export.html import to_html
from ..export.terminal import print_report, print_verdict
from ..judge.budget import Budget, Limits
from ..methods import all_methods
from ..report.gates import parse_thresholds
from ..report.regression import shared_scenarios
from ..report.report import Report
from ..schema.results import Manifest, Results
from ..schema.scenario import Scenario
from .agents import load_evaluators
from .options import MODELS, BudgetFlags, ReportFlags, RunFlags, SearchFlags
from .printing import console, tell
from .progress import progress_bar

TURNS_WITHOUT_ASKING = 200
_RUNS, _RECORD = Path("identity-runs"), "record"
_WRITERS: dict[str, tuple[str, Callable[..., Path]]] = {
    "html": ("Report", to_html),
    "junit": ("JUnit XML", to_junit),
    "markdown": ("Summary", to_markdown),
    "csv": ("Scores", to_csv),
    "turns_csv": ("Turns", lambda report, path, share: to_csv(report, path, table="turns")),
}


class Output:
    """The rule for passing and the files to write, checked before a run is paid for."""

    def __init__(self, flags: ReportFlags, *, share: bool = False) -> None:
        self._share, self._as_json = share, flags.as_json
        self.next_step = ""
        """A line with the command to run next, which is printed before the verdict."""
        self.files = {kind: path.expanduser() for kind in _WRITERS if _is_given(path := getattr(flags, kind))}
        if share and "turns_csv" in self.files:
            raise InputError(NO_TURNS_TO_SHARE)
        for path in self.files.values():
            if path.is_dir() or not next(folder for folder in path.absolute().parents if folder.exists()).is_dir():
                raise InputError(f"{path} cannot be written: it is a folder, or lies inside a file. Name a file.")
        if len({path.resolve() for path in self.files.values()}) < len(self.files):
            raise InputError("Two outputs have the same path. Give each a file of its own.")
        self._min_pass_rate = parse_thresholds(flags.min_pass_rate or [])
        self._baseline = Run.load(flags.baseline) if flags.baseline and _is_given(flags.baseline) else None

    def check(self, manifest: Manifest, out: Path | None) -> None:
        """Refuses a baseline that will not do for this run."""
        if self._baseline and self._baseline.folder:
            if out and out.expanduser().resolve() == self._baseline.folder.resolve():
                raise InputError(f"{out} is the baseline, so nothing new would be played. Name another --out.")
            shared_scenarios(self._baseline, manifest)

    def show(self, results: Results) -> int:
        """Prints the result, writes its files, and returns the exit code that it earns."""
        run = results if isinstance(results, Run) else Run(**vars(results))
        report = _as_record(run.report(baseline=self._baseline, min_pass_rate=self._min_pass_rate))
        if self._as_json:
            scores = redacted([score.model_dump(mode="json") for score in run.scores], run.manifest.ids)
            print(json.dumps({"outcome": report.outcome, "scores": scores}))
            for notice in run.notices:
                tell(notice)
        else:
            print_report(console(), report)
        page = {}
        if run.folder:
            tell(f"Saved in {run.folder}")
            page["html"] = run.folder / ("report-shared.html" if self._share else "report.html")
        for kind, path in (page | self.files).items():
            name, write = _WRITERS[kind]
            tell(f"{name}: {write(report, path, share=self._share)}")
        if report.advice:
            tell(report.advice)
        if self.next_step:
            tell(self.next_step)
        if not self._as_json:
            print_verdict(console(), report)
        return report.exit_code

    def finish(self, results: Results) -> NoReturn:
        """Show the results, and exit with their code."""
        raise typer.Exit(self.show(results))


def keep_as_record(run: Results, heading: str, advice: str) -> None:
    """Marks a run whose failures are what it is for, as a baseline's are. It is saved, so `report` says the same."""
    attach(run, _RECORD, {"heading": heading, "advice": advice})


def _as_record(report: Report) -> Report:
    run, record = report.run, report.run.attachments.get(_RECORD)
    if not isinstance(record, dict) or run.arms[1:] or report.gates:
        return report
    if run.unplayed or any(score.outcome == "error" for score in run.each_score()):
        reason, advice = "some trials ended in an error or were not played", f"Run it again with --out {run.folder}."
        return replace(report, outcome="error", reason=reason, advice=advice)
    return replace(report, heading=str(record.get("heading")), advice=str(record.get("advice")))


def _is_given(flag: Path | None) -> bool:
    """`none` is how a flag sets aside a value from pyproject.toml."""
    return flag is not None and str(flag).casefold() != "none"


class Command(Output):
    """One command that plays or scores. All its model calls come out of one budget."""

    def __init__(self, flags: SearchFlags) -> None:
        super().__init__(flags)
        self.flags, self.methods, self.budget = flags, all_methods(), budget_of(flags)
        self.evaluators = load_evaluators(flags.evaluator)
        self._resuming = flags if isinstance(flags, RunFlags) else RunFlags()

    def config(self, arms: Any = None, **playing: Any) -> RunConfig:
        """Without arms, it only scores."""
        if arms is None:
            return RunConfig.for_scoring(self.methods, self.flags.judge, self.evaluators)
        return run_sync(RunConfig.of(arms, self.methods, judge=self.flags.judge, evaluators=self.evaluators, **playing))

    def plan(
        self,
        config: RunConfig,
        scenarios: list[Scenario],
        repeats: int = 1,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> Plan:
        """Make the plan of a run, with this command's limits."""
        allowed = self._resuming.allow_changed
        return Plan(config, scenarios, repeats, seed, budget=self.budget, allow_changed=allowed, executor=executor)

    def play(self, plan: Plan, cheaper: tuple[str, Plan] | None = None, more_judging: int = 0) -> Results:
        """Checks the plan against the flags, says its size beside a cheaper one's, asks if it is large, and runs it."""
        self.check(plan.manifest(), self.flags.out)
        size = plan.estimate().with_more_judging(more_judging)
        other = (cheaper[0], cheaper[1].estimate()) if cheaper else None
        confirm_turns(tell_size(size, other or ("--no-probes", plan.estimate(probes=False))), yes=self.flags.yes)
        return self.execute(plan, self.flags.out or folder_cut_short(plan) or new_folder())

    def execute(self, plan: Plan, folder: Path | None) -> Results:
        """Run the plan with a progress bar, resuming the folder if it holds the same run."""
        if folder and plan.executor.calls_agent and (folder / MANIFEST).is_file():
            saved = read_manifest(folder, self.methods)
            if problem := refusal(saved, plan.manifest(), allow_changed=plan.allow_changed):
                raise InputError(f"{folder} {problem}")
            tell(f"Resuming {folder}: trials that have ended there are not played again.")
        run_sync(plan.config.make_ready())  # it draws a bar of its own
        try:
            with progress_bar("Trials" if plan.executor.calls_agent else "Scoring") as progress:
                return run_sync(execute(plan, concurrency=self.flags.concurrency, out=folder, progress=progress))
        except KeyboardInterrupt:
            tell(f"Stopped. The finished trials are in {folder}; the same command goes on from there.")
            raise


def budget_of(flags: BudgetFlags) -> Budget:
    """Make a budget from the command's limits."""
    return Budget(Limits(flags.max_calls, flags.max_cost, flags.requests_per_minute, flags.model_timeout))


def require_judge(judge: str | None, scenarios: Sequence[Scenario]) -> None:
    """Refuse scenarios that need a judge when none was named."""
    if judge is None and (worded := [scenario.id for scenario in scenarios if scenario.needs_judge]):
        raise InputError(
            f"{', '.join(worded[:3])}{' and others' if worded[3:] else ''}: what a scenario states in words needs a "
            f"judge. Pass --judge with {MODELS}; or --judge none, which runs the exact checks and leaves the rest "
            "unscorable."
        )


@contextlib.contextmanager
def also_requiring_judge(judge: str | None, scenarios: Sequence[Scenario]) -> Iterator[None]:
    """Adds the want of a judge to another refusal, so that one correction is enough."""
    try:
        yield
    except InputError as first:
        try:
            require_judge(judge, scenarios)
        except InputError as second:
            raise InputError(f"{first}\nAlso, {second}") from None
        raise


def tell_size(size: Estimate, cheaper: tuple[str, Estimate] | None = None) -> int:
    """Says what each model will be asked, and what the flag in `cheaper` would save. Returns the agent turns."""
    counts = {"trial": size.trials, "turn": size.turns, "probe": size.probe_turns}
    heading = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    tell(f"{heading if size.trials else f'At most {heading}'}.{' Rough cost, without retries:' if size.roles else ''}")
    for role, calls in size.roles.items():
        tell(f"  {role}: {calls}")
    if cheaper and 0 < cheaper[1].agent_turns < size.agent_turns:
        flag, smaller = cheaper
        roles = "; ".join(f"{role} {calls}" for role, calls in smaller.roles.items())
        tell(f"{flag} takes {plural(smaller.agent_turns, 'agent turn')}: {roles}.")
    return size.agent_turns


def confirm_turns(turns: int, *, yes: bool) -> None:
    """Ask before a large run, unless `--yes` was given."""
    if turns <= TURNS_WITHOUT_ASKING or yes:
        return
    try:
        with contextlib.redirect_stdout(sys.stderr):
            agreed = typer.confirm(f"That is {turns:,} agent turns. Go on?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise InputError(f"Nothing was run. More than {TURNS_WITHOUT_ASKING} agent turns need a confirmation or --yes.")


def newest_folder() -> Path | None:
    """Return the latest of the folders that the command named by itself."""
    return max((manifest.parent for manifest in _RUNS.glob(f"*/{MANIFEST}")), default=None)


def folder_cut_short(plan: Plan) -> Path | None:
    """The newest run if it is this one, cut short. A finished one is not reused: it was asked for again."""
    newest, methods = newest_folder(), plan.config.methods
    with contextlib.suppress(InputError):
        if newest and not refusal(read_manifest(newest, methods), plan.manifest(), allow_changed=plan.allow_changed):
            saved = read_results(newest, methods)
            if saved.unplayed or any(map(met_an_outage, saved.trials)):
                return newest
    return None


def new_folder() -> Path:
    """Name a new run folder by the present time."""
    return _RUNS / datetime.now().strftime("%Y-%m-%d_%H%M%S_%f")[:-3]
