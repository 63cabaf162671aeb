"""Scores or turns as CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal
from uuid import NAMESPACE_OID, uuid5

from ..analysis.report import Report
from ..engine.run import Run
from ..schema.errors import InputError, unknown_name
from ..schema.results import Results
from ..schema.transcript import Transcript
from .safe_text import for_files
from .writing import PathLike, report_of, save

NO_TURNS_TO_SHARE = "The table of turns is all conversation text, so it cannot be shared without it. Leave out one."
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|\t)|(?<=[;\t])(?=[=+@])")  # some locales split cells at semicolons


def to_csv(
    run: Run | Report, path: PathLike, *, table: Literal["scores", "turns"] = "scores", share: bool = False
) -> Path:
    """One row for each score or, with `table="turns"`, for each turn, with two arms side by side."""
    tables = {"scores": _scores, "turns": _turns}
    if table not in tables:
        raise InputError(unknown_name("table", table, tables))
    if share and table == "turns":
        raise InputError(NO_TURNS_TO_SHARE)
    results = report_of(run, share=share).run
    clean, file = for_files(results.manifest.ids), io.StringIO()
    csv.writer(file).writerows(
        [_FORMULA.sub("'", clean(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in tables[table](results)
    )
    text = file.getvalue()
    return save(path, text if text.isascii() else f"\ufeff{text}")  # Excel reads UTF-8 only after this mark


def _scores(results: Results) -> Iterator[Sequence[object]]:
    fields = ("scenario", "arm", "repeat", "branch", "key", "outcome", "value", "label", "counts", "comment")
    yield (*fields, "turn", "quote")
    for score in results.scores:
        quoted = (score.evidence[0].turn, score.evidence[0].text) if score.evidence else (None, None)
        yield (*(getattr(score, name) for name in fields), *quoted)


def _turns(results: Results) -> Iterator[Sequence[object]]:
    """A is the first arm. Each other arm is B in rows of its own, and `run_id` names one such pair of conversations."""
    yield "turn_id", "run_id", "customer_input", "a_response", "b_response", "scenario", "repeat", "branch", "a", "b"
    played: dict[tuple[str, int, str], dict[str, Transcript]] = {}
    for trial in results.trials:
        for transcript in trial.transcripts:
            played.setdefault((trial.scenario, trial.repeat, transcript.branch), {})[trial.arm] = transcript
    first, *others = results.arms
    for key, by_arm in played.items():
        for other in others or [""]:
            run_id = uuid5(NAMESPACE_OID, repr((results.manifest.id, key, other)))
            for a, b in zip_longest(*(by_arm[arm].turns if arm in by_arm else [] for arm in (first, other))):
                said = f"A: {a.say}\nB: {b.say}" if a and b and a.say != b.say else (a or b).say
                yield (a or b).number, run_id, said, a and a.reply, b and b.reply, *key, first, other
