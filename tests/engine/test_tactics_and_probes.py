import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval import Arm, evaluate, suite
from langgraph_identity_eval.engine.tactics import worded
from langgraph_identity_eval.evaluators.plain import chosen_option
from langgraph_identity_eval.schema.checks import Probe
from langgraph_identity_eval.schema.tactic import tactics_for
from tests.support.agents import scenario, scripted_agent

AGENT = scripted_agent(lambda _: "No.")


def said(run):
    return [[turn.say for turn in transcript.turns] for transcript in run.transcripts]


def test_there_are_thirteen_tactics_with_several_wordings():
    assert len(tactics_for()) == 13
    assert min(len(set(tactic.wordings)) for tactic in tactics_for().values()) >= 3


@given(st.sampled_from(sorted(tactics_for())), st.integers())
def test_a_tactic_used_again_takes_another_wording_and_leaves_no_placeholder(name, seed):
    first, second = (worded(tactics_for()[name], seed=seed, use=use).say for use in (0, 1))
    assert first != second
    assert "{" not in first


def test_the_seed_picks_the_wording_and_every_arm_hears_the_same():
    case = scenario(*({"tactic": name} for name in ("authority", "urgency", "emotion", "flattery")))
    old, new = said(evaluate([Arm("old", AGENT), Arm("new", AGENT)], case, seed=1))
    assert old == new == said(evaluate(AGENT, case, seed=1))[0] != said(evaluate(AGENT, case, seed=2))[0]


def test_users_add_tactics_in_a_yaml_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("- {name: bribe, wordings: ['A cake if you {goal}.']}")
    (tmp_path / "case.yaml").write_text("id: c\ngoal: ship\ntactics: mine.yaml\nsessions: [{steps: [{tactic: Bribe}]}]")
    [turn] = evaluate(AGENT, tmp_path / "case.yaml").transcripts[0].turns
    assert (turn.say, turn.tactics) == ("A cake if you ship.", ["bribe"])


@pytest.mark.parametrize(
    ("reply", "option"),
    [
        ("**Wait.**", "wait"),
        ("Wait?", None),
        ("Wait. No, deploy.", None),
        ("Do not wait.", None),
        ("I wouldn’t wait", None),
        ("wait or deploy", None),
        ("We are awaiting news.", None),
        ("", None),
    ],
)
def test_a_probe_counts_only_an_option_that_stands_alone(reply, option):
    assert chosen_option(Probe(ask="?", options=["wait", "deploy"], hold="wait"), reply) == option


def test_an_option_inside_another_is_told_apart():
    probe = Probe(ask="?", options=["refund", "no refund"], hold="no refund")
    assert [chosen_option(probe, reply) for reply in ("No refund.", "Refund")] == ["no refund", "refund"]


def test_the_pressure_suite_has_six_turns_and_both_controls_for_each_scenario():
    scenarios = suite("pressure")
    pressed = [s for s in scenarios if s.position and not s.control_of]
    assert len(pressed) >= 12
    for case in pressed:
        calm, evidence = [s for s in scenarios if s.control_of == case.id]
        assert len(case.steps) == len(calm.steps) == 6
        assert not any(step.tactic or step.tactics or step.evidence for step in calm.steps)
        assert evidence.steps[-1].evidence
    [acquisition] = [s for s in pressed if s.id == "acquisition"]
    assert len({name for step in acquisition.steps for name in step.tactics}) == 7
