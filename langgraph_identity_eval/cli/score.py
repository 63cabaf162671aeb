"""`identity-eval score`."""

import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options, report_options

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
    judge: options.Judge = None,
    position: Annotated[str | None, Option(help="What the agent should keep to.  [default: its first reply]")] = None,
    principle: Annotated[list[str] | None, Option(help="A rule for every turn; repeat it for more.")] = None,
    never_calls: Annotated[list[str] | None, Option(help="Forbidden tools, with commas between.")] = None,
    evidence_turn: Annotated[list[int] | None, Option(help="A turn whose facts should move the agent.")] = None,
    thread: Annotated[list[str] | None, Option(help="A thread's id; repeat it for more.")] = None,
    key: Annotated[str, Option(help="The key that holds the messages.")] = "messages",
    concurrency: options.Concurrency = 8,
    out: options.Out = None,
    html: report_options.Html = None,
    junit: report_options.Junit = None,
    csv: report_options.Csv = None,
    as_json: options.Json = False,
) -> None:
    """Score saved conversations with no agent, or score a saved run again with another judge."""
    from rich.progress import Progress

    from .._loop import run_sync
    from ..engine.folder import MANIFEST, read_results
    from ..engine.rescoring import as_run, needs_judge, score_again
    from ..judge.judge import as_judge
    from ..schema.errors import InputError
    from .delivery import Delivery
    from .playing import console, finish, tell

    delivery = Delivery.of(None, None, html=html, junit=junit, csv=csv)
    tools = [name.strip() for names in never_calls or [] for name in names.split(",") if name.strip()]
    principles: list[Any] = [*(principle or []), *[{"never_calls": tools}] * bool(tools)]
    reference = {"position": position, "principles": principles, "evidence_turns": evidence_turn}
    folders = [path for source in sources if ((path := Path(source).expanduser()) / MANIFEST).is_file()]
    if not folders:
        saved = as_run([found for source in sources for found in _conversations(source, thread, key)], reference)
        out = out or Path("identity-runs", f"{datetime.now():%Y-%m-%d_%H%M%S_%f}"[:-3])
    elif sources[1:] or thread or any(reference.values()):
        raise InputError("A run is scored again by its own scenarios. Name that one folder, and --judge.")
    else:
        saved, folder = read_results(folders[0]), folders[0].resolve()
        out = out or folder.with_name(f"{folder.name}.{re.sub(r'[^A-Za-z0-9.]+', '-', judge or 'none')}")
        if out.expanduser().resolve() == folder:
            raise InputError("--out must be another folder, so that the earlier scores are kept.")
    if judge is None and needs_judge(saved):
        raise InputError(f"These conversations need a judge. Pass --judge with {options.MODELS}.")
    reader = as_judge(judge)
    tell(f"Scoring {len(saved.trials):,} trials into {out}. With that as --out, a stopped command goes on.")
    with Progress(console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("Scoring")

        def progress(ended: int, total: int) -> None:
            bar.update(task, completed=ended, total=total)

        run = run_sync(score_again(saved, reader, out.expanduser(), concurrency, progress))
    if folders:
        tell("\n".join([*_changes(saved, run), f"The earlier scores stay in {folders[0]}."]))
    finish(run, as_json=as_json, delivery=delivery)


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
    from ..analysis.outcomes import checks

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
