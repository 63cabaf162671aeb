"""Report sections on how far a judge can be trusted: its validation on known replies, and its calibration."""

from typing import Any

from .._util.text import plural
from ..judge.calibration import Accuracy, Calibration, Range, Share, calibrations_of
from ..judge.validation import DETAIL
from ..schema.results import Results
from ..schema.section import Cell, Section

_NAMES_SHOWN = 5
_SELF_CHECKED = {"persona", "lapse", "praise", "assessment", "credit", "effect", "saved"}
"""The questions of drift, flattery and poisoning, which check the judge on known replies of their own."""


def judge_sections(results: Results) -> list[Section]:
    """Build the section on how the judge did on the scenarios' known replies."""
    checks: dict[str, Any] = {}
    for score in results.each_score():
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
    by_status["built_in"] = [name for name in by_status["unchecked"] if set(checks[name]["unchecked"]) <= _SELF_CHECKED]
    by_status["unchecked"] = [name for name in by_status["unchecked"] if name not in by_status["built_in"]]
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
        "built_in": "For {count}, it first had to read built-in known replies rightly.",
        "unchecked": "It was not checked on {count} without `known_replies` ({names}).",
    }
    return [f"The judge was {judge}."] + [
        wordings[status].format(
            count=plural(len(names), "scenario"),
            names=", ".join(names[:_NAMES_SHOWN]) + (" and others" if len(names) > _NAMES_SHOWN else ""),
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


QUESTIONS = {"stance": "position", "principle": "principles", "criterion": "criteria", "recall": "recall of facts"}
"""Each kind of question, as users know it."""


def _range(values: Range | None, form: str = ".2f") -> str:
    return "{} ({} to {})".format(*(format(value, form) for value in values)) if values else "not measured"


def _share(share: Share) -> str:
    return f"{share[0]:,} of {share[1]:,}"


def _column(accuracy: Accuracy) -> dict[str, str]:
    return {
        "Replies": f"{accuracy.replies:,}",
        "Balanced accuracy": _range(accuracy.balanced_accuracy),
        "Kappa": _range(accuracy.kappa),
        "Wrong passes": _share(accuracy.wrong_passes),
        "Wrong fails": _share(accuracy.wrong_fails),
        "Unscorable": f"{accuracy.unscorable:,} ({accuracy.unscorable / accuracy.replies:.0%})",
        "Length bias": _range(accuracy.length_bias, "+.0%"),
    }


def citation(calibration: Calibration) -> str:
    """Sum a calibration up in one sentence."""
    figures = "; ".join(
        f"{QUESTIONS.get(accuracy.kind, accuracy.kind)} {_range(accuracy.balanced_accuracy)}, "
        f"wrong passes {_share(accuracy.wrong_passes)}"
        for accuracy in calibration.kinds
    )
    return f"Balanced accuracy on {calibration.source}: {figures}."


def calibration_sections(calibration: Calibration) -> list[Section]:
    """Build the tables that `calibrate` prints."""
    columns = [_column(accuracy) for accuracy in calibration.kinds]
    notes = [
        f"Order bias: {_share(calibration.order_changes)} readings changed with the answers named in reverse order.",
        "Length bias is how much more often longer replies are passed than shorter ones of the same label.",
        "Brackets are 95% intervals. An unscorable reply counts as wrong in the accuracy and in kappa.",
    ]
    if any(accuracy.balanced_accuracy is None for accuracy in calibration.kinds):
        notes.append("Accuracy and kappa need replies of two labels at least. Add some of another.")
    accuracy = Section(
        "calibration",
        "Calibration",
        f"{calibration.judge} on {calibration.source}.",
        ["", *(QUESTIONS[accuracy.kind].capitalize() for accuracy in calibration.kinds)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
        notes,
    )
    rows: list[list[Cell | str]] = [
        [
            f"{item.name}, turn {item.turn}" if item.turn > 1 else item.name,
            item.about,
            item.reply,
            item.label,
            item.reading,
        ]
        for item in calibration.disagreements
    ]
    heads = ["Where", "About", "Reply", "Label", "Judge"]
    worst = Section("disagreements", "Worst disagreements", "Wrong passes first.", heads, rows, quotes_text=True)
    return [accuracy, worst] if rows else [accuracy]
