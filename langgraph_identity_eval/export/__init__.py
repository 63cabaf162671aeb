"""A run as a page, a file for CI, or experiments in LangSmith."""

from typing import TYPE_CHECKING

from .._lazy import loader as _loader

if TYPE_CHECKING:
    pass
else:
    _HOMES = {
        "scenario_target": "experiments",
        "to_csv": "spreadsheet",
        "to_examples": "experiments",
        "to_html": "html",
        "to_junit": "junit",
        "to_langsmith": "experiments",
        "to_markdown": "markdown",
    }
    __all__ = sorted(_HOMES)
    __getattr__ = _loader(__name__, _HOMES)
