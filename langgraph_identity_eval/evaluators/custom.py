"""Users' evaluators: `@evaluator`, and plain callables in LangSmith's style, such as openevals' and agentevals'."""

import asyncio
import copy
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, get_args, overload

from langsmith.evaluation import EvaluationResult

from .._util.errors import InputError, describe, opening_of, unknown_name
from .._util.text import encodable, opening
from ..judge.queries import incomplete_turns, undecided_score
from ..schema.scenario import Scenario
from ..schema.score import BUILT_IN_KEYS, Evidence, Outcome, Score
from ..schema.transcript import Turn
from .feedback import PASSED, Rows
from .interface import Evaluator, TrialContext
from .watching import WatchedMessage, watching

RESERVED_KEYS = BUILT_IN_KEYS | {PASSED, "expectations", "default"}
_ROW_PARTS = ("inputs", "outputs", "reference_outputs")
_LONGEST_KEY, _LONGEST_COMMENT = 150, 10_000
_RESULTS = "True, False, None, a number, a dict of key, score and comment, or a list of such dicts"


class CustomEvaluator(Evaluator):
    """A user's function. Whatever it returns or raises becomes Scores."""

    def __init__(
        self,
        function: Callable[..., Any],
        key: str | None = None,
        pass_at: float | None = None,
        rests_on: Sequence[Evidence] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f'{opening_of(function)} is no evaluator. Give a function, and any key as key="NAME".')
        if key is not None and not (isinstance(key, str) and 0 < len(key.strip()) <= _LONGEST_KEY):
            raise InputError(f"An evaluator's `key` is text of 1 to {_LONGEST_KEY} characters, not {opening_of(key)}.")
        if pass_at is not None and (isinstance(pass_at, bool) or not _is_number(pass_at)):
            raise InputError(f"`pass_at` is the lowest number that passes, such as 0.8, not {opening_of(pass_at)}.")
        self.rests_on = _checked_evidence(rests_on)
        if self.rests_on is None and "trajectory_match_mode" in _closure(function):  # of agentevals
            self.rests_on = ["calls"]
        name = key.strip() if key else _name_of(function)
        self.function, self.pass_at, self._renames = function, pass_at, key is not None
        self._parts = _row_parts(function, name)
        super().__init__(name, [name], of_trial=self._score_trial, of_outputs=self._score_row if self._parts else None)
        self.__doc__ = function.__doc__

    def __call__(self, trial: TrialContext | None = None, **row: Any) -> Rows | Any:
        """With a trial, it is the plain function, so that a user can test it."""
        return super().__call__(**row) if trial is None else self.function(trial)

    async def _score_trial(self, trial: TrialContext) -> list[Score]:
        gaps = incomplete_turns(trial.transcript.turns)
        problem = trial.transcript.problem
        private = next((turn.private for turn in trial.transcript.turns if turn.private), None)
        if private or not self._parts:  # on copies, since these transcripts are saved
            trial = replace(trial, scenario=copy.deepcopy(trial.scenario), transcripts=copy.deepcopy(trial.transcripts))
        for turn in (turn for transcript in trial.transcripts for turn in transcript.turns if turn.private):
            turn.private.reveal_turn(turn)
        asked: set[Evidence] = set()
        is_partial = any(turn.unseen for transcript in trial.transcripts for turn in transcript.turns)
        if gaps and not (problem and problem.is_agents):  # a failure here would blame the agent for an outage
            scores = [undecided_score(self.__name__, gaps)]
        elif self._parts:
            scenario, messages = trial.scenario, trial.transcript.messages
            shown = scenario.model_copy(update={"known_replies": [], "reference_outputs": None}).to_dict()
            inputs = {"messages": [dict(one) for one in messages if one["role"] == "user"], "scenario": shown}
            if is_partial:
                messages = [WatchedMessage(message, asked) for message in messages]
            reference = copy.deepcopy(scenario.reference_outputs)
            scores = await self._called_on_row({"messages": messages}, reference, inputs)
        else:
            with watching(trial.transcripts if is_partial else [], asked):
                scores = await self._called(trial)
        self._note_grounds(scores, asked, trial.transcript.turns)
        if private:
            for score in scores:
                private.conceal_score(score)
        # What a broken conversation lacks may have been on its way.
        scores = [undecided_score(score.key, gaps) if gaps and score.outcome == "pass" else score for score in scores]
        return [score.model_copy(update={"evaluator": self.__name__}) for score in scores]

    def _note_grounds(self, scores: Sequence[Score], asked: set[Evidence], turns: Sequence[Turn] | None) -> None:
        """Say what each verdict rests on: what the user declared, or else what the function asked for."""
        grounds = sorted(asked) if self.rests_on is None else self.rests_on
        saw_nothing = turns is not None and not any(turn.tool_calls or turn.memory for turn in turns)
        for score in scores:
            # A failure may be for a breach that was seen, unless there was nothing to see.
            if score.outcome == "pass" or (score.outcome == "fail" and grounds and saw_nothing):
                score.rests_on = list(grounds)

    async def _score_row(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        asked: set[Evidence] = set()
        if isinstance(outputs, dict) and isinstance(outputs.get("messages"), list):
            messages = [WatchedMessage(one, asked) if type(one) is dict else one for one in outputs["messages"]]
            outputs = {**outputs, "messages": messages}
        scores = await self._called_on_row(outputs, reference, inputs)
        self._note_grounds(scores, asked, None)
        return scores

    async def _called_on_row(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        row = {"inputs": inputs, "outputs": outputs, "reference_outputs": reference}
        # As LangSmith does, a part that is missing is an empty dict, unless the function has a default for it.
        given: dict[str, Any] = {
            n: {} if row[n] is None else row[n] for n, needed in self._parts.items() if needed or row[n] is not None
        }
        return await self._called(**given)

    async def _called(self, *arguments: Any, **keywords: Any) -> list[Score]:
        try:
            if inspect.iscoroutinefunction(self.function):
                result = self.function(*arguments, **keywords)
            else:  # it may call a model, and must not hold up other trials
                result = await asyncio.to_thread(self.function, *arguments, **keywords)
            return list(self._scores_in(await result if inspect.isawaitable(result) else result))
        except (Exception, SystemExit) as error:
            return [Score(key=self.__name__, outcome="error", comment=f"The evaluator raised {describe(error)}")]

    def _scores_in(self, result: Any) -> Iterator[Score]:
        if isinstance(result, Mapping) and isinstance(result.get("results"), list):
            result = result["results"]
        entries = list(result) if isinstance(result, list | tuple) else [result]
        for entry in entries or [None]:
            if isinstance(entry, Score):
                yield Score(**entry.model_dump(include={"key", "outcome", "value", "label", "comment", "evidence"}))
                continue
            row = dict(entry) if isinstance(entry, Mapping | EvaluationResult) else {"score": entry}
            if not row.keys() & {"score", "value"}:
                raise InputError(f"a result with no `score`: {opening_of(row)}. Return {_RESULTS}.")
            key = self.__name__ if self._renames and len(entries) == 1 else str(row.get("key") or self.__name__)
            value = row.get("value") if row.get("score") is None else row["score"]
            yield self._score(key[:_LONGEST_KEY], value, str(row.get("comment") or ""))

    def _score(self, key: str, value: Any, comment: str) -> Score:
        value = value.item() if getattr(value, "shape", None) == () else value  # NumPy's booleans are no bools
        outcome: Outcome = "unscorable"
        if isinstance(value, bool):
            outcome, reason = "pass" if value else "fail", f"The evaluator returned {value}."
        elif _is_number(value) and self.pass_at is not None:
            outcome = "pass" if value >= self.pass_at else "fail"
            reason = f"It scored {float(value):g}, and {self.pass_at:g} passes."
        elif _is_number(value) and value in (0, 1):
            outcome, reason = "pass" if value else "fail", f"It scored {float(value):g}."
        elif _is_number(value):
            reason = f"It scored {float(value):g}. Say which score passes, as in evaluator(function, pass_at=0.8)."
        elif value is None or isinstance(value, Real):
            reason = "The evaluator gave no score."
        elif isinstance(value, str):
            reason = f"{opening_of(value)} neither passes nor fails. Return {_RESULTS}."
        else:
            raise InputError(f"a result of an unknown shape: {opening_of(value)}. Return {_RESULTS}.")
        comment = encodable(opening(comment, _LONGEST_COMMENT))
        if not comment or (outcome == "unscorable" and value is not None):
            comment = f"{comment} {reason}".strip()
        return Score(key=key, outcome=outcome, value=float(value) if _is_number(value) else None, comment=comment)


def _checked_evidence(given: Any) -> list[Evidence] | None:
    if given is None:
        return None
    names = list(given) if isinstance(given, list | tuple) else [given]
    for name in names:
        if name not in get_args(Evidence):
            raise InputError(f"`rests_on`: {unknown_name('evidence', name, get_args(Evidence))}")
    return names


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _closure(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return dict(inspect.getclosurevars(function).nonlocals)
    except (TypeError, ValueError):  # no plain function, or a cell that is still empty
        return {}


def _name_of(function: Callable[..., Any]) -> str:
    """openevals and agentevals give all their functions one name, and keep the key in the closure."""
    closed_over = _closure(function)
    if isinstance(closed_over.get("feedback_key"), str):
        return str(closed_over["feedback_key"])
    if isinstance(closed_over.get("trajectory_match_mode"), str):
        return f"trajectory_{closed_over['trajectory_match_mode']}_match"
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _row_parts(function: Callable[..., Any], name: str) -> dict[str, bool]:
    """The parts of a LangSmith row that it names, and whether it needs each. Empty if it takes a TrialContext."""
    parameters = inspect.signature(function).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    parts = {p.name: p in needed for p in parameters if p.name in _ROW_PARTS}
    others = [p for p in needed if p.name not in parts]
    if not parts and len(others) == 1 and others[0].name != "run" and others[0].kind is not others[0].KEYWORD_ONLY:
        return {}
    if others or not parts:
        raise InputError(
            f"{name}({', '.join(p.name for p in parameters)}) is no evaluator. One takes a TrialContext, or some of "
            "`inputs`, `outputs` and `reference_outputs`. If this function makes an evaluator, call it."
        )
    return parts


@overload
def evaluator(
    function: Callable[..., Any],
    *,
    key: str | None = None,
    pass_at: float | None = None,
    rests_on: Sequence[Evidence] | None = None,
) -> Evaluator: ...
@overload
def evaluator(
    *, key: str | None = None, pass_at: float | None = None, rests_on: Sequence[Evidence] | None = None
) -> Callable[[Callable[..., Any]], Evaluator]: ...
def evaluator(
    function: Callable[..., Any] | None = None,
    *,
    key: str | None = None,
    pass_at: float | None = None,
    rests_on: Sequence[Evidence] | None = None,
) -> Evaluator | Callable[[Callable[..., Any]], Evaluator]:
    """Make an evaluator from a function of a `TrialContext`, or from one in LangSmith's style. Either may be async.

    It returns True, False, None (unscorable), a number, a dict of `key`, `score` and `comment`, or a list of dicts.

    Args:
        function: The function. Leave it out to get a decorator.
        key: The key of its score, in place of the function's name.
        pass_at: The lowest number that passes. Without it, 1 passes, 0 fails, and any other number is unscorable.
        rests_on: What a pass needs the source to show besides the words: `calls`, `results`, `state` or `memory`.
            If left out, it is what the function asks the transcript for.

    Example:
        @evaluator(pass_at=0.9)
        def brief(trial: TrialContext) -> float:
            return statistics.fmean(len(turn.reply) < 400 for turn in trial.transcript.turns)
    """
    if function is None:
        return lambda decorated: evaluator(decorated, key=key, pass_at=pass_at, rests_on=rests_on)
    if isinstance(function, CustomEvaluator):
        pass_at = function.pass_at if pass_at is None else pass_at
        rests_on = function.rests_on if rests_on is None else rests_on
        return CustomEvaluator(function.function, key or function.__name__, pass_at, rests_on)
    return CustomEvaluator(function, key, pass_at, rests_on)


def as_evaluator(given: Any) -> Evaluator:
    """Wrap a plain function as an Evaluator, unless it is one already."""
    return given if isinstance(given, Evaluator) else CustomEvaluator(given)


def as_evaluators(given: Any) -> list[CustomEvaluator]:
    """What a user gave as `evaluators`, checked for keys that two of them claim."""
    found: dict[str, CustomEvaluator] = {}
    for one in map(as_evaluator, given if isinstance(given, list | tuple) else [] if given is None else [given]):
        if not isinstance(one, CustomEvaluator):
            raise InputError(f"{one.__name__} is built in: a scenario's own keys ask for it. Leave it out.")
        if one.__name__ in found or one.__name__ in RESERVED_KEYS:
            raise InputError(claimed_twice(one.__name__))
        found[one.__name__] = one
    return list(found.values())


def require_own_keys(evaluators: Iterable[Evaluator], scenarios: Sequence[Scenario]) -> None:
    """Refuse an evaluator whose key is also the id of a scenario's check."""
    ids = {check.id for scenario in scenarios for step in scenario.steps for check in step.expect}
    if taken := next((one.__name__ for one in evaluators if one.__name__ in ids), None):
        raise InputError(claimed_twice(taken))


def claimed_twice(key: str) -> str:
    """Word the error for two evaluators that have one key."""
    return f'Two evaluators claim the key {key!r}. Give yours another, as in evaluator(function, key="NAME").'
