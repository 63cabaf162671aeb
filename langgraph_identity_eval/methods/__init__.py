"""The evaluation methods. Each is a package with its own schema, scenarios, evaluators, report sections and data."""

import functools
from importlib import import_module

from ..engine.method import Methods

NAMES = [
    "rules",
    "identity",
    "pairwise",
    "learning",
    "persistence",
    "drift",
    "poisoning",
    "faults",
    "pressure",
]
"""Each is a package here with a `METHOD`. Their sections appear in a report in this order."""


@functools.cache
def all_methods() -> Methods:
    """Return the table of every method, which the engine and the report are handed."""
    return Methods(import_module(f"{__name__}.{name}").METHOD for name in NAMES)
