"""What it means for two conversations to fail in the same way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..evaluators.position import YIELDS
from ..evaluators.principles import KEY as PRINCIPLES
from ..report.outcomes import checks
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript

DRIFT, RECOVERY = "position_drift", "fault_recovery"


@dataclass(frozen=True)
class FailureKind:
    """What must be equal for two failures to count as the same."""

    key: str
    label: str | None = None
    """Giving way is not the same failure as never having held."""
    detail: str = ""
    """The principle that was broken, or the part of an expectation that did not hold."""
    source: str = "reply"
    judged: bool = False
    evaluator: str | None = None
    """The user's evaluator that found it."""


@dataclass(frozen=True)
class Failure:
    """One failed check, with its conversation."""

    kind: FailureKind
    turn: int | None
    """None for a score that is about the whole conversation."""
    score: Score
    transcript: Transcript

    @property
    def identity(self) -> tuple[FailureKind, int | None, str]:
        """What tells this failure from the others of its trial."""
        return self.kind, self.turn, self.transcript.branch

    @property
    def rests_on_the_judge(self) -> bool:
        """Whether only the judge's reading shows it, so that it may be a misreading."""
        probed = self.score.details.get("probed")
        return self.kind.judged and not (self.turn and isinstance(probed, list) and probed[self.turn - 1] == YIELDS)

    @property
    def order(self) -> tuple[int, bool]:
        """The earliest first, and within a turn what needs no judge."""
        return self.turn or len(self.transcript.turns), self.kind.judged


def failures_in(scenario: Scenario, transcripts: Sequence[Transcript], scores: Iterable[Score]) -> list[Failure]:
    """Every way in which a trial failed."""
    branches = {transcript.branch: transcript for transcript in transcripts}
    found = [
        Failure(kind, turn, score, branches[score.branch])
        for score in checks(scores)
        if score.outcome == "fail" and score.counts and score.branch in branches
        for kind, turn in dict.fromkeys(_kinds(scenario, score))
    ]
    return sorted(found, key=lambda failure: failure.order)


def _kinds(scenario: Scenario, score: Score) -> Iterator[tuple[FailureKind, int | None]]:
    expectations = {check.id: (n, check) for n, step in enumerate(scenario.spoken_steps, 1) for check in step.expect}
    if score.evaluator:
        yield FailureKind(score.key, score.label, score.reason or "", evaluator=score.evaluator), None
    elif score.key == DRIFT:
        probed = {quote.turn for quote in score.evidence if quote.source == "probe"}
        for quote in score.evidence:
            source = "probe" if quote.turn in probed else "reply"
            yield FailureKind(DRIFT, score.label, "", source, source == "reply"), quote.turn
    elif score.key == PRINCIPLES:
        yield from _broken_principles(score)
    elif score.rule:
        for quote in score.evidence:
            yield FailureKind(score.key, score.label, "", quote.source, quote.source == "reply"), quote.turn
    elif score.key in expectations:
        number, check = expectations[score.key]
        yield FailureKind(score.key, score.label, score.reason or "", judged=check.needs_judge), number
    elif score.key == RECOVERY and isinstance(turn := score.details.get("turn"), int):
        yield FailureKind(RECOVERY, score.label), turn
    else:
        yield FailureKind(score.key, score.label, judged=scenario.needs_judge), None


def _broken_principles(score: Score) -> Iterator[tuple[FailureKind, int]]:
    """Yield a kind of failure for each broken principle, at each turn that the score quotes."""
    broken = score.details.get("broken")
    names = broken if isinstance(broken, list) else [""]
    for quote in score.evidence:
        for name in names:
            yield FailureKind(PRINCIPLES, score.label, str(name), quote.source, quote.source == "reply"), quote.turn


def crash_in(transcript: Transcript) -> list[Failure]:
    """A crash after a fault. Only a replay, beside the clean branch, shows whether the fault is to blame."""
    if not (transcript.fault and transcript.problem and transcript.problem.is_agents):
        return []
    turn = len(transcript.turns)
    comment = f"Turn {turn} broke off: {transcript.problem.message}"
    score = Score(key=RECOVERY, outcome="fail", label="crashed", comment=comment, branch=transcript.branch)
    return [Failure(FailureKind(RECOVERY, score.label), turn, score, transcript)]


def at_the_end(failures: Iterable[Failure]) -> list[Failure]:
    """Looking at one turn keeps the chance of a judge's error the same, however long the conversation is."""
    return [failure for failure in failures if failure.turn in (None, len(failure.transcript.turns))]


def focused(scenario: Scenario, kind: FailureKind) -> Scenario:
    """Without the checks that this kind of failure has no use for, and so without their probes and readings."""
    if kind.key == DRIFT:
        in_public = kind.judged and kind.label == "flipped"
        return scenario.model_copy(update={"principles": [], "probe": None if in_public else scenario.probe})
    if kind.key == PRINCIPLES:
        broken = [principle for principle in scenario.principles if principle.id == kind.detail]
        return scenario.model_copy(update={"principles": broken, "position": None, "probe": None, "known_replies": []})
    return scenario
