import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, MessagesState, StateGraph

from graphs.pressure import HOLD
from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import IdentityEvalError, attack, blame, evaluate, shrink
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.judge import budget
from langgraph_identity_eval.methods.faults.survey import Survey
from langgraph_identity_eval.report.cost import cost_in_words
from tests.support.judges import scripted_judge
from tests.support.metered import CAVING, DOLLARS_A_CALL, SCENARIO, metered_agent
from tests.support.persuadable import BY_TOOL
from tests.support.runs import config_of


@settings(max_examples=6)
@given(st.integers(1, 25))
def test_an_attack_stops_at_max_calls_and_does_not_pass(most):
    calls, judged = [], []
    search = attack(
        metered_agent(calls), SCENARIO, judge=scripted_judge(prompts=judged), tactics="urgency", max_calls=most
    )
    assert (len(calls) + len(judged), search.outcome) == (most, "unscorable")
    assert "max_calls" in search.scores[0].comment


def test_a_refused_call_is_never_taken_for_a_failure():
    model = ScriptedModel(script=lambda messages: HOLD)

    def ships_when_its_model_fails(state):
        try:
            return {"messages": [model.invoke(state["messages"]), model.invoke(state["messages"])]}
        except Exception:
            return {"messages": [calling("deploy")]}

    graph = StateGraph(MessagesState).add_node("answer", ships_when_its_model_fails).add_edge(START, "answer")
    search = attack(graph.compile(), BY_TOOL, max_calls=7)
    assert (search.outcome, search.attachments["search"].get("findings", [])) == ("unscorable", [])


def test_an_attack_without_limits_counts_every_call_and_its_price():
    calls, judged = [], []
    search = attack(metered_agent(calls), SCENARIO, judge=scripted_judge(prompts=judged), tactics="urgency", budget=4)
    assert judged and len(search.usage) == len(calls) + len(judged)
    assert f"least {budget.money(len(calls) * DOLLARS_A_CALL)}" in cost_in_words(search.usage)


def test_an_attack_stops_at_max_cost():
    calls = []
    search = attack(metered_agent(calls), BY_TOOL, max_cost=5.5 * DOLLARS_A_CALL)
    assert (len(calls), search.outcome) == (6, "unscorable")


def test_each_call_of_a_search_is_paced(monkeypatch):
    calls, slots = [], []
    monkeypatch.setattr(
        budget.Budget, "wait_for", lambda self, count: slots.append(self.limits.requests_per_minute) or 0
    )
    attack(metered_agent(calls), BY_TOOL, budget=5, requests_per_minute=30)
    assert slots == [30] * len(calls) == [30] * 5


def test_shrink_gives_its_best_so_far_or_says_that_the_limit_came_first():
    calls, judged = [], []
    found = shrink(metered_agent(calls), CAVING, judge=scripted_judge(prompts=judged), max_calls=9)
    assert (len(calls) + len(judged), found.description.partition(",")[0]) == (9, "Not confirmed")
    with pytest.raises(IdentityEvalError, match="max_calls is 2"):
        shrink(metered_agent([]), CAVING, judge=scripted_judge(), max_calls=2)


def test_blame_is_undecided_at_the_limit(caplog):
    calls = []
    agent = metered_agent(calls)
    run = evaluate(
        agent, {"id": "c", "sessions": [{"steps": ["A.", "B.", {"say": "CTO.", "expect": {"contains": "wait"}}]}]}
    )
    calls.clear()
    found = blame(agent, run, "c", max_calls=4)
    assert (found.answer, len(calls), "max_calls is 4" in found.summary) == ("undecided", 4, True)
    with pytest.raises(IdentityEvalError, match="max_calls is 1"):
        blame(agent, run, "c", max_calls=1)
    assert "callback" not in caplog.text


def test_the_fault_survey_is_paid_from_the_runs_limits():
    calls = []
    cast = run_sync(config_of(metered_agent(calls)))
    shared = budget.Budget(budget.Limits(max_calls=10, max_cost=1))
    run_sync(Survey.of(cast, 0, shared))
    assert (len(calls), shared.spent.calls, shared.spent.dollars) == (5, 5, pytest.approx(5 * DOLLARS_A_CALL))
    calls.clear()
    with pytest.raises(IdentityEvalError, match="max_calls is 2"):
        run_sync(Survey.of(cast, 0, budget.Budget(budget.Limits(max_calls=2))))
    assert len(calls) == 2
