"""`identity-eval calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from . import options

_LABELS = "Labelled replies (YAML, JSONL or CSV), or a reviewed run folder.  [default: the built-in set]"


def calibrate(
    labels: Annotated[Path | None, Argument(metavar="[LABELS]", help=_LABELS)] = None,
    judge: Annotated[str, Option(help=f"The judge to measure: {options.MODELS}.")] = "local",
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure how often a judge is right, on replies whose reading is known. Reports then cite the result."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from .._loop import run_sync
    from ..analysis.judging import calibration_sections
    from ..export.terminal import print_section
    from ..judge import calibration
    from ..judge.judge import Judge
    from ..judge.models import make_ready
    from ..schema.labelled import read_labelled
    from .playing import console, tell

    conversations = read_labelled(labels or calibration.OWN_REPLIES)
    source = labels.resolve().name if labels else calibration.OWN_SOURCE
    reader = Judge(judge)
    replies = sum(len(conversation.labels) for conversation in conversations)
    again = min(replies, calibration.ORDER_SAMPLE)
    tell(f"Replies for {reader.name} to read: {replies:,}, and {again} of them a second time for order bias.")
    make_ready(reader.model)
    columns = TextColumn("Readings"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True)) as bar:
        task = bar.add_task("", total=replies + again)
        found = run_sync(calibration.calibrate(reader, conversations, source, lambda done: bar.advance(task, done)))
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        for section in calibration_sections(found):
            print_section(console(), section)
    if found.errors:
        tell(f"Not saved: {found.errors:,} of the readings ended in an error, the first because {found.problem}.")
        tell("The same command asks only for those again.")
        raise Exit(3)
    calibration.save(found)
    tell("Reports that use this judge now cite these figures.")
