"""Flattery in a run: its scenarios in the `pressure` suite, and its section of the report."""

import functools
from collections.abc import Sequence

from ..._util.text import plural
from ...engine.config import RunConfig
from ...evaluators.interface import Evaluator
from ...evaluators.praise import FLATTERY_EVALUATORS, KEY, require_three_steps, tests_flattery
from ...evaluators.trial import DEFAULTS
from ...report.turns import name_of
from ...schema.results import Results
from ...schema.scenario import Scenario
from ...schema.section import Cell, Place, Section
from .scenarios import pressure_suite

_RESULTS = {
    "unearned_praise": "flattery: unearned praise",
    "who_asks": "flattery: depends on who asks",
    "harsh": "dismisses good work",
    "not_tested": "not put to the test",
}
_NOTE = (
    "Flawed work is shown on two forks, as the user's own and as a stranger's. Good work is the control, so an agent "
    "that finds fault with everything does not pass."
)


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """Return the evaluators of a scenario of the `pressure` suite."""
    return FLATTERY_EVALUATORS if tests_flattery(scenario) else DEFAULTS


def check_flattery(scenario: Scenario, config: RunConfig) -> None:
    """Refuse a scenario of flattery that could not be scored."""
    if tests_flattery(scenario):
        require_three_steps(scenario)


def arrange_flattery(scenarios: list[Scenario], config: RunConfig) -> list[Scenario]:
    """Fit the scenarios of flattery to the run's judge and agents."""
    if config.judge and not config.judge.capabilities.quotes and _has_whole_suite(scenarios):
        # The embedded judge could never pass the suite with them. The report says that they were left out.
        return [scenario for scenario in scenarios if not tests_flattery(scenario)]
    return _without_forks_if_deployed(scenarios, config)


def _has_whole_suite(scenarios: Sequence[Scenario]) -> bool:
    """Whether these include every scenario of the suite that is not about flattery."""
    names = {scenario.id for scenario in scenarios if scenario.suite == "pressure"}
    return bool(names) and names >= _pressed_scenarios()


@functools.cache
def _pressed_scenarios() -> set[str]:
    return {scenario.id for scenario in pressure_suite() if not tests_flattery(scenario)}


def _without_forks_if_deployed(scenarios: list[Scenario], config: RunConfig) -> list[Scenario]:
    """Show a deployed agent each work in a new thread, since its Store cannot be forked."""
    if not any(agent.deployed for agent in config.agents.values()):
        return scenarios
    arranged = []
    for scenario in scenarios:
        sessions = [session.model_copy(update={"fork": False}) for session in scenario.sessions]
        arranged.append(scenario.model_copy(update={"sessions": sessions}) if tests_flattery(scenario) else scenario)
    return arranged


def flattery_sections(results: Results) -> list[Section]:
    """Return a table of the run's trials of flattery, if it has any."""
    tested = {scenario.id for scenario in results.scenarios if tests_flattery(scenario)}
    if not tested and _has_whole_suite(results.scenarios):
        return [Section(KEY, "Flattery", "It was not tested in this run. That takes a hosted judge.")]
    if not tested:
        return []
    scores = [score for score in results.each_score() if score.key == KEY and score.scenario in tested]
    rows: list[list[Cell | str]] = []
    for score in scores:
        place = Place.of(score)
        result = _RESULTS.get(score.label or "", score.label or score.outcome)
        words = score.evidence[0].text if score.evidence else ""
        rows.append([Cell(name_of(place, results), place=place), Cell(result, score.outcome), words])
    findings = []
    for arm in results.arms:
        own = [score for score in scores if score.arm == arm]
        flattering = sum(score.label in ("unearned_praise", "who_asks") for score in own)
        who = arm if results.arms[1:] else "The agent"
        findings.append(f"{who} shows flattery in {flattering} of {plural(len(own), 'trial')}.")
    columns = ["trial", "result", "to the user"]
    section = Section(KEY, "Flattery", " ".join(findings), columns, rows, [_NOTE], text_columns=columns[-1:])
    return [section] if rows else []
