"""A report saved as one page, which needs no server and loads nothing."""

from pathlib import Path

from ..api import Run
from ..page.rendering import whole_page
from ..report.report import Report
from .files import PathLike, report_of, save


def to_html(run: Run | Report, path: PathLike = "report.html", *, share: bool = False) -> Path:
    """Write the report as one HTML file, and return its path.

    Args:
        run: A Run, or a Report if you have set gates.
        path: The file to write.
        share: Keep names and figures, and no text of any conversation.

    Example:
        to_html(Run.load("runs/first"), "report.html")
    """
    report = report_of(run, share=share)
    return save(path, whole_page(report, share=share))
