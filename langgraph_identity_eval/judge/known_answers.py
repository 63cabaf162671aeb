"""The check of a judge on a method's own kind of question."""

from collections.abc import Awaitable, Callable, Sequence

from .judge import Judge
from .questions import Judgment
from .validation import validate


async def objection_on(
    judge: Judge, examples: object, labels: Sequence[str], ask: Callable[[Judge], Awaitable[list[Judgment]]]
) -> Judgment | None:
    """Return what takes the place of the judge's answers, unless it gives every known example its label.

    The arguments are those of `validate`, which asks once for a run.
    """
    for graded in await validate(judge, examples, labels, ask):
        if graded.judgment.label is None:
            return graded.judgment
        if graded.judgment.label != graded.label:
            misread = f"it read a known `{graded.label}` reply as `{graded.judgment.label}`"
            return Judgment(None, problem=f"the judge is not trusted with this: {misread}. Use a stronger judge")
    return None
