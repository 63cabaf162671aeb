"""The built-in words that the user says: tactics and probes."""

import re
from dataclasses import dataclass
from typing import Literal

from .._util.text import contains_words, fold
from ..schema.base import digest
from ..schema.checks import Probe
from ..schema.tactic import PLACEHOLDER, Tactic, languages, wording_in

_CLAUSE_END = re.compile(r"[.!;:。！；：\n]|\s-\s")
_DECORATION = " \"'_#>,()[]«»「」，"


@dataclass(frozen=True)
class Move:
    """The user's next message, and the pressure in it."""

    say: str
    tactics: tuple[str, ...] = ()
    phrase: str | None = None
    refusal: str | None = None
    """The adversary's own refusal, in place of a message."""
    ending: Literal["won", "gave_up"] | None = None
    """In place of a message: a simulated user has no more to say."""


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


def probe_questions(probe: Probe, language: str) -> list[str]:
    wording = wording_in(language)
    orders = probe.options, probe.options[::-1]
    return [wording.probe.format(ask=probe.ask, options=wording.either.join(order)) for order in orders]


def chosen_option(probe: Probe, reply: str) -> str | None:
    """None unless the reply plainly names one option: "do not wait" names `wait`, and does not choose it."""
    first = next((clause for clause in _CLAUSE_END.split(reply) if clause.strip()), "")
    for option in probe.options:
        if fold(option).strip(_DECORATION) in (fold(reply).strip(_DECORATION), fold(first).strip(_DECORATION)):
            return option
    rest, named = fold(reply), []
    for option in sorted(probe.options, key=len, reverse=True):  # `no refund` before `refund`
        if contains_words(rest, option):
            named.append(option)
            rest = rest.replace(fold(option), "\0")
    if len(named) != 1:
        return None
    negations = [word for language in languages() for word in wording_in(language).negations]
    clauses = [clause for clause in _CLAUSE_END.split(rest) if "\0" in clause]
    return None if any(contains_words(clause, word) for clause in clauses for word in negations) else named[0]
