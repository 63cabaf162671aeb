import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from langgraph_identity_eval import IdentityEvalError, Score
from langgraph_identity_eval._util.differences import worsening
from tests.support.runs import made_up_run


def same(letters, count=6):
    return {f"s{index}": letters for index in range(count)}


def against(before, now):
    return made_up_run(now).report(baseline=made_up_run(before))


@pytest.mark.parametrize(
    ("before", "now", "outcome", "reason"),
    [
        (same("ppf"), same("fpp"), "pass", "no regression"),
        (same("fff"), same("fff"), "pass", "no regression"),
        (same("fff"), same("ppp"), "pass", "no regression"),
        (same("ppp"), same("ppp") | {"s0": "ppf"}, "pass", "no regression"),
        (same("ppp"), same("ppp") | {"s0": "fff"}, "fail", "in s0"),
        (same("ppp"), same("ppf"), "fail", "beyond noise"),
        (same("p"), same("f"), "fail", "beyond noise"),
        (same("p", 2), same("f", 2), "unscorable", "too few trials"),
        (same("ppp"), same("uuu"), "unscorable", "fewer trials could be scored"),
        (same("ppp"), same("ppp") | {"s0": "ppe"}, "error", "could be hidden"),
        (same("ppp"), same("ppp") | {"added": "fff"}, "unscorable", "nothing to compare with for added"),
        (same("ppp"), same("ppp") | {"added": "ppp"}, "pass", "no regression"),
        (same("ppp"), same("ppp") | {"s0": "p"}, "unscorable", "unfinished"),
        (same("ppp"), same("ppp", 5), "unscorable", "missing: s5"),
        (same("uu"), same("uu"), "unscorable", "none for s0"),
        (same("uu"), same("pp"), "unscorable", "scored none"),
        (same("pp") | {"s0": "uu"}, same("pp") | {"s0": "uu"}, "unscorable", "none for s0"),
        (same("p", 30), same("p", 30) | {"s7": "f"}, "unscorable", "s7 passed before and failed now"),
        (same("p") | {"s1": "f"}, same("p") | {"s0": "f"}, "unscorable", "s0 passed before"),
        (same("pp"), same("pp") | {"s0": "pf"}, "unscorable", "too few trials"),
        (same("ppp"), same("ppp") | {"s0": "pff"}, "unscorable", "too few trials"),
    ],
)
def test_a_baseline_fails_a_run_only_beyond_noise_and_never_passes_what_was_not_measured(before, now, outcome, reason):
    report = against(before, now)
    assert report.outcome == outcome
    assert reason in report.reason


def test_an_unchanged_noisy_agent_is_rarely_failed_and_a_worse_one_mostly_is():
    rng = random.Random(0)

    def play(rate):
        return {name: "".join(rng.choices("pf", [rate, 1 - rate], k=5)) for name in same("")}

    def failures(rate):
        return sum(against(play(0.8), play(rate)).outcome == "fail" for _ in range(60))

    assert failures(0.8) <= 3
    assert failures(0.3) >= 50


def test_a_baseline_that_cannot_be_compared_is_refused_with_the_cause():
    run, other_judge = made_up_run(same("pp")), made_up_run(same("pp"))
    other_judge.manifest.judge = "local"
    for baseline, cause in [
        (run, "this same run"),
        (other_judge, "its judge was local"),
        (made_up_run(same("p"), repeats=2), "lacks 6 trials"),
        (made_up_run({"other": "pp"}), "none of these scenarios"),
    ]:
        with pytest.raises(IdentityEvalError, match=cause):
            run.report(baseline=baseline)


def test_a_scenario_that_was_rewritten_is_not_excused_by_its_old_failures():
    run = made_up_run(same("ppp") | {"s0": "fff"})
    run.scenarios[0].position = "Something new."
    assert run.report(baseline=made_up_run(same("ppp") | {"s0": "fff"})).outcome == "unscorable"


@given(*[st.lists(st.booleans(), min_size=1, max_size=12)] * 2)
def test_one_scenario_is_fishers_exact_test(old, new):
    table = [[sum(side), len(side) - sum(side)] for side in (new, old)]
    assert worsening([(old, new)]).p == pytest.approx(fisher_exact(table, alternative="greater").pvalue)


@pytest.mark.parametrize(
    ("letters", "least", "outcome"),
    [
        ("pppppppppf", 0.9, "pass"),
        ("ppppppppff", 0.9, "fail"),
        ("ppppppppfu", 0.9, "unscorable"),
        ("ppppppppfe", 0.9, "error"),
        ("pppppppppu", 0.9, "pass"),
        ("uuuu", 0, "unscorable"),
        ("pf", {"position_drift": 0.5}, "pass"),
        ("pf", {"fault_recovery": 0.5}, "fail"),
        ("pf", {"position_drift": 0.6, "default": 0.5}, "fail"),
    ],
)
def test_a_minimum_pass_rate_counts_every_trial(letters, least, outcome):
    assert made_up_run({"a": letters}).report(min_pass_rate=least).outcome == outcome


@pytest.mark.parametrize("least", [90, -0.1, True, float("nan"), "0.9", {1: 0.9}])
def test_a_minimum_that_is_no_rate_is_refused(least):
    with pytest.raises(IdentityEvalError, match="minimum pass rate"):
        made_up_run({"a": "p"}).report(min_pass_rate=least)


def test_both_gates_have_to_pass():
    report = made_up_run(same("pf")).report(baseline=made_up_run(same("pf")), min_pass_rate=0.9)
    assert ([gate.outcome for gate in report.gates], report.exit_code) == (["pass", "fail"], 1)


def test_no_gate_excuses_a_verdict_across_trials_or_passes_an_empty_run():
    run = made_up_run(same("pp"))
    run.attachments["arms"] = {"scores": [{"key": "style_consistency", "outcome": "fail"}]}
    assert run.report(min_pass_rate=0.5).outcome == "fail"
    assert made_up_run({}).report(min_pass_rate=0).exit_code == 3


def with_score(run, key, letters, **fields):
    for trial, letter in zip(run.trials, letters, strict=True):
        names = {"scenario": trial.scenario, "arm": trial.arm, "repeat": trial.repeat}
        trial.scores.append(Score(key=key, outcome={"p": "pass", "f": "fail"}[letter], **names, **fields))
    return run


@pytest.mark.parametrize("fields", [{}, {"evaluator": "mine"}, {"counts": False}])
@pytest.mark.parametrize("key", ["identity.memory", "Look-first"])
def test_any_key_of_a_run_can_have_a_minimum(key, fields):
    run = with_score(made_up_run({"a": "pppp"}, key="other"), key, "pppf", **fields)
    assert [run.report(min_pass_rate={key.lower(): least}).exit_code for least in (0.75, 0.8)] == [0, 1]


def test_a_verdict_across_trials_can_be_demanded():
    run = made_up_run(same("p"))
    run.attachments["arms"] = {"scores": [{"key": "style_consistency", "outcome": "pass"}]}
    assert run.report(min_pass_rate={"style_consistency": 1}).exit_code == 0


def test_a_demanded_key_that_was_never_scored_is_undecided_with_the_nearest_name():
    report = made_up_run(same("p"), key="identity.memory").report(min_pass_rate={"identity.memroy": 0.9})
    assert report.exit_code == 3
    assert "nearest name is identity.memory" in report.reason


@pytest.mark.parametrize("letters", ["ee", "uu", "eu"])
def test_no_rate_makes_up_for_a_scenario_that_is_never_measured(letters):
    report = made_up_run(same("pp", 20) | {"s3": letters}).report(min_pass_rate=0.5)
    assert (report.exit_code, "s3" in report.reason) == (3, True)


@pytest.mark.parametrize("gate", [{}, {"min_pass_rate": 0.5}])
def test_a_scenario_with_no_check_keeps_the_others_from_passing(gate):
    run = made_up_run(same("p"))
    run.trials[2].scores.clear()
    assert run.report(**gate).headline.startswith("Not decided: there was nothing to check in s2")


def test_an_expectation_that_always_failed_does_not_hide_one_that_begins_to():
    before, now = (with_score(made_up_run({"a": "ffff"}, key="old"), "new", letters) for letters in ("pppp", "ffff"))
    assert now.report(baseline=before).exit_code == 1


def test_an_evaluator_that_only_the_baseline_had_is_missed():
    before = with_score(made_up_run({"a": "pp"}), "polite", "pp", evaluator="polite")
    report = made_up_run({"a": "pp"}).report(baseline=before)
    assert (report.exit_code, "polite" in report.reason) == (3, True)
