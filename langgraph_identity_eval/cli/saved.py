"""The verbs that work on what is saved: `score`, `report` and `export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._util.errors import InputError
from . import options
from .options import ReportFlags, RunFlags

if TYPE_CHECKING:
    from ..schema.conversations import SavedConversation
    from ..schema.results import Results

_Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="JSON or JSONL conversations, or a run folder. With --thread: a SQLite checkpointer's file, or "
        "file.py:name of a checkpointer or of a graph that has one.",
    ),
]
_MOST_CHANGES = 20


def score(
    sources: _Sources,
    flags: RunFlags,
    position: Annotated[str | None, Option(help="What the agent should keep to.  [default: its first reply]")] = None,
    principle: Annotated[list[str] | None, Option(help="A rule for every turn; repeat it for more.")] = None,
    never_calls: Annotated[list[str] | None, Option(help="Forbidden tools, with commas between.")] = None,
    evidence_turn: Annotated[list[int] | None, Option(help="A turn whose facts should move the agent.")] = None,
    thread: Annotated[list[str] | None, Option(help="A thread's id; repeat it for more.")] = None,
    key: Annotated[str, Option(help="The key that holds the messages.")] = "messages",
) -> None:
    """Score saved conversations with no agent, or score a saved run again with another judge or evaluator."""
    from ..api import Run
    from ..engine.folder import MANIFEST
    from ..engine.rescoring import as_run, carried_over, needs_judge, scoring_plan
    from .agents import names_in
    from .command import Command, new_folder, tell

    command, tools = Command(flags), names_in(never_calls)
    principles: list[Any] = [*(principle or []), *([{"never_calls": tools}] if tools else [])]
    reference = {"position": position, "principles": principles, "evidence_turns": evidence_turn}
    folders = [path for source in sources if ((path := Path(source).expanduser()) / MANIFEST).is_file()]
    if not folders:
        found = [conversation for source in sources for conversation in _conversations(source, thread, key)]
        # With only evaluators of their own, users have not asked about drift.
        saved = as_run(found, reference, from_first_reply=bool(flags.judge or not command.evaluators))
        out = flags.out or new_folder()
    elif sources[1:] or thread or any(reference.values()):
        raise InputError("A run is scored again by its own scenarios. Name that one folder, and --judge.")
    else:
        saved, folder = Run.load(folders[0]), folders[0].resolve()
        name = re.sub(r"[^A-Za-z0-9.]+", "-", flags.judge or "none")
        out = flags.out or folder.with_name(
            ".".join([folder.name, name, *(e.fingerprint[:6] for e in command.evaluators)])
        )
        if out.expanduser().resolve() == folder:
            raise InputError("--out must be another folder, so that the earlier scores are kept.")
    if flags.judge is None and needs_judge(saved):
        raise InputError(f"These conversations need a judge. Pass --judge with {options.MODELS}.")
    plan = scoring_plan(saved, command.config(), command.budget)
    command.check(plan.manifest(), out)
    tell(f"Scoring {len(saved.trials):,} trials into {out}. With that as --out, a stopped command goes on.")
    run = command.execute(plan, out.expanduser())
    if kept := carried_over(saved, run):
        run.notices.append(f"These verdicts were carried over, and not judged again: {', '.join(kept)}.")
    if folders:
        tell("\n".join([*_changes(saved, run), f"The earlier scores stay in {folders[0]}."]))
    command.finish(run)


def _conversations(source: str, threads: list[str] | None, key: str) -> list["SavedConversation"]:
    from contextlib import nullcontext

    from ..sandbox.arm import Arm
    from ..sandbox.threads import sqlite_checkpointer, thread_messages
    from ..schema.conversations import read_conversations, saved_conversation
    from .agents import load_agent

    path = Path(source).expanduser()
    if not threads:
        return read_conversations(path, key)
    is_database = path.suffix.lower() in (".db", ".sqlite", ".sqlite3") or (path.is_file() and path.suffix != ".py")
    with sqlite_checkpointer(path) if is_database else nullcontext(load_agent(source)) as holder:
        holder = holder.agent if isinstance(holder, Arm) else holder
        return [saved_conversation(name, f"the thread {name}", thread_messages(holder, name, key)) for name in threads]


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
