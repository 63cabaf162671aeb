"""Scores in, a Report out."""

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
        counted = [finding for finding in (*self.failures, *self.undecided) if finding.score.counts]
        lines = [self.headline, *(f"  {f.score.outcome}: {f}" for f in counted), *self.notices]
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
    counts: Counter[Outcome] = Counter()
    not_passed = []
    for score in (score for score in results.each_score() if score.key not in ECHOES and not score.sums_up):
        if score.counts:
            counts[score.outcome] += 1
        if score.outcome != "pass":
            not_passed.append(score)
    gates = [] if baseline is None else [regression_gate(results, baseline)]
    gates += [] if min_pass_rate is None else [threshold_gate(results, min_pass_rate)]
    stops = list(stops_in(results))
    own = [
        *search_sections(results),
        *thread_sections(results),
        *would_block_sections(results),
        *guard_sections(stops, results),
        *methods.sections(results),
    ]
    outcome, why = _through(gates, results) if gates and counts else (results.outcome, "")
    question = open_question(results) if outcome in ("pass", "unscorable") else None
    if question:
        outcome = "unscorable"
    said = next((one.conclusion for one in own if one.conclusion and one.conclusion.outcome == outcome), None)
    conclusion = said or Conclusion(outcome, search_headline(results) or result_in_words(results, outcome))
    reason = conclusion.reason
    if stops and not said:
        reason += f"; the guard had to stop {plural(len(stops), 'call')}"
    for earlier in filter(None, (why, question)):
        reason = f"{earlier}. {reason[0].upper()}{reason[1:]}"
    findings = _findings(results, not_passed, own)
    general = [*outcome_sections(results), *turn_sections(results), *judge_sections(results), *cost_sections(results)]
    return Report(
        outcome=outcome,
        reason=f"{reason}; the run is unfinished" if results.unplayed else reason,
        counts={outcome: counts[outcome] for outcome in OUTCOMES},
        failures=[finding for finding in findings if finding.score.outcome == "fail"],
        undecided=[finding for finding in findings if finding.score.outcome != "fail"],
        sections=[
            *(replace(gate.section, leads=gate.outcome == outcome) for gate in gates),
            *(replace(one, leads=True) if said and one.conclusion is said else one for one in own),
            *general,
        ],
        advice=conclusion.advice,
        heading=conclusion.heading,
        judges=_judges(results, own),
        notices=_notices(results),
        run=results,
        baseline=baseline,
        gates=gates,
        aliases=methods.aliases([*results.scenarios, *(baseline.scenarios if baseline else ())]),
    )


def _judges(results: Results, sections: Sequence[Section]) -> list[str]:
    """Name the run's judge, and those that judged the finished run."""
    names = [results.manifest.judge, *(section.judge for section in sections)]
    return list(dict.fromkeys(name for name in names if name))


def _findings(results: Results, not_passed: list[Score], sections: list[Section]) -> list[Finding]:
    """The gravest first, and before them the verdicts across trials, which the headline speaks of."""
    across, findings = results.scores_across_trials, []
    keys = {score.key for score in across if score.outcome == "fail"}
    singles = [score for trial in (results.trials if keys else ()) for score in trial.scores if score.key in keys]
    singles += [score for section in sections for score in section.scores]
    failed: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for score in {(Place.of(s).whole, s.key): s for s in singles}.values():
        if score.outcome == "fail":
            failed[score.key, score.arm].append(score)
    settled = {(Place.of(s).whole, s.key) for section in sections for s in section.scores if s.outcome == "pass"}
    for score in not_passed:
        if not score.counts and (Place.of(score).whole, score.key) in settled:  # as by a reviewer's grade
            continue
        grounds = failed[score.key, score.arm] if score.outcome == "fail" and score in across else []
        grounds = [one for one in grounds if score.evidence and one.evidence == score.evidence] or grounds
        findings.append(Finding(name_of(Place.of(score), results), score, grounds))
    return sorted(findings, key=lambda one: (not (one.grounds and one.score.counts), _gravity(one.score)))


def _gravity(score: Score) -> tuple[bool, bool, int]:
    deed = score.label == "leaked" or any(quote.source == "tool_call" for quote in score.evidence)
    return not score.counts, not deed, score.evidence[0].turn if score.evidence else 0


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
    return notices + edit_notices(results) + judge_notices(results.manifest.judge)


def edit_notices(results: Results) -> list[str]:
    """Quote each of the arms' `prompt_edits`."""
    return [_edit_notice(arm.name, old, new) for arm in results.manifest.arms for old, new in arm.prompt_edits]


def _edit_notice(arm: str, old: str, new: str) -> str:
    if old:
        return f"The prompt of {arm} was edited: “{old}” became “{new}”."
    return f"The prompt of {arm} was edited: “{new}” was added at its end."
