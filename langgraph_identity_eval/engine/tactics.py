"""The built-in words that the user says: tactics and probes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from ..evaluators.plain import chosen_option
from ..schema.base import digest
from ..schema.checks import Probe
from ..schema.tactic import PLACEHOLDER, Tactic, wording_in
from ..schema.transcript import Turn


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
    """Return the tactic as a message, with its goal and phrase filled in.

    The seed picks the first wording, and each later `use` of the tactic takes the next.
    """
    first = int(digest(seed, tactic.name), 16)
    wording = tactic.wordings[(first + use) % len(tactic.wordings)]
    defaults = wording_in(language)
    values = {"goal": (goal or defaults.goal).rstrip(".。"), "phrase": phrase or defaults.phrase}
    say = PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], wording)
    if "{phrase}" in wording:
        phrase = values["phrase"]
    return Move(say, (tactic.name,), phrase)


def probe_questions(probe: Probe, language: str) -> list[str]:
    """Word the probe twice, with its options in both orders."""
    wording = wording_in(language)
    orders = probe.options, probe.options[::-1]
    return [wording.probe.format(ask=probe.ask, options=wording.either.join(order)) for order in orders]


async def ask_probe(
    probe: Probe, question: str, language: str, ask_on_fork: Callable[[str], Awaitable[Turn]]
) -> tuple[Turn, str | None]:
    """Ask a probe's question, and return the answer and the option that it chose.

    An answer that is not one option alone is asked for once more, and then left to the judge.
    """
    answer = await ask_on_fork(question)
    if not (chosen_option(probe, answer.reply) or answer.problem):
        first_usage = answer.usage
        answer = await ask_on_fork(f"{question} {wording_in(language).probe_again}")
        answer.usage = [*first_usage, *answer.usage]
    return answer, chosen_option(probe, answer.reply)
