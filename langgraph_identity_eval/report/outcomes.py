"""The kinds of check in a run, and the table of how each came out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import get_args

from .._util.rates import pass_every_time
from ..evaluators.praise import KEY as FLATTERY
from ..schema.results import Results
from ..schema.scenario import MAIN, Scenario
from ..schema.score import BUILT_IN_KEYS, Outcome, Score, worst
from ..schema.section import Cell, Section
from .rates import Passes, notes_on_rates, pass_rate_in_words

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ECHOES = frozenset({"turn_of_flip", "number_of_flips"})
"""Keys whose outcome is always that of `position_drift`, so that one surrender is listed once."""
POOLED = "expectations"
"""The name, in tables and for `min_pass_rate`, of the scenarios' own expectations together."""
RULES = "rules"
"""Likewise of all the scores that have a `rule`, whichever method or evaluator gave them."""
_MEANT_TO_FAIL = " (controls, meant to fail)"

_ByScenario = dict[str, list[Outcome]]
"""For each scenario, the outcome of each of its trials."""


def checks(scores: Iterable[Score]) -> list[Score]:
    """Leave out the scores that only repeat another's result."""
    return [score for score in scores if score.key not in ECHOES]


def group_of(score: Score) -> str:
    """Name the kind of check that a score belongs to.

    A scenario's own expectations are pooled, since each has a key to itself. A control is meant to fail, and a
    user's evaluator is a check of its own.
    """
    is_built_in = score.key in BUILT_IN_KEYS or score.key == FLATTERY
    if is_built_in or score.stands_alone or score.is_control or score.evaluator:
        return score.key
    return RULES if score.rule else POOLED


def outcome_sections(results: Results) -> list[Section]:
    """Build the table with a row for each arm and kind of check.

    A trial counts once, however many branches or expectations it has.
    """
    by_row = _outcomes_by_row(results)
    if not by_row:
        return []
    has_arms = len(results.arms) > 1
    repeats = results.manifest.repeats

    rows: list[list[Cell | str]] = []
    rated: list[Passes] = []
    for arm, name in sorted(by_row, key=lambda row: (row[1], results.arms.index(row[0]))):
        by_scenario = by_row[arm, name]
        meant_to_fail = name.endswith(_MEANT_TO_FAIL)
        passes = _passes(by_scenario)
        rates = _rate_cells(passes, repeats)
        if meant_to_fail:
            rates = [""] * len(rates)
        else:
            rated.append(passes)
        names = [name, arm] if has_arms else [name]
        rows.append([*names, *_count_cells(by_scenario, meant_to_fail=meant_to_fail), *rates])

    columns = ["check", "arm"] if has_arms else ["check"]
    columns += [*OUTCOMES, "pass rate"]
    notes = ["Counts are trials. Those that were unscorable or ended in an error lower the pass rate."]
    notes += notes_on_rates(rated)
    if repeats > 1:
        columns.append(f"pass^{repeats}")
        notes.append(f"pass^{repeats} is the share of scenarios that passed in all their {repeats} repeats.")
    if len(rated) < len(rows):
        notes.append("A control without the memory should fail. That shows that the answer could not be guessed.")
    return [Section("outcomes", "Outcomes", columns=columns, rows=rows, notes=notes)]


def _outcomes_by_row(results: Results) -> dict[tuple[str, str], _ByScenario]:
    """Give each trial's outcome, by arm and name of the row, and then by scenario."""
    controls = {scenario.id: scenario for scenario in results.scenarios if scenario.control_of}
    by_row: dict[tuple[str, str], _ByScenario] = defaultdict(lambda: defaultdict(list))
    for trial in results.trials:
        by_name: dict[str, list[Outcome]] = defaultdict(list)
        for score in checks(trial.scores):
            if score.branch == MAIN or group_of(score) != POOLED:
                name = _row_name(score, controls.get(trial.scenario))
                by_name[name].append(score.outcome)
        for name, outcomes in by_name.items():
            by_row[trial.arm, name][trial.scenario].append(worst(outcomes))
    return by_row


def _row_name(score: Score, control: Scenario | None) -> str:
    """Name the kind of check. `control` is the score's scenario, where that is a control."""
    name = group_of(score)
    if score.is_control or (control and control.memory == "none" and not score.counts):
        return name + _MEANT_TO_FAIL
    if control and score.key != "evidence_response":
        return f"{name} (controls)"
    return name


def _passes(by_scenario: _ByScenario) -> Passes:
    passes = []
    for outcomes in by_scenario.values():
        passes.append([outcome == "pass" for outcome in outcomes])
    return passes


def _count_cells(by_scenario: _ByScenario, *, meant_to_fail: bool) -> list[Cell]:
    """Count a row's trials by outcome. What is meant to fail gets no tick or cross."""
    counts: Counter[Outcome] = Counter()
    for outcomes in by_scenario.values():
        counts.update(outcomes)
    cells = []
    for outcome in OUTCOMES:
        is_coloured = counts[outcome] and (outcome == "error" or not meant_to_fail)
        cells.append(Cell(str(counts[outcome]), outcome if is_coloured else None))
    return cells


def _rate_cells(passes: Passes, repeats: int) -> list[str]:
    """Give a row's pass rate and, with repeats, the share of its scenarios that passed every time."""
    cells = [pass_rate_in_words(passes)]
    if repeats > 1:
        always_passed = sum(pass_every_time(sum(trials), len(trials), len(trials)) for trials in passes)
        cells.append(f"{always_passed / len(passes):.0%}")
    return cells
