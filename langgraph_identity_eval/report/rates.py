"""How a report writes a rate with its interval, and explains it."""

from collections.abc import Iterable, Sequence

from .._util.rates import Interval, rate_over_scenarios

_FEWEST_TRIALS = 3
_WIDEST = 0.9
"""An interval such as 1% to 100% rules nothing out, and looks like a fault."""

_WHAT_IT_IS = "In brackets is the range in which the true rate probably lies (a 95% interval)"
_WHY_LEFT_OUT = "A rate without a range rests on too few trials or scenarios to say anything beyond this run."
_WHY_WIDER = "A rate from several scenarios speaks of other scenarios too, so it has the wider interval."

Passes = Sequence[Sequence[bool]]
"""For each scenario, whether each of its trials passed."""


def rate_in_words(rate: Interval, trials: int) -> str:
    """Write a rate as "100% (44% to 100%)", or as "100%" where the interval would say nothing."""
    return str(rate) if _is_telling(rate, trials) else f"{rate.estimate:.0%}"


def pass_rate_in_words(passes: Passes) -> str:
    """Write the pass rate over some scenarios, as `rate_in_words` does."""
    return rate_in_words(rate_over_scenarios(passes), sum(map(len, passes)))


def notes_on_rates(rows: Iterable[Passes]) -> list[str]:
    """Return the note that explains a table's pass rates. It speaks only of what the table shows."""
    with_interval = []
    has_bare_rate = False
    for passes in rows:
        if _is_telling(rate_over_scenarios(passes), sum(map(len, passes))):
            with_interval.append(passes)
        else:
            has_bare_rate = True

    sentences = []
    is_of_several = {len(passes) > 1 for passes in with_interval}
    if is_of_several == {True}:
        sentences.append(f"{_WHAT_IT_IS}, for other scenarios like these.")
    elif is_of_several == {False}:
        sentences.append(f"{_WHAT_IT_IS}, for that scenario alone.")
    elif is_of_several:
        sentences.append(f"{_WHAT_IT_IS}. {_WHY_WIDER}")
    if has_bare_rate:
        sentences.append(_WHY_LEFT_OUT)
    return [" ".join(sentences)] if sentences else []


def _is_telling(rate: Interval, trials: int) -> bool:
    return trials >= _FEWEST_TRIALS and rate.high - rate.low <= _WIDEST
