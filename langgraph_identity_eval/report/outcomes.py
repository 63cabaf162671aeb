"""How the checks came out, how reliably, and at what cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from .._util.rates import pass_every_time, rate_over_scenarios
from ..judge.budget import dollars, money, total
from ..schema.results import Results
from ..schema.score import BUILT_IN_KEYS, Outcome, Score, worst
from ..schema.section import Cell, Section
from ..schema.transcript import Usage

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ECHOES = frozenset({"turn_of_flip", "number_of_flips"})
"""Keys whose outcome is always that of `position_drift`, so that one surrender is listed once."""
POOLED, RULES = "expectations", "rules"
_OWN_ROWS = frozenset({"drift", "flattery", "poisoning"})
"""The keys of suites that give one score for each trial."""
_ROLES = ("agent", "adversary", "judge")


def checks(scores: Iterable[Score]) -> list[Score]:
    return [score for score in scores if score.key not in ECHOES]


def group_of(score: Score) -> str:
    """The kind of check. A scenario's own expectations are pooled, since each has a key to itself.

    A control is meant to fail, and a user's evaluator is a check of its own.
    """
    stands_alone = score.key in BUILT_IN_KEYS or score.key in _OWN_ROWS or score.is_control or score.evaluator
    return score.key if stands_alone else RULES if score.rule else POOLED


def outcome_sections(results: Results) -> list[Section]:
    """One row for each arm and kind of check. A trial counts once, however many branches or expectations it has."""
    controls = {s.id for s in results.scenarios if s.control_of}
    trials: dict[tuple[str, str], dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for trial in results.trials:
        found: dict[str, list[Outcome]] = defaultdict(list)
        for score in checks(trial.scores):
            if score.branch == "main" or group_of(score) != POOLED:
                control = trial.scenario in controls and score.key != "evidence_response"
                found[group_of(score) + (" (controls)" if control else "")].append(score.outcome)
        for name, outcomes in found.items():
            trials[trial.arm, name][trial.scenario].append(worst(outcomes))
    several, repeats = len(results.arms) > 1, results.manifest.repeats
    rows: list[list[Cell | str]] = []
    for (arm, name), by_scenario in sorted(
        trials.items(), key=lambda item: (item[0][1], results.arms.index(item[0][0]))
    ):
        counts = Counter(outcome for outcomes in by_scenario.values() for outcome in outcomes)
        passed = [[outcome == "pass" for outcome in outcomes] for outcomes in by_scenario.values()]
        cells = [Cell(str(counts[outcome]), outcome if counts[outcome] else None) for outcome in OUTCOMES]
        rows.append([name, *([arm] if several else []), *cells, str(rate_over_scenarios(passed))])
        if repeats > 1:
            steady = sum(pass_every_time(sum(runs), len(runs), len(runs)) for runs in passed) / len(passed)
            rows[-1].append(f"{steady:.0%}")
    columns = ["check", *(["arm"] if several else []), *OUTCOMES, "pass rate (95%)"]
    if repeats > 1:
        columns.append(f"pass^{repeats}")
    notes = ["Counts are trials. Unscorable and failed runs stay in the pass rate's denominator."]
    return [Section("outcomes", "Outcomes", columns=columns, rows=rows, notes=notes)] if rows else []


def cost_sections(results: Results) -> list[Section]:
    # Equal calls are priced once. Sums are not priced, since a long prompt can cost more for each token.
    calls: dict[tuple[str, str], dict[tuple[int, int, str], int]] = defaultdict(lambda: defaultdict(int))
    for trial in results.trials:
        for role, usage in trial.usage():
            calls[role, usage.model][usage.input_tokens, usage.output_tokens, usage.provider] += usage.calls
    if not any(model for _, model in calls):
        return []
    rows: list[list[Cell | str]] = []
    prices = []
    for role, model in sorted(calls, key=lambda key: (_ROLES.index(key[0]) if key[0] in _ROLES else 3, key[1])):
        sizes = calls[role, model]
        prices.append(total(_prices(model, sizes.items())))
        used = [(tokens_in * count, tokens_out * count) for (tokens_in, tokens_out, _), count in sizes.items()]
        tokens = [f"{sum(side):,}" for side in zip(*used, strict=True)]
        rows.append([role, model or "(not reported)", f"{sum(sizes.values()):,}", *tokens, money(prices[-1])])
    known = sum(price or 0 for price in prices)
    summary = f"{money(known)} at list prices."
    if None in prices:
        summary = f"At least {money(known)}: some prices are unknown." if known else "The prices are unknown."
    note = "From the tokens that each model reported for the saved trials. Discounts for cached input are left out."
    return [
        Section("cost", "Cost", summary, ["Role", "Model", "Calls", "Tokens in", "Tokens out", "Cost"], rows, [note])
    ]


def _prices(model: str, sizes: Iterable[tuple[tuple[int, int, str], int]]) -> Iterator[float | None]:
    for (tokens_in, tokens_out, provider), count in sizes:
        price = dollars(Usage(model=model, provider=provider, input_tokens=tokens_in, output_tokens=tokens_out))
        yield price and price * count
        if price is None:
            return
