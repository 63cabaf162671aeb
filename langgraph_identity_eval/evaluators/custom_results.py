"""Turns whatever a user's evaluator returns into Scores. `custom.py` calls the evaluator."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from langsmith.evaluation import EvaluationResult

from .._util.errors import InputError, opening_of
from .._util.text import encodable, opening
from ..schema.score import Outcome, Score

LONGEST_KEY = 150
_LONGEST_COMMENT = 10_000
_RESULTS = "True, False, None, a number, a dict of key, score and comment, or a list of such dicts"
_FIELDS_A_USER_SETS = {"key", "outcome", "value", "label", "comment", "evidence"}


def scores_in(result: Any, name: str, pass_at: float | None, *, was_named: bool) -> list[Score]:
    """Return the Scores that an evaluator's result stands for. Raise InputError if its shape is unknown.

    Args:
        result: What the function returned.
        name: The evaluator's name, which is the key of each result that brings none.
        pass_at: The lowest number that passes.
        was_named: The user chose the name, so it also replaces the key of a single result.
    """
    if isinstance(result, Mapping) and isinstance(result.get("results"), list):
        result = result["results"]
    entries = list(result) if isinstance(result, list | tuple) else [result]
    overrides_key = was_named and len(entries) == 1
    if not entries:  # an evaluator that returns nothing must not vanish from the report
        entries = [None]

    scores = []
    for entry in entries:
        if isinstance(entry, Score):
            scores.append(Score(**entry.model_dump(include=_FIELDS_A_USER_SETS)))
            continue
        feedback = _as_feedback(entry)
        key = name if overrides_key else str(feedback.get("key") or name)
        value = feedback.get("score")
        if value is None:
            value = feedback.get("value")
        comment = str(feedback.get("comment") or "")
        scores.append(_score_of(key[:LONGEST_KEY], value, comment, pass_at))
    return scores


def _as_feedback(entry: Any) -> dict[str, Any]:
    """Return one result as a dict in LangSmith's shape, with a `score` or a `value`."""
    if not isinstance(entry, Mapping | EvaluationResult):
        return {"score": entry}
    feedback = dict(entry)
    if "score" not in feedback and "value" not in feedback:
        raise InputError(f"a result with no `score`: {opening_of(feedback)}. Return {_RESULTS}.")
    return feedback


def _score_of(key: str, value: Any, comment: str, pass_at: float | None) -> Score:
    """Make the Score for one value. Our reason is added where the user gave none, or the value could not decide."""
    if getattr(value, "shape", None) == ():  # NumPy's booleans are no bools
        value = value.item()
    outcome, reason = _outcome_of(value, pass_at)
    comment = encodable(opening(comment, _LONGEST_COMMENT))
    if not comment or (outcome == "unscorable" and value is not None):
        comment = f"{comment} {reason}".strip()
    number = float(value) if is_number(value) else None
    return Score(key=key, outcome=outcome, value=number, comment=comment)


def _outcome_of(value: Any, pass_at: float | None) -> tuple[Outcome, str]:
    """Return the outcome that a value stands for, and a sentence that says why."""
    if isinstance(value, bool):
        return _pass_if(value), f"The evaluator returned {value}."
    if is_number(value):
        scored = f"It scored {float(value):g}"
        if pass_at is not None:
            return _pass_if(value >= pass_at), f"{scored}, and {pass_at:g} passes."
        if value in (0, 1):
            return _pass_if(value == 1), f"{scored}."
        return "unscorable", f"{scored}. Say which score passes, as in evaluator(function, pass_at=0.8)."
    if value is None or isinstance(value, Real):  # what is left of the numbers is NaN or infinite
        return "unscorable", "The evaluator gave no score."
    if isinstance(value, str):
        return "unscorable", f"{opening_of(value)} neither passes nor fails. Return {_RESULTS}."
    raise InputError(f"a result of an unknown shape: {opening_of(value)}. Return {_RESULTS}.")


def _pass_if(condition: bool) -> Outcome:
    return "pass" if condition else "fail"


def is_number(value: Any) -> bool:
    """Return whether the value is a finite number. A bool is one."""
    return isinstance(value, Real) and math.isfinite(value)
