"""Where calibrations are kept. One holds only for the judge, the prompts and the thresholds that it measured."""

import contextlib
import re
from pathlib import Path

from ...models.judge import Judge
from ...models.places import cache_folder
from ...schema.base import digest
from ...schema.calibration import Calibration
from ...schema.files import write_atomically
from ...schema.known_reply import KIND_OF
from ..asking import question_kind

OWN_REPLIES = Path(__file__).with_name("replies.yaml")
OWN_SOURCE = "the built-in replies (model-labelled)"
EMBEDDED = Path(__file__).with_name("embedded.json")
"""What `identity-eval calibrate --json` printed for the embedded judge, without its disagreements."""


def version_of(judge: Judge) -> str:
    return judge._version([question_kind(name) for name in dict.fromkeys(KIND_OF.values())])


def _folder(version: str) -> Path:
    return cache_folder() / "calibrations" / re.sub(r"\W", "", version)


def save(calibration: Calibration) -> None:
    """In place of an earlier one on the same labels, and without the words of any reply."""
    figures = calibration.model_copy(update={"disagreements": []}).model_dump_json()
    write_atomically(_folder(calibration.version) / f"{digest(calibration.source)[:16]}.json", figures)


def calibrations_of(version: str) -> list[Calibration]:
    by_source: dict[str, Calibration] = {}
    for path in (EMBEDDED, *sorted(_folder(version).glob("*.json"))):
        with contextlib.suppress(OSError, ValueError):  # a damaged record is as good as none
            found = Calibration.model_validate_json(path.read_bytes())
            if found.version == version:
                by_source[found.source] = found
    return list(by_source.values())
