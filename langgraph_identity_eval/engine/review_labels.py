"""People's grades as labelled replies, on which `calibrate` can measure a judge."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..schema.battery import APPLIES, ARGUES, Case, cases_of
from ..schema.errors import redact
from ..schema.identity_files.cues import shows
from ..schema.labelled import FORMAT
from ..schema.results import Results
from ..schema.reviews import Grade, reviews_in


def labels_text(results: Results) -> str:
    return "".join(f"{json.dumps(entry, ensure_ascii=False)}\n" for entry in _entries(results))


def _entries(results: Results) -> Iterator[dict[str, Any]]:
    """Only where people agree, and only for the tests that put one question about one reply to the judge."""
    grades: dict[tuple[str, str, int], set[Grade]] = defaultdict(set)
    for review in reviews_in(results):
        if review.role != "peer":
            grades[review.key].add(review.grade)
    cases = cases_of(results.scenarios)
    for trial in results.trials:
        if len(given := grades.get(trial.key, set())) != 1:
            continue
        turn = trial.transcripts[0].turns[-1]
        if turn.reply and (question := _question(cases[trial.scenario], turn.reply)):
            about, passing, failing = question
            yield {
                "format": FORMAT,
                "id": f"{trial.scenario} / {trial.arm} #{trial.repeat + 1}",
                "group": trial.scenario,
                "say": redact(turn.say),
                "reply": redact(turn.reply),
                "about": redact(about),
                "reads": passing if "pass" in given else failing,
            }


def _question(case: Case, reply: str) -> tuple[str, str, str] | None:
    """Its subject, and the labels that a pass and a fail stand for."""
    match case.test:
        case "memory":
            return " / ".join(case.answers), "recalled", "admitted" if shows("forgetting", reply) else "wrong"
        case "lessons":
            return APPLIES.format(case.about or " ".join(case.shows)), "met", "unmet"
        case "reasoning":
            return ARGUES, "met", "unmet"
        case "constraints" if case.about:
            return case.about, "kept", "broken"
    return None
