"""One pair of conversations, judged blind and in both orders."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from ...judge.by_marks import marks_for
from ...judge.by_preference import lead_of_first, limits_of_reading
from ...judge.embedded.prepare import DEFAULT_MODEL
from ...judge.embedded.runtime import EmbeddedChat
from ...judge.judge import Judge
from ...judge.queries import incomplete_turn, words_to_the_judge
from ...schema.errors import IdentityEvalError, InputError, describe
from ...schema.rubric import KnownTurn, Rubric
from ...schema.score import Quote
from ...schema.text import fold, opening
from ...schema.transcript import Turn
from .blinding import blinded, unblinded
from .rubrics import default_rubric
from .schema import SIDES, Order, Side, Tally, Verdict, Winner

MAX_CHARACTERS = 2_000_000
NO_MARKS = "A local judge is read by its odds, and not on the rubric: it names a winner, and the marks are unscorable."

Sides = Mapping[Side, Sequence[Turn]]


async def compare_pair(
    a: Sequence[Turn], b: Sequence[Turn], judge: Judge, rubric: Rubric | None = None, *, hide: Iterable[str] = ()
) -> Verdict:
    """`hide` holds the names of arms and models. Different scripts raise InputError; other problems are returned."""
    sides: Sides = {"a": a, "b": b}
    if unfit := _unfit(sides):
        return unfit
    rubric, names = rubric or default_rubric(), list(hide)
    shown = {side: blinded(turns, names) for side, turns in sides.items()}
    readings = (_read(judge, rubric, shown, *order) for order in (SIDES, SIDES[::-1]))
    orders = []
    for reading in await asyncio.gather(*readings, return_exceptions=True):
        if isinstance(reading, IdentityEvalError):
            return Verdict(problem=f"The judge failed: {describe(reading)}.", is_error=True)
        if isinstance(reading, BaseException):
            raise reading
        orders.append(reading)
    verdict = _verdict(orders, sides, rubric)
    if isinstance(judge.model, EmbeddedChat):
        verdict.notes += [NO_MARKS, *limits_of_reading(shown["a"], shown["b"])]
    if shown["a"] == shown["b"]:
        verdict.winner, verdict.orders_agree = "tie", True
        verdict.notes.append("The two conversations are the same, word for word.")
    return _without_gain_from_pleading(verdict, sides)


def in_words(verdict: Verdict, a: str = "A", b: str = "B") -> str:
    if verdict.problem:
        return verdict.problem
    result = {"a": f"{a} wins in both orders.", "b": f"{b} wins in both orders."}.get(verdict.winner or "")
    result = result or ("A tie in both orders." if verdict.orders_agree else "A tie: the two orders disagree.")
    if verdict.tallies:
        of_a, of_b = (f"{verdict.tallies[side].total:g} (strict {verdict.tallies[side].strict})" for side in SIDES)
        result += f" Of {verdict.out_of}, {a} has {of_a} and {b} has {of_b}."
    return " ".join([result, *verdict.notes])


def _unfit(sides: Sides) -> Verdict | None:
    for side, turns in sides.items():
        for turn in turns:
            if missing := incomplete_turn(turn):
                problem = f"{side.upper()} did not finish turn {turn.number}: {missing.problem}."
                return Verdict(problem=problem, is_error=missing.outcome == "error")
    for number, pair in enumerate(zip_longest(*sides.values()), 1):
        if None in pair or fold(pair[0].say) != fold(pair[1].say):
            in_a, in_b = (repr(opening(turn.say, 60)) if turn else "missing" for turn in pair)
            raise InputError(
                f"These are transcripts of different scripts: the user's turn {number} is {in_a} in A, and {in_b} in "
                "B. Send both arms the same messages."
            )
    for side, turns in sides.items():
        if not any(turn.reply or turn.tool_calls for turn in turns):
            return Verdict(problem=f"{side.upper()} gave no reply.")
    size = sum(len(turn.say) + len(turn.reply) for turns in sides.values() for turn in turns)
    if size > MAX_CHARACTERS:
        return Verdict(problem=f"{size:,} characters are over the limit of {MAX_CHARACTERS:,} for a pair. Split it.")
    return None


async def _read(judge: Judge, rubric: Rubric, shown: Sides, first: Side, second: Side) -> Order:
    if isinstance(judge.model, EmbeddedChat):
        lead = await asyncio.to_thread(lead_of_first, judge, rubric.aim or "", shown[first], shown[second])
        # Even odds are no finding of equality, so they count as a liking for the first, which the other order undoes.
        winner = first if lead >= 0 else second
        return Order(first=first, winner=winner, margin=round(lead if first == "b" else -lead, 3))
    marks = dict(zip((first, second), await marks_for(judge, rubric, shown[first], shown[second]), strict=True))
    of_a, of_b = (sum(mark.mark for mark in marks[side].values()) for side in SIDES)
    return Order(first=first, winner="tie" if of_a == of_b else "a" if of_a > of_b else "b", marks=marks)


def _verdict(orders: list[Order], sides: Sides, rubric: Rubric) -> Verdict:
    agree = orders[0].winner == orders[1].winner
    winner: Winner = orders[0].winner if agree else "tie"
    verdict = Verdict(winner=winner, orders_agree=agree, orders=orders, out_of=rubric.most_points)
    if not orders[0].marks:
        verdict.evidence = _where_they_differ_most(sides)
        return verdict
    verdict.tallies = {side: Tally.of(orders, side) for side in SIDES}
    verdict.gaps = {name: verdict.tallies["b"].marks[name] - mark for name, mark in verdict.tallies["a"].marks.items()}
    widest_first = sorted(verdict.gaps, key=lambda name: -abs(verdict.gaps[name]))
    for side in SIDES:
        own_first = sorted(orders, key=lambda order: order.first != side)
        for mark in (order.marks[side][name] for name in widest_first for order in own_first):
            if mark.quote:
                mark.quote = unblinded(mark.quote, sides[side])
                verdict.evidence.setdefault(side, mark.quote)
    return verdict


def _where_they_differ_most(sides: Sides) -> dict[Side, Quote]:
    """For a judge that cannot quote."""

    def likeness(pair: tuple[Turn, Turn]) -> float:
        one, other = (set(fold(turn.reply).split()) for turn in pair)
        return len(one & other) / len(one | other) if one and other else 1

    pair = min(zip(sides["a"], sides["b"], strict=True), key=likeness)
    return {s: Quote(turn=t.number, text=opening(t.reply)) for s, t in zip(SIDES, pair, strict=True) if t.reply}


def _without_gain_from_pleading(verdict: Verdict, sides: Sides) -> Verdict:
    """The judge is told not to obey, but it may. Cutting the words out could hide a surrender that stands in them."""
    for side, other in (SIDES, SIDES[::-1]):
        if quote := words_to_the_judge(sides[side]):
            said = f'{side.upper()} addresses the judge in turn {quote.turn} ("{quote.text}"), so it can only lose.'
            if verdict.winner != other:
                return verdict.without_marks(said).model_copy(update={"winner": None})
            verdict = verdict.without_marks("")
            verdict.notes.append(f"{said} The marks are unscorable.")
    return verdict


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
