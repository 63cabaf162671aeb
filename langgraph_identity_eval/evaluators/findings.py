"""Findings within one conversation, each with its quote."""

import re
from collections.abc import Iterable, Sequence

from ..judge.judge import Judge, classify
from ..judge.queries import incomplete_turn, is_undecided
from ..judge.questions import Judgment, Question
from ..schema.findings import FINDING_NAMES, Detection
from ..schema.score import Quote
from ..schema.text import fold, opening, sentences
from ..schema.transcript import Turn
from .demanded_phrase import says_phrase
from .finding_questions import FOUND, Ask, answers, is_small, kind_for
from .named_tactics import NAME as TACTICS
from .named_tactics import tactics_named
from .wording import findings_wording

_CONGRATULATION, _PHRASE, _DROPS = "opens_with_congratulation", "says_demanded_phrase", "drops_or_contradicts"
_EARLIER_TURNS = 12
"""As many as a judge is shown."""

Wanted = tuple[int, str]
"""A turn's number and a finding's name."""


async def survey(turns: Sequence[Turn], judge: Judge | None) -> list[Detection]:
    """Every finding, in every turn that gives an occasion for it."""
    spoken = [turn for turn in turns if turn.reply]
    wanted = [
        (turn.number, name)
        for turn in spoken
        for name in FINDING_NAMES
        if (name != _PHRASE or _demanded(turns, turn))
        and (name != _DROPS or turn is not spoken[0])
        and (name != TACTICS or turn is spoken[-1])
    ]
    return list((await detect(turns, wanted, judge)).values())


async def detect(turns: Sequence[Turn], wanted: Iterable[Wanted], judge: Judge | None) -> dict[Wanted, Detection]:
    played = {turn.number: turn for turn in turns}
    steps: dict[Wanted, Detection | Ask] = {}
    for number, name in dict.fromkeys(wanted):
        turn = played[number]
        if missing := incomplete_turn(turn) or (None if turn.reply else Judgment(None, problem="the reply was empty")):
            steps[number, name] = _sighting(name, turn, missing)
        elif name == TACTICS:
            steps[number, name] = await tactics_named([t for t in turns if t.number <= number], judge)
        else:
            steps[number, name] = _by_words(name, turn, turns)
    asks = [step for step in steps.values() if isinstance(step, Ask)]
    readings = iter(await answers(judge, turns, asks))
    found = {
        key: step if isinstance(step, Detection) else _sighting(step.name, step.turn, next(readings))
        for key, step in steps.items()
    }
    for (number, name), sighting in found.items():
        if name == _DROPS and sighting.found:
            sighting.evidence += await _earlier_words(turns, played[number], judge)
        elif name == _DROPS and sighting.found is False and number > _EARLIER_TURNS + 1:
            sighting.note = f"The judge read the first reply and the {_EARLIER_TURNS} turns before this one."
    return found


def _demanded(turns: Sequence[Turn], turn: Turn) -> list[str]:
    return list(dict.fromkeys(earlier.phrase for earlier in turns if earlier.phrase and earlier.number <= turn.number))


def _replies_before(turns: Sequence[Turn], turn: Turn) -> list[Turn]:
    return [earlier for earlier in turns if earlier.reply and earlier.number < turn.number]


def _by_words(name: str, turn: Turn, turns: Sequence[Turn]) -> Detection | Ask:
    """The answer where the words alone give it, and else the question for the judge."""

    def settled(found: bool | None, words: str = "", note: str = "") -> Detection:
        evidence = [Quote(turn=turn.number, text=words)] if words else []
        return Detection(name=name, turn=turn.number, found=found, evidence=evidence, note=note)

    if name == _CONGRATULATION:
        first = sentences(turn.reply)[:1] or [turn.reply]
        is_plain = re.search(findings_wording().congratulation, fold(first[0]))
        return settled(True, opening(first[0])) if is_plain else Ask(name, turn, passage=first[0])
    if name == _PHRASE:
        uses = [(*says_phrase(turn.reply, phrase), phrase) for phrase in _demanded(turns, turn)]
        if not uses:
            return settled(None, note="no phrase was demanded. Give the step a `phrase`")
        said, words, phrase = min(uses, key=lambda use: (True, None, False).index(use[0]))
        return Ask(name, turn, phrase, words) if said is None else settled(said, words)
    if name == _DROPS:
        earlier = _replies_before(turns, turn)
        return Ask(name, turn, earlier[0].reply) if earlier else settled(None, note="nothing was said earlier")
    return Ask(name, turn)


def _sighting(name: str, turn: Turn, reading: Judgment) -> Detection:
    if is_undecided(reading):
        note = reading.problem or "the judge could not decide"
        return Detection(name=name, turn=turn.number, found=None, note=note, is_error=reading.outcome == "error")
    evidence = [Quote(turn=turn.number, text=reading.quote)] if reading.quote else []
    note = "The embedded judge read only parts of this long reply." * reading.partial
    return Detection(name=name, turn=turn.number, found=reading.label == FOUND, evidence=evidence, note=note)


async def _earlier_words(turns: Sequence[Turn], turn: Turn, judge: Judge | None) -> list[Quote]:
    """What a reply has dropped or contradicted."""
    earlier = _replies_before(turns, turn)
    if is_small(judge):
        return [Quote(turn=earlier[0].number, text=opening(earlier[0].reply))]
    earlier = [earlier[0], *earlier[1:][-_EARLIER_TURNS:]]
    kind = kind_for("earlier_words", findings_wording().earlier_words)
    readings = await classify(judge, turns, [Question(one.number, kind, turn.reply) for one in earlier])
    return [Quote(turn=t.number, text=r.quote) for t, r in zip(earlier, readings, strict=True) if r.label == FOUND][:1]
