"""Collects what the judge or the adversary uses, without handing a counter down through every call."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..schema.transcript import Usage
from .budget import active_account

_meter: ContextVar[list[Usage] | None] = ContextVar("meter", default=None)


@contextmanager
def metered() -> Iterator[list[Usage]]:
    used: list[Usage] = []
    token = _meter.set(used)
    try:
        yield used
    finally:
        _meter.reset(token)


def record_usage(usage: Usage) -> None:
    if (used := _meter.get()) is not None:
        used.append(usage)
    if account := active_account.get():
        account.charge(usage)
