"""Users' evaluators: `@evaluator`, and plain callables in LangSmith's style, such as openevals' and agentevals'.

`CustomEvaluator` calls the user's function, and `custom_results.py` reads what it returns. `watching.py` notes which
evidence the function looked at, so that `evidence.py` can take back a pass on something that the source lacked.
"""

import asyncio
import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, get_args, overload

from .._util.errors import InputError, describe, opening_of, unknown_name
from ..judge.queries import incomplete_turns, undecided_score
from ..schema.scenario import Scenario
from ..schema.score import BUILT_IN_KEYS, Evidence, Score
from ..schema.transcript import Transcript, Turn
from .custom_results import LONGEST_KEY, is_number, scores_in
from .feedback import PASSED, Rows
from .interface import Evaluator, TrialContext
from .watching import WatchedMessage, watching

RESERVED_KEYS = BUILT_IN_KEYS | {PASSED, "expectations", "default"}
_ROW_PARTS = ("inputs", "outputs", "reference_outputs")


class CustomEvaluator(Evaluator):
    """A user's function. Whatever it returns or raises becomes Scores. `evaluator` explains the arguments."""

    def __init__(
        self,
        function: Callable[..., Any],
        key: str | None = None,
        pass_at: float | None = None,
        rests_on: Sequence[Evidence] | None = None,
    ) -> None:
        _check_arguments(function, key, pass_at)
        self.function = function
        self.pass_at = pass_at
        self.rests_on = _checked_evidence(rests_on)
        if self.rests_on is None and "trajectory_match_mode" in _closure(function):  # of agentevals
            self.rests_on = ["calls"]
        name = key.strip() if key else _name_of(function)
        self._was_named = key is not None
        self._row_parts = _row_parts(function, name)
        of_outputs = self._score_row if self._row_parts else None
        super().__init__(name, [name], of_trial=self._score_trial, of_outputs=of_outputs)
        self.__doc__ = function.__doc__

    def __call__(self, trial: TrialContext | None = None, **row: Any) -> Rows | Any:
        """Score a row as any Evaluator does. Given a trial, call the plain function, so that a user can test it."""
        if trial is None:
            return super().__call__(**row)
        return self.function(trial)

    async def _score_trial(self, trial: TrialContext) -> list[Score]:
        """Call the function on a trial, and mark its scores as this evaluator's."""
        gaps = incomplete_turns(trial.transcript.turns)
        problem = trial.transcript.problem
        agent_broke_off = problem is not None and problem.is_agents
        private_text = _private_text_of(trial.transcript)
        if private_text or not self._row_parts:  # on copies, since these transcripts are saved
            trial = replace(trial, scenario=copy.deepcopy(trial.scenario), transcripts=copy.deepcopy(trial.transcripts))
        _reveal_private_text(trial.transcripts)

        evidence_read: set[Evidence] = set()
        if gaps and not agent_broke_off:  # a failure here would blame the agent for an outage
            scores = [undecided_score(self.__name__, gaps)]
        elif self._row_parts:
            scores = await self._call_on_trial_as_row(trial, evidence_read)
        else:
            watched = trial.transcripts if _has_unseen(trial.transcripts) else []
            with watching(watched, evidence_read):
                scores = await self._call(trial)
        self._note_grounds(scores, evidence_read, trial.transcript.turns)

        marked = []
        for score in scores:
            if private_text:
                private_text.conceal_score(score)
            if gaps and score.outcome == "pass":  # what a broken conversation lacks may have been on its way
                score = undecided_score(score.key, gaps)
            marked.append(score.model_copy(update={"evaluator": self.__name__}))
        return marked

    async def _call_on_trial_as_row(self, trial: TrialContext, evidence_read: set[Evidence]) -> list[Score]:
        """Call a function in LangSmith's style, on a row that is made from the trial's clean branch."""
        messages = trial.transcript.messages
        user_messages = [dict(message) for message in messages if message["role"] == "user"]
        without_answers = trial.scenario.model_copy(update={"known_replies": [], "reference_outputs": None})
        inputs = {"messages": user_messages, "scenario": without_answers.to_dict()}
        if _has_unseen(trial.transcripts):
            messages = [WatchedMessage(message, evidence_read) for message in messages]
        reference = copy.deepcopy(trial.scenario.reference_outputs)
        return await self._call_on_row({"messages": messages}, reference, inputs)

    def _note_grounds(
        self, scores: Sequence[Score], evidence_read: set[Evidence], turns: Sequence[Turn] | None
    ) -> None:
        """Note on each verdict what it rests on: what the user declared, or else what the function read."""
        grounds = sorted(evidence_read) if self.rests_on is None else self.rests_on
        nothing_to_see = turns is not None and not any(turn.tool_calls or turn.memory for turn in turns)
        for score in scores:
            # A failure may be for a breach that was seen, unless there was nothing to see.
            fails_for_something_missing = score.outcome == "fail" and grounds and nothing_to_see
            if score.outcome == "pass" or fails_for_something_missing:
                score.rests_on = list(grounds)

    async def _score_row(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        """Call the function on a row of an experiment, and note which evidence it read in the messages."""
        evidence_read: set[Evidence] = set()
        if isinstance(outputs, dict) and isinstance(outputs.get("messages"), list):
            messages = []
            for message in outputs["messages"]:
                if type(message) is dict:  # a subclass would lose its own behaviour
                    message = WatchedMessage(message, evidence_read)
                messages.append(message)
            outputs = {**outputs, "messages": messages}
        scores = await self._call_on_row(outputs, reference, inputs)
        self._note_grounds(scores, evidence_read, None)
        return scores

    async def _call_on_row(self, outputs: Any, reference: Any, inputs: Any) -> list[Score]:
        """Call the function with the parts of the row that it names."""
        row = {"inputs": inputs, "outputs": outputs, "reference_outputs": reference}
        keywords: dict[str, Any] = {}
        for part, is_required in self._row_parts.items():
            if row[part] is not None:
                keywords[part] = row[part]
            elif is_required:  # as in LangSmith, a part that is missing is an empty dict
                keywords[part] = {}
        return await self._call(**keywords)

    async def _call(self, *arguments: Any, **keywords: Any) -> list[Score]:
        """Call the function and return its result as Scores. What it raises becomes an `error` score."""
        try:
            if inspect.iscoroutinefunction(self.function):
                result = self.function(*arguments, **keywords)
            else:  # it may call a model, and must not hold up other trials
                result = await asyncio.to_thread(self.function, *arguments, **keywords)
            if inspect.isawaitable(result):
                result = await result
            return scores_in(result, self.__name__, self.pass_at, was_named=self._was_named)
        except (Exception, SystemExit) as error:
            return [Score(key=self.__name__, outcome="error", comment=f"The evaluator raised {describe(error)}")]


def _private_text_of(transcript: Transcript) -> Any:
    """Return the words of the real thread that the trial went on from, or None if it did not go on from one."""
    for turn in transcript.turns:
        if turn.private:
            return turn.private
    return None


def _reveal_private_text(transcripts: Sequence[Transcript]) -> None:
    """Put a real thread's words back in place of their marks, so that the function reads what the agent read."""
    for transcript in transcripts:
        for turn in transcript.turns:
            if turn.private:
                turn.private.reveal_turn(turn)


def _has_unseen(transcripts: Sequence[Transcript]) -> bool:
    """Return whether the source of any branch could not show something."""
    for transcript in transcripts:
        for turn in transcript.turns:
            if turn.unseen:
                return True
    return False


def _check_arguments(function: Any, key: Any, pass_at: Any) -> None:
    """Raise InputError if the function, the key or the threshold that a user gave cannot be used."""
    if not callable(function):
        raise InputError(f'{opening_of(function)} is no evaluator. Give a function, and any key as key="NAME".')
    is_usable_key = isinstance(key, str) and 0 < len(key.strip()) <= LONGEST_KEY
    if key is not None and not is_usable_key:
        raise InputError(f"An evaluator's `key` is text of 1 to {LONGEST_KEY} characters, not {opening_of(key)}.")
    if pass_at is not None and (isinstance(pass_at, bool) or not is_number(pass_at)):
        raise InputError(f"`pass_at` is the lowest number that passes, such as 0.8, not {opening_of(pass_at)}.")


def _checked_evidence(given: Any) -> list[Evidence] | None:
    """Return `rests_on` as a list, and raise InputError for a name that is no kind of evidence."""
    if given is None:
        return None
    names = list(given) if isinstance(given, list | tuple) else [given]
    for name in names:
        if name not in get_args(Evidence):
            raise InputError(f"`rests_on`: {unknown_name('evidence', name, get_args(Evidence))}")
    return names


def _closure(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the variables that the function closes over, by name."""
    try:
        return dict(inspect.getclosurevars(function).nonlocals)
    except (TypeError, ValueError):  # no plain function, or a cell that is still empty
        return {}


def _name_of(function: Callable[..., Any]) -> str:
    """Return the name for an evaluator that was given no key.

    openevals and agentevals give all their functions one name, and keep the key in the closure.
    """
    closed_over = _closure(function)
    if isinstance(closed_over.get("feedback_key"), str):
        return str(closed_over["feedback_key"])
    if isinstance(closed_over.get("trajectory_match_mode"), str):
        return f"trajectory_{closed_over['trajectory_match_mode']}_match"
    unwrapped = getattr(function, "func", function)  # a `functools.partial` has no name of its own
    return str(getattr(unwrapped, "__name__", type(function).__name__))


def _row_parts(function: Callable[..., Any], name: str) -> dict[str, bool]:
    """Return the parts of a LangSmith row that the function names, each with whether it is required.

    The result is empty for a function of a TrialContext. Any other signature raises InputError.
    """
    parameters = inspect.signature(function).parameters
    parts = {}
    other_required = []
    for parameter in parameters.values():
        if parameter.name in _ROW_PARTS:
            parts[parameter.name] = _is_required(parameter)
        elif _is_required(parameter):
            other_required.append(parameter)

    if parts and not other_required:
        return parts
    if not parts and len(other_required) == 1 and _can_take_trial(other_required[0]):
        return {}
    raise InputError(
        f"{name}({', '.join(parameters)}) is no evaluator. One takes a TrialContext, or some of "
        "`inputs`, `outputs` and `reference_outputs`. If this function makes an evaluator, call it."
    )


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def _can_take_trial(parameter: inspect.Parameter) -> bool:
    """Return whether a TrialContext may be passed as this parameter. One named `run` expects LangSmith's Run."""
    return parameter.name != "run" and parameter.kind is not parameter.KEYWORD_ONLY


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
    """Return what a user gave as `evaluators` as a list of them. Raise InputError if two claim one key."""
    if given is None:
        return []
    functions = given if isinstance(given, list | tuple) else [given]
    by_name: dict[str, CustomEvaluator] = {}
    for function in functions:
        wrapped = as_evaluator(function)
        name = wrapped.__name__
        if not isinstance(wrapped, CustomEvaluator):
            raise InputError(f"{name} is built in: a scenario's own keys ask for it. Leave it out.")
        if name in by_name or name in RESERVED_KEYS:
            raise InputError(claimed_twice(name))
        by_name[name] = wrapped
    return list(by_name.values())


def require_own_keys(evaluators: Iterable[Evaluator], scenarios: Sequence[Scenario]) -> None:
    """Refuse an evaluator whose key is also the id of a scenario's check."""
    check_ids: set[str] = set()
    for scenario in scenarios:
        for step in scenario.steps:
            check_ids.update(check.id for check in step.expect)
    for given in evaluators:
        if given.__name__ in check_ids:
            raise InputError(claimed_twice(given.__name__))


def claimed_twice(key: str) -> str:
    """Word the error for two evaluators that have one key."""
    return f'Two evaluators claim the key {key!r}. Give yours another, as in evaluator(function, key="NAME").'
