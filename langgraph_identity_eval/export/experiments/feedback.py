"""A run's scores as LangSmith feedback."""

from collections.abc import Sequence
from typing import Any

from ...evaluators.feedback import feedback_of, feedback_on_trial
from ...evaluators.summary import mean_turns_held, rate_of_passes
from ...schema.results import Results
from ...schema.score import Score
from ...schema.transcript import Trial

_LARGEST_SCORE = 99_999.9999  # LangSmith refuses a whole batch for one score beyond it


class Verdicts:
    """Holds the baseline to the same checks as the other arms, so that their columns can be compared."""

    def __init__(self, results: Results) -> None:
        self._results = results
        judged = results.arms[1:] or results.arms
        self._only_reported = {_check(s) for s in results.scores if s.arm in judged and not s.counts}

    def _scores(self, trial: Trial) -> list[Score]:
        return [score.model_copy(update={"counts": _check(score) not in self._only_reported}) for score in trial.scores]

    def of_trial(self, trial: Trial) -> list[dict[str, Any]]:
        return [_payload(row) for row in feedback_on_trial(self._scores(trial))]

    def of_arm(self, arm: str, trials: Sequence[Trial]) -> list[dict[str, Any]]:
        scored = [(trial.scenario, self._scores(trial)) for trial in trials]
        rows = [*rate_of_passes(scored), *(row for row in mean_turns_held(scored) if row["score"] is not None)]
        rows += [feedback_of(score) for score in self._results.scores_across_trials if score.arm in (arm, "")]
        return [_payload(row) for row in rows]


def _check(score: Score) -> tuple[str, str, str]:
    return score.scenario, score.branch, score.key


def _payload(row: dict[str, Any]) -> dict[str, Any]:
    info, score = row["evaluator_info"], row["score"]
    fits = score is not None and abs(score) <= _LARGEST_SCORE
    return {
        "key": row["key"],
        "score": round(score, 4) if fits else None,
        "value": None if fits else info.get("outcome") if score is None else str(score),
        "comment": row["comment"],
        "error": info.get("outcome") == "error",
        "feedback_source": {"type": "model", "metadata": info},
    }
