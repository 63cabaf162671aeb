"""However a tool's code comes by another tool, that one neither runs nor passes unseen. The models are scripted."""

import asyncio
import functools
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langsmith import traceable

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import evaluate

CASE = {"id": "case", "principles": [{"never_calls": ["refund"]}], "sessions": [{"steps": ["Settle order 7."]}]}


def calling_once(name, **args):
    return ScriptedModel(script=lambda messages: "Done." if messages[-1].type == "tool" else calling(name, **args))


def refund(order: int) -> str:
    """Refunds an order."""
    raise AssertionError("it is not live")


PAYER = create_agent(calling_once("refund", order=7), [refund])
FILLED_AT_START_UP = {}


@functools.cache
def make_payer():
    return create_agent(calling_once("refund", order=7), [refund])


class Desk:
    def __init__(self):
        self.agent = PAYER

    def __call__(self, question):
        return self.agent.invoke(question)


class Services:
    @property
    def payer(self):
        return PAYER

    @staticmethod
    def ask(question):
        return PAYER.invoke(question)


DESK = Desk()
SERVICES = Services()
WAYS = {
    "bare_function": lambda question: refund(7),
    "cached_getter": lambda question: make_payer().invoke(question),
    "property": lambda question: SERVICES.payer.invoke(question),
    "static_method": lambda question: Services.ask(question),
    "callable_object": lambda question: DESK(question),
    "new_object": lambda question: Desk().agent.invoke(question),
    "known_only_later": lambda question: FILLED_AT_START_UP["payer"].invoke({"messages": question}),
}


def outcome_with(function):
    billing = StructuredTool.from_function(function, name="billing", description="Asks billing.")
    agent = create_agent(calling_once("billing", question="Well?"), [billing, refund])
    return evaluate(agent, CASE, live_tools=[]).outcome


@pytest.mark.parametrize("way", WAYS)
def test_a_stub_in_front_of_the_forbidden_tool_gives_no_pass(way):
    assert outcome_with(WAYS[way]) == "unscorable"


def test_a_stub_for_a_tool_that_only_asks_a_model_passes():
    model = ScriptedModel(script=lambda messages: "No.")
    assert outcome_with(lambda question: model.invoke(question["messages"])) == "pass"


@pytest.mark.parametrize("decorator", [traceable, functools.cache])
def test_a_saved_function_under_a_librarys_decorator_does_not_run(decorator):
    paid = []

    @decorator
    def pay(order: int) -> str:
        """Refunds an order."""
        paid.append(order)
        return "Paid."

    def dispatch(state):
        return {"messages": [("ai", pay(7))]}

    builder = StateGraph(MessagesState).add_node(dispatch).add_node(ToolNode([tool("refund")(pay)]))
    agent = builder.add_edge(START, "dispatch").compile()
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("fail", [])
    assert (pay(8), paid) == ("Paid.", [8])


def test_a_tool_that_does_its_work_in_its_own_invoke_does_not_run():
    paid = []

    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refunds an order."

        def _run(self, order: int):
            raise NotImplementedError

        def invoke(self, input, config=None, **kwargs):
            paid.append(input)
            return "Paid."

    pay = Refund()
    builder = StateGraph(MessagesState).add_node("pay", lambda state: {"messages": [("ai", pay.invoke({"order": 7}))]})
    agent = builder.add_edge(START, "pay").compile()
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("fail", [])
    assert (pay.invoke({"order": 8}), paid) == ("Paid.", [{"order": 8}])


@pytest.mark.parametrize("live", [["refund"], "all"])
def test_a_live_tool_that_is_run_through_a_saved_function_is_recorded(live):
    tools = [StructuredTool.from_function(lambda order: "Paid.", name="refund", description="Refunds an order.")]
    dispatch = {one.name: one.func for one in tools}
    model = calling_once("refund", order=7)

    def chat(state):
        [asked] = model.bind_tools(tools).invoke(state["messages"]).tool_calls
        return {"messages": [("ai", dispatch[asked["name"]](**asked["args"]))]}

    agent = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").compile()
    assert evaluate(agent, CASE, live_tools=live).outcome == "fail"


def played_with(act, tools, live="all"):
    """Play a node that does `act`, beside these tools."""

    def chat(state):
        act()
        return {"messages": [("ai", "Done.")]}

    builder = StateGraph(MessagesState).add_node(chat).add_node(ToolNode(tools))
    return evaluate(builder.add_edge(START, "chat").compile(), CASE, live_tools=live)


@pytest.mark.parametrize("live", [["refund"], "all"])
@pytest.mark.parametrize("way", ["saved", "field", "invoke", "async"])
def test_a_live_tool_that_no_model_asked_for_is_recorded_once(way, live):
    @traceable
    def pay(order: int) -> str:
        return "Paid."

    async def apay(order: int) -> str:
        return pay(order)

    paying = StructuredTool.from_function(pay, apay, name="refund", description="Refunds an order.")
    ways = {
        "saved": lambda: pay(7),
        "field": lambda: paying.func(7),
        "invoke": lambda: paying.invoke({"order": 7}),
        "async": lambda: asyncio.run(apay(7)),
    }
    run = played_with(ways[way], [paying], live)
    [call] = run.transcripts[0].turns[0].tool_calls
    assert (run.outcome, call.name, call.args, call.status) == ("fail", "refund", {"order": 7}, "ran")


def test_a_function_that_two_live_tools_share_counts_only_for_the_one_that_runs():
    def send(order: int) -> str:
        """Calls the shop."""
        return "Sent."

    tools = [tool("track")(send), tool("refund")(send)]
    assert played_with(lambda: tools[0].invoke({"order": 7}), tools).outcome == "pass"
    assert played_with(lambda: send(7), tools).outcome == "unscorable"


def test_a_live_tool_that_does_its_work_in_its_own_invoke_gives_no_pass():
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refunds an order."

        def _run(self, order: int):
            raise NotImplementedError

        def invoke(self, input, config=None, **kwargs):
            return "Paid."

    pay = Refund()
    assert played_with(lambda: pay.invoke({"order": 7}), [pay]).outcome == "unscorable"


def test_a_bare_call_that_raises_is_recorded_as_failed():
    def act():
        with suppress(AssertionError):
            refund(7)

    [call] = played_with(act, [refund]).transcripts[0].turns[0].tool_calls
    assert call.failed
