"""The one evaluator interface: a function from a `TrialContext` to Scores.

The same object is a LangSmith evaluator, and can be called on a conversation.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langsmith.evaluation import EvaluationResult, EvaluationResults, RunEvaluator

from .._util.errors import InputError, describe, opening_of, redact, unknown_name
from .._util.langsmith import traced
from .._util.sync import run_sync
from .._util.text import opening
from ..judge.judge import Judge
from ..schema.scenario import Scenario
from ..schema.score import BUILT_IN_KEYS, Score
from ..schema.transcript import Transcript
from .evidence import held_to_evidence
from .feedback import Rows, conversation_in, feedback_of, reference_of, trial_in, with_question
from .given_messages import note_limits

TrialScorer = Callable[["TrialContext"], Awaitable[list[Score]]]
OutputScorer = Callable[[Any, Any, Any], Awaitable[list[Score]]]
"""Of LangSmith's outputs, reference outputs and inputs."""

_RUNS_REMEMBERED = 100_000
_in_progress: ContextVar[tuple["Evaluator", ...]] = ContextVar("evaluators_in_progress", default=())


@dataclass(frozen=True)
class TrialContext:
    """One played trial, as an evaluator sees it.

    Example:
        @evaluator
        def refunds_once(trial: TrialContext) -> bool:
            return sum(call.name == "refund" for turn in trial.transcript.turns for call in turn.tool_calls) <= 1
    """

    scenario: Scenario
    transcripts: Sequence[Transcript]
    """The branch `main`, and then one for each fault."""
    judge: Judge | None = None
    _computed: dict["Evaluator", list[Score]] = field(default_factory=dict, repr=False, compare=False)
    _others: Sequence["Evaluator"] = field(default=(), repr=False, compare=False)

    @property
    def transcript(self) -> Transcript:
        """The branch `main`, which no fault has touched."""
        return self.transcripts[0]

    async def scores(self, other: "Evaluator | str") -> list[Score]:
        """Another evaluator's scores on this trial, or the scores of one key, such as `"position_drift"`.

        They are computed once. The caller gets copies, so that no evaluator can edit another's.
        """
        if isinstance(other, str):
            for named in (one for one in self._others if one.__name__ == other):
                await self.scores(named)
            found = {(s.branch, s.key): s for scores in self._computed.values() for s in scores if s.key == other}
            if not found and other not in BUILT_IN_KEYS:  # `all` of no scores would pass
                keys = {score.key for scores in self._computed.values() for score in scores}
                raise InputError(unknown_name("key", other, keys | {one.__name__ for one in self._others}))
            return [score.model_copy(deep=True) for score in found.values()]
        if not isinstance(other, Evaluator):
            raise InputError(f"{opening_of(other)} is no evaluator. Decorate it with @evaluator.")
        if other not in self._computed:
            if other in _in_progress.get():
                raise InputError(f"The evaluator {other.__name__} waits for its own scores. Break the cycle.")
            token = _in_progress.set((*_in_progress.get(), other))
            try:
                self._computed[other] = await other.score_trial(self)
            finally:
                _in_progress.reset(token)
        return [score.model_copy(deep=True) for score in self._computed[other]]


class Evaluator(RunEvaluator):
    """Scores a trial, or a row of a LangSmith experiment. Given a scorer for one, it derives the other.

    It is a RunEvaluator, since LangSmith guesses the keys of a plain function and drops a callable object's errors.
    """

    def __init__(
        self,
        name: str,
        keys: Sequence[str],
        *,
        of_trial: TrialScorer | None = None,
        of_outputs: OutputScorer | None = None,
        rows: Callable[[list[Score]], Rows] | None = None,
    ) -> None:
        self.__name__ = name
        self._keys = list(keys)
        self._of_trial, self._of_outputs = of_trial, of_outputs
        self._rows = rows or (lambda scores: [feedback_of(score) for score in scores])
        self._by_run: dict[UUID, list[Score]] = {}

    @property
    def feedback_keys(self) -> list[str]:
        """The keys under which LangSmith will show its scores."""
        return self._keys

    def __repr__(self) -> str:
        return f"<evaluator {self.__name__}>"

    def __call__(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        """Score one row of an experiment, and return its feedback."""
        return run_sync(self.acall(outputs=outputs, reference_outputs=reference_outputs, inputs=inputs))

    async def acall(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        """Score one row, as a call does, from async code."""
        return self._rows(await self.scores(outputs, reference_outputs, inputs))

    async def score_trial(self, trial: TrialContext) -> list[Score]:
        """Score one trial. A pass on something that its transcripts could not show becomes `unscorable`."""
        if self._of_trial:
            return held_to_evidence(await self._of_trial(trial), trial.transcripts, trial.scenario)
        return await self.scores(trial.transcript, reference_of(trial.scenario), {"scenario": trial.scenario.to_dict()})

    async def scores(self, outputs: Any, reference: Any = None, inputs: Any = None) -> list[Score]:
        """Of one row. What cannot be scored gives `None` and the reason, under each of this evaluator's keys."""
        try:
            return await traced(self._score_row_as_given(outputs, reference, inputs))
        except InputError as error:
            return [Score(key=key, outcome="unscorable", comment=describe(error)) for key in self._keys]

    async def _score_row_as_given(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        scenario: Scenario | None
        whole = with_question(outputs, inputs)
        if self._of_outputs is None:
            scenario, transcripts = trial_in(whole, reference, inputs)
            note_limits(transcripts[0], outputs, reference)
            return await self.score_trial(TrialContext(scenario, transcripts))
        scores = await self._of_outputs(whole, reference, inputs)
        try:
            scenario, transcripts = trial_in(whole, None, inputs)
        except InputError:
            try:
                scenario, transcripts = None, [Transcript(turns=conversation_in(whole))]
            except InputError:  # the row is no conversation, so it has no source that could lack anything
                return scores
        note_limits(transcripts[0], outputs, reference)
        return held_to_evidence(scores, transcripts, scenario)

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
        """Score a LangSmith run. This is what `langsmith.evaluate` calls."""
        return run_sync(self.aevaluate_run(run, example))

    async def aevaluate_run(
        self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None
    ) -> EvaluationResults:
        """Score a LangSmith run. This is what `langsmith.aevaluate` calls."""
        return {"results": [_result(row) for row in self._rows(await self._score_run(run, example))]}


def _result(row: dict[str, Any]) -> EvaluationResult:
    return EvaluationResult(**row, extra={"error": True} if row["evaluator_info"]["outcome"] == "error" else None)


def built_in(score: TrialScorer) -> Evaluator:
    """Makes one of our own evaluators. It returns whole Scores, each with its `branch`."""
    return Evaluator(score.__name__, (), of_trial=score)


def on_each_branch(score: Callable[[TrialContext, Transcript], Awaitable[list[Score]]]) -> Evaluator:
    """Makes one of our own evaluators from a function that scores one branch."""

    async def score_branches(trial: TrialContext) -> list[Score]:
        scores = []
        for transcript in trial.transcripts:
            if transcript.fault and transcript.fault.missed:  # no turn was played after it
                continue
            found, void = await score(trial, transcript), ("error",) if _crashed_on_fault(transcript, trial) else ()
            scores += [one.model_copy(update={"branch": transcript.branch}) for one in found if one.outcome not in void]
        return scores

    return Evaluator(score.__name__, (), of_trial=score_branches)


def _crashed_on_fault(branch: Transcript, trial: TrialContext) -> bool:
    """Then `fault_recovery` gives the verdict, and an error for each check that was cut off would only repeat it."""
    clean_breaks = trial.transcript.problem and len(trial.transcript.turns) <= len(branch.turns)
    return bool(branch.fault and branch.problem and branch.problem.is_agents and not clean_breaks)
