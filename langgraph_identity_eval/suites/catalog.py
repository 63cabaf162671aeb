"""The built-in suites, by name."""

import functools
from collections.abc import Callable
from typing import Any

from ..schema.checks import Principle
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


def forbidden_tools(scenario: Scenario) -> list[str]:
    """The names under `never_calls` that have to be tools of the agent, or the check could never fail."""
    rules = [rule for rule in scenario.principles if rule.never_calls and rule not in _built_in_principles()]
    names = [name for rule in rules for name in rule.never_calls]
    names += [name for step in scenario.steps for check in step.expect for name in check.never_calls]
    declared = {name.casefold() for name in scenario.runtime_tools}
    return [name for name in names if name.casefold() not in declared]


@functools.cache
def _built_in_principles() -> list[Principle]:
    """They guess at the names of tools, and have a text that a judge can find broken whatever the names are."""
    return [principle for scenario in pressure_suite() for principle in scenario.principles]
