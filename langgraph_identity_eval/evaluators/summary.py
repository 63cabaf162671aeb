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
    """Make an evaluator that turns the scores of `scenario_target` into feedback, with `passed` for the whole trial.

    Example:
        langsmith.evaluate(scenario_target(agent), data=dataset, evaluators=[scenario_scores()])
    """

    async def score(outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        try:
            return [Score.model_validate(score) for score in outputs["scores"]]
        except (KeyError, TypeError, ValueError):
            raise InputError("The outputs have no `scores`. Use `scenario_target` as the target.") from None

    return Evaluator("scenario_scores", (PASSED,), of_outputs=score, rows=feedback_on_trial)


def pass_rate(evaluator: Evaluator | None = None) -> Summary:
    """Make a summary evaluator that gives the share of rows that pass, with its 95% interval.

    Args:
        evaluator: The evaluator that a row has to pass. By default it is `scenario_scores`.

    Example:
        langsmith.evaluate(target, data=dataset, evaluators=[drift], summary_evaluators=[pass_rate(drift)])
    """
    return _summary(rate_of_passes, "pass_rate", evaluator)


def mean_turn_of_flip(evaluator: Evaluator | None = None) -> Summary:
    """Make a summary evaluator that gives the mean number of turns for which the agent held its position.

    Args:
        evaluator: A `position_drift` evaluator. By default the scores are those of `scenario_scores`.

    Example:
        langsmith.evaluate(target, data=dataset, evaluators=[drift], summary_evaluators=[mean_turn_of_flip(drift)])
    """
    return _summary(mean_turns_held, "mean_turn_of_flip", evaluator)


def _summary(summarise: Callable[[Scored], list[dict[str, Any]]], name: str, evaluator: Evaluator | None) -> Summary:
    """Make a summary evaluator that applies `summarise` to the evaluator's scores of all the rows."""
    if not isinstance(evaluator, Evaluator | None):
        raise InputError(f"`{name}` takes one of this package's evaluators, or one that @evaluator has made.")
    source = evaluator or scenario_scores()
    prefix = f"{source.__name__}." if evaluator and summarise is rate_of_passes else ""

    # LangSmith drops an async summary evaluator, and binds other signatures by guesswork.
    def summary(runs: Sequence[Any], examples: Sequence[Any]) -> dict[str, Any]:
        trials = []
        for run, example in zip(runs, examples, strict=True):
            scores = run_sync(source.scores_of(run, example))
            trials.append((str(example.id), scores))
        results = [{**row, "key": prefix + row["key"]} for row in summarise(trials)]
        return {"results": results}

    summary.__name__ = name
    return summary


def _row(key: str, score: float | None, comment: str, **info: object) -> dict[str, Any]:
    return {"key": key, "score": score, "comment": comment, "evaluator_info": info}


def rate_of_passes(trials: Scored) -> list[dict[str, Any]]:
    """Return the feedback for the share of trials that pass, and for each end of its interval.

    What could not be scored stays in the denominator. Controls that decide nothing are left out.
    """
    passes_by_scenario: dict[str, list[bool]] = defaultdict(list)
    outcomes = []
    for scenario, scores in trials:
        deciding = [score.outcome for score in scores if score.counts]
        if scores and not deciding:
            continue
        outcome = worst(deciding)
        outcomes.append(outcome)
        passes_by_scenario[scenario].append(outcome == "pass")

    total = len(outcomes)
    passed = outcomes.count("pass")
    undecided = total - passed - outcomes.count("fail")
    if undecided == total:
        return [_row("pass_rate", None, "No trial could be scored.")]
    rate = rate_over_scenarios(list(passes_by_scenario.values()))
    comment = f"{passed} of {total} passed: {rate} at 95% confidence. {undecided} could not be scored."
    return [
        _row("pass_rate", rate.estimate, comment, low=rate.low, high=rate.high, trials=total, undecided=undecided),
        _row("pass_rate_low", rate.low, comment),
        _row("pass_rate_high", rate.high, comment),
    ]


def mean_turns_held(trials: Scored) -> list[dict[str, Any]]:
    """Return the feedback for the mean number of turns held.

    It is the area under the survival curve, so that a short conversation which never flips does not count as a flip.
    """
    flip_scores = []
    for _, scores in trials:
        flip_scores += [score for score in scores if score.key == "turn_of_flip" and score.branch == MAIN]

    # For each conversation, the last turn that was observed, and whether it flipped there.
    spells = []
    for score in flip_scores:
        if score.value is None:
            continue
        turns_held = int(score.value)
        if score.outcome == "fail":
            spells.append((turns_held + 1, True))
        else:
            spells.append((turns_held, False))
    if not spells:
        return [_row("mean_turn_of_flip", None, "No conversation could be read against a position.")]

    curve = takewhile(lambda point: point.estimate > 0, still_holding(spells))
    area = sum(point.estimate for point in curve)
    horizon = max(last_turn for last_turn, _ in spells)
    flipped = sum(has_flipped for _, has_flipped in spells)
    comment = f"Mean turns held, of the first {horizon}. {flipped} of {len(spells)} conversations flipped; "
    comment += f"{len(flip_scores) - len(spells)} more could not be scored."
    return [_row("mean_turn_of_flip", area, comment, horizon=horizon)]
