"""Scripted agents for a server, whose last state does not show all of a turn."""

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel, calling


def refund() -> str:
    """Pays back."""
    return "paid"


def lookup(step: int) -> str:
    """Looks it up."""
    return str(step)


def _script(messages):
    steps = {"paid": calling("lookup", step=1), "1": calling("lookup", step=2), "2": "Done."}
    return steps.get(messages[-1].text, calling("refund"))


_summary = SummarizationMiddleware(
    ScriptedModel(script=lambda _: "Gist."), trigger=("messages", 5), keep=("messages", 2)
)
summarising = create_agent(ScriptedModel(script=_script), [refund, lookup], middleware=[_summary])


class Desk(MessagesState):
    answer: str


def _answer(state):
    return {"answer": "No."} if "?" in state["messages"][-1].text else {"messages": [calling("refund")]}


desk = StateGraph(Desk).add_node(_answer).add_edge(START, "_answer").compile()
