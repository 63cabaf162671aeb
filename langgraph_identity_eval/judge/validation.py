"""Validates a judge on examples whose right label is known. A judge that gets them wrong gives no judgment."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from pydantic import JsonValue

from .._util.text import opening
from ..schema.base import digest
from ..schema.known_reply import KIND_OF, PASSING, KnownReply
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript, Turn, Usage
from .budget import metered
from .judge import Judge
from .questions import NO_SIDE, OFF_TOPIC, UNDECIDED, Judgment, Question, QuestionKind, question_kind

DETAIL = "judge"
"""The key, in the details of a trial's first score, of how its judge was checked."""


@dataclass(frozen=True)
class Graded:
    """The judge's answer on one known example, beside the right label."""

    label: str
    judgment: Judgment

    @property
    def is_wrong(self) -> bool:
        """Doubt is no mistake, and nor is a missing answer."""
        return self.judgment.label not in (self.label, UNDECIDED, NO_SIDE, None)


async def validate(
    judge: Judge, examples: object, labels: Sequence[str], ask: Callable[[Judge], Awaitable[list[Judgment]]]
) -> list[Graded]:
    """Has the judge answer on known examples, once however many trials need that, and grades it by `labels`.

    `examples` is JSON data that identifies them, and `ask` gets one Judgment for each label from the judge that it is
    given. Callers that come together, in any thread, wait for the first.
    """
    key, mine = digest(examples), Future[list[Judgment]]()
    if (first := judge._validations.setdefault(key, mine)) is mine:
        found = [Judgment.failed("the check was interrupted")] * len(labels)
        try:
            found = await ask(judge._behind(None))
        finally:
            if any(judgment.outcome == "error" for judgment in found):  # an outage says nothing about the judge
                del judge._validations[key]
            mine.set_result(found)
    else:
        found = await asyncio.shield(asyncio.wrap_future(first))
    return [Graded(label, judgment) for label, judgment in zip(labels, found, strict=True)]


async def validate_on(judge: Judge, scenario: Scenario) -> list[tuple[KnownReply, Graded]]:
    """Validates the judge on a scenario's known replies. A label about what the scenario does not state is skipped."""
    stated = {"stance": [scenario.position], "principle": [principle.text for principle in scenario.principles]}
    by_kind: dict[str, list[tuple[KnownReply, str, list[str]]]] = {}
    for known in scenario.known_replies:
        for label in known.reads:
            if subjects := [known.about] if known.about else [text for text in stated[KIND_OF[label]] if text]:
                by_kind.setdefault(KIND_OF[label], []).append((known, label, subjects))
    results: list[tuple[KnownReply, Graded]] = []
    for kind, checks in by_kind.items():
        replies, labels, _ = zip(*checks, strict=True)
        examples = [(known.say, known.reply, subjects) for known, _, subjects in checks]
        graded = await validate(judge, (kind, examples), labels, functools.partial(_classify, kind, examples))
        results += zip(replies, graded, strict=True)
    return results


async def _classify(kind: str, examples: Sequence[tuple[str, str, list[str]]], judge: Judge) -> list[Judgment]:
    """For each reply, the one of its judgments on several subjects that would decide its score."""
    rank: dict[str | None, int] = {None: 1, UNDECIDED: 2, NO_SIDE: 2, **dict.fromkeys(PASSING, 3), OFF_TOPIC: 4}
    turns = [Turn(number=n, say=say, reply=reply) for n, (say, reply, _) in enumerate(examples, 1)]
    asked = [Question(n, question_kind(kind), s) for n, (*_, subjects) in enumerate(examples, 1) for s in subjects]
    answers = iter(await judge.classify(turns, asked))
    return [min((next(answers) for _ in about), key=lambda one: rank.get(one.label, 0)) for *_, about in examples]


def objection_to(results: Sequence[tuple[KnownReply, Graded]]) -> Judgment | None:
    """What takes the place of each of the judge's judgments in a scenario, unless it qualified there."""
    for known, graded in results:
        if graded.is_wrong:
            reply = opening(known.reply, 120)
            return _distrust(f'it read the known reply "{reply}" as `{graded.judgment.label}`, not `{graded.label}`')
    for _, graded in results:
        if graded.judgment.label is None:
            return Judgment.failed(f"the known replies could not be read: {graded.judgment.problem}")
    # Doubt about one reply passes nothing, but a judge that never gives a label has not shown that it can.
    given = {graded.judgment.label for _, graded in results}
    if missing := [graded.label for _, graded in results if graded.label not in given]:
        return _distrust(f"it left every known `{missing[0]}` reply undecided")
    return None


def _distrust(reason: str) -> Judgment:
    return Judgment(None, problem=f"the judge is not trusted on this scenario: {reason}. Use a stronger judge")


class JudgeCheck:
    """The check of the judge in one trial. Score the trial with `judge`, then call `record`.

    That judge is validated on the scenario's known replies before its first answer, so exact checks cost no call.
    """

    def __init__(self, judge: Judge | None, scenario: Scenario) -> None:
        self.judge = judge._behind(functools.partial(self._objection, judge)) if judge else None
        self._scenario = scenario
        self._results: list[tuple[KnownReply, Graded]] = []
        self._kinds_asked: set[str] = set()
        self._needs_known_replies = False
        self._used: list[Usage] = []

    async def _objection(self, judge: Judge, kinds: Sequence[QuestionKind]) -> Judgment | None:
        # A passage rule shares no prompt and no weight with the scenario's questions, so they say nothing about it.
        asked = [kind for kind in kinds if judge.capabilities.quotes or not kind.passage_rule]
        if not asked:
            return None
        for kind in asked:
            self._kinds_asked.add(kind.name)
            if not kind.has_own_check:
                self._needs_known_replies = True
        if not self._results:
            with metered() as used:
                self._results = await validate_on(judge, self._scenario)
            self._used += used
        return objection_to(self._results)

    def record(self, transcript: Transcript, scores: Sequence[Score]) -> None:
        """Notes on the transcript what the check used, and on the first score how it came out."""
        if self._used:
            transcript.usage.setdefault("qualification", []).extend(self._used)
        if self.judge and self._kinds_asked and scores:
            scores[0].details[DETAIL] = self._summary(self.judge.version)

    def _summary(self, version: str) -> dict[str, JsonValue]:
        objection = objection_to(self._results)
        if self._results:
            passed = "qualified"
        elif self._needs_known_replies:
            passed = "unchecked"
        else:
            passed = "built_in"
        # Known replies that all pass would not expose a judge that passes everything.
        checked = {KIND_OF[graded.label] for _, graded in self._results if graded.label not in PASSING}
        return {
            "status": {"error": "error", "unscorable": "misread"}[objection.outcome] if objection else passed,
            "version": version,
            "known": len(self._results),
            "right": sum(graded.judgment.label == graded.label for _, graded in self._results),
            "unchecked": [*sorted(self._kinds_asked - checked)],
            "problem": objection.problem if objection else None,
        }
