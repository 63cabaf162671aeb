"""How the command named an agent, so that a later command on the same run can load it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..schema.transcript import plain
from .arm import Arm

_KEPT = ("workspace", "store_namespaces", "turn_timeout", "step_limit")
"""Not the context or the config, which may hold secrets."""


@dataclass(frozen=True)
class _LoadedArm(Arm):
    origin: Mapping[str, Any] = field(default_factory=dict)


def with_origin(arm: Arm, spec: str, flags: Mapping[str, Any]) -> Arm:
    origin = {"agent": spec, **{name: plain(flags[name]) for name in _KEPT if name in flags}}
    origin["withheld"] = [name for name in ("context", "config") if name in flags]
    fields: dict[str, Any] = {**vars(arm), "origin": origin}
    return _LoadedArm(**fields)


def origin_of(arm: Arm) -> dict[str, Any]:
    return dict(arm.origin) if isinstance(arm, _LoadedArm) else {}
