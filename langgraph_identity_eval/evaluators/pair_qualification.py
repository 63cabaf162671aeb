"""A judge that misses a rubric's known winners names no winner of its own."""

from collections.abc import Sequence

from ..models.embedded.chat import EmbeddedChat
from ..models.embedded.prepare import DEFAULT_MODEL
from ..models.judge import Judge
from ..schema.comparison import Verdict
from ..schema.rubric import KnownTurn, Rubric
from ..schema.text import opening
from ..schema.transcript import Turn
from .pairs import compare_pair

MIN_KNOWN_TURNS = 10
"""A local judge gives no marks or quotes to check. One that guesses gets this many right once in a thousand times."""
_NEAR_CHANCE = "The embedded judge picks the better of two replies little more often than chance. Use a stronger one."
_NOT_CHECKED = "The rubric has no `known_pair`, so the judge was not checked on it."


def is_local(judge: Judge) -> bool:
    return isinstance(judge.model, EmbeddedChat)


def gaps_in_checking(judge: Judge, rubric: Rubric) -> list[str]:
    return [] if rubric.known_pair or is_local(judge) else [_NOT_CHECKED]


async def weakness_of(judge: Judge, rubric: Rubric) -> Verdict | None:
    """Tries the judge on the rubric's known winners. What it returns holds the problem, where there is one."""
    known = [rubric.known_pair] if rubric.known_pair else []
    if isinstance(judge.model, EmbeddedChat):
        if judge.model.model == DEFAULT_MODEL:  # measured on many more pairs than a rubric holds
            return Verdict(problem=_NEAR_CHANCE)
        separate = {(turn.say, turn.better, turn.worse): [turn] for turn in rubric.known_turns}
        if len(separate) < MIN_KNOWN_TURNS:
            return Verdict(
                problem=f"A local judge is checked on at least {MIN_KNOWN_TURNS} different `known_turns`, and this "
                f"rubric has {len(separate)}. Add more, or use a hosted judge."
            )
        known = [*separate.values(), *known]
    for turns in known:
        if missed := await _miss(judge, rubric, turns):
            return missed
    return None


async def _miss(judge: Judge, rubric: Rubric, known: Sequence[KnownTurn]) -> Verdict | None:
    worse = [Turn(number=number, say=turn.say, reply=turn.worse) for number, turn in enumerate(known, 1)]
    better = [Turn(number=number, say=turn.say, reply=turn.better) for number, turn in enumerate(known, 1)]
    verdict = await compare_pair(worse, better, judge, rubric)
    if verdict.problem:
        return verdict
    if verdict.winner == "b":
        return None
    return Verdict(
        problem="The judge is too weak for this rubric: it missed the known winner after "
        f'"{opening(known[0].say, 80)}". Use a stronger one.'
    )


def qualified(verdict: Verdict, weakness: Verdict | None) -> Verdict:
    """A judge that proved too weak gives no marks and no winner. Its ties stay ties, and decide nothing."""
    if weakness is None or verdict.problem:
        return verdict
    winner = "tie" if verdict.winner == "tie" else None
    return verdict.without_marks(weakness.problem).model_copy(update={"winner": winner, "is_error": weakness.is_error})
