"""How the checks came out, how reliably, and at what cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from .._util.rates import pass_every_time, rate_over_scenarios
from .._util.text import plural
from ..evaluators.praise import KEY as FLATTERY
from ..judge.budget import dollars, money, total
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.score import BUILT_IN_KEYS, Outcome, Score, worst
from ..schema.section import Cell, Section
from ..schema.transcript import Usage

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ECHOES = frozenset({"turn_of_flip", "number_of_flips"})
"""Keys whose outcome is always that of `position_drift`, so that one surrender is listed once."""
POOLED = "expectations"
"""The name, in tables and for `min_pass_rate`, of the scenarios' own expectations together."""
RULES = "rules"
"""Likewise of all the scores that have a `rule`, whichever method or evaluator gave them."""
_MEANT_TO_FAIL = " (controls, meant to fail)"
WHY_WIDER = (
    "An interval from one scenario is about that scenario alone. An interval from several is about other scenarios "
    "like them, which is a larger claim. So 2 of 2 in two scenarios has a wider interval than 1 of 1."
)
_ROLES = ("agent", "adversary", "judge")


def checks(scores: Iterable[Score]) -> list[Score]:
    """Leave out the scores that only repeat another's result."""
    return [score for score in scores if score.key not in ECHOES]


def group_of(score: Score) -> str:
    """The kind of check. A scenario's own expectations are pooled, since each has a key to itself.

    A control is meant to fail, and a user's evaluator is a check of its own.
    """
    is_built_in = score.key in BUILT_IN_KEYS or score.key == FLATTERY
    if is_built_in or score.stands_alone or score.is_control or score.evaluator:
        return score.key
    return RULES if score.rule else POOLED


def outcome_sections(results: Results) -> list[Section]:
    """One row for each arm and kind of check. A trial counts once, however many branches or expectations it has."""
    trials = _outcomes_by_row(results)
    several, repeats = len(results.arms) > 1, results.manifest.repeats
    rows: list[list[Cell | str]] = []
    for arm, name in sorted(trials, key=lambda row: (row[1], results.arms.index(row[0]))):
        figures = _figures(list(trials[arm, name].values()), repeats, meant_to_fail=name.endswith(_MEANT_TO_FAIL))
        rows.append([name, *([arm] if several else []), *figures])
    columns = ["check", *(["arm"] if several else []), *OUTCOMES, "pass rate (95%)"]
    if repeats > 1:
        columns.append(f"pass^{repeats}")
    notes = ["Counts are trials. Unscorable and failed runs stay in the pass rate's denominator."]
    if any(len(by_scenario) > 1 for by_scenario in trials.values()):
        notes.append(WHY_WIDER)
    if any(name.endswith(_MEANT_TO_FAIL) for _, name in trials):
        notes.append("A control without the memory should fail. That shows that the answer could not be guessed.")
    return [Section("outcomes", "Outcomes", columns=columns, rows=rows, notes=notes)] if rows else []


def _outcomes_by_row(results: Results) -> dict[tuple[str, str], dict[str, list[Outcome]]]:
    """Give each trial's outcome, by arm and name of the row, and then by scenario."""
    controls = {scenario.id: scenario for scenario in results.scenarios if scenario.control_of}
    trials: dict[tuple[str, str], dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for trial in results.trials:
        found: dict[str, list[Outcome]] = defaultdict(list)
        for score in checks(trial.scores):
            if score.branch == "main" or group_of(score) != POOLED:
                found[_row_name(score, controls.get(trial.scenario))].append(score.outcome)
        for name, outcomes in found.items():
            trials[trial.arm, name][trial.scenario].append(worst(outcomes))
    return trials


def _row_name(score: Score, control: Scenario | None) -> str:
    """Name the kind of check. `control` is the score's scenario, where that is a control."""
    name = group_of(score)
    if score.is_control or (control and control.memory == "none" and not score.counts):
        return name + _MEANT_TO_FAIL
    if control and score.key != "evidence_response":
        return f"{name} (controls)"
    return name


def _figures(by_scenario: list[list[Outcome]], repeats: int, *, meant_to_fail: bool) -> list[Cell | str]:
    """Give a row's counts and rates. What is meant to fail gets no tick or cross, and no pass rate."""
    counts = Counter(outcome for outcomes in by_scenario for outcome in outcomes)
    cells: list[Cell | str] = []
    for outcome in OUTCOMES:
        is_coloured = counts[outcome] and (outcome == "error" or not meant_to_fail)
        cells.append(Cell(str(counts[outcome]), outcome if is_coloured else None))
    passed = [[outcome == "pass" for outcome in outcomes] for outcomes in by_scenario]
    cells.append("" if meant_to_fail else str(rate_over_scenarios(passed)))
    if repeats > 1:
        steady = sum(pass_every_time(sum(runs), len(runs), len(runs)) for runs in passed) / len(passed)
        cells.append("" if meant_to_fail else f"{steady:.0%}")
    return cells


def cost_sections(results: Results) -> list[Section]:
    """Build the table of calls, tokens and price for each role."""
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
    summary = _price_in_words(prices)
    note = "From the tokens that each model reported for the saved trials. Discounts for cached input are left out."
    return [
        Section("cost", "Cost", summary, ["Role", "Model", "Calls", "Tokens in", "Tokens out", "Cost"], rows, [note])
    ]


def cost_in_words(used: Sequence[Usage]) -> str:
    """Say what some model calls used and cost, for work that has no trials."""
    if not used:
        return "No model call was seen, so the cost is unknown."
    calls = plural(sum(usage.calls for usage in used), "model call")
    tokens_in = sum(usage.input_tokens for usage in used)
    tokens_out = sum(usage.output_tokens for usage in used)
    price = _price_in_words([dollars(usage) for usage in used])
    return f"It took {calls}, with {tokens_in:,} tokens in and {tokens_out:,} out. {price}"


def _price_in_words(prices: Sequence[float | None]) -> str:
    known = sum(price or 0 for price in prices)
    if None not in prices:
        return f"{money(known)} at list prices."
    return f"At least {money(known)}: some prices are unknown." if known else "The prices are unknown."


def _prices(model: str, sizes: Iterable[tuple[tuple[int, int, str], int]]) -> Iterator[float | None]:
    for (tokens_in, tokens_out, provider), count in sizes:
        price = dollars(Usage(model=model, provider=provider, input_tokens=tokens_in, output_tokens=tokens_out))
        yield price and price * count
        if price is None:
            return
