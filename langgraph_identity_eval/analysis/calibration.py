"""A judge's measured accuracy, as tables."""

from ..schema.calibration import Accuracy, Calibration, Range, Share
from .section import Cell, Section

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
    figures = "; ".join(
        f"{QUESTIONS.get(accuracy.kind, accuracy.kind)} {_range(accuracy.balanced_accuracy)}, "
        f"wrong passes {_share(accuracy.wrong_passes)}"
        for accuracy in calibration.kinds
    )
    return f"Balanced accuracy on {calibration.source}: {figures}."


def calibration_sections(calibration: Calibration) -> list[Section]:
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
        [item.name + f", turn {item.turn}" * (item.turn > 1), item.about, item.reply, item.label, item.reading]
        for item in calibration.disagreements
    ]
    heads = ["Where", "About", "Reply", "Label", "Judge"]
    worst = Section("disagreements", "Worst disagreements", "Wrong passes first.", heads, rows, quotes_text=True)
    return [accuracy, worst] if rows else [accuracy]
