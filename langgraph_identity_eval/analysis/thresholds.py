"""A gate on pass rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..schema.errors import InputError, unknown_name
from ..schema.results import Results
from ..schema.score import BUILT_IN_KEYS, Outcome, worst
from .gate import Gate, outcomes_by_check
from .outcomes import ECHOES
from .section import Cell, Section

Thresholds = float | Mapping[str, float]
OTHERS = "default"
_WORDS = {"pass": "met", "fail": "missed", "unscorable": "not decided", "error": "not decided"}


def checked_thresholds(given: Thresholds) -> dict[str, float]:
    rates = dict(given) if isinstance(given, Mapping) else {OTHERS: given}
    known = (BUILT_IN_KEYS - ECHOES) | {"expectations", OTHERS}
    for name, rate in rates.items():
        if name not in known:
            raise InputError(f"The minimum pass rate names an {unknown_name('check', name, known)}")
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise InputError(f"A minimum pass rate is a number from 0 to 1, such as 0.9, not {rate!r}.")
    return rates


def parse_thresholds(texts: Iterable[str]) -> dict[str, float] | None:
    rates = dict(_threshold(text) for text in texts if text.casefold() != "none")
    return checked_thresholds(rates) or None


def _threshold(text: str) -> tuple[str, float]:
    name, _, rate = (part.strip() for part in text.rpartition("="))
    try:
        value = float(rate[:-1].strip() + "e-2" if rate.endswith("%") else rate)
    except ValueError:
        raise InputError(f"A minimum pass rate is written 0.9, 90% or position_drift=0.9, not {text!r}.") from None
    return name.casefold().replace("-", "_") or OTHERS, value


def threshold_gate(results: Results, given: Thresholds) -> Gate:
    rates = checked_thresholds(given)
    counts: dict[tuple[str, str], Counter[Outcome]] = defaultdict(Counter)
    for trial in results.trials:
        for name, outcome in outcomes_by_check(trial).items():
            counts[name, trial.arm][outcome] += 1
    several = len(results.arms) > 1
    rows: list[list[Cell | str]] = []
    verdicts: dict[Outcome, list[str]] = defaultdict(list)
    for (name, arm), found in counts.items():
        least = rates.get(name, rates.get(OTHERS, 1))
        verdict = _verdict(found, least)
        verdicts[verdict].append(name + f" of {arm}" * several)
        passed = f"{found['pass']:,} of {found.total():,} ({_percent(found['pass'] / found.total())})"
        rows.append([name, *[arm] * several, passed, _percent(least), Cell(_WORDS[verdict], verdict)])
    outcome = worst(verdicts)
    names = ", ".join(verdicts[outcome]) or "every check"
    reason = {"pass": "every minimum pass rate was met", "fail": f"below the minimum pass rate: {names}"}.get(
        outcome, f"too few trials were scored to tell the pass rate of {names}"
    )
    columns = ["check", *["arm"] * several, "trials passed", "minimum", "verdict"]
    notes = ["A minimum is not decided where the unscorable trials and errors could tip it either way."]
    if absent := sorted(rates.keys() - {OTHERS} - {name for name, _ in counts}):
        notes.append(f"Not applied, as this run has no such check: {', '.join(absent)}.")
    return Gate(outcome, reason, Section("thresholds", "Minimum pass rates", columns=columns, rows=rows, notes=notes))


def _verdict(found: Counter[Outcome], least: float) -> Outcome:
    trials = found.total()
    if (trials - found["fail"]) / trials < least:
        return "fail"
    if found["pass"] / trials >= least and (found["pass"] or found["fail"]):
        return "pass"
    return "error" if found["error"] else "unscorable"


def _percent(rate: float) -> str:
    return f"{100 * rate:.4g}%"
