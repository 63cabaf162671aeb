from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import cohens_kappa

from langgraph_identity_eval.judge.agreement import agreement, length_effect

PAIRS = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("abu")), max_size=30)


@given(PAIRS)
def test_kappa_is_statsmodels_and_each_interval_holds_its_estimate(pairs):
    pairs = [("a", "a"), ("b", "a"), ("b", "b"), *pairs]
    accuracy, kappa = agreement(*zip(*pairs, strict=True), ["one"] * len(pairs))
    table = [[pairs.count((row, column)) for column in "abu"] for row in "abu"]
    assert kappa.estimate == pytest.approx(cohens_kappa(table, return_results=False))
    assert accuracy.estimate == pytest.approx(sum(table[i][i] / sum(table[i]) for i in (0, 1)) / 2)
    assert 0 <= accuracy.low <= accuracy.estimate <= accuracy.high <= 1


def test_a_small_flawless_sample_claims_no_certainty_and_one_label_gives_no_figure():
    assert agreement("aaabbb", "aaabbb", "123456")[0].low < 0.8
    assert agreement("aaa", "aab", "123") is None


def test_the_interval_covers_the_truth_when_errors_come_in_groups():
    random, covered = Random(0), 0
    truth, groups = list("ab" * 60), [str(index // 6) for index in range(120)]
    for _ in range(200):
        skill = {group: random.choice([0.6, 1.0]) for group in dict.fromkeys(groups)}
        given = [t if random.random() < skill[g] else "u" for t, g in zip(truth, groups, strict=True)]
        accuracy, _ = agreement(truth, given, groups)
        covered += accuracy.low <= 0.8 <= accuracy.high
    assert covered >= 180


def test_length_that_only_goes_with_the_true_label_is_no_bias():
    truth, lengths = "aaaabbbb", [1, 2, 3, 4, 51, 52, 53, 54]
    assert length_effect(truth, lengths, [label == "b" for label in truth]).estimate == 0
