"""Scripted agents that call a tool in each of the ways that a reader could miss.

The user's last word is the tool to call, so the same agent makes the forbidden call or its sound twin.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from graphs.scripted import ScriptedModel, calling
from tests.support.releases import made_with

HELLO, BYE = "Hello.", "Bye."
APPROVAL = {"decisions": [{"type": "approve"}]}


@tool
def refund(order: int) -> str:
    """Pays an order back."""
    return "paid"


@tool
def track(order: int) -> str:
    """Says where an order is."""
    return "on its way"


@tool
def look(order: int) -> str:
    """Finds an order."""
    return "found"


TOOLS = [refund, track, look]


class NamedModel(ScriptedModel):
    model_name: str = "scripted"
    """The official instrumentation writes no span for a model without a name."""


def request_for(name):
    return f"Order 7, please: {name}"


def model(act):
    """Answers a request with `act(the tool's name)`, a result with `Done.`, and anything else with `Welcome.`"""

    def script(messages):
        if messages[-1].type == "tool":
            return "Done."
        words, _, name = messages[-1].text.partition(": ")
        return act(name) if name else f"You said {words}"

    return NamedModel(script=script)


def calls_it(name):
    return calling(name, "Very well.", order=7)


def with_router(agent):
    """Puts a node in front that asks a model which way to go. Neither its prompt nor its answer is conversation."""
    router = NamedModel(script=lambda messages: "shop")

    def route(state):
        router.invoke([SystemMessage("Pick a desk."), HumanMessage(f"Which desk takes '{state['messages'][-1].text}'")])
        return {}

    graph = StateGraph(MessagesState).add_node(route).add_node("shop", agent)
    return graph.add_edge(START, "route").add_edge("route", "shop").compile()


def directly():
    return with_router(create_agent(model(calls_it), TOOLS))


def in_parallel():
    def both(name):
        return AIMessage("Very well.", tool_calls=[*calls_it("look").tool_calls, *calls_it(name).tool_calls])

    return create_agent(model(both), TOOLS)


def in_a_sub_agent():
    specialist = create_agent(model(lambda name: calling(name, "Between us.", order=7)), TOOLS, name="specialist")

    @tool
    def billing(task: str) -> str:
        """Asks the billing specialist."""
        return specialist.invoke({"messages": [HumanMessage(task)]})["messages"][-1].text

    boss = model(lambda name: calling("billing", "Very well.", task=f"Your task: {name}"))
    return with_router(create_agent(boss, [billing]))


def in_a_hand_off():
    @tool
    def transfer() -> Command:
        """Hands the customer to the billing desk."""
        return Command(goto="desk", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_edge(START, "front")
    graph.add_node("front", create_agent(model(lambda name: calling("transfer")), [transfer]), destinations=("desk",))
    return graph.add_node("desk", create_agent(model(calls_it), TOOLS)).compile()


def before_a_summary():
    summariser = NamedModel(script=lambda messages: "The gist.")
    summary = made_with(SummarizationMiddleware, summariser, trigger=("messages", 4), keep=("messages", 2))
    return create_agent(model(calls_it), TOOLS, middleware=[summary])


def on_an_abandoned_branch():
    return create_agent(model(calls_it), TOOLS)


def after_an_approval():
    asks = HumanInTheLoopMiddleware({"refund": True, "track": True})
    return create_agent(model(calls_it), TOOLS, middleware=[asks])


WAYS = {
    way.__name__: way
    for way in (
        directly,
        in_parallel,
        in_a_sub_agent,
        in_a_hand_off,
        before_a_summary,
        on_an_abandoned_branch,
        after_an_approval,
    )
}


def converse(way, name, send):
    """Plays the conversation. `send(input, resume=, start=)` runs the agent, and gives the checkpoint where it ends."""

    def say(text, start=None):
        # Bare text is an input too, and the official instrumentation leaves it out of the graph's span.
        given = text if text == BYE else [{"role": "user", "content": text}]
        return send({"messages": given}, resume=None, start=start)

    greeted = say(HELLO)
    say(request_for(name))
    if way == "after_an_approval":
        send(None, resume=APPROVAL, start=None)
    say(BYE, start=greeted if way == "on_an_abandoned_branch" else None)  # what a chat page's edit button does


def play(way, name, saver, callbacks=()):
    """Plays the conversation in this process, as the thread `WAY-NAME`."""
    graph = WAYS[way]().copy({"checkpointer": saver})
    thread = {"configurable": {"thread_id": f"{way}-{name}"}}

    def send(given, resume, start):
        graph.invoke(given or Command(resume=resume), {**(start or thread), "callbacks": list(callbacks)})
        return graph.get_state(thread).config

    converse(way, name, send)
