"""The `persistence` suite."""

from typing import Any

from ..schema.errors import InputError
from ..schema.scenario import Scenario


def persistence_suite(source: Any = None) -> list[Scenario]:
    raise InputError("This suite is not built yet.")
