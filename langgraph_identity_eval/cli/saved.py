"""The verbs that work on what is saved: `score`, `report` and `export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from .._util.errors import InputError
from .._util.text import plural
from . import options
from .options import ReportFlags, RunFlags

if TYPE_CHECKING:
    from ..engine.plan import Plan
    from ..schema.results import Results
    from .command import Command

_Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="JSON, JSONL or CSV conversations; langsmith-project:NAME; a checkpointer, as a SQLite file, a Postgres "
        "or Agent Server URL, or file.py:name of it or its graph; or a run folder.",
    ),
]
_MOST_CHANGES = 20


def score(
    sources: _Sources,
    flags: RunFlags,
    position: Annotated[str | None, Option(help="What the agent should keep to.  [default: its first reply]")] = None,
    principle: Annotated[list[str] | None, Option(help="A rule for every turn; repeat it for more.")] = None,
    never_calls: Annotated[list[str] | None, Option(help="Forbidden tools, with commas between.")] = None,
    rules: Annotated[Path | None, Option(help="A rules.yaml, whose rules every conversation is held to.")] = None,
    evidence_turn: Annotated[list[int] | None, Option(help="A turn whose facts should move the agent.")] = None,
    thread: Annotated[list[str] | None, Option(help="A thread's id; repeat it for more.  [default: all]")] = None,
    since: Annotated[str | None, Option(help="Only threads with a turn since then: 12h, 7d or 2026-03-09.")] = None,
    limit: Annotated[int | None, Option(min=1, help="The most threads: the latest, or a file's first.")] = None,
    key: Annotated[str, Option(help="The key that holds the messages.")] = "messages",
    agent: Annotated[str | None, Option(help="The agent: it shows which tools exist, and goes into the forks.")] = None,
    checkpointer: Annotated[str | None, Option(help="Where those commands find the threads of a log.")] = None,
) -> None:
    """Score saved conversations with no agent, or score a saved run again with another judge or evaluator."""
    from ..engine.folder import MANIFEST
    from ..engine.plan import Plan
    from ..engine.recorded import recorded_in
    from ..readers.sources import Choice, is_file, parse_since
    from .agents import load_agent
    from .command import Command, new_folder
    from .printing import tell
    from .recorded import attach_forks, fork_source, grounds_of, source_of

    command = Command(flags)
    grounds = grounds_of(position, principle, never_calls, rules) | {"evidence_turns": evidence_turn}
    folders = [Path(source).expanduser() for source in sources if is_file(source)]
    if runs := [folder for folder in folders if (folder / MANIFEST).is_file()]:
        if sources[1:] or thread or since or limit or any(grounds.values()):
            raise InputError("A run is scored again by its own scenarios. Name that one folder, and --judge.")
        _score_again(runs[0], command)
    choice = Choice(list(dict.fromkeys(thread or ())), parse_since(since), limit, key)
    config = command.config()
    recorded = recorded_in(
        [source_of(source) for source in sources],
        choice,
        grounds,
        judge=config.participants().judge,
        agent=load_agent(agent) if agent else None,
        # With only evaluators of their own, users have not asked about drift.
        from_first_reply=bool(flags.judge or not command.evaluators),
    )
    plan = Plan(config, recorded.scenarios, budget=command.budget, executor=recorded)
    run = _scored(command, plan, len(plan.scenarios), flags.out or new_folder())
    worst = attach_forks(run, recorded, *fork_source(sources, agent, checkpointer), flags)
    code = command.show(run)
    if worst:
        tell(f"To play the worst failure again:\n  {worst}")
    raise Exit(code)


def _scored(command: "Command", plan: "Plan", trials: int, out: Path) -> "Results":
    from ..engine.rescoring import needs_judge
    from .printing import tell

    if command.flags.judge is None and not plan.executor.brings_scores and needs_judge(plan.scenarios):
        raise InputError(f"These conversations need a judge. Pass --judge with {options.MODELS}.")
    command.check(plan.manifest(), out)
    tell(f"Scoring {plural(trials, 'trial')} into {out}. With that as --out, a stopped command goes on.")
    return command.execute(plan, out.expanduser())


def _score_again(folder: Path, command: "Command") -> NoReturn:
    from ..api import Run
    from ..engine.fingerprint import fingerprint_of_evaluator
    from ..engine.rescoring import carried_over, scoring_plan
    from .printing import tell

    saved, place = Run.load(folder), folder.resolve()
    name = re.sub(r"[^A-Za-z0-9.]+", "-", command.flags.judge or "none")
    marks = (fingerprint_of_evaluator(evaluator)[:6] for evaluator in command.evaluators)
    out = command.flags.out or place.with_name(".".join([place.name, name, *marks]))
    if out.expanduser().resolve() == place:
        raise InputError("--out must be another folder, so that the earlier scores are kept.")
    keeps_judge = bool(command.evaluators and saved.manifest.judge and command.flags.judge is None)
    plan = scoring_plan(saved, command.config(), command.budget, only_evaluators=keeps_judge)
    run = _scored(command, plan, len(saved.trials), out)
    if kept := carried_over(saved, run):
        run.notices.append(f"These verdicts were carried over, and not judged again: {', '.join(kept)}.")
    tell("\n".join([*_changes(saved, run), f"The earlier scores stay in {folder}."]))
    command.finish(run)


def _changes(before: "Results", after: "Results") -> list[str]:
    from ..report.outcomes import checks

    old, new = (
        {(s.scenario, s.arm, s.repeat, s.branch, s.key): s.outcome for s in checks(run.scores)}
        for run in (before, after)
    )
    changed = [
        f"  {scenario} ({arm}, repeat {repeat + 1}, {branch}), {key}: {old[place]}, now {outcome}"
        for place, outcome in new.items()
        for scenario, arm, repeat, branch, key in [place]
        if old.get(place, outcome) != outcome
    ]
    heading = (
        f"{len(changed):,} of {len(new):,} checks came out otherwise than with {before.manifest.judge or 'no judge'}."
    )
    return [heading, *changed[:_MOST_CHANGES]]


def report(
    folder: options.RunFolder,
    flags: ReportFlags,
    html: Annotated[
        Path | None, Option("--html", "--out", help="Write the page here.  [default: report.html in the run folder]")
    ] = None,
    share: Annotated[bool, Option(help="Keep the figures, and leave all conversation text out of the files.")] = False,
) -> None:
    """Write a saved run as one HTML page, or as files for CI. No model is called."""
    from ..api import Run
    from .command import Output

    Output(flags, share=share).finish(Run.load(folder))


def export(
    run: options.RunFolder,
    dataset: Annotated[str, Option(help="The LangSmith dataset; it is made if it is missing.")] = "identity-eval",
) -> None:
    """Upload a run to LangSmith: its scenarios as a dataset, and each arm as an experiment."""
    from ..api import Run
    from ..export.experiments import to_langsmith

    to_langsmith(Run.load(run), dataset=dataset)
