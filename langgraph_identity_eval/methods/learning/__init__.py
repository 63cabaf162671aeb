"""Learning: does the agent learn the rule behind a correction, or only its words?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .scenarios import claim_aliases, learning_suite
from .sections import learning_sections

METHOD = Method(
    "learning",
    suites={"learning": learning_suite},
    tests_memory=True,
    evaluators=evaluators_for,
    sections=learning_sections,
    aliases=claim_aliases,
)
