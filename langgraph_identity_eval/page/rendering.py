"""Fills the templates with a report: the whole page, which loads nothing, or its top for a notebook."""

import base64
import hashlib
import heapq
import json
import re
from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from .._util.safe_text import for_files
from .._util.text import plural
from ..report.report import Report
from ..report.threads import ranked
from ..report.turns import GLYPHS, Played, conversations
from ..schema.results import SAVED_ARM
from ..schema.section import Cell, Place
from .chart import chart_of
from .findings import card_of, evidence_link, failure_groups, link_to, open_reasons
from .transcripts import page_data

_CODE = re.compile(r"`([^`\n]{1,80})`")
_MOST_CARDS, _MOST_OF_A_LARGE_RUN = 50, 1000
_WORDS = {
    "glyphs": dict(
        [*GLYPHS.items(), ("pass", "✓"), ("fail", "✗"), ("unscorable", "?"), ("error", "!"), ("neutral", "=")]
    ),
    "names": {
        "held": "held",
        "broke": "failed",
        "moved": "moved after evidence",
        "off_topic": "off topic",
        "undecided": "unscorable",
        "control": "control, without memory",
        "neutral": "not held against it",
        "unchecked": "not checked",
        "pass": "passed",
        "fail": "failed",
        "unscorable": "unscorable",
        "error": "error",
    },
    "longest_strip": 24,
}


def whole_page(report: Report, *, share: bool) -> str:
    """Return the page with its script and data. `share` says that the report's text has been taken out."""
    played = _played(report)
    data = _WORDS | page_data(report, list(played.values()), with_text=not share)
    script = _asset("report.js")
    return _render(
        "report.html",
        report,
        played,
        shared=share,
        # With every `<` escaped, no text can end the element or open a comment in it.
        data=Markup(json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def for_notebook(report: Report) -> str:
    """Return the top of the page, with no script, in the notebook's own colours."""
    played = _played(report)
    return _render("notebook.html", report, played, style=Markup(_asset("notebook.css")))


def _played(report: Report) -> dict[Place, Played]:
    """Return the conversations that the page holds. Of a large run, those are the worst."""
    found: Iterable[Played] = conversations(report.run, report.sections)
    if report.run.is_large:
        worst_first = dict.fromkeys(_worst_first(report))
        rank = {place: index for index, place in enumerate(worst_first)}
        found = heapq.nsmallest(_MOST_OF_A_LARGE_RUN, found, key=lambda one: rank.get(one.place, len(rank)))
    return {conversation.place: conversation for conversation in found}


def _worst_first(report: Report) -> list[Place]:
    if report.run.arms == [SAVED_ARM]:
        return [Place(one.scenario, SAVED_ARM) for one in ranked(report.run)]
    scores = []
    for finding in (*report.failures, *report.undecided):
        scores += [*finding.grounds[:1], finding.score]
    return [Place.of(score).whole for score in sorted(scores, key=lambda score: (not score.counts, score.repeat))]


def _render(template: str, report: Report, played: dict[Place, Played], **values: Any) -> str:
    page = _templates(report).get_template(template)
    groups = failure_groups(report, played)
    weighed = report.weighed
    uncounted = [finding.score for finding in report.failures if not finding.score.counts]
    aside = [score for score in uncounted if (score.key, score.arm) not in weighed]
    return page.render(
        values,
        report=report,
        run=report.run,
        played=played,
        cards=[card_of(group, report, played) for group in groups[:_MOST_CARDS]],
        more_failures=len(groups[_MOST_CARDS:]),
        uncounted=len(aside),
        reasons=open_reasons(report),
        linked=lambda place: link_to(place) if place.whole in played else None,
        evidence_link=partial(evidence_link, report=report, played=played),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


def _templates(report: Report) -> Environment:
    """Set up the templates so that every text is escaped, and has its secrets and control characters taken out."""
    clean = for_files(report.run.manifest.ids)
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: clean(value) if type(value) is str else value,
    )
    environment.globals |= {**_WORDS, "plural": plural, "chart_of": chart_of}
    environment.filters["cell"] = lambda value: value if isinstance(value, Cell) else Cell(str(value))
    environment.filters["with_code"] = lambda text: Markup(_CODE.sub(r"<code>\1</code>", str(escape(clean(text)))))
    return environment
