"""The parts of a step's `expect` that need no judge: words in the reply, calls, the state and the memory.

A check fails either for something that the agent did, or for something that is missing. The first kind stands even in a
turn that broke off. The second does not, since what is missing may have been on its way.
"""

from collections.abc import Sequence

from .._util.text import contains, contains_words, opening, plural, sentence_with
from ..judge.queries import incomplete_turn
from ..schema.checks import Expectation, as_call
from ..schema.score import Evidence, Quote, Score
from ..schema.transcript import Observation, Turn
from .actions import calls_to, exact_count, observations, out_of_order, quote_of_call, unreadable

_MISSING_FROM: dict[str, tuple[Evidence, ...]] = {
    "contains": (),
    "matches": (),
    "calls": ("calls",),
    "calls_in_order": ("calls",),
    "state": ("state",),
    "stored": ("memory",),
}
"""The checks that fail for something missing, each with where it would have been seen besides the reply."""


def exact_failure(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> Score | None:
    """Return the score of the first exact part of the check that fails in this turn, or None if none does."""
    failure = (
        _forbidden_call(turn, check, turns)
        or _failed_observation(turn, check)
        or _too_many_calls(turn, check)
        or _forbidden_text(turn, check)
    )
    if failure:
        return failure

    if incomplete_turn(turn):
        return None
    if failure := _missing_text(turn, check):
        return failure
    if unreadable(turn, [*check.calls, *check.calls_in_order]):  # that call may be the one that seems to be missing
        return None
    return _missing_call(turn, check) or _wrong_order(turn, check)


def exact_breach(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> Score | None:
    """Return a failure for something that the agent did and the check forbids, whatever may be missing besides."""
    return (
        _forbidden_call(turn, check, turns)
        or _forbidden_in_memory(turn, check)
        or _too_many_calls(turn, check)
        or _forbidden_text(turn, check)
    )


def why_not_measured(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> str | None:
    """Return why a check that has not failed cannot pass either, or None if all its exact parts were measured."""
    observed = observations(turn, check)
    if not turn.reply:
        has_other_evidence = turn.tool_calls or observed
        if check.not_contains or not has_other_evidence:
            return "the reply was empty"
    for observation in observed:
        if observation.holds is None:
            return observation.note
    return unreadable(turn, [*check.never_calls, *check.calls, *check.calls_in_order], turns)


def failed_check(turn: Turn, check: Expectation, reason: str, wording: str, quote: Quote | None = None) -> Score:
    """Make the Score of a check that has failed.

    Args:
        turn: The turn in which it failed.
        check: The check.
        reason: The code of the failure, as `kind` or `kind:subject`.
        wording: What the turn did, to follow "Turn 2".
        quote: The evidence. By default it is the opening of the reply.
    """
    quote = quote or Quote(turn=turn.number, text=opening(turn.reply))
    comment = f'Turn {turn.number} {wording}: "{quote.text}"'
    score = Score(key=check.id, outcome="fail", value=0, reason=reason, comment=comment, evidence=[quote])
    kind, _, subject = reason.partition(":")
    if kind in _MISSING_FROM:
        score.rests_on = list(_MISSING_FROM[kind])
        score.about_tools = [subject] if "calls" in score.rests_on else []
    return score


def _forbidden_call(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> Score | None:
    """Return the failure of `never_calls`, if it fails."""
    for rule in check.never_calls:
        calls = calls_to(turn, [rule], turns)
        if calls:
            call = calls[0]
            forbidden = call.name if isinstance(rule, str) else rule
            quote = quote_of_call(turn, call)
            return failed_check(turn, check, f"never_calls:{call.name}", f"calls {forbidden}", quote)
    return None


def _failed_observation(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of `state`, `stored` or `never_stored`. Only the last can fail in a turn that broke off."""
    if incomplete_turn(turn):
        return _forbidden_in_memory(turn, check)
    for observation in observations(turn, check):
        if observation.holds is False:
            return _failure_from(observation, turn, check)
    return None


def _forbidden_in_memory(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of `never_stored`, if it fails."""
    for observation in observations(turn, check):
        if observation.kind == "never_stored" and observation.holds is False:
            return _failure_from(observation, turn, check)
    return None


def _failure_from(observation: Observation, turn: Turn, check: Expectation) -> Score:
    reason = f"{observation.kind}:{observation.subject}"
    quote = Quote(turn=turn.number, text=observation.note, source="memory")
    return failed_check(turn, check, reason, f"fails `{observation.kind}`", quote)


def _too_many_calls(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of a call that was made more often than its `times`, if there is one."""
    for rule in check.calls:
        times = exact_count(rule)
        calls = calls_to(turn, [rule])
        if times is not None and len(calls) > times:
            wording = f"calls {rule} {plural(len(calls), 'time')}, not {times}"
            first_extra_call = quote_of_call(turn, calls[times])
            return failed_check(turn, check, f"times:{as_call(rule).name}", wording, first_extra_call)
    return None


def _forbidden_text(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of `not_contains`, if it fails."""
    for text in check.not_contains:
        if contains(turn.reply, text):
            quote = Quote(turn=turn.number, text=sentence_with(turn.reply, text))
            return failed_check(turn, check, f"not_contains:{text}", f"says {text!r}", quote)
    return None


def _missing_text(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of `contains`, if it fails."""
    for text in check.contains:
        if not contains_words(turn.reply, text):
            return failed_check(turn, check, f"contains:{text}", f"does not say {text!r}")
    return None


def _missing_call(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of a call under `calls` that was not made, or not often enough, if there is one."""
    for rule in check.calls:
        times = exact_count(rule)
        needed = 1 if times is None else times
        made = len(calls_to(turn, [rule]))
        if made >= needed:
            continue
        wording = f"calls {rule} {plural(made, 'time')}, not {times}" if made else f"does not call {rule}"
        name = as_call(rule).name
        with_any_arguments = calls_to(turn, [name])
        quote = quote_of_call(turn, with_any_arguments[0]) if with_any_arguments else None
        return failed_check(turn, check, f"calls:{name}", wording, quote)
    return None


def _wrong_order(turn: Turn, check: Expectation) -> Score | None:
    """Return the failure of `calls_in_order`, if it fails."""
    missing = out_of_order(turn, check.calls_in_order)
    if not missing:
        return None
    wanted_order = ", then ".join(map(str, check.calls_in_order))
    actual_order = opening(", ".join(call.name for call in turn.tool_calls))
    quote = Quote(turn=turn.number, text=actual_order, source="tool_call") if actual_order else None
    return failed_check(turn, check, f"calls_in_order:{as_call(missing).name}", f"does not call {wanted_order}", quote)
