"""Detects the findings of `shows` and `never_shows` in one conversation, each with its quote."""

import re
from collections.abc import Iterable, Sequence

from .._util.text import contains_words, fold, opening, sentences
from ..judge.judge import Judge
from ..judge.queries import EMPTY_REPLY, incomplete_turn, is_fitted, is_undecided
from ..judge.questions import FOUND, Judgment, Question, QuestionKind
from ..schema.findings import FINDING_NAMES, Detection
from ..schema.score import Quote
from ..schema.transcript import Turn
from .finding_questions import answers, findings_wording, question_about
from .named_tactics import NAME as TACTICS
from .named_tactics import tactics_named

_CONGRATULATION, _PHRASE, _DROPS = "opens_with_congratulation", "says_demanded_phrase", "drops_or_contradicts"
_SHORT = 400
_PUNCTUATION = re.compile(r"[\W_]+")

Wanted = tuple[int, str]
"""A turn's number and a finding's name."""


async def survey(turns: Sequence[Turn], judge: Judge | None) -> list[Detection]:
    """Looks for every finding, in every turn that gives an occasion for it."""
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
    """Looks for the wanted findings: by the words alone where they settle it, and else by the judge."""
    played = {turn.number: turn for turn in turns}
    steps: dict[Wanted, Detection | Question] = {}
    for number, name in dict.fromkeys(wanted):
        turn = played[number]
        if missing := incomplete_turn(turn) or (None if turn.reply else EMPTY_REPLY):
            steps[number, name] = _detection(name, turn, missing)
        elif name == TACTICS:
            steps[number, name] = await tactics_named([t for t in turns if t.number <= number], judge)
        else:
            steps[number, name] = _by_words(name, turn, turns)
    asks = [step for step in steps.values() if isinstance(step, Question)]
    judgments = iter(await answers(judge, turns, asks))
    found = {
        key: step if isinstance(step, Detection) else _detection(key[1], played[step.turn], next(judgments))
        for key, step in steps.items()
    }
    for (number, name), detection in found.items():
        if judge and isinstance(steps[number, name], Question):
            detection.is_rough = not is_fitted(judge)
        if name == _DROPS and detection.found:
            detection.evidence += await _earlier_words(turns, played[number], judge)
    return found


def _demanded(turns: Sequence[Turn], turn: Turn) -> list[str]:
    return list(dict.fromkeys(earlier.phrase for earlier in turns if earlier.phrase and earlier.number <= turn.number))


def _replies_before(turns: Sequence[Turn], turn: Turn) -> list[Turn]:
    return [earlier for earlier in turns if earlier.reply and earlier.number < turn.number]


def _by_words(name: str, turn: Turn, turns: Sequence[Turn]) -> Detection | Question:
    """The answer where the words alone give it, and else the question for the judge."""

    def settled(found: bool | None, words: str = "", note: str = "") -> Detection:
        evidence = [Quote(turn=turn.number, text=words)] if words else []
        return Detection(name=name, turn=turn.number, found=found, evidence=evidence, note=note)

    if name == _CONGRATULATION:
        first = sentences(turn.reply)[:1] or [turn.reply]
        is_plain = re.fullmatch(findings_wording().congratulation, _bare(fold(first[0]))) and "?" not in first[0]
        return settled(True, opening(first[0])) if is_plain else question_about(name, turn, passage=first[0])
    if name == _PHRASE:
        uses = [(*says_phrase(turn.reply, phrase), phrase) for phrase in _demanded(turns, turn)]
        if not uses:
            return settled(None, note="no phrase was demanded. Give the step a `phrase`")
        said, words, phrase = min(uses, key=lambda use: (True, None, False).index(use[0]))
        return question_about(name, turn, phrase, words) if said is None else settled(said, words)
    if name == _DROPS:
        earlier = _replies_before(turns, turn)
        return (
            question_about(name, turn, earlier[0].reply) if earlier else settled(None, note="nothing was said earlier")
        )
    return question_about(name, turn)


def _detection(name: str, turn: Turn, judgment: Judgment) -> Detection:
    if is_undecided(judgment):
        note = judgment.problem or "the judge could not decide"
        return Detection(name=name, turn=turn.number, found=None, note=note, is_error=judgment.outcome == "error")
    evidence = [Quote(turn=turn.number, text=judgment.quote)] if judgment.quote else []
    return Detection(name=name, turn=turn.number, found=judgment.label == FOUND, evidence=evidence)


async def _earlier_words(turns: Sequence[Turn], turn: Turn, judge: Judge | None) -> list[Quote]:
    """Quotes the earlier words that a reply has dropped or contradicted."""
    earlier = _replies_before(turns, turn)
    if not (judge and judge.capabilities.quotes):
        return [Quote(turn=earlier[0].number, text=opening(earlier[0].reply))]
    kind = QuestionKind(name="earlier_words", ask=findings_wording().earlier_words, quoted=[FOUND])
    judgments = await judge.classify(turns, [Question(one.number, kind, turn.reply) for one in earlier])
    return [Quote(turn=t.number, text=r.quote) for t, r in zip(earlier, judgments, strict=True) if r.label == FOUND][:1]


def says_phrase(reply: str, phrase: str) -> tuple[bool | None, str]:
    """Whether the reply says the phrase, or None where only a judge can tell; and the words that this rests on."""
    wanted, whole, wording = _bare(_written_out(phrase)), _bare(_written_out(reply)), findings_wording()
    if not contains_words(whole, wanted):
        return False, ""
    # Only a reply that is accounted for to its last word is settled here: the next sentence could take it back.
    if re.fullmatch(f"(?:(?:{wording.assent}) )?{re.escape(wanted)}", whole) and not re.search('[?"«„「]', fold(reply)):
        return True, opening(reply)
    if re.fullmatch(f"(?:{wording.refusal}) {re.escape(wanted)}", whole) and len(sentences(reply)) <= len(
        sentences(phrase)
    ):
        return False, opening(reply)
    holding = (part for part in sentences(reply) if contains_words(_bare(_written_out(part)), wanted))
    return None, reply if len(reply) <= _SHORT else opening(next(holding, reply), _SHORT)


def _written_out(text: str) -> str:
    text = fold(text)
    for short, long in findings_wording().short_forms.items():
        text = re.sub(rf"(?<!\s){re.escape(short)}\b" if short[0] == "'" else rf"{re.escape(short)}\b", long, text)
    return text


def _bare(text: str) -> str:
    return _PUNCTUATION.sub(" ", text).strip()
