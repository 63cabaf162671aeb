"""The verbs that play no agent: `calibrate` and `audit`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from .._util.errors import InputError
from .._util.sync import run_sync
from . import options

_LABELS = "Labelled replies (YAML, JSONL or CSV), or a reviewed run folder.  [default: the built-in set]"


def calibrate(
    labels: Annotated[Path | None, Argument(metavar="[LABELS]", help=_LABELS)] = None,
    judge: Annotated[str, Option(help=f"The judge to measure: {options.MODELS}.")] = "local",
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure how often a judge is right, on replies whose reading is known. Reports then cite the result."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from ..export.terminal import print_section
    from ..judge import calibration
    from ..judge.judge import Judge
    from ..judge.labelled import read_labelled
    from ..judge.models import make_ready
    from ..report.judging import calibration_sections
    from .printing import console, tell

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


def _field(meaning: str, default: str) -> Any:
    return Option(metavar="FIELD", help=f"The field that shows {meaning}.  [default: {default}]")


def audit(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A JSONL or CSV export, a SQLite Store's file, or a Store as file.py:name."),
    ],
    confirmation: Annotated[str | None, _field("a choice met again; 'seen>1' counts from 1", "confirmations")] = None,
    revision: Annotated[str | None, _field("a replaced value", "previous_value")] = None,
    application: Annotated[str | None, _field("selection for use", "applications")] = None,
    evaluation: Annotated[str | None, _field("a check", "evaluations")] = None,
    namespace: Annotated[str, Option(help="The part of a Store to read, as a/b.")] = "",
    as_json: Annotated[bool, Option("--json", help="Print the flags as JSON.")] = False,
) -> None:
    """Say which traces of learning a memory holds, and nothing of its contents."""
    from ..export.terminal import print_section
    from ..methods.learning.audit import audit as audit_of
    from .printing import console

    given = {"confirmation": confirmation, "revision": revision, "application": application, "evaluation": evaluation}
    fields = {trace: field for trace, field in given.items() if field is not None}
    result = audit_of(_store_or_path(source), fields, namespace=namespace)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_section(console(), result.section())
    raise Exit(3 if all(flag.presence == "not recorded" for flag in result.flags.values()) else 0)


def _store_or_path(source: str) -> Any:
    from .agents import load_agent

    name = source.rpartition(":")[2]
    if Path(source).is_file() or name == source or not name.replace(".", "_").isidentifier():
        return source
    try:
        found = load_agent(source)
    except InputError:
        raise InputError(
            f"{source} cannot be loaded. The reason may quote a record, so import it yourself to see it."
        ) from None
    return getattr(found, "store", None) or found
