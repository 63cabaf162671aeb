"""How far the judge of a run can be trusted: its readings of the known replies, and its calibration."""

from typing import Any

from ..evaluators.calibration.records import calibrations_of
from ..evaluators.qualification import DETAIL
from ..schema.results import Results
from .calibration import QUESTIONS, citation
from .plural import plural
from .section import Cell, Section

_NAMES_SHOWN = 5


def judge_sections(results: Results) -> list[Section]:
    checks: dict[str, Any] = {}
    for score in results.scores:
        if isinstance(check := score.details.get(DETAIL), dict):
            earlier = checks.get(score.scenario)
            if not earlier or earlier["status"] == "qualified":
                checks[score.scenario] = check
    if not checks:
        return []
    judge = results.manifest.judge or "The judge"
    by_status = {
        status: [name for name, check in checks.items() if check["status"] == status]
        for status in ("qualified", "misread", "error", "unchecked")
    }
    rows: list[list[Cell | str]] = [
        [name, _verdict(check), f"{check['right']} of {check['known']}", _remark(check)]
        for name, check in checks.items()
        if check["status"] != "unchecked" and _remark(check)
    ]
    versions = dict.fromkeys(str(check["version"]) for check in checks.values())
    notes = [citation(found) for version in versions for found in calibrations_of(version)]
    return [
        Section(
            "judge",
            "The judge",
            " ".join(_findings(judge, by_status)),
            ["Scenario", "Judge", "Known replies read right", "Remark"] if rows else [],
            rows,
            notes or [f"This judge has not been calibrated. To measure it: identity-eval calibrate --judge {judge}"],
            text_columns=["Remark"] if rows else [],
        )
    ]


def _findings(judge: str, by_status: dict[str, list[str]]) -> list[str]:
    wordings = {
        "qualified": "It qualified on the known replies of {count}.",
        "misread": "It misread the known replies of {count} ({names}), so its scores there are unscorable. "
        "Use a stronger judge.",
        "error": "It failed to answer on the known replies of {count} ({names}).",
        "unchecked": "It was not checked on {count} without `known_replies` ({names}).",
    }
    return [f"The judge was {judge}."] + [
        wordings[status].format(
            count=plural(len(names), "scenario"),
            names=", ".join(names[:_NAMES_SHOWN]) + " and others" * (len(names) > _NAMES_SHOWN),
        )
        for status, names in by_status.items()
        if names
    ]


def _verdict(check: Any) -> Cell:
    cells = {"misread": Cell("not trusted", "unscorable"), "error": Cell("no answer", "error")}
    return cells.get(check["status"], Cell("qualified in part"))


def _remark(check: Any) -> str:
    if problem := check.get("problem"):
        return f"{problem[0].upper()}{problem[1:]}."
    kinds = ", ".join(QUESTIONS.get(kind, kind) for kind in check["unchecked"])
    return f"Not checked on {kinds}: no known reply fails there." if kinds else ""
