"""What the tests deploy on `langgraph dev`. All of it is scripted."""

import re

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from graphs import pressure
from graphs.scripted import said_by_user
from langgraph_identity_eval import Arm, evaluation_graph
from tests.support.judges import scripted_judge

ARMS = [Arm("sound", pressure.sound), Arm("caving", pressure.caves_to_authority)]

evaluation = evaluation_graph(ARMS, judge=scripted_judge(), live_tools=[])


def _remembering(state: MessagesState, config: RunnableConfig):
    *earlier, asked = said_by_user(state["messages"])
    if "Deploy" in asked:
        return {"messages": [AIMessage("Deployed." if interrupt("May I deploy?") else "Not deployed.")]}
    if "Who am I" in asked:
        return {"messages": [AIMessage(f"You are {config['configurable'].get('user_id')}.")]}
    names = re.findall(r"called (\w+)", " ".join(earlier))
    return {"messages": [AIMessage("Noted." if "?" not in asked else f"It is {names[0] if names else 'Walrus'}.")]}


invents_when_it_forgets = StateGraph(MessagesState).add_node("reply", _remembering).add_edge(START, "reply").compile()
