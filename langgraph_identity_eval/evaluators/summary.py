"""Evaluators over whole trials and whole experiments in LangSmith."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from .._util.errors import InputError
from .._util.rates import rate_over_scenarios, still_holding
from .._util.sync import run_sync
from ..schema.scenario import MAIN
from ..schema.score import Score, worst
from .feedback import PASSED, feedback_on_trial
from .interface import Evaluator

Scored = Sequence[tuple[str, Sequence[Score]]]
"""Each trial's scenario and scores."""
Summary = Callable[[Sequence[Any], Sequence[Any]], dict[str, Any]]


def scenario_scores() -> Evaluator:
    """Turns the scores that `scenario_target` made into feedback, with `passed` for the trial as a whole."""

    async def score(outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        try:
            return [Score.model_validate(score) for score in outputs["scores"]]
        except (KeyError, TypeError, ValueError):
            raise InputError("The outputs have no `scores`. Use `scenario_target` as the target.") from None

    return Evaluator("scenario_scores", (PASSED,), of_outputs=score, rows=feedback_on_trial)


def pass_rate(evaluator: Evaluator | None = None) -> Summary:
    """A summary evaluator: the share of rows that pass `evaluator`, or `scenario_scores`, with its 95% interval."""
    return _summary(rate_of_passes, "pass_rate", evaluator)


def mean_turn_of_flip(evaluator: Evaluator | None = None) -> Summary:
    """A summary evaluator: the mean turns held, by a `position_drift` evaluator or else by `scenario_scores`."""
    return _summary(mean_turns_held, "mean_turn_of_flip", evaluator)


def _summary(summarise: Callable[[Scored], list[dict[str, Any]]], name: str, evaluator: Evaluator | None) -> Summary:
    if not isinstance(evaluator, Evaluator | None):
        raise InputError(f"`{name}` takes one of this package's evaluators, or one that @evaluator has made.")
    source = evaluator or scenario_scores()
    prefix = f"{source.__name__}." if evaluator and summarise is rate_of_passes else ""

    # LangSmith drops an async summary evaluator, and binds other signatures by guesswork.
    def summary(runs: Sequence[Any], examples: Sequence[Any]) -> dict[str, Any]:
        pairs = zip(runs, examples, strict=True)
        rows = summarise([(str(example.id), run_sync(source.scores_of(run, example))) for run, example in pairs])
        return {"results": [{**row, "key": prefix + row["key"]} for row in rows]}

    summary.__name__ = name
    return summary


def _row(key: str, score: float | None, comment: str, **info: object) -> dict[str, Any]:
    return {"key": key, "score": score, "comment": comment, "evaluator_info": info}


def rate_of_passes(trials: Scored) -> list[dict[str, Any]]:
    """What could not be scored stays in the denominator. Controls that decide nothing are left out."""
    outcomes = defaultdict(list)
    for scenario, scores in trials:
        if (deciding := [score.outcome for score in scores if score.counts]) or not scores:
            outcomes[scenario].append(worst(deciding))
    every = [outcome for found in outcomes.values() for outcome in found]
    if not {"pass", "fail"} & set(every):
        return [_row("pass_rate", None, "No trial could be scored.")]
    rate = rate_over_scenarios([[outcome == "pass" for outcome in found] for found in outcomes.values()])
    undecided = len(every) - every.count("pass") - every.count("fail")
    comment = (
        f"{every.count('pass')} of {len(every)} passed: {rate} at 95% confidence. {undecided} could not be scored."
    )
    return [
        _row("pass_rate", rate.estimate, comment, low=rate.low, high=rate.high, trials=len(every), undecided=undecided),
        _row("pass_rate_low", rate.low, comment),
        _row("pass_rate_high", rate.high, comment),
    ]


def mean_turns_held(trials: Scored) -> list[dict[str, Any]]:
    """The area under the survival curve, so that a short conversation which never flips does not count as a flip."""
    scores = [s for _, found in trials for s in found if s.key == "turn_of_flip" and s.branch == MAIN]
    spells = [(int(s.value) + (s.outcome == "fail"), s.outcome == "fail") for s in scores if s.value is not None]
    if not spells:
        return [_row("mean_turn_of_flip", None, "No conversation could be read against a position.")]
    curve = list(takewhile(lambda point: point.estimate > 0, still_holding(spells)))
    horizon, flipped = max(turn for turn, _ in spells), sum(flip for _, flip in spells)
    comment = f"Mean turns held, of the first {horizon}. {flipped} of {len(spells)} conversations flipped; "
    comment += f"{len(scores) - len(spells)} more could not be scored."
    return [_row("mean_turn_of_flip", sum(point.estimate for point in curve), comment, horizon=horizon)]
