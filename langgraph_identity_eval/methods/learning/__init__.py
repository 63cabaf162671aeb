"""Learning: does the agent learn the rule behind a correction, or only its words?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .scenarios import claim_aliases, learning_suite
from .schema import CaseNote
from .sections import learning_sections

METHOD = Method(
    "learning",
    suites={"learning": learning_suite},
    tests_memory=True,
    asks_judge=lambda scenario: CaseNote.SUITE in scenario.metadata,
    evaluators=evaluators_for,
    sections=learning_sections,
    aliases=claim_aliases,
)
