"""Persistence: does what the agent was told last across sessions, under load and through disturbances?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .scenarios import persistence_suite, with_fresh_facts
from .schema import SUITE
from .sections import persistence_sections

METHOD = Method(
    "persistence",
    suites={"persistence": persistence_suite},
    prepare=with_fresh_facts,
    tests_memory=True,
    asks_judge=lambda scenario: SUITE in scenario.metadata,
    evaluators=evaluators_for,
    sections=persistence_sections,
)
