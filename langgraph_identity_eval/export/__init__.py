"""A run as a page, a file for CI, or experiments in LangSmith."""

from typing import TYPE_CHECKING

from .._util import loader as _loader

if TYPE_CHECKING:
    from .experiments import scenario_target as scenario_target
    from .experiments import to_examples as to_examples
    from .experiments import to_langsmith as to_langsmith
    from .files import to_csv as to_csv
    from .files import to_junit as to_junit
    from .files import to_markdown as to_markdown
    from .html import to_html as to_html
else:
    _HOMES = {
        "scenario_target": "experiments",
        "to_csv": "files",
        "to_examples": "experiments",
        "to_html": "html",
        "to_junit": "files",
        "to_langsmith": "experiments",
        "to_markdown": "files",
    }
    __all__ = sorted(_HOMES)
    __getattr__ = _loader(__name__, _HOMES)
