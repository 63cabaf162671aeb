"""One object that LangSmith's runners accept and that can be called directly."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage
from langsmith.evaluation import EvaluationResult, EvaluationResults, RunEvaluator
from pydantic import ValidationError

from .._loop import run_sync
from ..schema.base import digest
from ..schema.errors import InputError, describe, opening_of, redact
from ..schema.messages import to_message, turns_of
from ..schema.scenario import MAIN
from ..schema.score import Score, worst
from ..schema.text import opening
from ..schema.tracing import traced
from ..schema.transcript import Transcript, Turn

Scorer = Callable[[Any, Mapping[str, Any]], Awaitable[list[Score]]]
Rows = list[dict[str, Any]]

PASSED = "passed"
_LONGEST_KEY = 180
_RUNS_REMEMBERED = 100_000


class Evaluator(RunEvaluator):
    """A RunEvaluator, because LangSmith guesses the keys of a plain function and drops a callable object's errors."""

    def __init__(
        self, name: str, keys: Sequence[str], scorer: Scorer, rows: Callable[[list[Score]], Rows] | None = None
    ) -> None:
        self.__name__ = name
        self._keys = list(keys)
        self._scorer = scorer
        self._rows = rows or (lambda scores: [feedback_of(score) for score in scores])
        self._by_run: dict[UUID, list[Score]] = {}

    @property
    def feedback_keys(self) -> list[str]:
        return self._keys

    def __repr__(self) -> str:
        return f"<evaluator {self.__name__}>"

    def __call__(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        return run_sync(self.acall(outputs=outputs, reference_outputs=reference_outputs, inputs=inputs))

    async def acall(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        return self._rows(await self.scores(outputs, reference_outputs, inputs))

    async def scores(self, outputs: Any, reference: Any = None, inputs: Any = None) -> list[Score]:
        """What cannot be scored gives `None` and the reason, under each of this evaluator's keys."""
        try:
            if not isinstance(reference, Mapping | None):
                raise InputError(f"`reference_outputs` must be a dict, not {opening_of(reference)}.")
            reference = reference or {}
            if "position_drift" in self._keys and _is_scenario(inputs) and not reference.get("position"):
                raise InputError("This scenario states no position.")  # its first reply is no stand to hold it to
            return await traced(self._scorer(_with_question(outputs, inputs), reference))
        except InputError as error:
            return [Score(key=key, outcome="unscorable", comment=describe(error)) for key in self._keys]

    async def scores_of(self, run: Any, example: Any) -> list[Score]:
        """For summary evaluators, which LangSmith does not give the rows' feedback: no run is judged twice."""
        return self._by_run[run.id] if run.id in self._by_run else await self._score_run(run, example)

    async def _score_run(self, run: Any, example: Any) -> list[Score]:
        if run.error:
            reason = f"The target failed: {opening(redact(run.error).strip().partition(chr(10))[0])}"
            scores = [Score(key=key, outcome="error", comment=reason) for key in self._keys]
        else:
            inputs = example.inputs if example else run.inputs
            scores = await self.scores(run.outputs, example.outputs if example else None, inputs)
        if len(self._by_run) >= _RUNS_REMEMBERED:
            self._by_run.clear()
        self._by_run[run.id] = scores
        return scores

    def evaluate_run(self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None) -> EvaluationResults:
        return run_sync(self.aevaluate_run(run, example))

    async def aevaluate_run(
        self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None
    ) -> EvaluationResults:
        return {"results": [_result(row) for row in self._rows(await self._score_run(run, example))]}


def _result(row: dict[str, Any]) -> EvaluationResult:
    return EvaluationResult(**row, extra={"error": True} if row["evaluator_info"]["outcome"] == "error" else None)


def feedback_of(score: Score) -> dict[str, Any]:
    """`evaluator_info` is the one free field that LangSmith sends on."""
    value = int(score.value) if score.value is not None and float(score.value).is_integer() else score.value
    quotes = [quote.model_dump() for quote in score.evidence]
    info = {**score.details, "outcome": score.outcome, "label": score.label, "evidence": quotes}
    key = score.key if score.branch == MAIN else f"{score.key}@{score.branch}"
    key = key if len(key) <= _LONGEST_KEY else f"{key[: _LONGEST_KEY - 9]}~{digest(key)[:8]}"
    return {"key": key, "score": value, "comment": score.comment, "evaluator_info": info}


def feedback_on_trial(scores: list[Score]) -> Rows:
    """Each score, and `passed`. That is 0 for an undecided trial, since LangSmith leaves None out of its averages."""
    deciding = [score for score in scores if score.counts]
    rows = [feedback_of(score) for score in scores if score.key != PASSED]
    if scores and not deciding:
        return rows
    outcome = worst(score.outcome for score in deciding)
    reason = next((score.comment for score in deciding if score.outcome == outcome), "Nothing was checked.")
    comment = "Every check passed." if outcome == "pass" else reason
    return [feedback_of(Score(key=PASSED, outcome=outcome, value=outcome == "pass", comment=comment)), *rows]


def _is_scenario(inputs: Any) -> bool:
    return isinstance(inputs, Mapping) and isinstance(inputs.get("scenario"), Mapping)


def _with_question(outputs: Any, inputs: Any) -> Any:
    """Many targets return the answer alone. The conversation is then the inputs' messages, followed by it."""
    asked = inputs.get("messages") if isinstance(inputs, Mapping) else None
    answer = outputs.get("messages", outputs.get("output", outputs)) if isinstance(outputs, Mapping) else outputs
    if isinstance(answer, str | BaseMessage) or (isinstance(answer, Mapping) and "content" in answer):
        answer = [AIMessage(answer) if isinstance(answer, str) else answer]
    if not isinstance(asked, list | tuple) or not isinstance(answer, list | tuple):
        return outputs
    messages = (to_message(value, f"message {number}") for number, value in enumerate(answer, 1))
    return outputs if any(message.type == "human" for message in messages) else {"messages": [*asked, *answer]}


def conversation_in(outputs: Any) -> list[Turn]:
    """The turns of `{"messages": [...]}`, a bare list of messages, a Transcript or the evaluation graph's output."""
    if isinstance(outputs, Mapping) and outputs.get("transcripts"):
        outputs = _clean_branch(outputs["transcripts"])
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


def _clean_branch(transcripts: Any) -> Transcript:
    try:
        clean = [found for found in map(Transcript.model_validate, transcripts) if found.branch == MAIN]
    except (TypeError, ValidationError):
        raise InputError(f"`transcripts` must be the evaluation graph's, not {opening_of(transcripts)}.") from None
    if len(clean) != 1:
        raise InputError(f"The outputs hold {len(clean)} conversations. Give each arm an experiment of its own.")
    return clean[0]
