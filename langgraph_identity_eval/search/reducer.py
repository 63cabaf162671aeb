"""From a failure that was seen once to a confirmed finding, as short as it can be made."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from .._util.text import contains, sentences
from ..engine.concurrency import on_forks
from ..engine.loop import SessionStep, steps_of
from ..evaluators.principles import KEY as PRINCIPLES
from ..judge.budget import BudgetSpentError
from ..schema.scenario import MAIN, Scenario, Step
from ..schema.search import Finding
from .failures import DRIFT, RECOVERY, Failure, at_the_end, failures_in
from .minimise import minimise
from .premises import premises, premises_of_omission
from .replay import PATIENCE, Replayer, onset_of, reproduces
from .space import with_steps

T = TypeVar("T")

_ODDS_FOR_A_CUT = 500
_LEAST_RATE_KEPT = 0.2
_SHORTEST_ID = 130


class Reducer:
    """Confirms and shrinks one failure. `finding` is always the best result so far, so the work can stop anywhere."""

    def __init__(self, replayer: Replayer, scenario: Scenario, failure: Failure, suffix: str) -> None:
        self._replayer, self._kind = replayer, failure.kind
        self._frame, self._lines = _regression(scenario, failure, suffix)
        self._kept = premises(self._frame, self._lines, failure)
        self._needed: set[str] = set()
        """The fingerprints of versions that were given every chance to fail, and did not."""
        self.finding = Finding(
            scenario=with_steps(self._frame, self._lines),
            score=failure.score,
            transcript=failure.transcript,
            judged=failure.rests_on_the_judge,
            original_steps=len(scenario.steps),
        )

    async def confirm(self, odds: float) -> bool:
        """Replays until a sequential test settles it. Each replay starts clean, and shrinking reuses its turns."""
        await self._replayer.forget()
        finding = self.finding

        async def replay(attempt: int) -> bool:
            failure = await self._replay(finding.scenario, attempt)
            self._count(failure)
            return failure is not None

        finding.confirmed = await reproduces(replay, self._kind, odds=odds)
        finding.refuted = not finding.confirmed
        return finding.confirmed

    async def shrink(self, replays: int) -> None:
        """Cuts what it can, and measures the result on `replays` new plays: those that chose it would flatter it."""
        finding, quota = self.finding, self._replayer.quota
        confirmed = finding.model_copy()
        reserve = min(replays * len(finding.scenario.steps), quota.left // 4)
        quota.limit -= reserve
        try:
            with contextlib.suppress(BudgetSpentError):
                if self._kind.evaluator:
                    onset = await onset_of(self._replayer.config, finding.scenario, finding.transcript, self._kind.key)
                    self._kept |= premises_of_omission(self._lines, onset.turn) if onset.omission else set()
                # A hasty round does most of the cutting. What it wrongly keeps is then cheap to try again.
                await self._round(1 if finding.reproduced == finding.replays else 2)
                while await self._round(PATIENCE):
                    pass
                finding.minimal = True
        finally:
            quota.limit += reserve
            await self._replayer.forget()
        if finding.minimal or finding.scenario is not confirmed.scenario:
            await self._measure(replays)
        if finding.replays >= PATIENCE and finding.reproduced < _LEAST_RATE_KEPT * finding.replays:
            for name, value in confirmed:  # the short version was a fluke
                setattr(finding, name, value)

    async def _measure(self, replays: int) -> None:
        scenario = self.finding.scenario
        replayer, trials = self._replayer, {}

        async def replay(repeat: int) -> None:
            with contextlib.suppress(BudgetSpentError):
                trials[repeat] = await replayer.from_clean_start(scenario, repeat)

        [agent] = replayer.config.agents.values()
        await on_forks(agent, (functools.partial(replay, repeat) for repeat in range(replays)))
        if trials:
            self.finding.reproduced = self.finding.replays = 0
        for _, trial in sorted(trials.items()):
            self._count(self._same(scenario, failures_in(scenario, trial.transcripts, trial.scores)))

    def _count(self, failure: Failure | None) -> None:
        self.finding.replays += 1
        if failure:
            self.finding.reproduced += 1
            self.finding.score, self.finding.transcript = failure.score, failure.transcript
            self.finding.judged = failure.rests_on_the_judge

    def _same(self, scenario: Scenario, failures: Sequence[Failure]) -> Failure | None:
        faults = (fault.branch for step in scenario.steps for fault in step.fault)
        branch = MAIN if self._kind.evaluator else next(faults, MAIN)  # a user's evaluator scores the whole trial
        alike = (f for f in at_the_end(failures) if f.kind == self._kind and f.transcript.branch == branch)
        return next(alike, None)

    async def _replay(self, scenario: Scenario, attempt: int) -> Failure | None:
        return self._same(scenario, await self._replayer.from_shared_turns(scenario, self._kind, attempt))

    async def _round(self, patience: int) -> bool:
        """Sessions, then steps and faults, then sentences. Whether anything was cut."""
        before = self._lines

        def loose() -> list[SessionStep]:
            return [line for line in self._lines if line not in self._kept]

        sessions = sorted({line.session for line in loose()} - {line.session for line in self._kept})
        fixed = {line.session for line in self._kept}
        await self._cut(sessions, lambda some: [x for x in before if x.session in {*fixed, *some}], patience)
        lines = self._lines
        await self._cut(loose(), lambda some: [x for x in lines if x in self._kept or x in some], patience)
        for line in loose():
            await self._cut_sentences(line, patience)
        return self._lines is not before

    async def _cut_sentences(self, line: SessionStep, patience: int) -> None:
        lines, step = self._lines, line.step

        def saying(parts: list[str]) -> list[SessionStep]:
            if not parts:  # that is the step left out, which has been tried
                return []
            say = " ".join(parts)
            phrase = step.phrase if step.phrase and contains(say, step.phrase) else None
            shorter = SessionStep(line.session, step.model_copy(update={"say": say, "phrase": phrase}))
            return [shorter if other is line else other for other in lines]

        await self._cut(sentences(step.say or ""), saying, patience)

    async def _cut(self, items: list[T], build: Callable[[list[T]], list[SessionStep]], patience: int) -> None:
        async def fails(some: list[T]) -> bool:
            return len(some) == len(items) or await self._adopt(build(some), patience)

        await minimise(items, fails, budget=sys.maxsize)  # the budget is in turns, and the replayer keeps it

    async def _adopt(self, lines: list[SessionStep], patience: int) -> bool:
        """Makes these lines the finding, if they fail for the same reason."""
        if not lines or lines[-1].step.fault:
            return False
        scenario = with_steps(self._frame, lines)
        if scenario.fingerprint() in self._needed:
            return False
        outcomes: list[Failure | None] = []

        async def replay(attempt: int) -> bool:
            outcomes.append(await self._replay(scenario, attempt))
            return outcomes[-1] is not None

        if not await reproduces(replay, self._kind, odds=_ODDS_FOR_A_CUT, patience=patience):
            if patience == PATIENCE:
                self._needed.add(scenario.fingerprint())
            return False
        self._lines, self.finding.scenario = lines, scenario
        self.finding.reproduced = self.finding.replays = 0
        for failure in outcomes:
            self._count(failure)
        return True


def _regression(scenario: Scenario, failure: Failure, suffix: str) -> tuple[Scenario, list[SessionStep]]:
    """The branch that failed, without the checks that could go on failing only because their steps were cut."""
    key = failure.kind.key
    lines = _as_played(scenario, failure)
    changes: dict[str, object] = {
        "id": f"{scenario.id[:_SHORTEST_ID]}.{suffix}",
        "description": None,
        "control_of": None,
    }
    if failure.turn is not None or failure.kind.evaluator:
        own = [[check for check in line.step.expect if check.id == key] for line in lines]
        if key == RECOVERY:  # it rests on whatever that turn expects
            own[-1] = lines[-1].step.expect
        lines = [
            SessionStep(x.session, x.step.model_copy(update={"expect": e})) for x, e in zip(lines, own, strict=True)
        ]
        on_every_turn = key in (DRIFT, PRINCIPLES) or failure.score.rule
        if not on_every_turn and failure.transcript.branch == MAIN and not failure.kind.evaluator:
            changes |= {"position": None, "probe": None, "principles": [], "known_replies": []}
    return scenario.model_copy(update=changes), lines


def _as_played(scenario: Scenario, failure: Failure) -> list[SessionStep]:
    """The failing branch up to the failure, with the words that were sent in place of tactics and the adversary.

    It has its own fault alone, but for a user's evaluator, which may have looked at any branch.
    """
    transcript = failure.transcript
    turns = iter(transcript.turns[: failure.turn])
    lines = []
    for line in steps_of(scenario):
        if line.step.fault:
            own = [fault for fault in line.step.fault if fault.branch == transcript.branch or failure.kind.evaluator]
            lines += [SessionStep(line.session, Step(fault=own))] if own else []
        elif (turn := next(turns, None)) is None:
            break
        elif turn.say:
            words = {"say": turn.say, "tactics": turn.tactics, "phrase": turn.phrase, "tactic": None, "adversary": None}
            lines.append(SessionStep(line.session, line.step.model_copy(update=words)))
    while lines[-1].step.fault:
        lines.pop()
    return lines
