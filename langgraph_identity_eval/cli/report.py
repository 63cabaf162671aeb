"""`identity-eval report`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from . import options, report_options


def report(
    folder: options.RunFolder,
    html: Annotated[
        Path | None, Option("--html", "--out", help="Write the page here.  [default: report.html in the run folder]")
    ] = None,
    junit: report_options.Junit = None,
    markdown: report_options.Markdown = None,
    csv: report_options.Csv = None,
    turns_csv: report_options.TurnsCsv = None,
    baseline: report_options.Baseline = None,
    min_pass_rate: report_options.MinPassRate = None,
    share: Annotated[bool, Option(help="Keep the figures, and leave all conversation text out of the files.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a saved run as one HTML page, or as files for CI. No model is called."""
    from ..engine.run import Run
    from .delivery import Delivery
    from .playing import show

    files = {"html": html, "junit": junit, "markdown": markdown, "csv": csv, "turns": turns_csv}
    delivery = Delivery.of(baseline, min_pass_rate, share=share, **files)
    raise Exit(show(Run.load(folder), as_json=as_json, delivery=delivery))
