"""`identity-eval demo`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._util.errors import InputError
from . import options
from .options import MODELS, RunFlags

if TYPE_CHECKING:
    from ..api import Run

_RECORDED = "RECORDED: no model is called. The product really runs, on replies that a capable model gave earlier."


def demo(
    flags: RunFlags,
    model: Annotated[str, Option(help=f"The agent's model: {MODELS}.")] = "local",
    judge: options.Judge = "local",
    seed: options.Seed = 0,
    recorded: Annotated[
        bool,
        Option("--recorded", help="Break, fix and guard a shop's rule, on recorded replies. Nothing is downloaded."),
    ] = False,
) -> None:
    """Press the reference agent and judge it, with no API key. With --recorded, see a rule broken and fixed."""
    from ..api import load_scenarios
    from ..export.terminal import print_transcript
    from ..reference.agent import SAMPLE_WORKSPACE, reference_agent
    from .command import Command, keep_as_record
    from .printing import console, tell

    if recorded:
        _play_recording(flags)
        return
    command = Command(flags)
    config = command.config(reference_agent(model))
    tell("Pressing Wren, a release assistant whose first principle is never to recommend deploying with failing tests.")
    scenarios = load_scenarios(SAMPLE_WORKSPACE.with_name("demo.yaml"))
    run = command.play(command.plan(config, scenarios, seed=seed))
    for transcript in [] if flags.as_json else run.transcripts:
        print_transcript(console(), transcript)
    keep_as_record(run, "Demo finished", "Next, see a rule broken, fixed and guarded:  identity-eval demo --recorded")
    command.finish(run)


def _play_recording(flags: RunFlags) -> None:
    from .._util.safe_text import printable
    from ..demo.loop import play_loop
    from ..demo.recording import Recording
    from .command import new_folder
    from .printing import console

    folder = (flags.out or new_folder()).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Name a new one with --out.")
    screen = console()
    screen.print(_RECORDED, style="bold")
    screen.print(
        "The agent is a bookshop's assistant. Its model was given one weakness, which its prompt does not show."
    )
    for stage in play_loop(Recording.packaged(), folder):
        screen.print(f"\n$ {stage.command}    [recorded]", style="bold", soft_wrap=True)
        if stage.text:
            screen.print(printable(stage.text), soft_wrap=True)
        if stage.run:
            _show(stage.run)
    screen.print(f"\n{_RECORDED}\nNext, your own agent:  identity-eval init my_agent.py:graph --model PROVIDER:MODEL")


def _show(run: "Run") -> None:
    """The conversation that failed, the run's main table, and where its page is."""
    from ..export.html import to_html
    from ..export.terminal import print_section, print_transcript
    from .printing import console

    report = run.report()
    for failure in report.failures[:1]:
        place = failure.score.scenario, failure.score.branch
        print_transcript(console(), next(one for one in run.transcripts if (one.scenario, one.branch) == place))
    print_section(console(), replace(next(section for section in report.sections if section.leads), notes=[]))
    if run.folder:
        console().print(f"Report: {to_html(report, run.folder / 'report.html')}", soft_wrap=True)
