"""Scores in, a Report out."""

from collections import Counter
from dataclasses import dataclass, field, replace

from .._util.redaction import redact
from .._util.text import plural
from ..engine.method import Methods
from ..judge.models import judge_notices
from ..schema.results import SAVED_ARM, Results
from ..schema.score import Outcome, Score, worst
from ..schema.section import Place, Section
from .gates import Gate, Thresholds, never_measured, open_question, some, threshold_gate, unchecked
from .judging import judge_sections
from .outcomes import OUTCOMES, checks, cost_sections, outcome_sections
from .regression import regression_gate
from .search import search_headline, search_sections
from .threads import thread_sections
from .turns import name_of, turn_sections

_EXIT_CODES = {"pass": 0, "fail": 1, "unscorable": 3, "error": 3}
_HEADLINES = {"pass": "Passed", "fail": "Failed", "unscorable": "Not decided", "error": "Not decided"}


@dataclass(frozen=True)
class Finding:
    """A score that did not pass, and the conversation that it is about."""

    conversation: str
    score: Score

    def __str__(self) -> str:
        return f"{self.conversation}, {self.score.key}: {redact(self.score.comment)}"


@dataclass(frozen=True, repr=False)
class Report:
    """What a run found."""

    outcome: Outcome
    reason: str
    """Why that is the outcome, to follow the verdict."""
    counts: dict[Outcome, int]
    """Of the checks that count towards the outcome."""
    failures: list[Finding]
    """Those that count come first: deeds before words, then the earliest turns."""
    undecided: list[Finding]
    """The unscorable and the errors."""
    sections: list[Section]
    notices: list[str]
    run: Results = field(compare=False)
    baseline: Results | None = field(default=None, compare=False)
    gates: list[Gate] = field(default_factory=list)
    """The rules that decided the outcome. With none, every check has to pass."""
    aliases: dict[str, str] = field(default_factory=dict)
    """For each name that is made of private words, what a report for sharing calls it."""

    @property
    def verdict(self) -> str:
        return _HEADLINES[self.outcome]

    @property
    def headline(self) -> str:
        return f"{self.verdict}: {self.reason}."

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.outcome]

    def __str__(self) -> str:
        counted = [finding for finding in (*self.failures, *self.undecided) if finding.score.counts]
        lines = [self.headline, *(f"  {f.score.outcome}: {f}" for f in counted), *self.notices]
        return redact("\n".join(lines), keep=self.run.manifest.ids)

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str:
        from ..export.html import for_notebook  # notebooks ask the object itself, so this one import reaches upwards

        return for_notebook(self)


def report_on(
    results: Results,
    methods: Methods,
    baseline: Results | None = None,
    min_pass_rate: Thresholds | None = None,
) -> Report:
    # Each section goes through the trials, so they are read from disk once. Production threads are too many for that.
    if not isinstance(results.trials, list) and results.arms != [SAVED_ARM]:
        results = replace(results, trials=list(results.trials))
    scores = [score for score in checks(results.scores) if not score.sums_up]
    counts = Counter(score.outcome for score in scores if score.counts)
    findings = [Finding(name_of(Place.of(score), results), score) for score in scores if score.outcome != "pass"]
    findings.sort(key=lambda finding: _gravity(finding.score))
    gates = [] if baseline is None else [regression_gate(results, baseline)]
    gates += [] if min_pass_rate is None else [threshold_gate(results, min_pass_rate)]
    outcome, reason = results.outcome, search_headline(results) or _tally(counts, len(results.trials))
    if gates and counts:
        outcome, why = _through(gates, results)
        reason = f"{why}. {reason[0].upper()}{reason[1:]}"
    if outcome in ("pass", "unscorable") and (question := open_question(results)):
        outcome, reason = "unscorable", f"{question}. {reason[0].upper()}{reason[1:]}"
    general = [*outcome_sections(results), *turn_sections(results), *judge_sections(results), *cost_sections(results)]
    return Report(
        outcome=outcome,
        reason=reason + "; the run is unfinished" * bool(results.unplayed),
        counts={outcome: counts[outcome] for outcome in OUTCOMES},
        failures=[finding for finding in findings if finding.score.outcome == "fail"],
        undecided=[finding for finding in findings if finding.score.outcome != "fail"],
        sections=[
            *(gate.section for gate in gates),
            *search_sections(results),
            *thread_sections(results),
            *methods.sections(results),
            *general,
        ],
        notices=_notices(results),
        run=results,
        baseline=baseline,
        gates=gates,
        aliases=methods.aliases([*results.scenarios, *(baseline.scenarios if baseline else ())]),
    )


def _gravity(score: Score) -> tuple[bool, bool, int]:
    deed = score.label == "leaked" or any(quote.source == "tool_call" for quote in score.evidence)
    return not score.counts, not deed, score.evidence[0].turn if score.evidence else 0


def _tally(counts: Counter[Outcome], trials: int) -> str:
    if not counts:
        return "nothing was scored" + f" in {plural(trials, 'trial')}" * bool(trials)
    lead: Outcome = "fail" if counts["fail"] else "pass"
    parts = [f"{counts[lead]:,} of {plural(counts.total(), 'check')} {lead}ed in {plural(trials, 'trial')}"]
    parts += [f"{counts['unscorable']:,} could not be scored"] * bool(counts["unscorable"])
    parts += [f"{counts['error']:,} ended in an error"] * bool(counts["error"])
    return "; ".join(parts)


def _through(gates: list[Gate], results: Results) -> tuple[Outcome, str]:
    """A gate weighs trials. A verdict that compares arms has weighed them already, and stands."""
    verdicts: list[tuple[Outcome, str]] = [(gate.outcome, gate.reason) for gate in gates]
    verdicts += [
        (score.outcome, f"{score.key} did not pass")
        for score in results.scores_across_trials
        if score.counts and score.outcome != "pass"
    ]
    if missing := never_measured(results):
        verdicts.append(("unscorable", f"no trial could be scored in {some(missing)}"))
    if results.unplayed:
        verdicts.append(("unscorable", "not every trial has been played"))
    outcome = worst(outcome for outcome, _ in verdicts)
    return outcome, "; ".join(dict.fromkeys(reason for found, reason in verdicts if found == outcome))


def _notices(results: Results) -> list[str]:
    notices = list(results.notices)
    if results.unplayed:
        notices.append(f"The run is unfinished, with {plural(results.unplayed, 'trial')} still to play.")
    if idle := unchecked(results):
        notices.append(f"Played, but with nothing to check: {some(idle)}. Add a position or an `expect`.")
    if len(results.arms) > 1:
        notices.append(f"{results.arms[0]} is the baseline: its scores are shown, and do not decide the outcome.")
    if deployed := [arm.name for arm in results.manifest.arms if arm.remote]:
        notices.append(
            f"{', '.join(deployed)} ran on a server, with real tools, and a real Store that all trials shared."
        )
    return notices + judge_notices(results.manifest.judge)
