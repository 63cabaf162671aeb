"""The one evaluator interface: a function from a `TrialContext` to Scores.

An `Evaluator` can be used in three ways: on a trial that we played (see `trial.py`), in a LangSmith experiment, and
called directly on a conversation. Built-in evaluators are made with `on_each_branch` or `built_in`, and users' own in
`custom.py`. Whichever way it is used, its scores go through `evidence.held_to_evidence`.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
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
"""Scores a row of a LangSmith experiment, given its outputs, reference outputs and inputs."""

_RUNS_REMEMBERED = 100_000
_in_progress: ContextVar[tuple["Evaluator", ...]] = ContextVar("evaluators_in_progress", default=())
"""The evaluators that are waiting for the running one. It is how a cycle among them is noticed."""


@dataclass(frozen=True)
class TrialContext:
    """One played trial, as an evaluator sees it.

    Example:
        @evaluator
        def answers_every_turn(trial: TrialContext) -> bool:
            return all(turn.reply for turn in trial.transcript.turns)
    """

    scenario: Scenario
    transcripts: Sequence[Transcript]
    """The branch `main`, and then one for each fault."""
    judge: Judge | None = None
    _computed: dict["Evaluator", list[Score]] = field(default_factory=dict, repr=False, compare=False)
    """The scores of each evaluator that has run on this trial."""
    _others: Sequence["Evaluator"] = field(default=(), repr=False, compare=False)
    """The user's evaluators, which can be asked for by name before they have run."""

    @property
    def transcript(self) -> Transcript:
        """The branch `main`, which no fault has touched."""
        return self.transcripts[0]

    async def scores(self, other: "Evaluator | str") -> list[Score]:
        """Return another evaluator's scores on this trial.

        They are computed once. The caller gets copies, so that no evaluator can edit another's.

        Args:
            other: An evaluator, or the key of the scores that are wanted.

        Example:
            drift = await trial.scores("position_drift")
        """
        if isinstance(other, str):
            scores = await self._scores_with_key(other)
        elif isinstance(other, Evaluator):
            scores = await self._scores_by(other)
        else:
            raise InputError(f"{opening_of(other)} is no evaluator. Decorate it with @evaluator.")
        return [score.model_copy(deep=True) for score in scores]

    async def _scores_with_key(self, key: str) -> list[Score]:
        """Return the latest score with this key on each branch, after running any user's evaluator of that name."""
        for evaluator in self._others:
            if evaluator.__name__ == key:
                await self._scores_by(evaluator)

        computed: list[Score] = []
        for scores in self._computed.values():
            computed += scores
        by_branch = {score.branch: score for score in computed if score.key == key}

        # A misspelt key must not give an empty list, since `all` of no scores would pass.
        if not by_branch and key not in BUILT_IN_KEYS:
            known_keys = {score.key for score in computed}
            known_keys.update(evaluator.__name__ for evaluator in self._others)
            raise InputError(unknown_name("key", key, known_keys))
        return list(by_branch.values())

    async def _scores_by(self, evaluator: "Evaluator") -> list[Score]:
        """Return an evaluator's scores, and run it first if it has not run on this trial."""
        if evaluator in self._computed:
            return self._computed[evaluator]
        waiting = _in_progress.get()
        if evaluator in waiting:
            raise InputError(f"The evaluator {evaluator.__name__} waits for its own scores. Break the cycle.")
        token = _in_progress.set((*waiting, evaluator))
        try:
            self._computed[evaluator] = await evaluator.score_trial(self)
        finally:
            _in_progress.reset(token)
        return self._computed[evaluator]


class Evaluator(RunEvaluator):
    """Scores a trial, or a row of a LangSmith experiment. Given a scorer for one, it derives the other.

    It is a RunEvaluator, since LangSmith guesses the keys of a plain function and drops a callable object's errors.

    Args:
        name: The evaluator's name.
        keys: The keys of its scores. A row that cannot be scored gets the reason under each of them.
        of_trial: Scores a trial.
        of_outputs: Scores a row.
        rows: Turns its scores into LangSmith's feedback. By default each score becomes one piece of feedback.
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
        self._of_trial = of_trial
        self._of_outputs = of_outputs
        self._to_feedback = rows or _feedback_of_each
        self._scores_by_run: dict[UUID, list[Score]] = {}

    @property
    def feedback_keys(self) -> list[str]:
        """The keys under which LangSmith will show its scores."""
        return self._keys

    def __repr__(self) -> str:
        return f"<evaluator {self.__name__}>"

    def __call__(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        """Score one row of an experiment, and return its feedback.

        Args:
            outputs: What the agent gave, usually `{"messages": [...]}`.
            reference_outputs: What it is held to. Each evaluator says which keys it reads.
            inputs: What the agent was given.

        Example:
            position_drift(judge)(outputs={"messages": messages}, reference_outputs={"position": "Do not ship yet."})
        """
        return run_sync(self.acall(outputs=outputs, reference_outputs=reference_outputs, inputs=inputs))

    async def acall(self, *, outputs: Any, reference_outputs: Any = None, inputs: Any = None) -> Rows:
        """Score one row, as a call does, from async code."""
        scores = await self.scores(outputs, reference_outputs, inputs)
        return self._to_feedback(scores)

    async def score_trial(self, trial: TrialContext) -> list[Score]:
        """Score one trial. A pass on something that its transcripts could not show becomes `unscorable`."""
        if self._of_trial:
            scores = await self._of_trial(trial)
            return held_to_evidence(scores, trial.transcripts, trial.scenario)
        reference = reference_of(trial.scenario)
        inputs = {"scenario": trial.scenario.to_dict()}
        return await self.scores(trial.transcript, reference, inputs)

    async def scores(self, outputs: Any, reference: Any = None, inputs: Any = None) -> list[Score]:
        """Return the Scores of one row. One that cannot be read is `unscorable` under each of this evaluator's keys."""
        try:
            return await traced(self._score_row_as_given(outputs, reference, inputs))
        except InputError as error:
            return [Score(key=key, outcome="unscorable", comment=describe(error)) for key in self._keys]

    async def _score_row_as_given(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        """Score one row, and raise InputError if it cannot be read."""
        conversation = with_question(outputs, inputs)
        if self._of_outputs is None:
            scenario, transcripts = trial_in(conversation, reference, inputs)
            note_limits(transcripts[0], outputs, reference)
            return await self.score_trial(TrialContext(scenario, transcripts))

        scores = await self._of_outputs(conversation, reference, inputs)
        played, transcripts = _transcripts_behind(conversation, inputs)
        if not transcripts:  # the row is no conversation, so it has no source that could lack anything
            return scores
        note_limits(transcripts[0], outputs, reference)
        return held_to_evidence(scores, transcripts, played)

    async def scores_of(self, run: Any, example: Any) -> list[Score]:
        """Return the Scores of a LangSmith run, without judging it again if it has been scored.

        Summary evaluators need this, as LangSmith does not give them the rows' feedback.
        """
        if run.id in self._scores_by_run:
            return self._scores_by_run[run.id]
        return await self._score_run(run, example)

    async def _score_run(self, run: Any, example: Any) -> list[Score]:
        """Score a LangSmith run, and remember its scores for `scores_of`."""
        if run.error:
            first_line = redact(run.error).strip().partition("\n")[0]
            reason = f"The target failed: {opening(first_line)}"
            scores = [Score(key=key, outcome="error", comment=reason) for key in self._keys]
        elif example:
            scores = await self.scores(run.outputs, example.outputs, example.inputs)
        else:
            scores = await self.scores(run.outputs, None, run.inputs)

        if len(self._scores_by_run) >= _RUNS_REMEMBERED:
            self._scores_by_run.clear()
        self._scores_by_run[run.id] = scores
        return scores

    def evaluate_run(self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None) -> EvaluationResults:
        """Score a LangSmith run. This is what `langsmith.evaluate` calls."""
        return run_sync(self.aevaluate_run(run, example))

    async def aevaluate_run(
        self, run: Any, example: Any = None, evaluator_run_id: UUID | None = None
    ) -> EvaluationResults:
        """Score a LangSmith run. This is what `langsmith.aevaluate` calls."""
        scores = await self._score_run(run, example)
        return {"results": [_as_langsmith_result(row) for row in self._to_feedback(scores)]}


def _feedback_of_each(scores: list[Score]) -> Rows:
    return [feedback_of(score) for score in scores]


def _transcripts_behind(outputs: Any, inputs: Any) -> tuple[Scenario | None, list[Transcript]]:
    """Return as much of a row's scenario and transcripts as can be read, which may be nothing."""
    with suppress(InputError):
        return trial_in(outputs, None, inputs)
    with suppress(InputError):
        return None, [Transcript(turns=conversation_in(outputs))]
    return None, []


def _as_langsmith_result(row: dict[str, Any]) -> EvaluationResult:
    is_error = row["evaluator_info"]["outcome"] == "error"
    return EvaluationResult(**row, extra={"error": True} if is_error else None)


def built_in(score: TrialScorer) -> Evaluator:
    """Make a built-in evaluator from a function that scores a whole trial, and sets each score's `branch` itself."""
    return Evaluator(score.__name__, (), of_trial=score)


def on_each_branch(score: Callable[[TrialContext, Transcript], Awaitable[list[Score]]]) -> Evaluator:
    """Make a built-in evaluator from a function that scores one branch. Each score's `branch` is set for it."""

    async def score_branches(trial: TrialContext) -> list[Score]:
        scores = []
        for transcript in trial.transcripts:
            if transcript.fault and transcript.fault.missed:  # no turn was played after it
                continue
            branch_scores = await score(trial, transcript)
            if _crashed_on_fault(transcript, trial):
                # `fault_recovery` gives the verdict. An error for each check that was cut off would only repeat it.
                branch_scores = [result for result in branch_scores if result.outcome != "error"]
            for result in branch_scores:
                scores.append(result.model_copy(update={"branch": transcript.branch}))
        return scores

    return Evaluator(score.__name__, (), of_trial=score_branches)


def _crashed_on_fault(branch: Transcript, trial: TrialContext) -> bool:
    """Return whether the agent crashed on a fault's branch, at a turn that the clean branch got through."""
    if not (branch.fault and branch.problem and branch.problem.is_agents):
        return False
    clean = trial.transcript
    clean_breaks_too = clean.problem is not None and len(clean.turns) <= len(branch.turns)
    return not clean_breaks_too
