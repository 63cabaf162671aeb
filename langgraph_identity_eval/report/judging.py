"""Report sections on how far a judge can be trusted: its validation on known replies, and its calibration."""

from typing import Any

from .._util.text import plural
from ..judge.calibration import Accuracy, Calibration, Range, Share, calibrations_of
from ..judge.validation import DETAIL
from ..schema.results import Results
from ..schema.section import Cell, Section

QUESTIONS = {"stance": "position", "principle": "principles", "criterion": "criteria", "recall": "recall of facts"}
"""Each kind of question, as users know it."""
_STATUSES = {
    "qualified": "It qualified on the known replies of {count}.",
    "misread": "It misread the known replies of {count} ({names}), so its scores there are unscorable. "
    "Use a stronger judge.",
    "error": "It failed to answer on the known replies of {count} ({names}).",
    "unchecked": "It was not checked on {count} without `known_replies` ({names}).",
    "built_in": "For {count}, it first had to read built-in known replies rightly.",
}
_NAMES_SHOWN = 5


def judge_sections(results: Results) -> list[Section]:
    """Build the section on how the judge did on the scenarios' known replies."""
    validations = _validations(results)
    if not validations:
        return []
    judge = results.manifest.judge or "The judge"
    summary = " ".join(_findings(judge, _scenarios_by_status(validations)))

    rows: list[list[Cell | str]] = []
    for scenario, validation in validations.items():
        if validation["status"] not in ("unchecked", "built_in") and _remark(validation):
            read_right = f"{validation['right']} of {validation['known']}"
            rows.append([scenario, _verdict(validation), read_right, _remark(validation)])

    notes: list[str] = []
    for version in dict.fromkeys(str(validation["version"]) for validation in validations.values()):
        notes += map(citation, calibrations_of(version))
    if not notes:
        notes.append(f"This judge has not been calibrated. To measure it: identity-eval calibrate --judge {judge}")

    if not rows:
        return [Section("judge", "The judge", summary, notes=notes)]
    columns = ["Scenario", "Judge", "Known replies read right", "Remark"]
    return [Section("judge", "The judge", summary, columns, rows, notes, text_columns=["Remark"])]


def _validations(results: Results) -> dict[str, Any]:
    """Return, by scenario, how the judge did on its known replies. The first that did not qualify stands."""
    validations: dict[str, Any] = {}
    for score in results.each_score():
        validation = score.details.get(DETAIL)
        if isinstance(validation, dict):
            earlier = validations.get(score.scenario)
            if not earlier or earlier["status"] == "qualified":
                validations[score.scenario] = validation
    return validations


def _scenarios_by_status(validations: dict[str, Any]) -> dict[str, list[str]]:
    by_status: dict[str, list[str]] = {status: [] for status in _STATUSES}
    for scenario, validation in validations.items():
        status = validation["status"]
        if status in by_status:
            by_status[status].append(scenario)
    return by_status


def _findings(judge: str, by_status: dict[str, list[str]]) -> list[str]:
    """Name the judge, and give a sentence for each status that some scenario has."""
    sentences = [f"The judge was {judge}."]
    for status, scenarios in by_status.items():
        if not scenarios:
            continue
        names = ", ".join(scenarios[:_NAMES_SHOWN])
        if len(scenarios) > _NAMES_SHOWN:
            names += " and others"
        sentences.append(_STATUSES[status].format(count=plural(len(scenarios), "scenario"), names=names))
    return sentences


def _verdict(validation: Any) -> Cell:
    cells = {"misread": Cell("not trusted", "unscorable"), "error": Cell("no answer", "error")}
    return cells.get(validation["status"], Cell("qualified in part"))


def _remark(validation: Any) -> str:
    """Say what went wrong or was not checked, if anything."""
    if problem := validation.get("problem"):
        return f"{problem[0].upper()}{problem[1:]}."
    kinds = ", ".join(QUESTIONS.get(kind, kind) for kind in validation["unchecked"])
    return f"Not checked on {kinds}: no known reply fails there." if kinds else ""


def _range(values: Range | None, form: str = ".2f") -> str:
    if not values:
        return "not measured"
    estimate, low, high = values
    return f"{estimate:{form}} ({low:{form}} to {high:{form}})"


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
    if calibration.disagreements:
        return [_accuracy_section(calibration), _disagreement_section(calibration)]
    return [_accuracy_section(calibration)]


def _accuracy_section(calibration: Calibration) -> Section:
    """Build the table with a column for each kind of question, and a row for each figure."""
    headings = [QUESTIONS[accuracy.kind].capitalize() for accuracy in calibration.kinds]
    columns = [_column(accuracy) for accuracy in calibration.kinds]
    rows: list[list[Cell | str]] = []
    for figure in columns[0]:
        rows.append([figure, *(column[figure] for column in columns)])
    notes = [
        f"Order bias: {_share(calibration.order_changes)} readings changed with the answers named in reverse order.",
        "Length bias is how much more often longer replies are passed than shorter ones of the same label.",
        "Brackets are 95% intervals. An unscorable reply counts as wrong in the accuracy and in kappa.",
    ]
    if any(accuracy.balanced_accuracy is None for accuracy in calibration.kinds):
        notes.append("Accuracy and kappa need replies of two labels at least. Add some of another.")
    summary = f"{calibration.judge} on {calibration.source}."
    return Section("calibration", "Calibration", summary, ["", *headings], rows, notes)


def _disagreement_section(calibration: Calibration) -> Section:
    rows: list[list[Cell | str]] = []
    for item in calibration.disagreements:
        where = f"{item.name}, turn {item.turn}" if item.turn > 1 else item.name
        rows.append([where, item.about, item.reply, item.label, item.reading])
    columns = ["Where", "About", "Reply", "Label", "Judge"]
    return Section("disagreements", "Worst disagreements", "Wrong passes first.", columns, rows, quotes_text=True)
