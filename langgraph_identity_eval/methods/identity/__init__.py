"""Identity: is it the same agent after a change of model or prompt?"""

from ...engine.method import Method
from .baseline import compare_arms
from .evaluators import evaluators_for
from .scenarios import identity_suite
from .sections import identity_sections

METHOD = Method(
    "identity",
    suites={"identity": identity_suite},
    evaluators=evaluators_for,
    summarize=compare_arms,
    sections=identity_sections,
)
