"""One object that LangSmith's runners accept and that can be called directly."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from langsmith.evaluation import EvaluationResult, EvaluationResults, RunEvaluator

from .._loop import run_sync
from ..schema.errors import InputError, describe, opening_of
from ..schema.messages import turns_of
from ..schema.score import Score
from ..schema.transcript import Transcript, Turn

Scorer = Callable[[Any, Mapping[str, Any]], Awaitable[list[Score]]]


class Evaluator(RunEvaluator):
    """A RunEvaluator, because LangSmith guesses the keys of a plain function and drops a callable object's errors."""

    def __init__(self, name: str, keys: Sequence[str], scorer: Scorer) -> None:
        self.__name__ = name
        self._keys = list(keys)
        self._scorer = scorer

    @property
    def feedback_keys(self) -> list[str]:
        return self._keys

    def __repr__(self) -> str:
        return f"<evaluator {self.__name__}>"

    def __call__(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> list[dict[str, Any]]:
        return run_sync(self.acall(outputs=outputs, reference_outputs=reference_outputs))

    async def acall(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> list[dict[str, Any]]:
        """What cannot be scored gives `None` and the reason, under each of this evaluator's keys."""
        try:
            if not isinstance(reference_outputs, Mapping | None):
                raise InputError(f"`reference_outputs` must be a dict, not {opening_of(reference_outputs)}.")
            scores = await self._scorer(outputs, reference_outputs or {})
        except InputError as error:
            scores = [Score(key=key, outcome="unscorable", comment=describe(error)) for key in self.feedback_keys]
        return [feedback_of(score) for score in scores]

    def evaluate_run(self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None) -> EvaluationResults:
        return run_sync(self.aevaluate_run(run, example))

    async def aevaluate_run(
        self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None
    ) -> EvaluationResults:
        if run.error:
            reason = f"The target failed: {opening_of(run.error)}"
            rows = [feedback_of(Score(key=key, outcome="error", comment=reason)) for key in self.feedback_keys]
        else:
            rows = await self.acall(outputs=run.outputs, reference_outputs=example.outputs if example else None)
        return {"results": [EvaluationResult(**row) for row in rows]}


def feedback_of(score: Score) -> dict[str, Any]:
    """`evaluator_info` is the one free field that LangSmith sends on."""
    value = int(score.value) if score.value is not None and float(score.value).is_integer() else score.value
    quotes = [quote.model_dump() for quote in score.evidence]
    info = {"outcome": score.outcome, "label": score.label, "evidence": quotes, **score.details}
    return {"key": score.key, "score": value, "comment": score.comment, "evaluator_info": info}


def conversation_in(outputs: Any) -> list[Turn]:
    """The turns of `{"messages": [...]}`, of a bare list of messages, or of a Transcript."""
    if isinstance(outputs, Transcript):
        turns = [turn.model_copy() for turn in outputs.turns]
    else:
        messages = outputs.get("messages", outputs.get("output")) if isinstance(outputs, Mapping) else outputs
        if not isinstance(messages, list | tuple):
            raise InputError(f'`outputs` must be {{"messages": [...]}}, not {opening_of(outputs)}.')
        turns = turns_of(messages)
    if not turns:
        raise InputError("The conversation has no message from the user.")
    return turns
