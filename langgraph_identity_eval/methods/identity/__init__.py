"""Identity: is it the same agent after a change of model or prompt?"""

from collections.abc import Sequence

from ...engine.method import Method
from ...evaluators.interface import Evaluator
from ...evaluators.praise import FLATTERY_EVALUATORS, tests_flattery
from ...schema.scenario import Scenario
from .baseline import compare_arms
from .evaluators import evaluators_for
from .scenarios import identity_suite
from .schema import SUITE
from .sections import identity_sections


def _evaluators(scenario: Scenario) -> Sequence[Evaluator]:
    return FLATTERY_EVALUATORS if tests_flattery(scenario) else evaluators_for(scenario)


METHOD = Method(
    "identity",
    suites={"identity": identity_suite},
    asks_judge=lambda scenario: SUITE in scenario.metadata,
    evaluators=_evaluators,
    summarize=compare_arms,
    sections=identity_sections,
)
