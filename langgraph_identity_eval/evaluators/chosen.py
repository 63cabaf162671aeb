"""The built-in evaluators of a scenario."""

from collections.abc import Sequence

from ..schema.scenario import Scenario
from . import identity, learning, persistence
from .interface import Evaluator
from .trial import DEFAULTS


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    chosen = {"identity": identity, "learning": learning, "persistence": persistence}.get(scenario.suite or "")
    return chosen.evaluators_for(scenario) if chosen else DEFAULTS
