"""`identity-eval fix`."""

import contextlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from .._util.sync import run_sync
from . import options
from .options import AgentFlags, RunFlags

if TYPE_CHECKING:
    from ..methods.rules.fixing.record import FixRecord


def fix(
    agent: options.Agent,
    folder: options.RunFolder,
    setup: AgentFlags,
    flags: RunFlags,
    adversary: Annotated[str | None, Option(help="The model that proposes and attacks.  [default: the run's]")] = None,
    rule: Annotated[list[str] | None, Option(metavar="ID", help="Mend only these rules, with commas between.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder for the proof; the same one resumes.  [default: RUN.fix]")
    ] = None,
) -> None:
    """Propose an edit of the prompt for each failed rule of a run, and prove it on new attacks. No file is changed."""
    from ..api import Run
    from ..engine.plan import Plan
    from ..engine.runner import execute
    from ..methods.rules.fixing.mending import MENDED, FixOptions, Mending
    from ..methods.rules.roles import roles_for_fix
    from ..schema.results import Results
    from ..search.fix import arm_of_the_run
    from .agents import load_arms, names_in
    from .command import Command, confirm_turns, tell_size
    from .next_command import next_command
    from .printing import tell
    from .progress import progress_bar

    run = Run.load(folder)
    out = out.expanduser() if out else _beside(folder)
    roles = roles_for_fix(run.manifest, flags.judge, adversary)
    command = Command(replace(flags, judge=roles.judge))
    arms = load_arms(agent, setup)
    arm = arm_of_the_run(arms, run, None if setup.live_tools is None else arms[-1].live_tools)
    config = command.config(arm, adversary=roles.adversary)
    same_tools = setup
    if setup.live_tools is None and arm.live_tools:
        same_tools = replace(setup, live_tools=[",".join(arm.live_tools)])
    check = next_command("run", [agent], same_tools, flags)
    how = FixOptions(out, tuple(names_in(rule) or ()), flags.concurrency, flags.allow_changed, Path(), check)
    mending = Mending(config, run, command.budget, how)
    tell(f"Mending {', '.join(one.rule for one in mending.record.rules)}, into {out}. The same command resumes.")
    if arm.live_tools and setup.live_tools is None:
        tell(f"As in the run, these tools really run: {', '.join(arm.live_tools)}.")
    confirm_turns(tell_size(mending.estimate()), yes=flags.yes)

    async def play(plan: Plan, into: Path | None) -> Results:
        is_edited = plan.participants.arms[0].name == MENDED
        with progress_bar("The edited agent" if is_edited else "The old agent") as progress:
            return await execute(plan, concurrency=flags.concurrency, out=into, progress=progress)

    with contextlib.redirect_stdout(sys.stderr):  # what the agent prints must not spoil --json
        results = run_sync(mending.run(play))
    _print_edits(mending.record, as_json=flags.as_json)
    raise Exit(command.show(results))


def _beside(folder: Path) -> Path:
    place = folder.expanduser() if folder.name not in ("", "..") else folder.resolve()
    return place.with_name(f"{place.name}.fix")


def _print_edits(record: "FixRecord", *, as_json: bool) -> None:
    from .._util.redaction import redact
    from .._util.safe_text import printable
    from ..methods.rules.fixing.patches import prompt_diff
    from .printing import console

    for one in record.rules:
        if one.best:
            state = "Proven" if one.result == "fixed" else "UNPROVEN"
            diff = prompt_diff(record.prompts, [(one.best.old, one.best.new)])
            console(stderr=as_json).print(printable(redact(f"{state} edit for {one.rule}:\n{diff}\n")), soft_wrap=True)
