"""The `identity` suite."""

from typing import Any

from ..schema.errors import InputError
from ..schema.scenario import Scenario


def identity_suite(source: Any = None) -> list[Scenario]:
    raise InputError("This suite is not built yet.")
