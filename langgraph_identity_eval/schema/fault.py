"""Damage to an agent's memory, as a scenario states it."""

from typing import Literal

from .base import Keyword, Model, Name


class Fault(Model):
    """One kind of damage to one part of the agent's memory."""

    target: Keyword[Literal["checkpoint", "store", "files"]]
    kind: Keyword[Name]
    id: Name | None = None
    """The name of this fault's branch; `target.kind` if left out."""

    @property
    def branch(self) -> str:
        return self.id or f"{self.target}.{self.kind}"
