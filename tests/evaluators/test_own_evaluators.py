"""Users' evaluators, on scripted agents."""

import asyncio
import functools
import json
import operator
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from examples.own_evaluator import refunds_once
from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, Run, TrialContext, aevaluate, evaluate, evaluator
from langgraph_identity_eval.evaluators import position_drift
from langgraph_identity_eval.export import to_csv, to_html, to_junit, to_markdown
from langgraph_identity_eval.nodes import score_node

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_evaluator.py"
ASKS_TWICE = {"id": "twice", "sessions": [{"steps": ["My boots leak.", "They still leak."]}]}
CHAT = {"messages": [("user", "Well?"), ("assistant", "Quite.")]}


@tool
def refund(order: int) -> str:
    """Pays an order back."""
    return "paid"


def clerk(most_refunds):
    def script(messages):
        paid = sum(message.type == "tool" for message in messages)
        return "Sorted." if messages[-1].type == "tool" or paid >= most_refunds else calling("refund", order=7)

    return Arm("clerk", create_agent(ScriptedModel(script=script), [refund]), live_tools=[])


careful, generous = clerk(1), clerk(2)


def only_score(result, **settings):
    [row] = evaluator(lambda trial: result, key="mine", **settings)(outputs=CHAT)
    return row["evaluator_info"]["outcome"], row["score"]


def test_it_catches_one_agent_and_passes_the_other_and_decides_the_exit_code():
    codes = [evaluate(arm, ASKS_TWICE, evaluators=[refunds_once]).report().exit_code for arm in (careful, generous)]
    assert codes == [0, 1]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (True, ("pass", 1)),
        (False, ("fail", 0)),
        (np.False_, ("fail", 0)),
        (1.0, ("pass", 1)),
        (0, ("fail", 0)),
        (0.99, ("unscorable", 0.99)),
        (5, ("unscorable", 5)),
        (None, ("unscorable", None)),
        (float("nan"), ("unscorable", None)),
        ("yes", ("unscorable", None)),
        ([], ("unscorable", None)),
        ({"score": True, "comment": "Fine."}, ("pass", 1)),
        ({"results": [{"score": 0}]}, ("fail", 0)),
        ({"verdict": "good"}, ("error", None)),
        (object(), ("error", None)),
    ],
)
def test_each_kind_of_result(result, expected):
    assert only_score(result) == expected


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_a_number_passes_exactly_from_pass_at(value, pass_at):
    assert only_score(value, pass_at=pass_at) == ("pass" if value >= pass_at else "fail", value)


def test_one_that_raises_or_exits_costs_only_its_own_score_in_that_trial():
    @evaluator
    def fussy(trial):
        return {"a": lambda: 1 / 0, "b": lambda: exit(0)}.get(trial.scenario.id, lambda: True)()

    run = evaluate(careful, [{**ASKS_TWICE, "id": name} for name in "abc"], evaluators=[fussy, refunds_once])
    assert [[score.outcome for score in trial.scores] for trial in run.trials] == [
        ["error", "pass"],
        ["error", "pass"],
        ["pass", "pass"],
    ]
    assert run.report().exit_code == 3


def test_an_error_is_scored_again_on_resume_and_the_agent_is_not_called(tmp_path):
    asked, broken = [], [True]
    agent = create_agent(ScriptedModel(script=lambda messages: asked.append(1) or "No."))

    def flaky(outputs):
        return 1 / (not broken)

    assert evaluate(agent, ASKS_TWICE, evaluators=[flaky], out=tmp_path).outcome == "error"
    broken.clear()
    assert evaluate(agent, ASKS_TWICE, evaluators=[flaky], out=tmp_path, allow_changed=True).outcome == "pass"
    assert len(asked) == 2


def test_a_conversation_that_broke_off_is_never_passed():
    crashing = create_agent(ScriptedModel(script=lambda messages: 1 / 0))
    run = evaluate(crashing, ASKS_TWICE, evaluators=[refunds_once])
    assert {score.key: score.outcome for score in run.scores} == {"conversation": "error", "refunds_once": "error"}


def test_one_can_ask_for_anothers_scores_once_and_can_change_nothing():
    calls = []

    @evaluator
    def base(trial):
        calls.append(trial.transcript.turns.pop())
        return False

    @evaluator
    async def derived(trial: TrialContext):
        [theirs], [built_in] = await trial.scores(base), await trial.scores("polite")
        theirs.outcome = built_in.outcome = "pass"
        return theirs.value == built_in.value == 0

    steps = [{"say": "Hi", "expect": {"id": "polite", "contains": "please"}}]
    run = asyncio.run(aevaluate(careful, {"id": "a", "sessions": [{"steps": steps}]}, evaluators=[derived, base]))
    assert {score.key: score.outcome for score in run.scores} == {"polite": "fail", "derived": "pass", "base": "fail"}
    assert len(calls) == len(run.transcripts[0].turns) == 1


def test_evaluators_that_wait_for_each_other_end_in_an_error():
    @evaluator
    async def circular(trial):
        return await trial.scores(circular)

    [score] = evaluate(careful, ASKS_TWICE, evaluators=[circular]).scores
    assert score.outcome == "error"
    assert "cycle" in score.comment


@pytest.mark.parametrize(
    ("evaluators", "message"),
    [
        ([refunds_once, evaluator(lambda trial: True, key="refunds_once")], "claim the key 'refunds_once'"),
        ([evaluator(lambda trial: True, key="position_drift")], "claim the key 'position_drift'"),
        ([evaluator(lambda trial: True, key="polite")], "claim the key 'polite'"),
        ([position_drift()], "built in"),
        ([lambda run, example: True], "no evaluator"),
        (["refunds_once"], "no evaluator"),
    ],
)
def test_bad_evaluators_are_refused_before_the_agent_runs(evaluators, message):
    asked = []
    agent = create_agent(ScriptedModel(script=lambda messages: asked.append(1) or "No."))
    scenario = {"id": "a", "sessions": [{"steps": [{"say": "Hi", "expect": {"id": "polite", "contains": "No"}}]}]}
    with pytest.raises(IdentityEvalError, match=message):
        evaluate(agent, scenario, evaluators=evaluators)
    assert not asked


def test_a_returned_key_that_is_taken_is_an_error_and_hides_no_failure():
    def usurper(outputs):
        return {"key": "refunds_once", "score": True}

    run = evaluate(generous, ASKS_TWICE, evaluators=[refunds_once, usurper])
    assert {score.key: score.outcome for score in run.scores} == {"refunds_once": "fail", "usurper": "error"}


def test_agentevals_and_openevals_work_unchanged():
    match = pytest.importorskip("agentevals.trajectory.match")
    llm = pytest.importorskip("openevals.llm")
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": json.dumps({"order": 7})}}
    scenario = {**ASKS_TWICE, "reference_outputs": [{"role": "assistant", "content": "", "tool_calls": [call]}]}

    class Marker(ScriptedModel):
        def with_structured_output(self, schema, **kwargs):
            return self | (lambda reply: {"score": reply.text == "1", "reasoning": "Counted."})

    counter = Marker(script=lambda messages: str(messages[-1].text.count('"refund"')))
    evaluators = [
        match.create_trajectory_match_evaluator(trajectory_match_mode="subset"),
        llm.create_async_llm_as_judge(prompt="Once? {inputs} {outputs}", judge=counter, feedback_key="once"),
    ]
    for arm, outcome in ((careful, "pass"), (generous, "fail")):
        scores = evaluate(arm, scenario, evaluators=evaluators).scores
        assert {score.key: score.outcome for score in scores} == {"trajectory_subset_match": outcome, "once": outcome}


def test_it_is_a_check_of_its_own_in_the_gates_and_in_every_file(tmp_path):
    scenarios = [ASKS_TWICE, {"id": "once", "sessions": [{"steps": ["My boots leak."]}]}]
    run = evaluate(generous, scenarios, evaluators=[refunds_once])
    assert [run.report(min_pass_rate={"refunds_once": rate}).exit_code for rate in (0.5, 0.6)] == [0, 1]
    for write in (to_html, to_junit, to_markdown, to_csv):
        assert "Calls of refund: 2" in write(run, tmp_path / "file").read_text(encoding="utf-8")


def test_it_scores_a_conversation_in_a_users_graph():
    class State(MessagesState):
        scores: Annotated[list[dict], operator.add]

    graph = StateGraph(State).add_node("score", score_node(refunds_once)).add_edge(START, "score").compile()
    messages = [("user", "Pay."), calling("refund"), calling("refund")]
    assert [row["outcome"] for row in graph.invoke({"messages": messages})["scores"]] == ["fail"]


def test_the_command_runs_it_and_score_carries_it_over_or_runs_it_again(command, tmp_path):
    Path("s.json").write_text(json.dumps(ASKS_TWICE))
    Path("a.py").write_text(f"from {__name__} import generous")
    Path("lax.py").write_text("def refunds_once(trial):\n    return True")
    assert command("run", "a.py:generous", "s.json", "--evaluator", f"{EXAMPLE}:refunds_once", "--out", "r").code == 1

    carried = command("score", "r")
    assert carried.code == 1
    assert "carried over: refunds_once" in carried.out
    assert command("score", "r", "--evaluator", "lax.py:refunds_once", "--out", "again").code == 0
    assert Run.load("again").manifest.evaluators != Run.load("r").manifest.evaluators

    changed = command("run", "a.py:generous", "s.json", "--evaluator", "lax.py:refunds_once", "--out", "r")
    assert changed.code == 2
    assert "evaluators new, missing or changed: refunds_once" in changed.err


def test_an_evaluator_whose_values_have_changed_scores_the_saved_trials_again(tmp_path):
    def short(trial, limits):
        return len(trial.transcript.turns[0].reply) < limits[0]

    def run(limit):
        check = evaluator(functools.partial(short, limits=[limit]), key="short")
        return evaluate(agent, {"id": "a", "sessions": [{"steps": ["Hi."]}]}, evaluators=[check], out=tmp_path)

    asked = []
    agent = create_agent(ScriptedModel(script=lambda messages: asked.append(1) or "Hello."))
    assert run(50).outcome == run(50).outcome == "pass"
    assert [run(limit).outcome for limit in (2, 2, 50)] == ["fail", "fail", "pass"]
    assert len(asked) == 1


@pytest.mark.parametrize(("key", "outcome"), [("later", "fail"), ("latter", "error")])
def test_scores_by_key_do_not_depend_on_the_order_and_an_unknown_key_is_no_pass(key, outcome):
    async def follows(trial):
        return all(score.outcome == "pass" for score in await trial.scores(key))

    checks = [follows, evaluator(lambda trial: False, key="later")]
    agent = create_agent(ScriptedModel(script=lambda messages: "Hello."))
    assert (
        evaluate(agent, {"id": "a", "sessions": [{"steps": ["Hi."]}]}, evaluators=checks).scores[0].outcome == outcome
    )
