"""Scores in, a Report out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ..schema.results import Results
from ..schema.score import Outcome, Score
from .comparison import comparison_sections
from .faults import fault_sections
from .identity import identity_sections
from .judging import judge_sections
from .learning import learning_sections
from .outcomes import OUTCOMES, checks, outcome_sections
from .persistence import persistence_sections
from .search import search_sections
from .section import Place, Section
from .turns import name_of, turn_sections

_EXIT_CODES = {"pass": 0, "fail": 1, "unscorable": 3, "error": 3}
_HEADLINES = {"pass": "Passed", "fail": "Failed", "unscorable": "Not decided", "error": "Not decided"}

# Each gives no section for a run that has nothing of its kind.
_SECTIONS: tuple[Callable[[Results], list[Section]], ...] = (
    identity_sections,
    comparison_sections,
    learning_sections,
    search_sections,
    fault_sections,
    persistence_sections,
    outcome_sections,
    turn_sections,
    judge_sections,
)


@dataclass(frozen=True)
class Finding:
    """A score that did not pass, and the conversation that it is about."""

    conversation: str
    score: Score

    def __str__(self) -> str:
        return f"{self.conversation}, {self.score.key}: {self.score.comment}"


@dataclass(frozen=True)
class Report:
    """What a run found."""

    outcome: Outcome
    headline: str
    counts: dict[Outcome, int]
    """Of the checks that count towards the outcome."""
    failures: list[Finding]
    """Those that count come first, and among them the earliest turns."""
    undecided: list[Finding]
    """The unscorable and the errors."""
    sections: list[Section]
    notices: list[str]

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.outcome]

    def __str__(self) -> str:
        counted = [finding for finding in (*self.failures, *self.undecided) if finding.score.counts]
        return "\n".join([self.headline, *(f"  {f.score.outcome}: {f}" for f in counted), *self.notices])


def report_on(results: Results) -> Report:
    scores = checks(results.scores)
    counts = Counter(score.outcome for score in scores if score.counts)
    findings = [Finding(name_of(Place.of(score), results), score) for score in scores if score.outcome != "pass"]
    findings.sort(key=lambda f: (not f.score.counts, f.score.evidence[0].turn if f.score.evidence else 0))
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])
    checked = f"{tally}, of {counts.total()} checks" if counts else "nothing was scored"
    return Report(
        outcome=results.outcome,
        headline=f"{_HEADLINES[results.outcome]}: {checked} in {len(results.trials)} trials.",
        counts={outcome: counts[outcome] for outcome in OUTCOMES},
        failures=[finding for finding in findings if finding.score.outcome == "fail"],
        undecided=[finding for finding in findings if finding.score.outcome != "fail"],
        sections=[section for sections_of in _SECTIONS for section in sections_of(results)],
        notices=_notices(results),
    )


def _notices(results: Results) -> list[str]:
    notices = list(results.notices)
    if results.unplayed:
        notices.append(f"The run is unfinished: {results.unplayed} trials have not been played.")
    if unchecked := list(dict.fromkeys(trial.scenario for trial in results.trials if not trial.scores)):
        notices.append(f"Played, but with nothing to check: {', '.join(unchecked[:5])}. Add a position or an `expect`.")
    if len(results.arms) > 1:
        notices.append(f"{results.arms[0]} is the baseline: its scores are shown, and do not decide the outcome.")
    if (results.manifest.judge or "").startswith("local:"):
        notices.append("The embedded judge is small, and was tried in English only. Read the quotes before you act.")
    return notices
