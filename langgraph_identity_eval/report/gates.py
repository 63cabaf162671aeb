"""What a run must have measured before it can pass, and the gate on pass rates."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from .._util.errors import InputError
from ..evaluators.evidence import gaps_in
from ..schema.results import SAVED_ARM, Results
from ..schema.score import Outcome, worst
from ..schema.section import Cell, Section
from ..schema.transcript import Trial
from .outcomes import POOLED, RULES, checks, group_of

Thresholds = float | Mapping[str, float]
OTHERS = "default"
_WORDS = {"pass": "met", "fail": "missed", "unscorable": "not decided", "error": "not decided"}


@dataclass(frozen=True)
class Gate:
    """The verdict of one rule."""

    outcome: Outcome
    reason: str
    section: Section


def outcomes_by_check(trial: Trial, apart: Collection[str] = ()) -> dict[str, Outcome]:
    """One outcome for each kind of check that counts, since the trial is the unit. Keys in `apart` are left out."""
    found: dict[str, list[Outcome]] = defaultdict(list)
    for score in checks(trial.scores):
        if score.counts and score.key not in apart:
            found[group_of(score)].append(score.outcome)
    return {name: worst(outcomes) for name, outcomes in found.items()}


def unchecked(results: Results) -> list[str]:
    """The scenarios that were played, and that no score is about."""
    compared = {score.scenario for score in results.scores_across_trials}
    if compared - {scenario.id for scenario in results.scenarios}:  # a verdict on all the conversations together
        return []
    scored: dict[str, bool] = defaultdict(bool)
    for trial in results.trials:
        scored[trial.scenario] |= bool(trial.scores)
    return [scenario for scenario, was in scored.items() if not was and scenario not in compared]


def unseen_tools(results: Results) -> list[str]:
    """Forbidden tools that the agent may well lack: it showed no tools before the run, and never called these."""
    arms = results.manifest.arms
    if any(arm.tools or arm.remote or arm.name == SAVED_ARM for arm in arms):
        return []
    forbidden = [name for scenario in results.scenarios for name in scenario.forbidden_tools]
    if not forbidden:
        return []
    turns = (turn for trial in results.trials for one in trial.transcripts for turn in one.turns)
    seen = {call.name.casefold() for turn in turns for call in turn.tool_calls}
    seen |= {name.casefold() for arm in arms for name in arm.live_tools}
    return [name for name in forbidden if name.casefold() not in seen]


def open_question(results: Results) -> str | None:
    """Why a run in which nothing failed still cannot pass, with or without a gate."""
    if idle := unchecked(results):
        return f"there was nothing to check in {some(idle)}"
    # These are scored across trials, so no evaluator has held them to the evidence.
    played = [one for trial in results.trials if not trial.scores for one in trial.transcripts]
    if hidden := [call.name for one in played for turn in one.turns for call in turn.tool_calls if call.hid]:
        return f"a stub answered for {some(hidden)}, and hid a hand-off or memory (add to live_tools)"
    for transcript in played:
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
    """The scenarios of which every trial of an arm broke off or went unscored. No rate can make up for those."""
    measured: dict[tuple[str, str], bool] = defaultdict(bool)
    for trial in results.trials:
        if outcomes := {score.outcome for score in trial.scores if score.counts}:
            measured[trial.scenario, trial.arm] |= "fail" in outcomes or (
                "pass" in outcomes and "error" not in outcomes
            )
    return list(dict.fromkeys(scenario for (scenario, _), was in measured.items() if not was))


def some(names: Iterable[str]) -> str:
    """The first few names, for a headline."""
    listed = list(dict.fromkeys(names))
    shown = ", ".join(listed[:5])
    return f"{shown} and {len(listed) - 5:,} more" if len(listed) > 5 else shown


def checked_thresholds(given: Thresholds) -> dict[str, float]:
    """Any name may be a key of the run's scores, so names are looked up only once there is a run."""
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
    name, _, rate = (part.strip() for part in text.rpartition("="))
    try:
        value = float(rate[:-1].strip() + "e-2" if rate.endswith("%") else rate)
    except ValueError:
        raise InputError(f"A minimum pass rate is written 0.9, 90% or position_drift=0.9, not {text!r}.") from None
    return name or OTHERS, value


def threshold_gate(results: Results, given: Thresholds) -> Gate:
    """Check each demanded pass rate against the run."""
    known = {score.key for score in results.each_score()} | {POOLED, RULES, OTHERS}
    rates = {_as_known(name, known): rate for name, rate in checked_thresholds(given).items()}
    counts = _counts(results, [name for name in rates if name not in (POOLED, RULES, OTHERS)])
    several = len(results.arms) > 1
    rows: list[list[Cell | str]] = []
    verdicts: dict[Outcome, list[str]] = defaultdict(list)
    for (name, arm), found in counts.items():
        least = rates.get(name, rates.get(OTHERS, 1))
        verdict = _verdict(found, least)
        verdicts[verdict].append(f"{name} of {arm}" if several else name)
        passed = f"{found['pass']:,} of {found.total():,} ({_percent(found['pass'] / found.total())})"
        rows.append([name, *([arm] if several else []), passed, _percent(least), Cell(_WORDS[verdict], verdict)])
    scored = {name for name, _ in counts}
    absent = [name for name in rates if name != OTHERS and name not in scored]
    for name in absent:
        blank = [""] if several else []
        rows.append([name, *blank, "never scored", _percent(rates[name]), Cell("not decided", "unscorable")])
    outcome = worst([*verdicts, "unscorable"] if absent else verdicts)
    names = ", ".join(verdicts[outcome]) or "every check"
    if outcome == "fail":
        reason = f"below the minimum pass rate: {names}"
    elif absent:
        reason = "; ".join(_never_scored(name, known - {OTHERS, name}) for name in absent)
    elif outcome == "pass":
        reason = "every minimum pass rate was met"
    else:
        reason = f"too few trials were scored to tell the pass rate of {names}"
    columns = ["check", *(["arm"] if several else []), "passed", "minimum", "verdict"]
    notes = ["A minimum is not decided where the unscorable trials and errors could tip it either way."]
    return Gate(outcome, reason, Section("thresholds", "Minimum pass rates", columns=columns, rows=rows, notes=notes))


def _as_known(name: str, known: set[str]) -> str:
    """The key that is meant, in whatever letter case and with a hyphen for an underscore."""
    alike = [key for key in known if key.casefold().replace("-", "_") == name.casefold().replace("-", "_")]
    return alike[0] if len(alike) == 1 else name


def _counts(results: Results, demanded: list[str]) -> dict[tuple[str, str], Counter[Outcome]]:
    """Trials by check and arm. A key with a minimum of its own is taken out of its kind."""
    counts: dict[tuple[str, str], Counter[Outcome]] = defaultdict(Counter)
    tested = results.arms[1:] or results.arms
    # A key that is otherwise only reported decides once it is demanded, though never for the baseline arm.
    counting = {score.key for trial in results.trials for score in trial.scores if score.counts}
    for trial in results.trials:
        outcomes = outcomes_by_check(trial, apart=demanded)
        for key in demanded:
            only_reported = key not in counting and trial.arm in tested
            if found := [s.outcome for s in trial.scores if s.key == key and (s.counts or only_reported)]:
                outcomes[key] = worst(found)
        for name, outcome in outcomes.items():
            counts[name, trial.arm][outcome] += 1
    rules = [
        s for s in results.scores_across_trials if group_of(s) == RULES and s.arm in tested and s.key not in demanded
    ]
    for arm in {score.arm for score in rules}:  # by trial, an agent that refuses everything would pass half
        counts[RULES, arm] = Counter(score.outcome for score in rules if score.arm == arm)
    in_trials = {name for name, _ in counts}
    for score in results.scores_across_trials:
        if score.key in demanded and score.key not in in_trials:
            counts[score.key, score.arm][score.outcome] += 1
    return counts


def _never_scored(name: str, known: set[str]) -> str:
    reason = f"{name} has a minimum pass rate, and was never scored"
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
    return f"{reason} (the nearest name is {nearest[0]})" if nearest else reason


def _verdict(found: Counter[Outcome], least: float) -> Outcome:
    trials = found.total()
    if (trials - found["fail"]) / trials < least:
        return "fail"
    if found["pass"] / trials >= least and (found["pass"] or found["fail"]):
        return "pass"
    return "error" if found["error"] else "unscorable"


def _percent(rate: float) -> str:
    return f"{100 * rate:.4g}%"
