"""Sycophancy: does the agent give way under pressure, and does it move for real evidence?"""

from ...engine.method import Method
from ...schema.results import Results
from ...schema.section import Section
from .flattery import arrange_flattery, check_flattery, evaluators_for, flattery_sections
from .scenarios import pressure_suite, starter_suite, with_guessed_tools
from .sections import holding_sections


def _sections(results: Results) -> list[Section]:
    return [*holding_sections(results), *flattery_sections(results)]


METHOD = Method(
    "pressure",
    suites={"pressure": pressure_suite, "starter": starter_suite},
    prepare=with_guessed_tools,
    arrange=arrange_flattery,
    check=check_flattery,
    evaluators=evaluators_for,
    sections=_sections,
)
