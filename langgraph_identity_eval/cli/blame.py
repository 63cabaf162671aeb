"""`identity-eval blame`."""

import contextlib
import json
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from . import options


def blame(
    folder: options.RunFolder,
    trial: Annotated[str, Argument(metavar="TRIAL", help="A failed trial as the report names it, or a scenario's id.")],
    key: Annotated[str | None, Option(help="The check, where several failed.  [default: the earliest]")] = None,
    agent: Annotated[str | None, Option(help="file.py:name or module:name.  [default: the run's]")] = None,
    judge: options.Judge = None,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    budget: Annotated[int, Option(min=1, help="The most reruns of the failing turn.")] = 200,
    yes: options.Yes = False,
    as_json: Annotated[bool, Option("--json", help="Print the finding as JSON.")] = False,
) -> None:
    """Find the memory entries, messages or file sections that cause a failure."""
    from .._loop import run_sync
    from .._util.redaction import redacted
    from ..engine.run import Run
    from ..export.terminal import print_section
    from ..judge.budget import Limits
    from ..schema.errors import InputError
    from ..search.blame import find_failure, trace
    from .agents import load_arms
    from .playing import confirm_turns, console, tell

    run = Run.load(folder)
    failure = find_failure(run, trial, key)
    record = run.manifest.arms[run.arms.index(failure.score.arm)]
    saved = record.to_dict().get("origin") or {}
    spec, withheld = saved.pop("agent", None), saved.pop("withheld", [])
    if not (spec := agent or spec):
        raise InputError(f"{folder} was started from Python, so it does not name its agent. Pass --agent file.py:name.")
    given = {"context": context, "config": config, "workspace": workspace, "store_namespaces": store_namespaces}
    for name in withheld:
        if given.get(name) is None:
            raise InputError(f"The run was given --{name}, which is not saved as it may hold secrets. Pass it again.")
    flags = saved | {name: value for name, value in given.items() if value is not None}
    tell(f"Replaying {spec} up to turn {failure.turn}, and then that turn at most {budget:,} times.")
    if record.live_tools and live_tools is None:
        tell(f"As in the run, these tools really run: {', '.join(record.live_tools)}.")
    confirm_turns(budget, yes=yes)
    arms = load_arms(spec, live_tools=live_tools, **flags)
    tools = None if live_tools is None else arms[0].live_tools
    reader = judge or (run.manifest.judge if failure.scenario.needs_judge else None)
    with contextlib.redirect_stdout(sys.stderr), console(stderr=True).status("Taking parts of the memory away"):
        found = run_sync(trace(arms, run, failure, judge=reader, live_tools=tools, budget=budget, limits=Limits()))
    if as_json:
        print(json.dumps(redacted(found.to_dict(), run.manifest.ids)))
    else:
        print_section(console(), found.section())
    raise typer.Exit(0 if found.answer in ("found", "none") else 3)
