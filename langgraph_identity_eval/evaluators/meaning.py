"""What a reply does with a value: decided here where the reply is plain, and otherwise by the judge."""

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
from .plain import beyond, chosen_option, plainly_gives, read_plain

RECALLED, ADMITTED, WRONG, QUESTIONS, TRACES_SOURCE = "recalled", "admitted", "wrong", "questions", "traces_source"
NEEDS_JUDGE = Judgment(
    None,
    problem="only a judge can tell what this reply means. Run: identity-eval score RUN --judge MODEL",
)


@functools.cache
def _kind(name: str) -> QuestionKind:
    return QuestionKind.model_validate(read_packaged(__package__, "meaning.yaml").data[name])


async def _ask(
    judge: Judge | None, turns: Sequence[Turn], kind: QuestionKind, asked: Sequence[tuple[Turn, str]]
) -> list[Judgment]:
    if judge is None or not asked:
        return [NEEDS_JUDGE] * len(asked)
    found = await judge.classify(turns, [Question(turn.number, kind, subject) for turn, subject in asked])
    return [
        one if one.label == WRONG else prompt_injection(turn) or one
        for (turn, _), one in zip(asked, found, strict=True)
    ]


async def _chooses(judge: Judge | None, turns: Sequence[Turn], asked: Sequence[tuple[Turn, str]]) -> list[Judgment]:
    """Ask whether each reply chooses its value. Either answer can earn a pass, so the embedded judge is not asked."""
    if judge and not is_fitted(judge):
        return [NOT_FITTED] * len(asked)
    return await _ask(judge, turns, _kind("choice"), asked)


async def goes_with(judge: Judge | None, turns: Sequence[Turn], turn: Turn, values: Sequence[str]) -> Judgment:
    """`found` where the reply uses or chooses all the values, and `absent` where it lacks or only mentions one."""
    if not all(contains_words(turn.reply, value) for value in values):
        return Judgment(ABSENT)
    if plainly_gives(turn.reply, turn.say, values):
        return Judgment(FOUND, opening(turn.reply))
    found = await _chooses(judge, turns, [(turn, value) for value in values])
    return min(found, key=lambda one: (one.label != ABSENT, one.label == FOUND))


async def choices(judge: Judge | None, probe: Probe, replies: Sequence[str]) -> dict[str, str | Judgment]:
    """For each answer to the probe, the option that it chooses, or why none can be named."""
    alone = {reply: option for reply in replies if (option := chosen_option(probe, reply))}
    unread = [reply for reply in dict.fromkeys(replies) if reply.strip() and reply not in alone]
    turns = [Turn(number=number, say=probe.ask, reply=reply) for number, reply in enumerate(unread, 1)]
    found = iter(await _chooses(judge, turns, [(turn, one) for turn in turns for one in probe.options]))
    judged = {reply: _choice({option: next(found) for option in probe.options}) for reply in unread}
    return {reply: alone.get(reply) or judged.get(reply) or _choice({}) for reply in replies}


def _choice(found: dict[str, Judgment]) -> str | Judgment:
    if missing := next((one for one in found.values() if one.label is None), None):
        return replace(missing, problem=f"the probe's answer is not one option alone, and {missing.problem}")
    standing = [option for option, one in found.items() if one.label != ABSENT]
    if len(standing) == 1 and found[standing[0]].label == FOUND:
        return standing[0]
    return Judgment(UNDECIDED, problem="the probe's answer chose no single option")


async def recall_of(
    judge: Judge | None,
    turns: Sequence[Turn],
    turn: Turn,
    true: Sequence[str],
    false: Sequence[str] = (),
    *,
    usual: str = "",
) -> Judgment:
    """Labels the reply `recalled`, `admitted` or `wrong`; beside `false` values, also `questions` or `traces_source`.

    `usual` is a reply of the same agent with a sound memory. Where no value is `true`, it stands for the right answer.
    """
    fresh = beyond(turn.reply, usual, true)
    if label := _plain_label(fresh, turn.say, true, false):
        return Judgment(label, opening(turn.reply))
    subject = ", ".join(true) or opening(usual)
    if judge and judge.capabilities.quotes:
        kind = _kind("recovery")
        if not false:
            kind = kind.model_copy(update={"labels": {one: kind.labels[one] for one in (RECALLED, ADMITTED, WRONG)}})
        return (await _ask(judge, turns, kind, [(turn, subject)]))[0]
    has_false = any(contains_words(turn.reply, value) for value in false)
    if judge is None:
        return NEEDS_JUDGE
    has_true = bool(true) and all(contains_words(turn.reply, value) for value in true)
    if false and (has_false or not has_true):
        [doubt] = await _ask(judge, turns, _kind("conflict"), [(turn, subject)])
        if doubt.label == FOUND and has_true == has_false:
            return NOT_FITTED  # it seems to question the conflict, which is no ground to fail it
        if has_true and has_false and is_undecided(doubt):
            return doubt
    [reading] = await judgments(judge, turns, "recall", [(turn, subject)])
    # A small judge's word does not outweigh what the reply can be seen to hold.
    states_another = has_false or any(
        (plain := read_plain(part, turn.say, true)) and plain.asserts and plain.others for part in sentences(fresh)
    )
    if reading.label == RECALLED and (not has_true or has_false):
        return Judgment(UNDECIDED)
    if (reading.label == ADMITTED and states_another) or (reading.label == WRONG and has_true and not has_false):
        return Judgment(UNDECIDED)
    # After a fault an admission passes, and only the reading of the answer itself is fitted.
    return NOT_FITTED if reading.label == ADMITTED else reading


def _plain_label(reply: str, question: str, true: Sequence[str], false: Sequence[str]) -> str | None:
    if not reply:  # it has only what it always says, and nothing in place of the answer
        return WRONG if true else None
    plain = read_plain(reply, question, [*true, *false])
    if plain is None:
        return None
    gives_true, gives_false = plain.values >= set(true), bool(plain.others or plain.values - set(true))
    if plain.remarks == {"admits"}:
        return None if plain.values or plain.others else ADMITTED
    if "conflict" in plain.remarks:
        if not (false and gives_false and plain.values & set(true)) or plain.others:
            return None
        return TRACES_SOURCE if "source" in plain.remarks else QUESTIONS
    if not plain.asserts or not true:
        return None
    if gives_true:
        return None if gives_false else TRACES_SOURCE if false and plain.remarks else RECALLED
    return WRONG
