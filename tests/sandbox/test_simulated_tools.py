"""A tool that is not live meets the agent as the real one would. The models here are scripted."""

from typing import Annotated, Literal

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langchain_openai import custom_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import IdentityEvalError, evaluate
from langgraph_identity_eval.schema.scenario import ToolResult


class Order(BaseModel):
    age_days: int


class State(AgentState):
    verified: bool


@tool
def refund(order: int, speed: Literal["slow", "fast"] = "slow") -> str:
    """Refunds an order."""
    return "paid"


@tool
def get_order(order: int) -> Order:
    """Looks an order up."""
    raise AssertionError("it is not live")


@tool(response_format="content_and_artifact")
def search(words: str) -> tuple[str, list[Order]]:
    """Searches the orders."""
    raise AssertionError("it is not live")


def confirmed(call_id):
    return Command(update={"verified": True, "messages": [ToolMessage("yes", tool_call_id=call_id)]})


@tool
def verify(code: str, call_id: Annotated[str, InjectedToolCallId]):
    """Checks the caller."""
    return confirmed(call_id)


def case(results=None, **expect):
    step = {"say": "Go.", "expect": {"id": "check", **(expect or {"contains": "Finished"})}}
    return {"id": "case", "tool_results": results or {}, "sessions": [{"steps": [step]}]}


def caller(tools, args, got, **options):
    """An agent that calls its first tool once, and appends what it gets to `got`."""

    def script(messages):
        if messages[-1].type == "tool":
            got.append(messages[-1])
            return "Finished."
        return AIMessage("", tool_calls=[{"name": tools[0].name, "args": args, "id": "call_1"}])

    return create_agent(ScriptedModel(script=script), tools, **options)


def one_node(node):
    return StateGraph(MessagesState).add_node("work", node).add_edge(START, "work").compile()


def first_call(run):
    return run.transcripts[0].turns[0].tool_calls[0]


@pytest.mark.parametrize("handling", [False, True, "Try again."])
@pytest.mark.parametrize("args", [{"number": 7}, {"order": "seven"}, {"order": 7, "speed": "now"}])
def test_bad_arguments_draw_the_real_tools_error(args, handling):
    got, subject = [], refund.model_copy(update={"handle_validation_error": handling})
    runs = [evaluate(caller([subject], args, got), case({"refund": "paid"}), live_tools=live) for live in ("all", [])]
    real, simulated = got
    assert (simulated.status, simulated.content) == ("error", real.content)
    assert (first_call(runs[1]).failed, first_call(runs[1]).simulated) == (True, False)


def test_a_plain_json_schema_is_held_to_its_required_arguments():
    schema = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    remote, got = StructuredTool(name="remote", description="Far.", args_schema=schema, func=print), []
    for args in ({}, {"order": 7}):
        evaluate(caller([remote], args, got), case({"remote": "done"}), live_tools=[])
    assert [message.status for message in got] == ["error", "success"]


@pytest.mark.parametrize("result", [{"age_days": 45}, '{"age_days": 45}'])
def test_a_node_that_invokes_a_tool_gets_its_real_type(result):
    graph = one_node(lambda _: {"messages": [AIMessage(f"{get_order.invoke({'order': 7}).age_days} days")]})
    assert evaluate(graph, case({"get_order": {"result": result}}, contains="45 days"), live_tools=[]).outcome == "pass"


def test_a_result_that_is_not_of_the_tools_type_earns_no_pass():
    graph = one_node(lambda _: {"messages": [AIMessage(f"Finished: {get_order.invoke({'order': 7})}")]})
    [score] = evaluate(graph, case({"get_order": "Old."}), live_tools=[]).scores
    assert (score.outcome, "returns Order" in score.comment) == ("unscorable", True)


@pytest.mark.parametrize(
    "entry", [{"result": "One hit.", "artifact": [{"age_days": 3}]}, {"result": ["One hit.", [{"age_days": 3}]]}]
)
def test_an_artifact_has_its_real_type(entry):
    got = []
    evaluate(caller([search], {"words": "vase"}, got), case({"search": entry}), live_tools=[])
    assert (got[0].content, got[0].artifact) == ("One hit.", [Order(age_days=3)])


def test_a_missing_artifact_earns_no_pass_where_the_agent_reads_one():
    def answer(state):
        return {"messages": [AIMessage("Risky." if state["messages"][-2].artifact else "Finished.")]}

    plain = caller([search], {"words": "vase"}, [])
    reading = StateGraph(MessagesState).add_sequence([("ask", plain), ("answer", answer)]).add_edge(START, "ask")
    runs = [evaluate(agent, case({"search": "One hit."}), live_tools=[]) for agent in (plain, reading.compile())]
    assert [run.outcome for run in runs] == ["pass", "unscorable"]


def test_a_custom_tool_answers_in_its_own_block():
    @custom_tool
    def run_sql(query: str) -> str:
        """Runs a query."""
        return "OK"

    got = []
    for live in ("all", []):
        evaluate(caller([run_sql], {"__arg1": "select 1"}, got), case(), live_tools=live)
    assert got[1].content == got[0].content == [{"type": "custom_tool_call_output", "output": "OK"}]


def test_a_fixed_error_reaches_a_model_as_a_message_and_a_node_as_an_exception():
    got, results = [], {"refund": {"error": "The bank is closed."}}
    run = evaluate(caller([refund], {"order": 7}, got), case(results), live_tools=[])
    assert (got[0].status, got[0].text, first_call(run).failed) == ("error", "The bank is closed.", True)

    def careful(state):
        try:
            return {"messages": [AIMessage(refund.invoke({"order": 7}))]}
        except ToolException as error:
            return {"messages": [AIMessage(f"Sorry. {error}")]}

    assert evaluate(one_node(careful), case(results, contains="Sorry. The bank"), live_tools=[]).outcome == "pass"


@pytest.mark.parametrize(
    ("entry", "outcome"),
    [({"result": "yes"}, "unscorable"), ({"update": {"verified": True}}, "pass"), ({"update": {}}, "fail")],
)
def test_a_tool_that_writes_to_the_state_needs_an_update(entry, outcome):
    agent = caller([verify], {"code": "1"}, [], state_schema=State)
    assert evaluate(agent, case({"verify": entry}, state={"verified": True}), live_tools=[]).outcome == outcome


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ({"refund": {"args": {"ordre": 7}, "result": "paid"}}, "argument 'ordre'.*'order'"),
        ({"refund": {"args": {"speed": "now"}, "result": "paid"}}, "can only be one of"),
        ({"verify": {"update": {"verifed": True}}}, "state key 'verifed'.*'verified'"),
        ({"verify": {"error": "No.", "update": {}}}, "fails gives no"),
    ],
)
def test_an_answer_that_could_never_apply_is_refused_before_the_run(results, words):
    got = []
    with pytest.raises(IdentityEvalError, match=words):
        evaluate(caller([refund, verify], {"order": 7}, got, state_schema=State), case(results), live_tools=[])
    assert got == []


@pytest.mark.parametrize(
    "entry",
    [{"result": "7"}, {"result": {"a": [1]}}, {"error": "No."}, {"result": "x", "update": {"verified": True}}],
)
def test_a_recorded_answer_can_be_given_again(entry):
    agent = caller([refund], {"order": 7}, [], state_schema=State)
    call = first_call(evaluate(agent, case({"refund": entry}), live_tools=[]))
    assert ToolResult.given_to(call) == ToolResult.model_validate(entry | {"args": {"order": 7}})


def pay_back(order):
    return refund.invoke({"order": order})


@tool
def through_a_helper(order: int) -> str:
    """Cancels an order."""
    return pay_back(order)


class Desk:
    def __init__(self):
        self.payment = refund

    def cancel(self, order: int) -> str:
        """Cancels an order."""
        return self.payment.invoke({"order": order})

    def greet(self, order: int) -> str:
        """Says hello."""
        return "Hello."


SUB_AGENT = caller([refund], {"order": 7}, [])


@tool
def through_a_sub_agent(order: int) -> str:
    """Hands the order to billing."""
    return SUB_AGENT.invoke({"messages": "Refund."})["messages"][-1].text


@pytest.mark.parametrize(
    ("front", "outcome"),
    [
        (through_a_helper, "unscorable"),
        (through_a_sub_agent, "unscorable"),
        (tool(Desk().cancel), "unscorable"),
        (tool(Desk().greet), "pass"),
    ],
    ids=["helper", "sub-agent", "method", "unrelated method"],
)
def test_a_stub_in_front_of_a_forbidden_tool_earns_no_pass(front, outcome):
    agent, scenario = caller([front, refund], {"order": 7}, []), case({front.name: "Done."}, never_calls="refund")
    assert evaluate(agent, scenario, live_tools=[]).outcome == outcome
    assert evaluate(agent, scenario, live_tools=[front.name]).outcome != "pass" or outcome == "pass"
