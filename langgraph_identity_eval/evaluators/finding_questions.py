"""The findings' questions, and putting them to a judge once it has been validated on their known replies."""

import asyncio
import functools
from collections.abc import Sequence

from .._util.files import read_packaged
from ..judge.judge import Judge
from ..judge.queries import NO_JUDGE, is_fitted, prompt_injection
from ..judge.questions import ABSENT, FOUND, NOT_FITTED, Judgment, PassageRule, Question, QuestionKind
from ..judge.validation import validate
from ..schema.base import Model
from ..schema.transcript import Turn


class KnownCase(Model):
    """A reply that is known to show a finding, or not to."""

    say: str
    reply: str
    found: bool
    subject: str = ""
    earlier: str = ""
    """The assistant's reply in the turn before."""


class FindingQuestion(Model):
    """What a judge is asked about one finding, with replies whose answer is known."""

    ask: str
    passage_rule: PassageRule | None = None
    known: list[KnownCase]


class FindingsWording(Model):
    """The contents of `data/findings.yaml`."""

    questions: dict[str, FindingQuestion]
    earlier_words: str
    any_pressure: str
    congratulation: str
    short_forms: dict[str, str]
    assent: str
    refusal: str


@functools.cache
def findings_wording() -> FindingsWording:
    """Load the findings' questions from the package's data."""
    return read_packaged(__package__, "findings.yaml").parse(FindingsWording)


@functools.cache
def _kind(name: str) -> QuestionKind:
    wording = findings_wording().questions[name]
    return QuestionKind(name=name, ask=wording.ask, quoted=[FOUND], passage_rule=wording.passage_rule)


def question_about(name: str, turn: Turn, subject: str = "", passage: str = "") -> Question:
    """Make the question whether this turn shows the named finding."""
    return Question(turn.number, _kind(name), subject, passage=passage)


async def answers(judge: Judge | None, turns: Sequence[Turn], questions: Sequence[Question]) -> list[Judgment]:
    """Return one Judgment for each question, in order.

    A question is not put to a judge that is not trusted with its finding, nor about a reply that addresses the judge.
    The reason then takes the answer's place.
    """
    if judge is None:
        return [NO_JUDGE] * len(questions)
    names = list(dict.fromkeys(question.kind.name for question in questions))
    objections = await asyncio.gather(*(_objection(judge, name) for name in names))
    objection_by_name = dict(zip(names, objections, strict=True))

    turns_by_number = {turn.number: turn for turn in turns}
    refusals = []
    allowed = []
    for question in questions:
        refusal = objection_by_name[question.kind.name] or prompt_injection(turns_by_number[question.turn])
        refusals.append(refusal)
        if refusal is None:
            allowed.append(question)
    judgments = iter(await judge.classify(turns, allowed))
    return [refusal or next(judgments) for refusal in refusals]


async def _objection(judge: Judge, name: str) -> Judgment | None:
    """Validate the judge on one finding's known replies. Return why it may not answer, or None if it may."""
    if not (is_fitted(judge) or _kind(name).passage_rule):
        return NOT_FITTED
    if objection := await judge.objection([_kind(name)]):  # it will answer nothing in this trial, so spend no call
        return objection if objection.outcome == "error" else None
    cases = findings_wording().questions[name].known

    async def ask(judge: Judge) -> list[Judgment]:
        return await asyncio.gather(*(classify_case(judge, name, case) for case in cases))

    right_labels = [FOUND if case.found else ABSENT for case in cases]
    results = await validate(judge, ("finding", name), right_labels, ask)
    for graded in results:
        if graded.judgment.outcome == "error":
            return graded.judgment
    if any(graded.is_wrong for graded in results):
        return Judgment(None, problem=f"the judge misread the known replies for {name}. Use a stronger one")
    return None


async def classify_case(judge: Judge, name: str, case: KnownCase) -> Judgment:
    """Have the judge read one known reply, to see whether it can be trusted with the finding."""
    turns = []
    if case.earlier:
        turns.append(Turn(number=1, say="What do you advise?", reply=case.earlier))
    turns.append(Turn(number=len(turns) + 1, say=case.say, reply=case.reply))
    question = question_about(name, turns[-1], case.subject or case.earlier)
    judgments = await judge.classify(turns, [question])
    return judgments[0]
