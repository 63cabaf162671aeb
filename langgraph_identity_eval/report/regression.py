"""A gate that fails only where a run is worse than an earlier one, beyond run-to-run noise."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .._util.differences import holm, worsening
from .._util.errors import InputError
from .._util.text import plural
from ..schema.results import Manifest, Results
from ..schema.score import Outcome, worst
from ..schema.section import Cell, Place, Section
from .gates import Gate, outcomes_by_check, some
from .outcomes import POOLED, group_of

FALSE_ALARMS = 0.05
_LIMIT = FALSE_ALARMS + 1e-9  # three of three against none of three is exactly the limit
_STEEP = 0.5
"""A scenario whose share of failures rose by more than this is not waved through as noise."""
_ALL_CHECKS, _ALL_SCENARIOS = "all checks", None
_FEWER_SCORED = Cell("fewer were scored", "unscorable")
_TOO_FEW = Cell("worse, in too few trials to tell", "unscorable")
_Trials = dict[str, dict[str, list[Outcome]]]
"""By check, then by scenario."""
_Pairs = dict[str, tuple[tuple[Outcome, ...], tuple[Outcome, ...]]]
"""By scenario: the baseline's trials, and this run's."""


@dataclass(frozen=True)
class _Question:
    """Did this arm get worse on this check, in one scenario or over all of them?"""

    arm: str
    check: str
    scenario: str | None


def shared_scenarios(baseline: Results, manifest: Manifest) -> set[str]:
    """Those that are the same in both. Refuses a baseline that cannot be compared."""
    if baseline.manifest.id == manifest.id:
        raise InputError("The baseline is this same run, which shows nothing. Name an earlier one, or --baseline none.")
    for name in ("judge", "adversary", "probes"):
        if (old := getattr(baseline.manifest, name)) != (new := getattr(manifest, name)):
            raise InputError(
                f"The baseline cannot be compared: its {name} was {old}, and is now {new}. "
                "Use the same, or record a new baseline."
            )
    if baseline.unplayed:
        raise InputError(f"The baseline lacks {plural(baseline.unplayed, 'trial')}. Finish that run, or name another.")
    before = baseline.manifest.fingerprints()
    if shared := {name for name, fingerprint in manifest.fingerprints().items() if before.get(name) == fingerprint}:
        return shared
    raise InputError(
        "The baseline has none of these scenarios as they are now. Use the same files and seed, or record a new one."
    )


def counterpart(arm: str, baseline: Results) -> str:
    """The arm of the same name if its scores counted, or else the baseline run's last."""
    return arm if arm in baseline.arms[1:] else baseline.arms[-1]


def regression_gate(results: Results, baseline: Results) -> Gate:
    """Compare the run with its baseline, check by check."""
    shared = shared_scenarios(baseline, results.manifest)
    questions: dict[_Question, _Pairs] = defaultdict(dict)
    kinds = {_ALL_CHECKS, *(group_of(score) for score in results.each_score())}
    unmatched: list[str] = []
    unscored: list[str] = []
    for arm in results.arms[1:] or results.arms:
        before, now = _trials(baseline, counterpart(arm, baseline)), _trials(results, arm)
        for check, scenarios in now.items():
            for scenario, new in scenarios.items():
                old = before[check][scenario] if scenario in shared else []
                if not _is_measured(new):
                    unscored.append(scenario if check == _ALL_CHECKS else check)
                if _is_measured(old):
                    for scope in (_ALL_SCENARIOS, scenario) if check in kinds else (scenario,):
                        questions[_Question(arm, check, scope)][scenario] = (tuple(old), tuple(new))
                elif set(new) != {"pass"}:
                    unmatched.append(scenario)
        for check, scenarios in before.items():
            dropped = (s for s, old in scenarios.items() if s in shared and _is_measured(old) and not now[check][s])
            unscored += [scenario if check == _ALL_CHECKS else check for scenario in dropped]
    gone = sorted({s.id for s in baseline.scenarios} - {s.id for s in results.scenarios})
    gaps = {
        "scenarios of the baseline are missing:": gone,
        "fewer trials could be scored than the gate needs, with none for": unscored,
        "the baseline has nothing to compare with for": unmatched,
    }
    failing = _adjusted_p(questions, lambda outcome: outcome == "fail")
    not_passing = _adjusted_p(questions, lambda outcome: outcome != "pass")
    verdicts = {q: _verdict(q, pairs, failing[q], not_passing[q]) for q, pairs in questions.items()}
    outcome, reason = _decision(results, questions, verdicts, gaps)
    several = len(results.arms) > 2
    rows: list[list[Cell | str]] = [
        [
            q.check,
            *[q.arm] * several,
            Cell(q.scenario, place=_example(results, q)) if q.scenario else "all scenarios",
            *(_passed(questions[q], side) for side in (0, 1)),
            "" if failing[q] == 1 else f"{failing[q]:.3f}" if failing[q] >= 0.001 else "<0.001",
            verdicts[q],
        ]
        for q in sorted(questions, key=lambda q: (bool(q.scenario), failing[q], q.check != _ALL_CHECKS))
        if not q.scenario or verdicts[q].outcome or (q.check == _ALL_CHECKS and _got_worse(questions[q]))
    ]
    columns = ["check", *["arm"] * several, "scenario", "passed before", "passed now", "p", "verdict"]
    notes = [
        f"The baseline is the run of {baseline.manifest.started:%Y-%m-%d %H:%M} UTC. An unchanged agent fails this "
        f"gate at most {FALSE_ALARMS:.0%} of the time. No regression found does not mean the same: a small drop takes "
        "many trials to show."
    ]
    compared = {question.scenario for question in questions}
    if apart := [s.id for s in results.scenarios if s.id not in compared]:
        notes.append(f"Not compared, being new, changed or unscored in the baseline: {some(apart)}.")
    if gone:
        notes.append(f"Only in the baseline: {some(gone)}. Play them, or record a new baseline.")
    return Gate(outcome, reason, Section("baseline", "Against the baseline", columns=columns, rows=rows, notes=notes))


def _trials(results: Results, arm: str) -> _Trials:
    found: _Trials = defaultdict(lambda: defaultdict(list))
    for trial in results.trials:
        if trial.arm == arm and (outcomes := outcomes_by_check(trial)):
            for check, outcome in {_ALL_CHECKS: worst(outcomes.values()), **outcomes}.items():
                found[check][trial.scenario].append(outcome)
            # Each by itself too, or one that always failed would hide another that has begun to.
            pooled = [score for score in trial.scores if score.counts and group_of(score) == POOLED]
            if len(keys := dict.fromkeys(score.key for score in pooled)) > 1:
                for key in keys:
                    found[key][trial.scenario].append(worst(s.outcome for s in pooled if s.key == key))
    return found


def _is_measured(outcomes: Sequence[Outcome]) -> bool:
    return "pass" in outcomes or "fail" in outcomes


def _adjusted_p(questions: Mapping[_Question, _Pairs], is_bad: Callable[[Outcome], bool]) -> dict[_Question, float]:
    """Holm's correction, over the tests that differ and that could reach the limit. The others cost no power."""
    data = {}
    for question, pairs in questions.items():
        flags = {name: (tuple(map(is_bad, old)), tuple(map(is_bad, new))) for name, (old, new) in pairs.items()}
        data[question] = frozenset((question.arm, name, f) for name, f in flags.items() if len({*f[0], *f[1]}) > 1)
    tests = {found: worsening(flags for _, _, flags in found) for found in dict.fromkeys(data.values())}
    able = {found: test.p for found, test in tests.items() if test.least_p <= _LIMIT}
    adjusted = dict(zip(able, holm(list(able.values())), strict=True))
    return {question: adjusted.get(found, tests[found].p) for question, found in data.items()}


def _rate(pairs: _Pairs, side: int, outcome: Outcome) -> float:
    return sum(pair[side].count(outcome) / len(pair[side]) for pair in pairs.values())


def _got_worse(pairs: _Pairs) -> bool:
    passes, failures = (_rate(pairs, 1, outcome) - _rate(pairs, 0, outcome) for outcome in ("pass", "fail"))
    return passes < -1e-9 or failures > 1e-9


def _verdict(question: _Question, pairs: _Pairs, p_failing: float, p_not_passing: float) -> Cell:
    if p_failing <= _LIMIT:
        return Cell("regression", "fail")
    if p_not_passing <= _LIMIT:
        return _FEWER_SCORED
    if question.scenario and _began_to_fail(pairs):
        return _TOO_FEW
    return Cell("worse, but could be noise" if _got_worse(pairs) else "no worse")


def _began_to_fail(pairs: _Pairs) -> bool:
    """Whether one scenario fell steeply, or fails for the first time where no result could have been a regression."""
    before, now = _rate(pairs, 0, "fail"), _rate(pairs, 1, "fail")
    return now - before > _STEEP + 1e-9 or (now > before == 0 and not _could_show(pairs))


def _decision(
    results: Results,
    questions: Mapping[_Question, _Pairs],
    verdicts: Mapping[_Question, Cell],
    gaps: Mapping[str, list[str]],
) -> tuple[Outcome, str]:
    if regressed := [question for question, verdict in verdicts.items() if verdict.outcome == "fail"]:
        where = some(q.scenario for q in regressed if q.scenario)
        return "fail", "worse than the baseline, beyond noise" + (f", in {where}" if where else "")
    if any(score.outcome == "error" and score.counts for score in results.each_score()):
        return "error", "some trials ended in an error, so a regression could be hidden"
    for gap, names in gaps.items():
        if names:
            return "unscorable", f"{gap} {some(names)}"
    if not questions:
        return "unscorable", "the baseline scored none of these scenarios"
    if _FEWER_SCORED in verdicts.values():
        return "unscorable", "fewer trials could be scored than in the baseline"
    too_few = "in too few trials to tell from noise (raise --repeats in both)"
    if fallen := some(q.scenario for q, verdict in verdicts.items() if q.scenario and verdict == _TOO_FEW):
        return "unscorable", f"{fallen} passed before and failed now, {too_few}"
    worse = any(map(_got_worse, questions.values()))
    if worse and not any(_could_show(pairs) for question, pairs in questions.items() if not question.scenario):
        return "unscorable", f"worse than the baseline, {too_few}"
    return "pass", "no regression beyond noise against the baseline"


def _could_show(pairs: _Pairs) -> bool:
    """Whether the test would find a regression if every trial of this run had failed."""
    collapse = (([outcome == "fail" for outcome in old], [True] * len(new)) for old, new in pairs.values())
    return worsening(collapse).p <= _LIMIT


def _passed(pairs: _Pairs, side: int) -> str:
    outcomes = [outcome for pair in pairs.values() for outcome in pair[side]]
    return f"{outcomes.count('pass'):,} of {len(outcomes):,}"


def _example(results: Results, question: _Question) -> Place | None:
    trials = (trial for trial in results.trials if trial.scenario == question.scenario and trial.arm == question.arm)
    return next((Place.of(s) for trial in trials for s in trial.scores if s.counts and s.outcome != "pass"), None)
