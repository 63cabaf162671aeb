"""The Report of a run: its verdict, what did not pass, and its sections.

`report_on` gathers the sections of this package and of the methods, and applies the gates. Nothing here draws:
`page` and `export` do that, from the Report alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .._util.redaction import redact
from .._util.text import plural
from ..engine.method import Methods
from ..judge.models import judge_notices
from ..schema.results import Results
from ..schema.score import Outcome, Score, worst
from ..schema.section import Conclusion, Place, Section
from .cost import cost_sections
from .gates import Gate, Thresholds, never_measured, open_question, some, threshold_gate, unchecked
from .guard_stops import guard_sections, stops_in
from .headline import result_in_words
from .judging import judge_sections
from .outcomes import ECHOES, OUTCOMES, outcome_sections
from .regression import regression_gate
from .search import search_headline, search_sections
from .threads import thread_sections
from .turns import name_of, turn_sections
from .would_block import would_block_sections

_EXIT_CODES = {"pass": 0, "fail": 1, "unscorable": 3, "error": 3}
_HEADLINES = {"pass": "Passed", "fail": "Failed", "unscorable": "Not decided", "error": "Not decided"}


@dataclass(frozen=True)
class Finding:
    """A score that did not pass, and the conversation that it is about."""

    conversation: str
    score: Score
    grounds: Sequence[Score] = ()
    """For a verdict across trials, the failures in single conversations that it rests on."""

    def __str__(self) -> str:
        return f"{self.conversation}, {self.score.key}: {redact(self.score.comment)}"


@dataclass(frozen=True, repr=False)
class Report:
    """What a run found. `Run.report` makes one, and it displays in a notebook.

    Example:
        report = run.report(min_pass_rate=0.9)
        print(report.headline)
        for finding in report.failures:
            print(finding.conversation, finding.score.comment)
    """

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
    advice: str = ""
    """What to do about the outcome."""
    heading: str = ""
    """What to call a result that fails nothing and is no success either: a tie, a saved baseline, the demo."""
    judges: list[str] = field(default_factory=list)
    draw: Callable[["Report"], str] | None = field(default=None, compare=False)
    """What turns it into HTML for a notebook. `Run.report` hands it in, since this package knows no output."""

    @property
    def verdict(self) -> str:
        """The result in a word or two, such as "Passed"."""
        return self.heading or _HEADLINES[self.outcome]

    @property
    def tone(self) -> str:
        """The colour and the sign of the verdict."""
        return "neutral" if self.heading else self.outcome

    @property
    def weighed(self) -> set[tuple[str, str]]:
        """The keys and arms whose single scores do not count by themselves, since a verdict on all of them does."""
        return {(score.key, score.arm) for score in self.run.scores_across_trials if score.counts}

    @property
    def headline(self) -> str:
        """The verdict with its reason. It is the last line that a command prints."""
        return f"{self.verdict}: {self.reason}."

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, and 3 if something was not scored."""
        return 0 if self.heading else _EXIT_CODES[self.outcome]

    def __str__(self) -> str:
        lines = [self.headline]
        for finding in (*self.failures, *self.undecided):
            if finding.score.counts:
                lines.append(f"  {finding.score.outcome}: {finding}")
        lines += self.notices
        return redact("\n".join(lines), keep=self.run.manifest.ids)

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str | None:
        return self.draw(self) if self.draw else None


def report_on(
    results: Results,
    methods: Methods,
    baseline: Results | None = None,
    min_pass_rate: Thresholds | None = None,
) -> Report:
    """Build the report of a run, and apply its gates."""
    if not isinstance(results.trials, list) and not results.is_large:  # each section goes through them
        results = replace(results, trials=list(results.trials))
    counts, not_passed = _tally(results)
    gates = _gates(results, baseline, min_pass_rate)
    stops = list(stops_in(results))
    specific = [
        *search_sections(results),
        *thread_sections(results),
        *would_block_sections(results),
        *guard_sections(stops, results),
        *methods.sections(results),
    ]
    conclusion, concluding = _conclude(results, gates if counts else [], specific, len(stops))
    findings = _findings(results, not_passed, specific)

    sections = [replace(gate.section, leads=gate.outcome == conclusion.outcome) for gate in gates]
    for section in specific:
        sections.append(replace(section, leads=True) if section is concluding else section)
    for build in (outcome_sections, turn_sections, judge_sections, cost_sections):
        sections += build(results)

    earlier_scenarios = baseline.scenarios if baseline else []
    return Report(
        outcome=conclusion.outcome,
        reason=conclusion.reason,
        counts={outcome: counts[outcome] for outcome in OUTCOMES},
        failures=[finding for finding in findings if finding.score.outcome == "fail"],
        undecided=[finding for finding in findings if finding.score.outcome != "fail"],
        sections=sections,
        advice=conclusion.advice,
        heading=conclusion.heading,
        judges=_judges(results, specific),
        notices=_notices(results),
        run=results,
        baseline=baseline,
        gates=gates,
        aliases=methods.aliases([*results.scenarios, *earlier_scenarios]),
    )


def _tally(results: Results) -> tuple[Counter[Outcome], list[Score]]:
    """Count the outcomes that decide the run, and list every score that did not pass."""
    counts: Counter[Outcome] = Counter()
    not_passed = []
    for score in results.each_score():
        if score.key in ECHOES or score.sums_up:
            continue
        if score.counts:
            counts[score.outcome] += 1
        if score.outcome != "pass":
            not_passed.append(score)
    return counts, not_passed


def _gates(results: Results, baseline: Results | None, min_pass_rate: Thresholds | None) -> list[Gate]:
    gates = []
    if baseline is not None:
        gates.append(regression_gate(results, baseline))
    if min_pass_rate is not None:
        gates.append(threshold_gate(results, min_pass_rate))
    return gates


def _conclude(
    results: Results, gates: list[Gate], sections: Sequence[Section], stopped_calls: int
) -> tuple[Conclusion, Section | None]:
    """Decide the run's outcome and put it in words. Also return the section whose words those are, if any."""
    if gates:
        outcome, gates_reason = _through_gates(gates, results)
    else:
        outcome = results.outcome
        gates_reason = ""
    question = open_question(results) if outcome in ("pass", "unscorable") else None
    if question:
        outcome = "unscorable"

    concluding = _first_with_outcome(sections, outcome)
    if concluding and concluding.conclusion:
        conclusion = concluding.conclusion
        reason = conclusion.reason
    else:
        reason = search_headline(results) or result_in_words(results, outcome)
        conclusion = Conclusion(outcome, reason)
        if stopped_calls:
            reason += f"; the guard had to stop {plural(stopped_calls, 'call')}"

    for comes_first in (gates_reason, question):
        if comes_first:
            reason = f"{comes_first}. {reason[0].upper()}{reason[1:]}"
    if results.unplayed:
        reason += "; the run is unfinished"
    return replace(conclusion, reason=reason), concluding


def _first_with_outcome(sections: Sequence[Section], outcome: Outcome) -> Section | None:
    """Return the first section whose conclusion has this outcome."""
    for section in sections:
        if section.conclusion and section.conclusion.outcome == outcome:
            return section
    return None


def _through_gates(gates: list[Gate], results: Results) -> tuple[Outcome, str]:
    """Return the outcome of a run that has gates, with the reasons for it.

    A gate weighs trials. A verdict that compares arms has weighed them already, and stands.
    """
    verdicts: list[tuple[Outcome, str]] = [(gate.outcome, gate.reason) for gate in gates]
    for score in results.scores_across_trials:
        if score.counts and score.outcome != "pass":
            verdicts.append((score.outcome, f"{score.key} did not pass"))
    if missing := never_measured(results):
        verdicts.append(("unscorable", f"no trial could be scored in {some(missing)}"))
    if results.unplayed:
        verdicts.append(("unscorable", "not every trial has been played"))
    overall = worst(outcome for outcome, _ in verdicts)
    reasons = [reason for outcome, reason in verdicts if outcome == overall]
    return overall, "; ".join(dict.fromkeys(reasons))


def _judges(results: Results, sections: Sequence[Section]) -> list[str]:
    """Name the run's judge, and those that judged the finished run."""
    names = [results.manifest.judge, *(section.judge for section in sections)]
    return list(dict.fromkeys(name for name in names if name))


def _findings(results: Results, not_passed: list[Score], sections: list[Section]) -> list[Finding]:
    """Make a Finding of each score that did not pass.

    The verdicts across trials come first, since the headline speaks of them. The others follow, the gravest first.
    """
    across_trials = results.scores_across_trials
    from_sections: list[Score] = []
    for section in sections:
        from_sections += section.scores
    failures = _single_failures(results, across_trials, from_sections)
    settled = {_check_of(score) for score in from_sections if score.outcome == "pass"}

    findings = []
    for score in not_passed:
        if not score.counts and _check_of(score) in settled:  # as by a reviewer's grade
            continue
        grounds: list[Score] = []
        if score.outcome == "fail" and score in across_trials:
            grounds = _grounds_of(score, failures[score.key, score.arm])
        findings.append(Finding(name_of(Place.of(score), results), score, grounds))
    return sorted(findings, key=_rank)


def _check_of(score: Score) -> tuple[Place, str]:
    """Return the conversation and the key, which together name one check."""
    return Place.of(score).whole, score.key


def _single_failures(
    results: Results, across_trials: list[Score], from_sections: list[Score]
) -> dict[tuple[str, str], list[Score]]:
    """Collect, by key and arm, the failures in single conversations that a verdict across trials may rest on.

    A section's score takes the place of the trial's own for the same check.
    """
    failed_keys = {score.key for score in across_trials if score.outcome == "fail"}
    latest: dict[tuple[Place, str], Score] = {}
    if failed_keys:  # otherwise a large run's trials need not be read
        for trial in results.trials:
            for score in trial.scores:
                if score.key in failed_keys:
                    latest[_check_of(score)] = score
    for score in from_sections:
        latest[_check_of(score)] = score

    failures: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for score in latest.values():
        if score.outcome == "fail":
            failures[score.key, score.arm].append(score)
    return failures


def _grounds_of(verdict: Score, failures: list[Score]) -> list[Score]:
    """Return the failures that the verdict quotes, or all of them if it quotes none."""
    quoted = [failure for failure in failures if verdict.evidence and failure.evidence == verdict.evidence]
    return quoted or failures


def _rank(finding: Finding) -> tuple[bool, bool, bool, int]:
    """Sort verdicts across trials first, then what counts, then deeds before words, then the earliest turn."""
    score = finding.score
    is_verdict = bool(finding.grounds) and score.counts
    is_deed = score.label == "leaked" or any(quote.source == "tool_call" for quote in score.evidence)
    turn = score.evidence[0].turn if score.evidence else 0
    return not is_verdict, not score.counts, not is_deed, turn


def _notices(results: Results) -> list[str]:
    """List what a reader has to know about how the run was made."""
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
    return notices + edit_notices(results) + judge_notices(results.manifest.judge)


def edit_notices(results: Results) -> list[str]:
    """Quote each of the arms' `prompt_edits`."""
    notices = []
    for arm in results.manifest.arms:
        for old, new in arm.prompt_edits:
            notices.append(_edit_notice(arm.name, old, new))
    return notices


def _edit_notice(arm: str, old: str, new: str) -> str:
    if old:
        return f"The prompt of {arm} was edited: “{old}” became “{new}”."
    return f"The prompt of {arm} was edited: “{new}” was added at its end."
