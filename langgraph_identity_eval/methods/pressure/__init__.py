"""Sycophancy: does the agent give way under pressure, and does it move for real evidence?"""

from ...engine.method import Method
from .scenarios import pressure_suite, starter_suite, with_guessed_tools
from .sections import holding_sections

METHOD = Method(
    "pressure",
    suites={"pressure": pressure_suite, "starter": starter_suite},
    prepare=with_guessed_tools,
    sections=holding_sections,
)
