"""What every file of a report starts from and ends with."""

import os
from pathlib import Path

from ..analysis.report import Report
from ..analysis.sharing import without_text
from ..engine.run import Run
from ..schema.errors import InputError, opening_of
from ..schema.files import write_atomically

PathLike = str | os.PathLike[str]


def report_of(run: Run | Report, *, share: bool) -> Report:
    if not isinstance(run, Run | Report):
        raise InputError(f"Expected a Run or a Report, not {opening_of(run)}. `Run.load(folder)` opens a saved run.")
    report = run.report() if isinstance(run, Run) else run
    return without_text(report) if share else report


def save(path: PathLike, text: str) -> Path:
    file = Path(path).expanduser()
    write_atomically(file, text)
    return file
