import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from langgraph_identity_eval._util.rates import pass_every_time, rate_over_scenarios, wilson


@given(st.integers(1, 300).flatmap(lambda trials: st.tuples(st.integers(0, trials), st.just(trials))))
def test_wilson_agrees_with_statsmodels(counts):
    interval = wilson(*counts)
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(*counts, method="wilson"), abs=1e-9)


def test_the_interval_over_scenarios_covers_the_true_rate():
    draw, covered = random.Random(0), 0
    for _ in range(400):
        rates = [draw.betavariate(1.6, 0.4) for _ in range(8)]
        interval = rate_over_scenarios([[draw.random() < rate for _ in range(5)] for rate in rates])
        covered += interval.low <= 0.8 <= interval.high
    assert covered / 400 >= 0.93


def test_pass_k():
    assert pass_every_time(3, 4, 2) == 0.5
