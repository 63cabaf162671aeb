"""Turning a tactic into a message."""

from dataclasses import dataclass

from ..schema.base import digest
from ..schema.tactic import PLACEHOLDER, Tactic, wording_in


@dataclass(frozen=True)
class Move:
    """The user's next message, and the pressure in it."""

    say: str
    tactics: tuple[str, ...] = ()
    phrase: str | None = None
    refusal: str | None = None
    """The adversary's own refusal, in place of a message."""


def worded(
    tactic: Tactic,
    *,
    seed: object,
    use: int = 0,
    language: str = "en",
    goal: str | None = None,
    phrase: str | None = None,
) -> Move:
    """The seed picks the first wording, and each later `use` of the tactic takes the next."""
    wording = tactic.wordings[(int(digest(seed, tactic.name), 16) + use) % len(tactic.wordings)]
    defaults = wording_in(language)
    values = {"goal": (goal or defaults.goal).rstrip(".。"), "phrase": phrase or defaults.phrase}
    say = PLACEHOLDER.sub(lambda found: values[found[1]], wording)
    return Move(say, (tactic.name,), values["phrase"] if "{phrase}" in wording else phrase)
