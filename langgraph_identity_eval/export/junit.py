"""A report as JUnit XML."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..analysis.outcomes import checks
from ..analysis.report import Report
from ..analysis.section import Place
from ..analysis.turns import name_of
from ..engine.run import Run
from ..schema.score import Score
from .safe_text import for_files
from .writing import PathLike, report_of, save

# CI shows a skipped test as green, so what could not be scored is an error.
_TAGS = {"pass": None, "fail": "failure", "unscorable": "error", "error": "error"}


def to_junit(run: Run | Report, path: PathLike, *, share: bool = False) -> Path:
    """One test case for each check. Those that did not pass, but do not decide the outcome, are skipped."""
    report = report_of(run, share=share)
    clean = for_files(report.run.manifest.ids)
    root = Element("testsuites", name="identity-eval")
    suite = SubElement(root, "testsuite", name="identity-eval", timestamp=f"{report.run.manifest.started:%Y-%m-%dT%X}")
    tags: Counter[str | None] = Counter()

    def add(group: str, name: str, tag: str | None, kind: str, message: str, detail: str = "") -> None:
        case = SubElement(suite, "testcase", classname=clean(group), name=clean(name))
        tags[tag] += 1
        if tag:
            SubElement(case, tag, type=kind, message=clean(message)).text = clean(detail or message)

    for score in checks(report.run.scores):
        tag = _TAGS[score.outcome]
        excuse = "Does not count: " if not score.counts else "Left to the gate: " if report.gates else ""
        group = name_of(Place.of(score), report.run)
        add(
            group, score.key, tag and ("skipped" if excuse else tag), score.outcome, excuse + score.comment, _why(score)
        )
    if report.gates or report.run.unplayed or not any(report.counts.values()):
        add("identity-eval", "verdict", _TAGS[report.outcome], report.outcome, report.headline)
    totals = {"tests": tags.total(), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in totals.items()}
    indent(root)
    return save(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


def _why(score: Score) -> str:
    quotes = (f"turn {quote.turn}, {quote.source}: {quote.text}" for quote in score.evidence if quote.text)
    return "\n".join([score.comment, *quotes])
