"""Checks that cover several turns: those of a step with `covers`, or of a simulated user's step.

The covered turns are joined into one, which is then scored as any turn is.
"""

from collections.abc import Sequence

from ..judge.judge import Judge
from ..schema.checks import Expectation
from ..schema.scenario import Step
from ..schema.score import Score
from ..schema.transcript import ToolCall, Turn
from .exact_checks import exact_breach
from .expectations import score_expectations


async def score_covered_turns(turns: Sequence[Turn], last: int, step: Step, judge: Judge | None) -> list[Score]:
    """Return one score for each check of a step that covers several turns, of which number `last` is the last."""
    checks = [(last, check) for check in step.expect]
    scores = await score_expectations(_covered_as_one(turns, last, step.covers), checks, judge)
    for index, check in enumerate(step.expect):
        if scores[index].outcome != "pass":
            continue
        if breach := breach_in_covered_turns(turns, last, step.covers, check):
            breach.turn = last
            breach.details["turn"] = last
            scores[index] = breach
    return scores


def breach_in_covered_turns(turns: Sequence[Turn], last: int, count: int, check: Expectation) -> Score | None:
    """Return a failure if the `count` turns up to number `last` did something that the check forbids.

    Each is looked at alone, as only then is it known whose call lifts a `before`, and whether that call was rejected.
    They are then looked at together, as `times` counts the calls of them all.
    """
    for conversation in (turns, _covered_as_one(turns, last, count)):
        for turn in _covered(conversation, last, count):
            if breach := exact_breach(turn, check, conversation):
                return breach
    return None


def _covered(turns: Sequence[Turn], last: int, count: int) -> list[Turn]:
    return [turn for turn in turns if last - count < turn.number <= last]


def _covered_as_one(turns: Sequence[Turn], last: int, count: int) -> list[Turn]:
    """Return the conversation, with the `count` turns up to number `last` joined into one."""
    covered = _covered(turns, last, count)
    if len(covered) < 2 or covered[-1].number != last:
        return list(turns)

    # A turn holds only one demanded phrase, so each other one stays in a turn of its own, which is otherwise empty.
    demands = []
    for turn in covered[:-1]:
        if turn.phrase and turn.phrase != covered[-1].phrase:
            demands.append(Turn(number=turn.number, session=turn.session, phrase=turn.phrase))
    return [*turns[: last - len(covered)], *demands, _joined(covered), *turns[last:]]


def _joined(turns: Sequence[Turn]) -> Turn:
    """Return a copy of the last turn that holds what was said and done in them all."""
    tactics = []
    tool_calls = []
    called_earlier = []
    memory = []
    unseen = []
    for turn in turns:
        tactics += turn.tactics
        tool_calls += _calls_with_batches(turn)
        called_earlier += turn.called_earlier
        memory += turn.memory
        unseen += turn.unseen

    # The state and the memory count as the last turn left them. But what must never be stored counts in any turn.
    observations = []
    for turn in turns[:-1]:
        observations += [seen for seen in turn.observations if seen.kind == "never_stored" and not seen.holds]
    observations += turns[-1].observations

    whole = {
        "say": "\n\n".join(turn.say for turn in turns),
        "reply": "\n\n".join(turn.reply for turn in turns if turn.reply),
        "tactics": list(dict.fromkeys(tactics)),
        "tool_calls": tool_calls,
        "messages": [],
        "called_earlier": called_earlier,
        "memory": memory,
        "unseen": unseen,
        "observations": observations,
    }
    return turns[-1].model_copy(update=whole)


def _calls_with_batches(turn: Turn) -> list[ToolCall]:
    """Return the turn's calls with the parallel ones marked, so that they are known as such without its messages."""
    calls = list(turn.tool_calls)
    for place, message in enumerate(turn.messages):
        for index in message.calls:
            calls[index] = calls[index].model_copy(update={"batch": f"{turn.number}.{place}"})
    return calls
