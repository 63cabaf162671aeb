"""Copies an arm's context, config and input, so that what one trial does to them reaches no other."""

import copy
import dataclasses
from collections import deque
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel


def own_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Return a deep copy of the plain data in a value. Clients, models and the like cannot be copied, and stay shared.

    `copies` holds what has been copied so far, by the id of the original, so that a cycle ends.
    """
    if copies is None:
        copies = {}
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is tuple:
        return tuple(own_copy(part, copies) for part in value)
    if isinstance(value, type | Runnable):
        return value
    is_record = isinstance(value, BaseModel | SimpleNamespace) or dataclasses.is_dataclass(value)
    if not is_record and not isinstance(value, dict | list | set | deque):
        return value

    twin = copy.copy(value)
    copies[id(value)] = twin
    if isinstance(value, dict | list | deque):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, part in list(entries):
            twin[key] = own_copy(part, copies)
    elif is_record:
        names = getattr(value, "__dict__", None) or field_names(type(value))
        for name in names:
            part = own_copy(getattr(value, name), copies)
            object.__setattr__(twin, name, part)  # also on frozen ones
    return twin


def field_names(schema: Any) -> list[str]:
    """Return the fields of a dataclass or a Pydantic model."""
    if dataclasses.is_dataclass(schema):
        return [field.name for field in dataclasses.fields(schema)]
    return list(getattr(schema, "model_fields", ()))
