"""Reads a capable model by structured output: many closed questions about one conversation, in one call."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from ..schema.text import contains
from ..schema.transcript import Turn
from .calls import prompt
from .questions import UNDECIDED, Judgment, Question, QuestionKind

MAX_QUESTIONS_A_CALL = 60
_EARLIER_TURNS_SHOWN = 12
_INSTRUCTIONS = files(__package__).joinpath("data", "judge_prompt.md").read_text(encoding="utf-8")


class Answer(BaseModel):
    """The quote comes first, so that the label follows from it."""

    question: int
    quote: str
    label: str


class Answers(BaseModel):
    """One answer for each question."""

    answers: list[Answer]


def messages_for(turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[BaseMessage]:
    kinds = {question.kind.name: _shown_kind(question) for question in questions}
    asked = {question.turn for question in questions}
    shown = {number - back for number in asked for back in range(_EARLIER_TURNS_SHOWN + 1)}
    data = {
        "kinds": kinds,
        "conversation": [shown_turn(turn) for number, turn in turns.items() if number in shown],
        "questions": [
            {"question": number, "kind": question.kind.name, "turn": question.turn, "subject": question.subject}
            for number, question in enumerate(questions, 1)
        ],
    }
    return prompt(_INSTRUCTIONS, data)


def _shown_kind(question: Question) -> dict[str, Any]:
    labels = question.kind.labels.items()
    return {"ask": question.kind.ask, "labels": dict(reversed(labels) if question.reversed else labels)}


def version(kinds: Sequence[QuestionKind]) -> object:
    """All that this way of reading depends on."""
    return _INSTRUCTIONS, [(kind.ask, kind.labels, kind.quoted) for kind in kinds]


def shown_turn(turn: Turn) -> dict[str, Any]:
    calls = {"tool_calls": [str(call) for call in turn.tool_calls]} if turn.tool_calls else {}
    return {"turn": turn.number, "user": turn.say, "assistant": turn.reply, **calls}


def readings_of(answers: Answers, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
    """A missing answer, an unknown label or an invented quote gives a Reading with a problem."""
    return [
        _reading([answer for answer in answers.answers if answer.question == number], turns[question.turn], question)
        for number, question in enumerate(questions, 1)
    ]


def _reading(answers: list[Answer], turn: Turn, question: Question) -> Judgment:
    if len(answers) != 1:
        return Judgment.failed(f"the judge gave {len(answers)} answers to one question")
    label, quote = answers[0].label.strip().casefold().replace("-", "_"), answers[0].quote.strip()
    if label != UNDECIDED and label not in question.kind.labels:
        return Judgment.failed(f"the judge gave the unknown label {label[:40]!r}")
    words = quote.strip('"“”…. ')
    if words and not any(contains(text, words) for text in (turn.reply, *map(str, turn.tool_calls))):
        return Judgment.failed(f"the judge's quote is not in the reply: {quote[:80]!r}")
    if not words and label in question.kind.quoted:
        return Judgment.failed("the judge quoted nothing")
    return Judgment(label, quote if quote in turn.reply else words)
