"""The result of `evaluate`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from ..analysis.report import Report, report_on
from ..schema.results import Results
from .folder import read_results, write_attachment


@dataclass(repr=False)
class Run(Results):
    """Trials with their `scores` and `transcripts`, and the folder that they are saved in, if any."""

    folder: Path | None = None

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a run folder, finished or not."""
        path = Path(folder).expanduser()
        return cls(**vars(read_results(path)), folder=path)

    def report(self) -> Report:
        return report_on(self)

    def __repr__(self) -> str:
        return f"<Run: {self.outcome}, {len(self.trials)} trials>"


def attach(run: Run, name: str, data: JsonValue) -> None:
    """Keep something with the run, and in its folder."""
    run.attachments[name] = data
    if run.folder:
        write_attachment(run.folder, name, data)
