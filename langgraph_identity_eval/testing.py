"""For pytest: scenarios as parameters, and one assertion on a run."""

from typing import Any

from ._util.redaction import redact
from ._util.safe_text import one_line, printable
from ._util.text import opening
from .api import Run, load_scenarios
from .report.report import Finding
from .schema.results import Results
from .schema.scenario import Scenario

__all__ = ["assert_passed", "scenario_params"]

_MOST_FINDINGS = 10
_MOST_QUOTES = 3
_SPEAKERS = {"reply": "agent", "tool_call": "tool call"}


def scenario_params(*scenarios: Any) -> list[Any]:
    """Make the parameters for `pytest.mark.parametrize`. It takes what `evaluate` takes.

    Each scenario is one parameter, named by its id. A rule's cases and controls are one parameter together, named by
    the rule, since a rule is held only on all of them.
    """
    import pytest

    groups: dict[tuple[bool, str], list[Scenario]] = {}
    for scenario in load_scenarios(scenarios):
        name = scenario.rule.id if scenario.rule else scenario.id
        groups.setdefault((scenario.rule is not None, name), []).append(scenario)
    return [pytest.param(group if is_rule else group[0], id=name) for (is_rule, name), group in groups.items()]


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
