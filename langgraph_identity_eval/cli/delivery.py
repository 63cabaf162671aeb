"""From the flags to the rule for passing, and to the files that a run leaves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..analysis.regression import shared_scenarios
from ..analysis.report import Report
from ..analysis.thresholds import parse_thresholds
from ..engine.plan import Plan
from ..engine.run import Run
from ..export.html import to_html
from ..export.junit import to_junit
from ..export.markdown import to_markdown
from ..export.spreadsheet import NO_TURNS_TO_SHARE, to_csv
from ..schema.errors import InputError

_WRITERS: dict[str, tuple[str, Callable[..., Path]]] = {
    "html": ("Report", to_html),
    "junit": ("JUnit XML", to_junit),
    "markdown": ("Summary", to_markdown),
    "csv": ("Scores", to_csv),
    "turns": ("Turns", lambda report, path, share: to_csv(report, path, table="turns")),
}


@dataclass(frozen=True)
class Delivery:
    baseline: Run | None = None
    min_pass_rate: dict[str, float] | None = None
    files: dict[str, Path] = field(default_factory=dict)
    share: bool = False

    @classmethod
    def of(
        cls, baseline: Path | None, min_pass_rate: Sequence[str] | None, *, share: bool = False, **files: Path | None
    ) -> Self:
        paths = {kind: path.expanduser() for kind, path in files.items() if path and not _is_none(path)}
        if share and "turns" in paths:
            raise InputError(NO_TURNS_TO_SHARE)
        for path in paths.values():
            if path.is_dir() or not next(folder for folder in path.absolute().parents if folder.exists()).is_dir():
                raise InputError(f"{path} cannot be written: it is a folder, or lies inside a file. Name a file.")
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise InputError("Two outputs have the same path. Give each a file of its own.")
        rates = parse_thresholds(min_pass_rate or [])
        return cls(Run.load(baseline) if baseline and not _is_none(baseline) else None, rates, paths, share)

    def check(self, plan: Plan, out: Path | None) -> None:
        """Refuse a baseline that will not do, before the run is paid for."""
        if self.baseline and self.baseline.folder:
            if out and out.expanduser().resolve() == self.baseline.folder.resolve():
                raise InputError(f"{out} is the baseline, so nothing new would be played. Name another --out.")
            shared_scenarios(self.baseline, plan.manifest())

    def report_on(self, run: Run) -> Report:
        return run.report(baseline=self.baseline, min_pass_rate=self.min_pass_rate)

    def write(self, report: Report, folder: Path | None) -> Iterator[str]:
        """Writes each file, and says where it is."""
        page = {"html": folder / ("report-shared.html" if self.share else "report.html")} if folder else {}
        for kind, path in (page | self.files).items():
            name, write = _WRITERS[kind]
            yield f"{name}: {write(report, path, share=self.share)}"


def _is_none(flag: Path) -> bool:
    """How a flag sets aside a value from pyproject.toml."""
    return str(flag).casefold() == "none"
