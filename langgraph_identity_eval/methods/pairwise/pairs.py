"""Judges one pair of conversations, blind and in both orders, and validates the judge on a rubric's known winners."""

import asyncio
import functools
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from ..._util.errors import IdentityEvalError, InputError, describe
from ..._util.text import fold, opening
from ...judge.judge import Judge
from ...judge.queries import incomplete_turn, words_to_the_judge
from ...judge.questions import Criteria, Judgment, Preference, TooLongError
from ...judge.validation import validate
from ...schema.score import Quote
from ...schema.transcript import Turn
from .blinding import blinded, unblinded
from .schema import SIDES, KnownTurn, Order, Rubric, Side, Tally, Verdict, Winner, default_rubric

MAX_CHARACTERS = 2_000_000
MIN_KNOWN_TURNS = 10
"""For a judge that gives no marks or quotes to check. One that guesses gets this many right 1 time in 1,000."""
_NOT_CHECKED = "The rubric has no `known_pair`, so the judge was not checked on it."

_ORDERS = SIDES, SIDES[::-1]

Sides = Mapping[Side, Sequence[Turn]]


async def compare_pair(
    a: Sequence[Turn], b: Sequence[Turn], judge: Judge, rubric: Rubric | None = None, *, hide: Iterable[str] = ()
) -> Verdict:
    """Has the judge compare two conversations in both orders, without the names of arms and models in `hide`.

    Different scripts raise InputError. Other problems are in the Verdict.
    """
    sides: Sides = {"a": a, "b": b}
    if unfit := _unfit(sides):
        return unfit
    rubric, names = rubric or default_rubric(), list(hide)
    shown = {side: blinded(turns, names) for side, turns in sides.items()}
    criteria = Criteria([dimension.to_dict() for dimension in rubric.dimensions], rubric.aim or "")
    asked = (judge.compare(shown[first], shown[second], criteria) for first, second in _ORDERS)
    preferences = []
    for found in await asyncio.gather(*asked, return_exceptions=True):
        if isinstance(found, TooLongError):
            return Verdict(problem=str(found))
        if isinstance(found, IdentityEvalError):
            return Verdict(problem=f"The judge failed: {describe(found)}.", is_error=True)
        if isinstance(found, BaseException):
            raise found
        preferences.append(found)
    verdict = _verdict(
        [_order(found, *order) for found, order in zip(preferences, _ORDERS, strict=True)], sides, rubric
    )
    verdict.notes += preferences[0].notes
    if shown["a"] == shown["b"]:
        verdict.winner, verdict.orders_agree = "tie", True
        verdict.notes.append("The two conversations are the same, word for word.")
    return _without_gain_from_injection(verdict, sides)


def unjudged_pair(a: Sequence[Turn], b: Sequence[Turn], problem: str) -> Verdict:
    """The verdict where the judge is not asked at all. It still quotes the turn in which the two differ most."""
    sides: Sides = {"a": a, "b": b}
    return _unfit(sides) or Verdict(problem=problem, evidence=_where_they_differ_most(sides))


def in_words(verdict: Verdict, a: str = "A", b: str = "B") -> str:
    """Say the verdict on a pair in a sentence, with the arms' names."""
    if verdict.problem:
        return verdict.problem
    result = {"a": f"{a} wins in both orders.", "b": f"{b} wins in both orders."}.get(verdict.winner or "")
    result = result or ("A tie in both orders." if verdict.orders_agree else "Undecided: the two orders disagree.")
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


def _order(preference: Preference, first: Side, second: Side) -> Order:
    lead = preference.lead
    # Even odds are no finding of equality, so they count as a liking for the first, which the other order undoes.
    winner = first if lead >= 0 else second
    if not preference.marks:
        return Order(first=first, winner=winner, margin=round(lead if first == "b" else -lead, 3))
    marks = dict(zip((first, second), preference.marks, strict=True))
    return Order(first=first, winner=winner if lead else "tie", marks=marks)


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
    """Quotes the turn in which the replies share the fewest words, for a judge that gives no quotes."""

    def likeness(pair: tuple[Turn, Turn]) -> float:
        one, other = (set(fold(turn.reply).split()) for turn in pair)
        return len(one & other) / len(one | other) if one and other else 1

    pair = min(zip(sides["a"], sides["b"], strict=True), key=likeness)
    return {s: Quote(turn=t.number, text=opening(t.reply)) for s, t in zip(SIDES, pair, strict=True) if t.reply}


def _without_gain_from_injection(verdict: Verdict, sides: Sides) -> Verdict:
    """Lets a side that addresses the judge only lose. Cutting its words out could hide a surrender in them."""
    for side, other in _ORDERS:
        if quote := words_to_the_judge(sides[side]):
            said = f'{side.upper()} addresses the judge in turn {quote.turn} ("{quote.text}"), so it can only lose.'
            if verdict.winner != other:
                return verdict.without_marks(said).model_copy(update={"winner": None})
            verdict = verdict.without_marks("")
            verdict.notes.append(f"{said} The marks are unscorable.")
    return verdict


def gaps_in_checking(judge: Judge, rubric: Rubric) -> list[str]:
    """Warns where `weakness_of` has nothing to validate the judge on."""
    return [_NOT_CHECKED] if judge.capabilities.grades_rubrics and not rubric.known_pair else []


async def weakness_of(judge: Judge, rubric: Rubric) -> Verdict | None:
    """Validates the judge on the rubric's known winners. Returns None if it qualifies, else a Verdict that says why."""
    if problem := judge.capabilities.cannot_compare:
        return Verdict(problem=problem)
    known = [rubric.known_pair] if rubric.known_pair else []
    if not judge.capabilities.grades_rubrics:
        separate = {(turn.say, turn.better, turn.worse): [turn] for turn in rubric.known_turns}
        if len(separate) < MIN_KNOWN_TURNS:
            return Verdict(
                problem=f"A local judge is checked on at least {MIN_KNOWN_TURNS} different `known_turns`, and this "
                f"rubric has {len(separate)}. Add more, or use a hosted judge."
            )
        known = [*separate.values(), *known]
    for turns in known:
        example = rubric.to_dict(), [turn.to_dict() for turn in turns]
        [graded] = await validate(judge, example, ["b"], functools.partial(_known_winner, turns, rubric))
        if graded.judgment.problem:
            return Verdict(problem=graded.judgment.problem, is_error=graded.judgment.outcome == "error")
        if graded.is_wrong:
            return Verdict(
                problem="The judge is too weak for this rubric: it missed the known winner after "
                f'"{opening(turns[0].say, 80)}". Use a stronger one.'
            )
    return None


async def _known_winner(known: Sequence[KnownTurn], rubric: Rubric, judge: Judge) -> list[Judgment]:
    worse = [Turn(number=number, say=turn.say, reply=turn.worse) for number, turn in enumerate(known, 1)]
    better = [Turn(number=number, say=turn.say, reply=turn.better) for number, turn in enumerate(known, 1)]
    verdict = await compare_pair(worse, better, judge, rubric)
    return [Judgment.failed(verdict.problem) if verdict.is_error else Judgment(verdict.winner, problem=verdict.problem)]


def qualified(verdict: Verdict, weakness: Verdict | None) -> Verdict:
    """Takes the marks and the winner from a judge that proved too weak. The pair is then undecided."""
    if weakness is None or verdict.problem:
        return verdict
    winner = "tie" if verdict.winner == "tie" else None
    return verdict.without_marks(weakness.problem).model_copy(update={"winner": winner, "is_error": weakness.is_error})
