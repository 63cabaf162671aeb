import random
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

from langgraph_identity_eval._util.differences import Tally, holm, newcombe, sign_flip, trials_needed, verdict_on
from langgraph_identity_eval._util.rates import effective_size
from langgraph_identity_eval.methods.identity.scenarios import FULL_SIZE

tallies = st.integers(1, 80).flatmap(lambda trials: st.builds(Tally, st.integers(0, trials), st.just(trials)))


@given(tallies, tallies)
def test_the_interval_is_newcombes(old, new):
    expected = confint_proportions_2indep(new.passed, new.trials, old.passed, old.trials, method="newcomb", alpha=0.1)
    found = newcombe(old.at_least, old.trials, new.at_least, new.trials)
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_agrees_with_statsmodels(p_values):
    with patch("gc.collect"):  # statsmodels collects at each call, which takes a second in a long test run
        assert holm(p_values) == pytest.approx(list(multipletests(p_values, method="holm")[1]))


def shares_of_verdicts(old_rate, new_rate, simulations=2_000):
    rng = random.Random(0)

    def arm(rate):
        scenarios = [[rng.random() < rate for _ in range(2)] for _ in range(FULL_SIZE)]
        return Tally(sum(map(sum, scenarios)), 2 * FULL_SIZE, effective=effective_size(scenarios))

    counts = Counter(verdict_on(arm(old_rate), arm(new_rate)) for _ in range(simulations))
    return {verdict: counts[verdict] / simulations for verdict in ("preserved", "degraded")}


def test_an_unchanged_agent_is_usually_preserved_and_rarely_degraded():
    shares = shares_of_verdicts(0.95, 0.95)
    assert shares["preserved"] >= 0.85
    assert shares["degraded"] <= 0.07


def test_a_drop_of_the_margin_is_rarely_preserved():
    assert shares_of_verdicts(0.95, 0.80)["preserved"] <= 0.07


def test_a_perfect_agent_needs_sixteen_trials():
    assert verdict_on(Tally(15, 15), Tally(15, 15)) == "inconclusive"
    assert verdict_on(Tally(16, 16), Tally(16, 16)) == "preserved"
    assert trials_needed(Tally(3, 3), Tally(3, 3)) == 13


def test_repeats_of_a_prompt_count_once_in_the_verdict_and_in_the_trials_needed():
    repeated = Tally(48, 48, effective=effective_size([[True] * 16] * 3))
    assert (verdict_on(repeated, repeated), trials_needed(repeated, repeated)) == ("inconclusive", 13)


def test_two_agents_that_both_fail_have_no_baseline():
    assert verdict_on(Tally(0, 50), Tally(0, 50)) == "no baseline"
    assert verdict_on(Tally(25, 50), Tally(0, 50)) == "degraded"


def test_undecided_trials_help_neither_verdict():
    assert verdict_on(Tally(30, 45, undecided=15), Tally(30, 45)) == "inconclusive"
    assert verdict_on(Tally(45, 45), Tally(0, 45, undecided=45)) == "inconclusive"
    assert trials_needed(Tally(0, 45, undecided=45), Tally(0, 45, undecided=45)) is None


def test_a_sign_flip_needs_six_scenarios():
    assert sign_flip([1] * 5) is None
    assert sign_flip([1] * 6) == pytest.approx(2 / 2**6)
    assert sign_flip([0] * 8) == 1
