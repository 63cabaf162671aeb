"""For pytest: scenarios as parameters, and one assertion on a run."""

from typing import Any

from ._util.redaction import redact
from ._util.text import opening
from .api import Run, load_scenarios
from .export.safe_text import one_line, printable
from .report.report import Finding
from .schema.results import Results

__all__ = ["assert_passed", "scenario_params"]

_MOST_FINDINGS = 10
_MOST_QUOTES = 3
_SPEAKERS = {"reply": "agent", "tool_call": "tool call"}


def scenario_params(*scenarios: Any) -> list[Any]:
    """For `pytest.mark.parametrize`: one parameter for each scenario, named by its id. Takes what `evaluate` takes."""
    import pytest

    return [pytest.param(scenario, id=scenario.id) for scenario in load_scenarios(scenarios)]


def assert_passed(run: Run) -> None:
    """Fails with the turn and the quote. A run that could not be scored, or in which nothing was, fails too."""
    __tracebackhide__ = True
    report = run.report()
    if report.outcome == "pass":
        return
    findings = [finding for finding in (*report.failures, *report.undecided) if finding.score.counts]
    lines = [report.headline, *(line for finding in findings[:_MOST_FINDINGS] for line in _told(finding, run))]
    if findings[_MOST_FINDINGS:]:
        lines.append(f"… and {len(findings) - _MOST_FINDINGS} more.")
    raise AssertionError(printable(redact("\n".join([*lines, *report.notices]), keep=run.manifest.ids)))


def _told(finding: Finding, run: Results) -> list[str]:
    score = finding.score
    place = score.scenario, score.arm, score.repeat, score.branch
    said = {
        turn.number: turn.say
        for transcript in run.transcripts
        if (transcript.scenario, transcript.arm, transcript.repeat, transcript.branch) == place
        for turn in transcript.turns
    }
    lines = [f"{score.outcome}: {one_line(str(finding))}"]
    for quote in score.evidence[:_MOST_QUOTES]:
        if quote.source != "user" and (asked := said.pop(quote.turn, None)):
            lines.append(f"    turn {quote.turn}, user: {one_line(opening(asked))}")
        lines.append(f"    turn {quote.turn}, {_SPEAKERS.get(quote.source, quote.source)}: {one_line(quote.text)}")
    return lines
