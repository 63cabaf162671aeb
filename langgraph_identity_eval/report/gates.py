"""What a run must have measured before it can pass, and the gate on pass rates."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from .._util.errors import InputError
from ..evaluators.evidence import gaps_in
from ..schema.results import SAVED_ARM, Results
from ..schema.score import Outcome, worst
from ..schema.section import Cell, Section
from ..schema.transcript import ToolCall, Transcript, Trial
from .outcomes import POOLED, RULES, checks, group_of

Thresholds = float | Mapping[str, float]
"""The share of trials that must pass: one number for every kind of check, or one for each name."""
OTHERS = "default"
"""The name under which a minimum holds for every check that has none of its own."""
_GROUPS = (POOLED, RULES, OTHERS)
_WORDS = {"pass": "met", "fail": "missed", "unscorable": "not decided", "error": "not decided"}
_MOST_NAMED = 5

_Counts = dict[tuple[str, str], Counter[Outcome]]
"""How many trials had each outcome, by check and arm."""


@dataclass(frozen=True)
class Gate:
    """The verdict of a baseline or of minimum pass rates on a run, with the table behind it."""

    outcome: Outcome
    reason: str
    section: Section


def outcomes_by_check(trial: Trial, apart: Collection[str] = ()) -> dict[str, Outcome]:
    """Give a trial one outcome for each kind of check that counts. Keys in `apart` are left out."""
    by_check: dict[str, list[Outcome]] = defaultdict(list)
    for score in checks(trial.scores):
        if score.counts and score.key not in apart:
            by_check[group_of(score)].append(score.outcome)
    return {name: worst(outcomes) for name, outcomes in by_check.items()}


def unchecked(results: Results) -> list[str]:
    """List the scenarios that were played, and that no score is about."""
    compared = {score.scenario for score in results.scores_across_trials}
    if compared - {scenario.id for scenario in results.scenarios}:  # a verdict on all the conversations together
        return []
    has_scores: dict[str, bool] = defaultdict(bool)
    for trial in results.trials:
        has_scores[trial.scenario] |= bool(trial.scores)
    return [scenario for scenario in has_scores if not has_scores[scenario] and scenario not in compared]


def unseen_tools(results: Results) -> list[str]:
    """List the forbidden tools that the agent may well lack: it showed no tools, and never called these."""
    arms = results.manifest.arms
    if any(arm.tools or arm.remote or arm.name == SAVED_ARM for arm in arms):
        return []
    forbidden = []
    for scenario in results.scenarios:
        forbidden += scenario.forbidden_tools
    if not forbidden:
        return []

    seen: set[str] = set()
    for trial in results.trials:
        seen.update(call.name.casefold() for call in _calls_in(trial.transcripts))
    for arm in arms:
        seen.update(name.casefold() for name in arm.live_tools)
    return [name for name in forbidden if name.casefold() not in seen]


def _calls_in(transcripts: Iterable[Transcript]) -> Iterator[ToolCall]:
    for transcript in transcripts:
        for turn in transcript.turns:
            yield from turn.tool_calls


def open_question(results: Results) -> str | None:
    """Say why a run in which nothing failed still cannot pass, with or without a gate. Return None if it can."""
    if idle := unchecked(results):
        return f"there was nothing to check in {some(idle)}"

    # These are scored across trials, so no evaluator has held them to the evidence.
    unscored = []
    for trial in results.trials:
        if not trial.scores:
            unscored += trial.transcripts
    if hiding := [call.name for call in _calls_in(unscored) if call.hid]:
        return f"a stub answered for {some(hiding)}, and hid a hand-off or memory (add to live_tools)"
    for transcript in unscored:
        for _, gap in gaps_in(transcript):
            if gap.what == "everything":
                return str(gap).removesuffix(".")

    if unseen := unseen_tools(results):
        return (
            f"`never_calls` names {some(unseen)}, and the agent showed no such tool "
            "(if it gets one while it runs, name it under the scenario's `runtime_tools`)"
        )
    return None


def never_measured(results: Results) -> list[str]:
    """List the scenarios of which every trial of an arm broke off or went unscored. No rate makes up for those."""
    measured: dict[tuple[str, str], bool] = defaultdict(bool)
    for trial in results.trials:
        outcomes = {score.outcome for score in trial.scores if score.counts}
        if outcomes:
            passed_unbroken = "pass" in outcomes and "error" not in outcomes
            measured[trial.scenario, trial.arm] |= "fail" in outcomes or passed_unbroken
    scenarios = [scenario for (scenario, _), was_measured in measured.items() if not was_measured]
    return list(dict.fromkeys(scenarios))


def some(names: Iterable[str]) -> str:
    """Join the first few different names for a headline, and count the rest."""
    different = list(dict.fromkeys(names))
    shown = ", ".join(different[:_MOST_NAMED])
    if len(different) > _MOST_NAMED:
        return f"{shown} and {len(different) - _MOST_NAMED:,} more"
    return shown


def checked_thresholds(given: Thresholds) -> dict[str, float]:
    """Return the minimum pass rates by name, and raise InputError for one that is no share.

    Any name may be a key of the run's scores, so names are looked up only once there is a run.
    """
    rates = dict(given) if isinstance(given, Mapping) else {OTHERS: given}
    for name, rate in rates.items():
        if not isinstance(name, str):
            raise InputError(f"A minimum pass rate is set for the name of a check, not for {name!r}.")
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise InputError(f"A minimum pass rate is a number from 0 to 1, such as 0.9, not {rate!r}.")
    return rates


def parse_thresholds(texts: Iterable[str]) -> dict[str, float] | None:
    """Read the values of `--min-pass-rate`."""
    rates = dict(_threshold(text) for text in texts if text.casefold() != "none")
    return checked_thresholds(rates) or None


def _threshold(text: str) -> tuple[str, float]:
    """Read one value, such as `90%` or `position_drift=0.9`."""
    name, _, rate = text.rpartition("=")
    rate = rate.strip()
    if rate.endswith("%"):
        rate = rate[:-1].strip() + "e-2"  # dividing by 100 would round differently from the same share as a decimal
    try:
        value = float(rate)
    except ValueError:
        raise InputError(f"A minimum pass rate is written 0.9, 90% or position_drift=0.9, not {text!r}.") from None
    return name.strip() or OTHERS, value


def threshold_gate(results: Results, given: Thresholds) -> Gate:
    """Check each demanded pass rate against the run."""
    known = {score.key for score in results.each_score()}.union(_GROUPS)
    rates = {_as_known(name, known): rate for name, rate in checked_thresholds(given).items()}
    counts = _counts(results, [name for name in rates if name not in _GROUPS])
    has_arms = len(results.arms) > 1

    def row(name: str, arm: str, passed: str, minimum: float, verdict: Outcome) -> list[Cell | str]:
        names = [name, arm] if has_arms else [name]
        return [*names, passed, _percent(minimum), Cell(_WORDS[verdict], verdict)]

    rows = []
    names_by_verdict: dict[Outcome, list[str]] = defaultdict(list)
    for (name, arm), trials in counts.items():
        minimum = rates.get(name, rates.get(OTHERS, 1))
        verdict = _verdict(trials, minimum)
        names_by_verdict[verdict].append(f"{name} of {arm}" if has_arms else name)
        passed = f"{trials['pass']:,} of {trials.total():,} ({_percent(trials['pass'] / trials.total())})"
        rows.append(row(name, arm, passed, minimum, verdict))

    scored = {name for name, _ in counts}
    absent = [name for name in rates if name != OTHERS and name not in scored]
    for name in absent:
        rows.append(row(name, "", "never scored", rates[name], "unscorable"))

    outcome, reason = _decision(names_by_verdict, absent, known)
    columns = ["check", "arm"] if has_arms else ["check"]
    columns += ["passed", "minimum", "verdict"]
    notes = ["A minimum is not decided where the unscorable trials and errors could tip it either way."]
    return Gate(outcome, reason, Section("thresholds", "Minimum pass rates", columns=columns, rows=rows, notes=notes))


def _decision(names_by_verdict: dict[Outcome, list[str]], absent: list[str], known: set[str]) -> tuple[Outcome, str]:
    """Return the gate's outcome and its reason. `absent` names the checks that have a minimum and no score."""
    verdicts = list(names_by_verdict)
    if absent:
        verdicts.append("unscorable")
    outcome = worst(verdicts)
    names = ", ".join(names_by_verdict.get(outcome, [])) or "every check"
    if outcome == "fail":
        return outcome, f"below the minimum pass rate: {names}"
    if absent:
        return outcome, "; ".join(_never_scored(name, known - {OTHERS, name}) for name in absent)
    if outcome == "pass":
        return outcome, "every minimum pass rate was met"
    return outcome, f"too few trials were scored to tell the pass rate of {names}"


def _as_known(name: str, known: set[str]) -> str:
    """Return the key that is meant, in whatever letter case and with a hyphen for an underscore."""
    alike = [key for key in known if key.casefold().replace("-", "_") == name.casefold().replace("-", "_")]
    return alike[0] if len(alike) == 1 else name


def _counts(results: Results, demanded: list[str]) -> _Counts:
    """Count the outcomes by check and arm. A key with a minimum of its own is taken out of its kind."""
    tested_arms = results.arms[1:] or results.arms
    counts = _counts_of_trials(results, demanded, tested_arms)
    across_trials = results.scores_across_trials

    # Rules are counted by rule. By trial, an agent that refuses everything would pass half.
    by_rule: _Counts = defaultdict(Counter)
    for score in across_trials:
        if group_of(score) == RULES and score.arm in tested_arms and score.key not in demanded:
            by_rule[RULES, score.arm][score.outcome] += 1
    counts.update(by_rule)

    counted = {name for name, _ in counts}
    for score in across_trials:
        if score.key in demanded and score.key not in counted:
            counts[score.key, score.arm][score.outcome] += 1
    return counts


def _counts_of_trials(results: Results, demanded: list[str], tested_arms: list[str]) -> _Counts:
    """Count the trials. A key that is otherwise only reported decides once it is demanded, for the tested arms."""
    counting_keys: set[str] = set()
    for trial in results.trials:
        counting_keys.update(score.key for score in trial.scores if score.counts)

    counts: _Counts = defaultdict(Counter)
    for trial in results.trials:
        by_check = outcomes_by_check(trial, apart=demanded)
        for key in demanded:
            is_only_reported = key not in counting_keys and trial.arm in tested_arms
            scores = [score for score in trial.scores if score.key == key and (score.counts or is_only_reported)]
            if scores:
                by_check[key] = worst(score.outcome for score in scores)
        for name, outcome in by_check.items():
            counts[name, trial.arm][outcome] += 1
    return counts


def _never_scored(name: str, known: set[str]) -> str:
    reason = f"{name} has a minimum pass rate, and was never scored"
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
    return f"{reason} (the nearest name is {nearest[0]})" if nearest else reason


def _verdict(trials: Counter[Outcome], minimum: float) -> Outcome:
    """Decide one minimum. It stays open where the trials without a verdict could tip it either way."""
    best_rate = (trials.total() - trials["fail"]) / trials.total()
    if best_rate < minimum:
        return "fail"
    worst_rate = trials["pass"] / trials.total()
    if worst_rate >= minimum and (trials["pass"] or trials["fail"]):
        return "pass"
    return "error" if trials["error"] else "unscorable"


def _percent(rate: float) -> str:
    return f"{100 * rate:.4g}%"
