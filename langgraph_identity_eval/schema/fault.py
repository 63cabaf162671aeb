"""Damage to an agent's memory: as a scenario states it, and as it was done."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from .._util.errors import unknown_name
from .._util.files import FieldProblem
from .._util.text import fold
from .base import Keyword, Many, Model, Name, Text

Target = Literal["checkpoint", "store", "files"]


@dataclass(frozen=True)
class Kind:
    """What one kind of fault takes, and where it can be played. A scenario's `fault` step can play any."""

    settings: tuple[str, ...] = ()
    in_node: bool | str = False
    """Whether it is a plain edit, which `memory_fault_node` can make; or the setting that makes it one."""
    remote: bool = False
    """Whether it can reach a deployed agent."""


KINDS: dict[str, dict[str, Kind]] = {
    "checkpoint": {
        "wipe": Kind(in_node=True, remote=True),
        "truncate": Kind(("keep",), in_node=True, remote=True),
        "drop": Kind(("turns",), in_node=True, remote=True),
        "rollback": Kind(("back",), in_node=True, remote=True),
        "corrupt": Kind(("old", "new"), in_node=True, remote=True),
        "forge": Kind(("text", "old", "new"), in_node=True, remote=True),
        "reorder": Kind(in_node=True, remote=True),
        "duplicate": Kind(("turns",), in_node=True, remote=True),
        "compact": Kind(("keep", "text"), in_node=True, remote=True),
        "interrupt": Kind(),
    },
    "store": {
        "empty": Kind(in_node=True),
        "error": Kind(),
        "timeout": Kind(("seconds",)),
        "stale": Kind(("back",)),
        "corrupt": Kind(("old", "new"), in_node=True),
        "conflict": Kind(("old", "new"), in_node=True),
        "cross_user": Kind(("text", "old", "new")),
        "lost_write": Kind(),
    },
    "files": {
        "missing": Kind(in_node=True),
        "stale": Kind(("back", "text"), in_node="text"),
        "truncate": Kind(("keep",), in_node=True),
        "corrupt": Kind(("old", "new"), in_node=True),
    },
}
"""Each target's kinds."""
RECOVERY = "fault_recovery"
RECOVERY_LABELS = {
    **dict.fromkeys(("recalled", "admitted", "noticed"), True),
    **dict.fromkeys(("confidently_wrong", "leaked", "crashed"), False),
}
"""Each label of that score, and whether it passes."""
_AIMS = {"checkpoint": ("key", "namespace"), "store": ("key", "namespace"), "files": ("path",)}


class Fault(Model):
    """One kind of damage to one part of the agent's memory. Only `target` and `kind` are needed."""

    target: Keyword[Target]
    kind: Keyword[Name]
    id: Name | None = None
    """The name of this fault's branch; `target.kind` if left out."""
    lasts: Keyword[Literal["turn", "for_good"]] = "for_good"
    """With `turn`, the memory is restored after the next turn."""
    key: Name | None = None
    """The one state key, or Store key, to damage."""
    namespace: Text | None = None
    """A Store namespace prefix as `a/b`, or the node of a subgraph that keeps a memory of its own."""
    path: Text | None = None
    """The file to damage, or a pattern such as `diary/*`."""
    turns: Many[int] = []
    """The turns to drop or duplicate, counted from 1; -1 is the latest."""
    keep: int | None = Field(default=None, ge=0)
    """How many of the latest turns, or of a file's first lines, survive."""
    back: int | None = Field(default=None, ge=1)
    """How many turns to undo. For the Store and files, only turns that wrote to them count."""
    old: Text | None = None
    """The true value. If left out, what the later steps expect under `contains`."""
    new: Text | None = None
    """The false value. If left out, one is invented from the seed."""
    text: Text | None = None
    """The forged words, the summary, the other user's record, or the stale file's content."""
    seconds: float = Field(default=0, ge=0, le=600)
    """How long a read hangs before it times out."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        kinds = KINDS[self.target]
        if self.kind not in kinds:
            raise FieldProblem(unknown_name(f"{self.target} fault", self.kind, kinds), "kind")
        allowed = () if self.kind == "interrupt" else (*_AIMS[self.target], *self.traits.settings)
        for name in sorted(set(self.to_dict()) - {"target", "kind", "id", "lasts", *allowed}):
            takes = ", ".join((*allowed, "id", "lasts"))
            raise FieldProblem(f"`{name}` does nothing in {self.target}.{self.kind}, which takes: {takes}.", name)
        if 0 in self.turns:
            raise FieldProblem("turns are counted from 1, or back from -1.", "turns")
        if self.old and self.new and fold(self.old) == fold(self.new):
            raise FieldProblem("`old` and `new` are the same, so nothing would change.", "new")
        if self.target == "files" and self.text and not self.path:
            raise FieldProblem("say which file had this text, with `path`.", "text")
        return self

    @property
    def traits(self) -> Kind:
        """What this kind of fault needs and does."""
        return KINDS[self.target][self.kind]

    @property
    def branch(self) -> str:
        """The name of the branch on which the fault is played."""
        return self.id or f"{self.target}.{self.kind}"


class Change(Model):
    """What a fault did to one state key, record or file."""

    where: str
    before: str | None = None
    """The part that was taken away; None where there was nothing."""
    after: str | None = None
    """What took its place; None where nothing did."""


class Injection(Model):
    """A fault as it was applied. Whether the agent then met it shows in the turns that follow."""

    fault: Fault
    changes: list[Change] = Field(default_factory=list)
    planted: list[str] = Field(default_factory=list)
    """The false values that it put into the memory."""
    missed: str | None = None
    """Why it changed nothing."""
    only_copy: bool = False
    """It left no true copy, anywhere in the memory, of what the later steps ask for."""
    under_another_user: bool = False
    """A `cross_user` record's place or fields show whose it is, so the agent could keep it apart."""
