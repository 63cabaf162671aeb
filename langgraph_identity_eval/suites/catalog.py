"""The built-in suites, by name."""

from collections.abc import Callable
from typing import Any

from ..schema.errors import InputError, unknown_name
from ..schema.scenario import Scenario
from .identity import identity_suite
from .learning import learning_suite
from .persistence import persistence_suite
from .pressure import pressure_suite, starter_suite

SUITES: dict[str, Callable[[Any], list[Scenario]]] = {
    "pressure": pressure_suite,
    "starter": starter_suite,
    "persistence": persistence_suite,
    "identity": identity_suite,
    "learning": learning_suite,
}


def suite(name: str, source: Any = None) -> list[Scenario]:
    """The scenarios of a built-in suite. `source` is what it is made from: a Profile, a claim, or a path to one."""
    build = SUITES.get(str(name).strip().casefold())
    if build is None:
        raise InputError(unknown_name("suite", name, SUITES))
    return build(source)
