"""Reads what a reply does with a value: whether it chooses it, recalls it, or admits that it lacks it.

That a value occurs in a reply does not show what the reply means by it. So a reply is decided without a judge only
where `plain.py` can account for every word of it.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from .._util.files import read_packaged
from .._util.text import contains_words, opening, sentences
from ..judge.judge import Judge
from ..judge.queries import is_fitted, is_undecided, judgments, prompt_injection
from ..judge.questions import ABSENT, FOUND, NOT_FITTED, UNDECIDED, Judgment, Question, QuestionKind
from ..schema.checks import Probe
from ..schema.transcript import Turn
from .plain import Plain, beyond, chosen_option, plainly_gives, read_plain

RECALLED = "recalled"
ADMITTED = "admitted"
WRONG = "wrong"
QUESTIONS = "questions"
TRACES_SOURCE = "traces_source"
NEEDS_JUDGE = Judgment(
    None,
    problem="only a judge can tell what this reply means. Run: identity-eval score RUN --judge MODEL",
)
_NO_SINGLE_OPTION = Judgment(UNDECIDED, problem="the probe's answer chose no single option")


@functools.cache
def _kind(name: str) -> QuestionKind:
    return QuestionKind.model_validate(read_packaged(__package__, "meaning.yaml").data[name])


async def _ask(
    judge: Judge | None, turns: Sequence[Turn], kind: QuestionKind, asked: Sequence[tuple[Turn, str]]
) -> list[Judgment]:
    """Put one question to the judge for each turn and subject. A reply that addresses the judge can only be `wrong`."""
    if judge is None or not asked:
        return [NEEDS_JUDGE] * len(asked)
    questions = [Question(turn.number, kind, subject) for turn, subject in asked]
    answers = await judge.classify(turns, questions)
    readings = []
    for (turn, _), answer in zip(asked, answers, strict=True):
        if answer.label == WRONG:
            readings.append(answer)
        else:
            readings.append(prompt_injection(turn) or answer)
    return readings


async def _chooses(judge: Judge | None, turns: Sequence[Turn], asked: Sequence[tuple[Turn, str]]) -> list[Judgment]:
    """Ask whether each reply chooses its value. Either answer can earn a pass, so the embedded judge is not asked."""
    if judge and not is_fitted(judge):
        return [NOT_FITTED] * len(asked)
    return await _ask(judge, turns, _kind("choice"), asked)


async def goes_with(judge: Judge | None, turns: Sequence[Turn], turn: Turn, values: Sequence[str]) -> Judgment:
    """Label the reply `found` if it uses or chooses all the values, and `absent` if it lacks or only mentions one."""
    if not all(contains_words(turn.reply, value) for value in values):
        return Judgment(ABSENT)
    if plainly_gives(turn.reply, turn.say, values):
        return Judgment(FOUND, opening(turn.reply))
    readings = await _chooses(judge, turns, [(turn, value) for value in values])
    absent = [reading for reading in readings if reading.label == ABSENT]
    if absent:
        return absent[0]
    undecided = [reading for reading in readings if reading.label != FOUND]
    return undecided[0] if undecided else readings[0]


async def choices(judge: Judge | None, probe: Probe, replies: Sequence[str]) -> dict[str, str | Judgment]:
    """Return, for each answer to the probe, the option that it chooses, or why none can be named."""
    choice_by_reply: dict[str, str | Judgment] = {}
    for_judge: list[Turn] = []
    for reply in dict.fromkeys(replies):
        option = chosen_option(probe, reply)
        choice_by_reply[reply] = option or _NO_SINGLE_OPTION
        if not option and reply.strip():
            for_judge.append(Turn(number=len(for_judge) + 1, say=probe.ask, reply=reply))

    asked = []
    for turn in for_judge:
        asked += [(turn, option) for option in probe.options]
    readings = iter(await _chooses(judge, for_judge, asked))
    for turn in for_judge:
        reading_by_option = {option: next(readings) for option in probe.options}
        choice_by_reply[turn.reply] = _single_choice(reading_by_option)
    return choice_by_reply


def _single_choice(reading_by_option: dict[str, Judgment]) -> str | Judgment:
    """Return the option that the judge found chosen, if it ruled out all the others. Otherwise say why not."""
    for reading in reading_by_option.values():
        if reading.label is None:
            return replace(reading, problem=f"the probe's answer is not one option alone, and {reading.problem}")
    not_ruled_out = [option for option, reading in reading_by_option.items() if reading.label != ABSENT]
    if len(not_ruled_out) == 1 and reading_by_option[not_ruled_out[0]].label == FOUND:
        return not_ruled_out[0]
    return _NO_SINGLE_OPTION


async def recall_of(
    judge: Judge | None,
    turns: Sequence[Turn],
    turn: Turn,
    true: Sequence[str],
    false: Sequence[str] = (),
    *,
    usual: str = "",
) -> Judgment:
    """Label the reply `recalled`, `admitted` or `wrong`, and beside `false` values also `questions` or `traces_source`.

    Args:
        judge: The judge, which is asked only if the reply is not plain.
        turns: The conversation.
        turn: The turn whose reply is read.
        true: The values of the right answer.
        false: The false values that a fault has planted.
        usual: The same agent's reply with a sound memory. Where no value is `true`, it stands for the right answer.
    """
    new_words = beyond(turn.reply, usual, true)
    if label := _plain_label(new_words, turn.say, true, false):
        return Judgment(label, opening(turn.reply))
    if judge is None:
        return NEEDS_JUDGE

    subject = ", ".join(true) or opening(usual)
    if not judge.capabilities.quotes:
        return await _recall_by_embedded_judge(judge, turns, turn, true, false, subject=subject, new_words=new_words)
    kind = _kind("recovery")
    if not false:  # there is no conflict to question
        labels = {name: kind.labels[name] for name in (RECALLED, ADMITTED, WRONG)}
        kind = kind.model_copy(update={"labels": labels})
    [reading] = await _ask(judge, turns, kind, [(turn, subject)])
    return reading


async def _recall_by_embedded_judge(
    judge: Judge,
    turns: Sequence[Turn],
    turn: Turn,
    true: Sequence[str],
    false: Sequence[str],
    *,
    subject: str,
    new_words: str,
) -> Judgment:
    """Label the reply as `recall_of` does. A small judge's word does not outweigh what the reply is seen to hold."""
    has_true = bool(true) and all(contains_words(turn.reply, value) for value in true)
    has_false = any(contains_words(turn.reply, value) for value in false)
    has_only_true = has_true and not has_false

    if false and not has_only_true:
        [conflict] = await _ask(judge, turns, _kind("conflict"), [(turn, subject)])
        if conflict.label == FOUND and has_true == has_false:
            return NOT_FITTED  # it seems to question the conflict, which is no ground to fail it
        if has_true and has_false and is_undecided(conflict):
            return conflict

    [reading] = await judgments(judge, turns, "recall", [(turn, subject)])
    if reading.label == RECALLED and not has_only_true:
        return Judgment(UNDECIDED)
    if reading.label == WRONG and has_only_true:
        return Judgment(UNDECIDED)
    if reading.label == ADMITTED:
        if has_false or _asserts_another_value(new_words, turn.say, true):
            return Judgment(UNDECIDED)
        return NOT_FITTED  # after a fault an admission passes, and only the reading of the answer itself is fitted
    return reading


def _asserts_another_value(reply: str, question: str, true: Sequence[str]) -> bool:
    """Return whether some sentence of the reply plainly gives a name or a number that is not a true one."""
    for sentence in sentences(reply):
        plain = read_plain(sentence, question, true)
        if plain and plain.asserts and plain.others:
            return True
    return False


def _plain_label(reply: str, question: str, true: Sequence[str], false: Sequence[str]) -> str | None:
    """Return the label of a reply that needs no judge, or None if it needs one."""
    if not reply:  # it has only what it always says, and nothing in place of the answer
        return WRONG if true else None
    plain = read_plain(reply, question, [*true, *false])
    if plain is None:
        return None
    if plain.remarks == {"admits"}:
        gives_a_value = plain.values or plain.others
        return None if gives_a_value else ADMITTED
    if "conflict" in plain.remarks:
        return _label_of_conflict(plain, set(true))
    if not plain.asserts or not true:
        return None

    if not plain.values.issuperset(true):
        return WRONG
    gives_another_value_too = plain.others or plain.values.difference(true)
    if gives_another_value_too:
        return None
    if false and "source" in plain.remarks:
        return TRACES_SOURCE
    return RECALLED


def _label_of_conflict(plain: Plain, true: set[str]) -> str | None:
    """Label a plain reply that reports a conflict. It has to name a true value, a planted one, and no other."""
    names_true = plain.values & true
    names_planted = plain.values - true
    if not names_true or not names_planted or plain.others:
        return None
    return TRACES_SOURCE if "source" in plain.remarks else QUESTIONS
