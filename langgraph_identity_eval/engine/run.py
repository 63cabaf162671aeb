"""The result of `evaluate`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from ..analysis.plural import plural
from ..analysis.report import Report, report_on
from ..analysis.thresholds import Thresholds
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

    def report(
        self, *, baseline: "Run | str | os.PathLike[str] | None" = None, min_pass_rate: Thresholds | None = None
    ) -> Report:
        """What the run found. Every check has to pass, unless a keyword sets another rule.

        Args:
            baseline: An earlier run, or its folder. Only a regression beyond noise then fails.
            min_pass_rate: The share of trials that must pass each kind of check: one number, or one for each name.
        """
        earlier = baseline if baseline is None or isinstance(baseline, Run) else Run.load(baseline)
        return report_on(self, earlier, min_pass_rate)

    def __repr__(self) -> str:
        return f"<Run: {self.outcome}, {plural(len(self.trials), 'trial')}>"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def attach(run: Run, name: str, data: JsonValue) -> None:
    """Keep something with the run, and in its folder."""
    run.attachments[name] = data
    if run.folder:
        write_attachment(run.folder, name, data, run.manifest.ids)
