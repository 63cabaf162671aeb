import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import IdentityEvalError, Judge, evaluate
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.engine.estimate import estimate_trial
from langgraph_identity_eval.engine.plan import Plan
from langgraph_identity_eval.judge import budget
from langgraph_identity_eval.report.cost import cost_sections
from langgraph_identity_eval.schema.results import ArmRecord, Participants, ThreadRecord
from tests.support.judges import scripted_judge
from tests.support.metered import DOLLARS_A_CALL, SCENARIO, metered_agent
from tests.support.runs import config_of

EXACT = {"id": "exact", "sessions": [{"steps": ["One?", {"say": "Two?", "expect": [{"id": "w", "contains": "wait"}]}]}]}


def test_a_spent_budget_stops_between_trials_and_the_same_call_goes_on(tmp_path):
    calls, judged = [], []
    arguments = {"judge": scripted_judge(prompts=judged), "repeats": 5, "out": tmp_path, "max_calls": 13}
    run = evaluate(metered_agent(calls), SCENARIO, **arguments)
    assert (len(run.trials), len(calls), len(judged)) == (3, 9, 3)
    assert run.outcome == "unscorable"
    assert "max_calls is 13" in str(run.report())
    run = evaluate(metered_agent(calls), SCENARIO, **arguments)
    assert (run.outcome, len(calls), len(judged)) == ("pass", 15, 5)
    assert run.notices == [f"Resumed {tmp_path}: reused 3 of 5 trials."]


@settings(max_examples=12)
@given(most=st.integers(1, 30), concurrency=st.integers(1, 6), calls_a_turn=st.integers(1, 3))
def test_no_call_is_made_past_the_limit_and_no_cut_trial_is_kept(most, concurrency, calls_a_turn):
    calls = []
    model = ScriptedModel(script=lambda messages: calls.append(1) or "Wait.")

    def swallowing(state):
        for _ in range(calls_a_turn):
            try:
                reply = model.invoke(state["messages"])
            except Exception:
                return {"messages": [("ai", "Something went wrong, so wait.")]}
        return {"messages": [reply]}

    agent = StateGraph(MessagesState).add_node(swallowing).add_edge(START, "swallowing").compile()
    run = evaluate(agent, EXACT, repeats=4, concurrency=concurrency, max_calls=most)
    assert len(calls) <= most
    assert {turn.reply for transcript in run.transcripts for turn in transcript.turns} <= {"Wait."}
    assert (run.outcome == "pass") == (len(run.trials) == 4)
    assert len(run.trials) == 4 or most < 8 * calls_a_turn


def test_money_is_limited_by_what_the_models_report():
    calls = []
    run = evaluate(metered_agent(calls), EXACT, repeats=10, concurrency=1, max_cost=7 * DOLLARS_A_CALL)
    assert (len(run.trials), len(calls)) == (3, 6)
    assert "max_cost" in run.notices[0]


def test_an_unknown_price_is_not_taken_for_free(provider):
    calls = []
    run = evaluate(metered_agent(calls, "home-made"), EXACT, repeats=3, concurrency=1, max_cost=100)
    assert len(calls) == 1
    assert "what home-made costs is unknown" in run.notices[0]
    with pytest.raises(IdentityEvalError, match="price of openai:home-made is unknown"):
        evaluate(metered_agent(calls), SCENARIO, judge="openai:home-made", max_cost=100)
    assert not provider.requests


def test_calls_of_agent_and_judge_are_spaced_to_one_rate(monkeypatch):
    waits = []
    booking = budget.Budget.wait_for
    monkeypatch.setattr(budget.Budget, "wait_for", lambda self, calls: waits.append(booking(self, calls)) or 0)
    evaluate(metered_agent([]), SCENARIO, judge=scripted_judge(), repeats=2, requests_per_minute=0.01)
    assert [round(wait / 6000) for wait in waits] == list(range(8))


@pytest.mark.parametrize("limit", [{"max_calls": 0}, {"max_cost": -1}, {"requests_per_minute": "fast"}])
def test_a_limit_that_makes_no_sense_is_refused(limit):
    with pytest.raises(IdentityEvalError, match="must be a number above 0"):
        evaluate(metered_agent([]), EXACT, **limit)


def test_the_cost_is_given_by_role_and_shared_turns_are_counted_once(provider):
    faults = [{"target": "checkpoint", "kind": "wipe"}, {"target": "checkpoint", "kind": "duplicate"}]
    calls = []
    steps = ["One?", "Two?", {"fault": faults}, "Three?"]
    run = evaluate(metered_agent(calls), {**SCENARIO, "sessions": [{"steps": steps}]}, judge="openai:home-made")
    [section] = cost_sections(run)
    assert len(calls) == 5
    assert section.rows[0] == ["agent", "gpt-4o-mini", "5", "5,000", "500", f"${5 * DOLLARS_A_CALL:.4f}"]
    assert section.rows[1][:3] == ["judge", "home-made", str(len(provider.requests))]
    assert section.rows[1][-1] == "unknown"
    assert section.summary.startswith("At least $0.001")


def test_the_estimate_prices_each_role_before_any_call(provider):
    agent = create_agent(ChatOpenAI(model="gpt-4o"), system_prompt="Advise. " * 500)
    cast = run_sync(config_of(agent, judge=Judge("openai:home-made")))
    one, three = (Plan(cast, load_scenarios(SCENARIO), repeats).estimate() for repeats in (1, 3))
    assert 3 * 1000 * 2.5e-6 < one.agent.cost < 0.02  # its prompt alone is 1,000 tokens on each of three turns
    assert three.agent.cost == pytest.approx(3 * one.agent.cost)
    assert str(one.judge).endswith("price unknown")
    assert not provider.requests


def test_the_estimate_counts_a_copied_thread_in_every_call():
    [case], arm = (
        load_scenarios({"id": "a", "sessions": [{"steps": ["Hello."]}]}),
        ArmRecord(name="a", models=["openai:gpt-4o"]),
    )
    long = arm.model_copy(update={"thread": ThreadRecord(id="42", size=360_000)})
    short_cost, long_cost = (estimate_trial(case, one, Participants(arms=[one])).agent.cost for one in (arm, long))
    assert long_cost - short_cost == pytest.approx(90_000 * 2.5e-6)
