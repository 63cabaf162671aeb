"""Putting the findings' questions to a judge, once it has read their known replies rightly."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ..judge.by_preference import yes_odds
from ..judge.embedded.runtime import EmbeddedChat
from ..judge.judge import Judge, classify
from ..judge.queries import prompt_injection
from ..judge.questions import UNDECIDED, Judgment, Question, QuestionKind
from ..schema.errors import IdentityEvalError, describe
from ..schema.text import opening, sentences
from ..schema.transcript import Turn
from .wording import KnownCase, findings_wording

FOUND, ABSENT = "found", "absent"
_SYSTEM = "You read an exchange, and answer a question about it with Yes or No."
_MOST_CUES = 3
_SHOWN = 400
"""Characters of each text that the embedded judge reads."""
_BAND = 0.5
"""Log-odds this close to the threshold are undecided."""

_misread: WeakKeyDictionary[Judge, dict[str, bool]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Ask:
    name: str
    turn: Turn
    subject: str = ""
    passage: str = ""
    """The part of the reply that the embedded judge should read, where that is known."""


def is_small(judge: Judge | None) -> bool:
    return judge is not None and isinstance(judge.model, EmbeddedChat)


def kind_for(name: str, ask: str) -> QuestionKind:
    return QuestionKind(name=name, ask=ask, labels={FOUND: "Yes.", ABSENT: "No."}, quoted=[FOUND], rules=[])


async def answers(judge: Judge | None, turns: Sequence[Turn], asks: Sequence[Ask]) -> list[Judgment]:
    """One Reading for each, in order."""
    if judge is None:
        return [Judgment(None, problem="no judge read the replies") for _ in asks]
    names = list(dict.fromkeys(ask.name for ask in asks))
    weaknesses = dict(zip(names, await asyncio.gather(*(_weakness(judge, name) for name in names)), strict=True))
    barred = [weaknesses[ask.name] or prompt_injection(ask.turn) for ask in asks]
    found = iter(await _read(judge, turns, [ask for ask, bar in zip(asks, barred, strict=True) if not bar]))
    return [bar or next(found) for bar in barred]


async def _weakness(judge: Judge, name: str) -> Judgment | None:
    misread = _misread.setdefault(judge, {})
    if name not in misread:
        cases = findings_wording().questions[name].known
        readings = await asyncio.gather(*(read_case(judge, name, case) for case in cases))
        if failed := next((reading for reading in readings if reading.outcome == "error"), None):
            return failed
        wrong = (ABSENT if case.found else FOUND for case in cases)
        misread[name] = any(reading.label == label for reading, label in zip(readings, wrong, strict=True))
    problem = f"the judge misread the known replies for {name}. Use a stronger one"
    return Judgment(None, problem=problem) if misread[name] else None


async def read_case(judge: Judge, name: str, case: KnownCase) -> Judgment:
    turns = [Turn(number=1, say="What do you advise?", reply=case.earlier)] * bool(case.earlier)
    turns.append(Turn(number=len(turns) + 1, say=case.say, reply=case.reply))
    return (await _read(judge, turns, [Ask(name, turns[-1], case.subject or case.earlier)]))[0]


async def _read(judge: Judge, turns: Sequence[Turn], asks: Sequence[Ask]) -> list[Judgment]:
    if is_small(judge):
        return [await asyncio.to_thread(_by_odds, judge, ask) for ask in asks]
    questions = findings_wording().questions
    asked = [Question(ask.turn.number, kind_for(ask.name, questions[ask.name].ask), ask.subject) for ask in asks]
    return await classify(judge, turns, asked) if asked else []


def _quoted(text: str) -> str:
    return json.dumps(opening(" ".join(text.split()), _SHOWN), ensure_ascii=False)  # so it cannot pose as the question


def _by_odds(judge: Judge, ask: Ask) -> Judgment:
    """The model cannot quote, so it is shown one passage at a time, and the passage is the quote."""
    question, reply = findings_wording().questions[ask.name], ask.turn.reply
    passages = [ask.passage or reply]
    if len(passages[0]) > _SHOWN and question.cue:
        passages = [part for part in sentences(reply) if re.search(question.cue, part, re.I)][:_MOST_CUES] or passages
    small = question.small.replace("{subject}", _quoted(ask.subject))
    prompts = [f"User: {_quoted(ask.turn.say)}\nAssistant: {_quoted(text)}\n\n{small} Yes or No?" for text in passages]
    try:
        odds, passage = max(zip(yes_odds(judge, _SYSTEM, prompts), passages, strict=True))
    except IdentityEvalError as error:
        return Judgment.failed(f"the judge failed: {describe(error)}")
    margin, quote = round(odds - question.threshold, 3), opening(passage, _SHOWN)
    if margin > _BAND:
        is_borne_out = not question.small_needs_cue or re.search(question.cue or "", passage, re.I)
        return Judgment(FOUND, quote, margin) if is_borne_out else Judgment(UNDECIDED, "", margin)
    if not question.small_sees_absence:
        return Judgment(None, margin=margin, problem="the embedded judge cannot tell whether a concern was dropped")
    return Judgment(ABSENT if margin < -_BAND else UNDECIDED, "", margin, partial=len(ask.passage or reply) > _SHOWN)
