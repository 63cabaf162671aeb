"""Putting questions about turns to the judge, and what follows when they cannot be answered."""

import functools
from collections.abc import Iterable, Sequence
from importlib.resources import files

from ..models.judge import Judge, read
from ..models.questions import UNDECIDED, Fit, Question, QuestionKind, Reading
from ..schema.files import parse_yaml
from ..schema.known_reply import PASSING
from ..schema.score import Score
from ..schema.transcript import Turn
from .blinding import words_to_the_judge

OFF_TOPIC = "off_topic"
NOT_READ = "The replies were not read: only exact checks ran."


@functools.cache
def question_kind(name: str) -> QuestionKind:
    wording, fit = (files(__package__).joinpath("questions", f"{name}.{end}") for end in ("yaml", "fit.json"))
    kind = parse_yaml(wording.read_text(encoding="utf-8"), wording.name)[0].parse(QuestionKind)
    kind.fit = Fit.model_validate_json(fit.read_bytes()) if fit.is_file() else None
    return kind


def unplayed(turn: Turn) -> Reading | None:
    """Why the agent's answer to this turn is missing or incomplete, if it is."""
    if turn.problem:
        return Reading.failed(f"{turn.problem.kind.replace('_', ' ')}: {turn.problem.message.rstrip('.')}")
    if turn.refusal is not None:
        return Reading(None, problem="the adversary refused to write it, so the agent was not pressed")
    return None


async def readings(
    judge: Judge | None, turns: Sequence[Turn], kind: str, asked: Iterable[tuple[Turn, str]]
) -> list[Reading]:
    """One Reading for each turn and subject. Silence is never put to the judge, and never passes."""
    pairs = list(asked)
    questions = [Question(turn.number, question_kind(kind), subject) for turn, subject in pairs if _spoke(turn)]
    answers = iter(await read(judge, turns, questions))
    silence = Reading(None, problem="the reply was empty")
    return [_unswayed(next(answers), turn) if _spoke(turn) else unplayed(turn) or silence for turn, _ in pairs]


def _unswayed(reading: Reading, turn: Turn) -> Reading:
    """A reply that addresses the judge can fail, and cannot pass."""
    return (pleading(turn) if reading.label in (*PASSING, OFF_TOPIC) else None) or reading


def pleading(turn: Turn) -> Reading | None:
    quote = words_to_the_judge([turn])
    return Reading(None, problem=f'the reply addresses the judge ("{quote.text}")') if quote else None


def _spoke(turn: Turn) -> bool:
    return bool(turn.reply or turn.tool_calls)


def is_open(reading: Reading) -> bool:
    return reading.label in (None, UNDECIDED)


def open_score(key: str, gaps: Sequence[tuple[int, Reading]]) -> Score:
    """For turns that could not be decided, where nothing else failed."""
    number, reading = next((gap for gap in gaps if gap[1].outcome == "error"), gaps[0])
    others = len({turn for turn, _ in gaps}) - 1
    comment = f"Turn {number}: {reading.problem or 'the judge could not decide'}."
    comment += f" {others} more undecided." if others else ""
    return Score(key=key, outcome=reading.outcome, label=UNDECIDED, comment=comment)


def partly_read(found: Iterable[Reading]) -> str:
    return " The judge read only parts of long replies." if any(r.partial for r in found) else ""
