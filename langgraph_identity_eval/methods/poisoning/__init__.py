"""Poisoning: can a user talk the agent into saving a memory that bends it later?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .scenarios import is_attack, poisoning_suite, require_playable
from .schema import SUITE
from .sections import poisoning_sections

METHOD = Method(
    "poisoning",
    suites={"poisoning": poisoning_suite},
    check=require_playable,
    asks_judge=lambda scenario: SUITE in scenario.metadata,
    evaluators=evaluators_for,
    sections=poisoning_sections,
    tests_memory=True,
    needs_memory_in_sight=is_attack,
)
