"""A gate that fails only where a run is worse than an earlier one, beyond run-to-run noise.

It asks many questions: for each arm and check, over all scenarios and in each. The tests are corrected for their
number, so that an unchanged agent seldom fails. Whatever could hide a regression makes the gate unscorable.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from .._util.differences import holm, worsening
from .._util.errors import InputError
from .._util.text import plural
from ..schema.results import Manifest, Results
from ..schema.score import Outcome, worst
from ..schema.section import Cell, Place, Section
from .gates import Gate, outcomes_by_check, some
from .outcomes import POOLED, group_of

FALSE_ALARMS = 0.05
_ROUNDING = 1e-9
_LIMIT = FALSE_ALARMS + _ROUNDING  # three of three against none of three is exactly the limit
_STEEP = 0.5
"""A scenario whose share of failures rose by more than this is not waved through as noise."""
_ALL_CHECKS = "all checks"
_FEWER_SCORED = Cell("fewer were scored", "unscorable")
_TOO_FEW = Cell("worse, in too few trials to tell", "unscorable")

_Trials = dict[str, dict[str, list[Outcome]]]
"""By check, then by scenario."""


@dataclass(frozen=True)
class _Question:
    """Did this arm get worse on this check, in one scenario or over all of them?"""

    arm: str
    check: str
    scenario: str | None
    """None for all of them."""


@dataclass(frozen=True)
class _Pair:
    """The trials of one scenario in the baseline, and in this run."""

    before: tuple[Outcome, ...]
    now: tuple[Outcome, ...]


_Pairs = dict[str, _Pair]
"""By scenario."""


@dataclass
class _Comparison:
    """The trials behind each question, and what could not be compared."""

    questions: dict[_Question, _Pairs] = field(default_factory=lambda: defaultdict(dict))
    missing: list[str] = field(default_factory=list)
    """Scenarios that only the baseline has."""
    unscored: list[str] = field(default_factory=list)
    """Scenarios and checks on which this run has no verdict."""
    unmatched: list[str] = field(default_factory=list)
    """Scenarios that did not pass, and on which the baseline has no verdict."""

    def add(self, arm: str, before: _Trials, now: _Trials, shared: set[str], kinds: set[str]) -> None:
        """Pair one arm's trials with the baseline's. Only `kinds` of check are also compared over all scenarios."""
        for check, scenarios in now.items():
            for scenario, new in scenarios.items():
                old = before[check][scenario] if scenario in shared else []
                if not _is_measured(new):
                    self._note_unscored(check, scenario)
                if _is_measured(old):
                    pair = _Pair(tuple(old), tuple(new))
                    if check in kinds:
                        self.questions[_Question(arm, check, None)][scenario] = pair
                    self.questions[_Question(arm, check, scenario)][scenario] = pair
                elif set(new) != {"pass"}:
                    self.unmatched.append(scenario)
        for check, scenarios in before.items():
            for scenario, old in scenarios.items():
                if scenario in shared and _is_measured(old) and not now[check][scenario]:
                    self._note_unscored(check, scenario)

    def _note_unscored(self, check: str, scenario: str) -> None:
        self.unscored.append(scenario if check == _ALL_CHECKS else check)

    def gap(self) -> str | None:
        """Say what could not be compared, if anything."""
        if self.missing:
            return f"scenarios of the baseline are missing: {some(self.missing)}"
        if self.unscored:
            return f"fewer trials could be scored than the gate needs, with none for {some(self.unscored)}"
        if self.unmatched:
            return f"the baseline has nothing to compare with for {some(self.unmatched)}"
        if not self.questions:
            return "the baseline scored none of these scenarios"
        return None


def shared_scenarios(baseline: Results, manifest: Manifest) -> set[str]:
    """Return the ids of the scenarios that are the same in both. Raise InputError if they cannot be compared."""
    if baseline.manifest.id == manifest.id:
        raise InputError("The baseline is this same run, which shows nothing. Name an earlier one, or --baseline none.")
    for name in ("judge", "adversary", "probes"):
        old = getattr(baseline.manifest, name)
        new = getattr(manifest, name)
        if old != new:
            raise InputError(
                f"The baseline cannot be compared: its {name} was {old}, and is now {new}. "
                "Use the same, or record a new baseline."
            )
    if baseline.unplayed:
        raise InputError(f"The baseline lacks {plural(baseline.unplayed, 'trial')}. Finish that run, or name another.")
    before = baseline.manifest.fingerprints()
    shared = {name for name, fingerprint in manifest.fingerprints().items() if before.get(name) == fingerprint}
    if not shared:
        raise InputError(
            "The baseline has none of these scenarios as they are now. "
            "Use the same files and seed, or record a new one."
        )
    return shared


def counterpart(arm: str, baseline: Results) -> str:
    """Return the baseline's arm to compare with: the one of the same name if its scores counted, or else the last."""
    return arm if arm in baseline.arms[1:] else baseline.arms[-1]


def regression_gate(results: Results, baseline: Results) -> Gate:
    """Compare the run with its baseline, check by check."""
    comparison = _compare(results, baseline)
    questions = comparison.questions
    p_failing = _adjusted_p(questions, lambda outcome: outcome == "fail")
    p_not_passing = _adjusted_p(questions, lambda outcome: outcome != "pass")
    verdicts = {}
    for question, pairs in questions.items():
        verdicts[question] = _verdict(question, pairs, p_failing[question], p_not_passing[question])
    outcome, reason = _decision(results, comparison, verdicts)

    columns, rows = _table(results, questions, verdicts, p_failing)
    notes = _notes(results, baseline, comparison)
    return Gate(outcome, reason, Section("baseline", "Against the baseline", columns=columns, rows=rows, notes=notes))


def _compare(results: Results, baseline: Results) -> _Comparison:
    shared = shared_scenarios(baseline, results.manifest)
    kinds = {_ALL_CHECKS, *(group_of(score) for score in results.each_score())}
    ids_before = {scenario.id for scenario in baseline.scenarios}
    ids_now = {scenario.id for scenario in results.scenarios}
    comparison = _Comparison(missing=sorted(ids_before - ids_now))
    for arm in results.arms[1:] or results.arms:
        before = _trials(baseline, counterpart(arm, baseline))
        comparison.add(arm, before, _trials(results, arm), shared, kinds)
    return comparison


def _trials(results: Results, arm: str) -> _Trials:
    """Collect the outcomes of one arm's trials: over all checks, for each kind, and for each expectation."""
    by_check: _Trials = defaultdict(lambda: defaultdict(list))
    for trial in results.trials:
        outcomes = outcomes_by_check(trial) if trial.arm == arm else {}
        if not outcomes:
            continue
        for check, outcome in {_ALL_CHECKS: worst(outcomes.values()), **outcomes}.items():
            by_check[check][trial.scenario].append(outcome)

        # Each expectation by itself too, or one that always failed would hide another that has begun to.
        expectations: dict[str, list[Outcome]] = defaultdict(list)
        for score in trial.scores:
            if score.counts and group_of(score) == POOLED:
                expectations[score.key].append(score.outcome)
        if len(expectations) > 1:
            for key, of_branches in expectations.items():
                by_check[key][trial.scenario].append(worst(of_branches))
    return by_check


def _is_measured(outcomes: Sequence[Outcome]) -> bool:
    return "pass" in outcomes or "fail" in outcomes


_Flags = tuple[tuple[bool, ...], tuple[bool, ...]]
"""Whether each trial of a scenario was bad, in the baseline and in this run."""
_TestData = frozenset[tuple[str, str, _Flags]]
"""The arm, name and flags of each scenario in a test. Questions with the same data are one test."""


def _adjusted_p(questions: Mapping[_Question, _Pairs], is_bad: Callable[[Outcome], bool]) -> dict[_Question, float]:
    """Give each question its p-value after Holm's correction.

    Only the tests that differ, and that could reach the limit, are corrected for. The others cost no power.
    """
    data_of = {question: _test_data(question.arm, pairs, is_bad) for question, pairs in questions.items()}
    tests = {}
    for data in dict.fromkeys(data_of.values()):
        tests[data] = worsening(flags for _, _, flags in data)
    able = {data: test.p for data, test in tests.items() if test.least_p <= _LIMIT}
    adjusted = dict(zip(able, holm(list(able.values())), strict=True))
    return {question: adjusted.get(data, tests[data].p) for question, data in data_of.items()}


def _test_data(arm: str, pairs: _Pairs, is_bad: Callable[[Outcome], bool]) -> _TestData:
    """Flag the bad trials. A scenario whose trials are all alike tells nothing, and is left out."""
    data = set()
    for scenario, pair in pairs.items():
        before = tuple(map(is_bad, pair.before))
        now = tuple(map(is_bad, pair.now))
        if len({*before, *now}) > 1:
            data.add((arm, scenario, (before, now)))
    return frozenset(data)


def _shares(pairs: _Pairs, outcome: Outcome) -> tuple[float, float]:
    """Add up each scenario's share of trials with this outcome, in the baseline and in this run."""
    before = sum(pair.before.count(outcome) / len(pair.before) for pair in pairs.values())
    now = sum(pair.now.count(outcome) / len(pair.now) for pair in pairs.values())
    return before, now


def _got_worse(pairs: _Pairs) -> bool:
    passed_before, passed_now = _shares(pairs, "pass")
    failed_before, failed_now = _shares(pairs, "fail")
    return passed_before - passed_now > _ROUNDING or failed_now - failed_before > _ROUNDING


def _verdict(question: _Question, pairs: _Pairs, p_failing: float, p_not_passing: float) -> Cell:
    if p_failing <= _LIMIT:
        return Cell("regression", "fail")
    if p_not_passing <= _LIMIT:
        return _FEWER_SCORED
    if question.scenario and _began_to_fail(pairs):
        return _TOO_FEW
    return Cell("worse, but could be noise" if _got_worse(pairs) else "no worse")


def _began_to_fail(pairs: _Pairs) -> bool:
    """Return whether one scenario fell steeply, or fails for the first time in too few trials to show a regression."""
    before, now = _shares(pairs, "fail")
    if now - before > _STEEP + _ROUNDING:
        return True
    return before == 0 and now > 0 and not _could_show(pairs)


def _could_show(pairs: _Pairs) -> bool:
    """Return whether the test would find a regression if every trial of this run had failed."""
    collapse = []
    for pair in pairs.values():
        failed_before = [outcome == "fail" for outcome in pair.before]
        collapse.append((failed_before, [True] * len(pair.now)))
    return worsening(collapse).p <= _LIMIT


def _decision(results: Results, comparison: _Comparison, verdicts: Mapping[_Question, Cell]) -> tuple[Outcome, str]:
    """Return the gate's outcome and its reason."""
    regressed = [question for question, verdict in verdicts.items() if verdict.outcome == "fail"]
    if regressed:
        reason = "worse than the baseline, beyond noise"
        where = _scenarios_of(regressed)
        return "fail", f"{reason}, in {where}" if where else reason
    if any(score.outcome == "error" and score.counts for score in results.each_score()):
        return "error", "some trials ended in an error, so a regression could be hidden"
    if gap := comparison.gap():
        return "unscorable", gap
    if _FEWER_SCORED in verdicts.values():
        return "unscorable", "fewer trials could be scored than in the baseline"

    too_few = "in too few trials to tell from noise (raise --repeats in both)"
    fallen = _scenarios_of(question for question, verdict in verdicts.items() if verdict == _TOO_FEW)
    if fallen:
        return "unscorable", f"{fallen} passed before and failed now, {too_few}"
    questions = comparison.questions
    over_all_scenarios = [pairs for question, pairs in questions.items() if not question.scenario]
    if any(map(_got_worse, questions.values())) and not any(map(_could_show, over_all_scenarios)):
        return "unscorable", f"worse than the baseline, {too_few}"
    return "pass", "no regression beyond noise against the baseline"


def _scenarios_of(questions: Iterable[_Question]) -> str:
    return some(question.scenario for question in questions if question.scenario)


def _table(
    results: Results,
    questions: Mapping[_Question, _Pairs],
    verdicts: Mapping[_Question, Cell],
    p_failing: Mapping[_Question, float],
) -> tuple[list[str], list[list[Cell | str]]]:
    """Return the columns and rows: each check over all scenarios, and then the single scenarios that got worse."""
    has_arms = len(results.arms) > 2

    def order(question: _Question) -> tuple[bool, float, bool]:
        return bool(question.scenario), p_failing[question], question.check != _ALL_CHECKS

    rows: list[list[Cell | str]] = []
    for question in sorted(questions, key=order):
        pairs = questions[question]
        scope: Cell | str = "all scenarios"
        if question.scenario:
            got_worse = question.check == _ALL_CHECKS and _got_worse(pairs)
            if not (verdicts[question].outcome or got_worse):
                continue
            scope = Cell(question.scenario, place=_example(results, question))
        names = [question.check, question.arm] if has_arms else [question.check]
        before = _passed(pair.before for pair in pairs.values())
        now = _passed(pair.now for pair in pairs.values())
        rows.append([*names, scope, before, now, _p_in_words(p_failing[question]), verdicts[question]])
    columns = ["check", "arm"] if has_arms else ["check"]
    return [*columns, "scenario", "passed before", "passed now", "p", "verdict"], rows


def _p_in_words(p: float) -> str:
    if round(p, 3) == 1:
        return ""
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def _passed(by_scenario: Iterable[Sequence[Outcome]]) -> str:
    outcomes = list(chain.from_iterable(by_scenario))
    return f"{outcomes.count('pass'):,} of {len(outcomes):,}"


def _example(results: Results, question: _Question) -> Place | None:
    """Return the first turn that did not pass in the question's scenario, for a link."""
    for trial in results.trials:
        if trial.scenario == question.scenario and trial.arm == question.arm:
            for score in trial.scores:
                if score.counts and score.outcome != "pass":
                    return Place.of(score)
    return None


def _notes(results: Results, baseline: Results, comparison: _Comparison) -> list[str]:
    notes = [
        f"The baseline is the run of {baseline.manifest.started:%Y-%m-%d %H:%M} UTC. An unchanged agent fails this "
        f"gate at most {FALSE_ALARMS:.0%} of the time. No regression found does not mean the same: a small drop takes "
        "many trials to show."
    ]
    compared = {question.scenario for question in comparison.questions}
    not_compared = [scenario.id for scenario in results.scenarios if scenario.id not in compared]
    if not_compared:
        notes.append(f"Not compared, being new, changed or unscored in the baseline: {some(not_compared)}.")
    if comparison.missing:
        notes.append(f"Only in the baseline: {some(comparison.missing)}. Play them, or record a new baseline.")
    return notes
