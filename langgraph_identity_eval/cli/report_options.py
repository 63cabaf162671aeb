"""Flags that choose the rule for passing, and the files to write."""

from pathlib import Path
from typing import Annotated

from typer import Option

Baseline = Annotated[
    Path | None, Option(metavar="RUN", help="An earlier run's folder. Fail only on a regression beyond noise.")
]
MinPassRate = Annotated[
    list[str] | None,
    Option(metavar="[CHECK=]RATE", help="The share of trials that must pass, such as 0.9 or position_drift=0.8."),
]
Html = Annotated[Path | None, Option(help="Write the page here.  [default: report.html in the run folder]")]
Junit = Annotated[Path | None, Option(help="Write JUnit XML here.")]
Markdown = Annotated[Path | None, Option(help="Write a short summary for a pull request here.")]
Csv = Annotated[Path | None, Option(help="Write every score here, as CSV.")]
TurnsCsv = Annotated[Path | None, Option(help="Write every turn here, as CSV, with two arms side by side.")]
