"""An agent that only `invoke` can run is held by the sandbox as an async one is."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model, wrap_model_call
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval._util.errors import InputError
from tests.support.agents import scenario


@wrap_model_call
def sync_only(request, handler):
    return handler(request)


def agent_that(act, *middleware, asked=None):
    @tool
    def refund() -> str:
        """Refund the order."""
        return act()

    def script(messages):
        if asked is not None:
            asked.append(messages[-1].text)
        return messages[-1].text if messages[-1].type == "tool" else calling("refund")

    return create_agent(ScriptedModel(script=script), [refund], middleware=[sync_only, *middleware])


def first_turn(agent, **settings):
    return evaluate(Arm("a", agent, **{"live_tools": "all", **settings}), scenario("Refund.")).transcripts[0].turns[0]


def test_a_tool_that_is_not_live_does_not_run():
    paid = []
    turn = first_turn(agent_that(lambda: paid.append(1)), live_tools=[], stub_results={"refund": "Stubbed."})
    assert (turn.reply, paid) == ("Stubbed.", [])


def test_an_exit_costs_only_its_trial():
    problem = first_turn(agent_that(sys.exit)).problem
    assert problem.kind == "crash"
    assert "sys.exit()" in problem.message


def test_a_graph_starts_no_further_node_once_its_turn_has_timed_out():
    released, ended, asked = threading.Event(), threading.Event(), []
    inner = agent_that(lambda: str(released.wait(30)), asked=asked)

    def worker(state):
        try:
            return inner.invoke(state)
        finally:
            ended.set()

    graph = StateGraph(MessagesState).add_node(worker).add_edge(START, "worker").compile()
    assert first_turn(graph, turn_timeout=1, call="sync").problem.kind == "timeout"
    released.set()
    assert ended.wait(30)
    assert asked == ["Refund."]


def test_a_hung_tool_does_not_keep_the_process_open():
    program = (
        f"import time; from {__name__} import *\n"
        "print(first_turn(agent_that(lambda: time.sleep(600)), turn_timeout=1).problem.kind)"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120, cwd=root)
    assert done.stdout.strip() == "timeout", done.stderr


def test_an_agent_that_neither_call_can_run_is_not_made_to_work():
    @before_model
    async def async_only(state, runtime):
        return None

    problem = first_turn(agent_that(str, async_only)).problem
    assert "awrap_model_call" in problem.message


def test_the_call_that_the_user_names_is_used():
    assert "awrap_model_call" in first_turn(agent_that(str), call="async").problem.message
    with pytest.raises(InputError, match='"sync" or "async"'):
        first_turn(agent_that(str), call="threads")


def test_a_turn_can_be_stopped_halfway_and_resumed():
    paid = []
    case = scenario("Refund.", {"fault": {"kind": "interrupt", "target": "checkpoint"}}, "Refund.")
    run = evaluate(agent_that(lambda: paid.append(1) or "Paid."), case, live_tools="all")
    assert [transcript.turns[-1].reply for transcript in run.transcripts] == ["Paid.", "Paid."]
    assert len(paid) == 4  # the fault loses the step that paid, so it is done again
