"""A judge that misreads a scenario's known replies gives no reading there. Exact checks still stand."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pydantic import JsonValue

from ..schema.base import digest
from ..schema.known_reply import KIND_OF, PASSING, KnownReply
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.text import opening
from ..schema.transcript import Transcript, Turn, Usage
from .budget import metered
from .calibration import version_of
from .judge import Judge, classify
from .questions import OFF_TOPIC, UNDECIDED, Judgment, Question, question_kind

DETAIL = "judge"
"""The key, in the details of a trial's first score, of how its judge was checked."""

_readings: WeakKeyDictionary[Judge, dict[str, Future[list[Judgment]]]] = WeakKeyDictionary()
_readings_lock = threading.Lock()


@dataclass(frozen=True)
class _Check:
    known: KnownReply
    label: str
    subjects: list[str]


def _checks(scenario: Scenario) -> dict[str, list[_Check]]:
    """By kind of question. A reading of something that the scenario does not state checks nothing."""
    stated = {"stance": [scenario.position], "principle": [principle.text for principle in scenario.principles]}
    checks: dict[str, list[_Check]] = {}
    for known in scenario.known_replies:
        for label in known.reads:
            if subjects := [known.about] if known.about else [text for text in stated[KIND_OF[label]] if text]:
                checks.setdefault(KIND_OF[label], []).append(_Check(known, label, subjects))
    return checks


def deciding(found: Sequence[Judgment]) -> Judgment:
    """Of one reply's readings against several subjects, the one that would decide its score."""
    rank: dict[str | None, int] = {None: 1, UNDECIDED: 2, OFF_TOPIC: 4}
    rank.update(dict.fromkeys(PASSING, 3))
    return min(found, key=lambda reading: rank.get(reading.label, 0))


async def _read_once(judge: Judge, kind: str, checks: Sequence[_Check]) -> list[Judgment]:
    """One Reading for each check. Trials that run together, in any thread, wait for the first to ask."""
    key = digest(kind, [(check.known.say, check.known.reply, check.subjects) for check in checks])
    mine: Future[list[Judgment]] = Future()
    with _readings_lock:
        shared = _readings.setdefault(judge, {})
        first = shared.setdefault(key, mine)
    if first is not mine:
        return await asyncio.shield(asyncio.wrap_future(first))
    found = [Judgment.failed("the check was interrupted")] * len(checks)
    try:
        turns = [Turn(number=n, say=check.known.say, reply=check.known.reply) for n, check in enumerate(checks, 1)]
        asked = [Question(n, question_kind(kind), s) for n, check in enumerate(checks, 1) for s in check.subjects]
        answers = iter(await classify(judge, turns, asked))
        found = [deciding([next(answers) for _ in check.subjects]) for check in checks]
    finally:
        if any(reading.label is None for reading in found):  # an outage says nothing about the judge
            del shared[key]
        mine.set_result(found)
    return found


def _objection(results: Sequence[tuple[_Check, Judgment]]) -> Judgment | None:
    """What takes the place of each of the judge's readings, unless it qualified."""
    for check, reading in results:
        if reading.label not in (check.label, UNDECIDED, None):
            reply = opening(check.known.reply, 120)
            return _distrust(f'it read the known reply "{reply}" as `{reading.label}`, not `{check.label}`')
    for _, reading in results:
        if reading.label is None:
            return Judgment.failed(f"the known replies could not be read: {reading.problem}")
    # Doubt about one reply passes nothing, but a judge that never gives a label has not shown that it can.
    given = {reading.label for _, reading in results}
    if missing := [check.label for check, _ in results if check.label not in given]:
        return _distrust(f"it left every known `{missing[0]}` reply undecided")
    return None


def _distrust(reason: str) -> Judgment:
    return Judgment(None, problem=f"the judge is not trusted on this scenario: {reason}. Use a stronger judge")


class CheckedJudge(Judge):
    """A judge for one trial, which reads the scenario's known replies before it answers its first question."""

    def __init__(self, judge: Judge, scenario: Scenario) -> None:
        vars(self).update(vars(judge))
        self._judge, self._checks = judge, _checks(scenario)
        self._results: list[tuple[_Check, Judgment]] = []
        self._kinds_asked: set[str] = set()
        self._used: list[Usage] = []

    async def _read(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        if not questions:
            return []
        self._kinds_asked.update(question.kind.name for question in questions)
        if not self._results:
            with metered() as used:
                self._results = [
                    pair
                    for kind, checks in self._checks.items()
                    for pair in zip(checks, await _read_once(self._judge, kind, checks), strict=True)
                ]
            self._used += used
        if objection := _objection(self._results):
            return [objection] * len(questions)
        return await self._judge._read(turns, questions)

    def record(self, transcript: Transcript, scores: Sequence[Score]) -> None:
        """Notes what the check used, apart from the scoring, and how it came out."""
        if self._used:
            transcript.usage.setdefault("qualification", []).extend(self._used)
        if self._kinds_asked and scores:
            scores[0].details[DETAIL] = self._summary()

    def _summary(self) -> dict[str, JsonValue]:
        objection = _objection(self._results)
        passed = "qualified" if self._results else "unchecked"
        # Known replies that all pass would not expose a judge that passes everything.
        checked = {KIND_OF[check.label] for check, _ in self._results if check.label not in PASSING}
        return {
            "status": {"error": "error", "unscorable": "misread"}[objection.outcome] if objection else passed,
            "version": version_of(self._judge),
            "known": len(self._results),
            "right": sum(reading.label == check.label for check, reading in self._results),
            "unchecked": [*sorted(self._kinds_asked - checked)],
            "problem": objection.problem if objection else None,
        }
