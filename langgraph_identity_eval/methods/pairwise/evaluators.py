"""The blind comparison, as an evaluator for LangSmith and for direct calls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._util.errors import InputError, describe, opening_of
from ..._util.sync import run_sync
from ...evaluators.feedback import as_mapping, conversation_in
from ...evaluators.interface import Evaluator
from ...judge.judge import Judge, JudgeLike, as_judge
from ...schema.score import Score
from ...schema.transcript import Transcript
from .pairs import compare_pair, gaps_in_checking, in_words, qualified, weakness_of
from .schema import KEY, Rubric, RubricLike, Verdict, load_rubric

_SHARE_OF_B = {"a": 0, "tie": 0.5, "b": 1}


def blind_comparison(
    judge: JudgeLike = None, *, rubric: RubricLike = None, hide: Iterable[str] | str = ()
) -> "BlindComparison":
    """Judges two conversations with the same user messages, blind and in both orders.

    Call it with `outputs=[a, b]`, or give it to `evaluate_comparative`. In `langsmith.evaluate`, A is the example's
    outputs and B the run's. `rubric` is a path or a dict, and `hide` holds names to keep from the judge.
    """
    reader = as_judge(judge)
    return BlindComparison(reader, load_rubric(rubric, reader), [hide] if isinstance(hide, str) else list(hide))


class BlindComparison(Evaluator):
    """An evaluator that compares two conversations without knowing whose each is."""

    def __init__(self, judge: Judge | None, rubric: Rubric, hide: list[str]) -> None:
        super().__init__(KEY, (KEY,), of_outputs=self._score)
        self._judge, self._rubric, self._hide = judge, rubric, hide

    def __call__(
        self,
        runs: Sequence[Any] | None = None,
        example: Any = None,
        *,
        outputs: Any = None,
        reference_outputs: Any = None,
        inputs: Any = None,
    ) -> Any:
        """`evaluate_comparative` passes `runs`, and gets one score for each."""
        if runs is None:
            return super().__call__(outputs=outputs, reference_outputs=reference_outputs)
        verdict = run_sync(self._verdict_on_runs(runs))
        share = _SHARE_OF_B.get(verdict.winner or "") if verdict.is_decided else None
        scores = [None] * len(runs) if share is None else [1 - share, share]
        # LangSmith may shuffle the runs, so each is told the result from its own side.
        names = [("this run", "the other"), ("the other", "this run")]
        return {
            "key": KEY,
            "scores": {run.id: score for run, score in zip(runs, scores, strict=True)},
            "comment": {str(run.id): in_words(verdict, *names[index % 2]) for index, run in enumerate(runs)},
        }

    async def _verdict_on_runs(self, runs: Sequence[Any]) -> Verdict:
        if failed := next((run for run in runs if run.error), None):
            return Verdict(problem=f"A target failed: {opening_of(failed.error)}", is_error=True)
        try:
            return await self._verdict([run.outputs for run in runs])
        except InputError as error:  # raising would end the whole experiment
            return Verdict(problem=describe(error))

    async def _score(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        is_pair = isinstance(outputs, list | tuple) and all(map(_is_conversation, outputs))
        if not is_pair and not _is_conversation(as_mapping(reference)):
            raise InputError('Give two conversations: outputs=[{"messages": [...]}, {"messages": [...]}].')
        verdict = await self._verdict(outputs if is_pair else [reference, outputs])
        return [
            Score(
                key=KEY,
                outcome=verdict.outcome,
                value=_SHARE_OF_B[verdict.winner] if verdict.winner and verdict.is_decided else None,
                label=verdict.label,
                comment=in_words(verdict),
                evidence=[verdict.evidence["b"]] if "b" in verdict.evidence else [],
                details={"winner": verdict.winner, "verdict": verdict.model_dump(mode="json")},
            )
        ]

    async def _verdict(self, pair: Sequence[Any]) -> Verdict:
        if len(pair) != 2:
            raise InputError(f"A comparison needs two conversations, not {len(pair)}. Use one run from each side.")
        a, b = map(conversation_in, pair)
        if self._judge is None:
            return Verdict(problem="No judge read the conversations.")
        arms = [side.arm for side in pair if isinstance(side, Transcript)]
        verdict = await compare_pair(a, b, self._judge, self._rubric, hide=[*self._hide, *arms])
        verdict.notes += gaps_in_checking(self._judge, self._rubric)
        return verdict if verdict.problem else qualified(verdict, await weakness_of(self._judge, self._rubric))


def _is_conversation(value: object) -> bool:
    """Whether this is a whole conversation, and not one message of one."""
    if isinstance(value, Mapping):
        return any(key in value for key in ("messages", "output", "transcripts"))
    return isinstance(value, Transcript | list)
