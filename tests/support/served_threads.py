"""Scripted agents that reply with a hash of what their model was sent, so that a server's can be compared with ours."""

import hashlib

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from graphs.scripted import ScriptedModel
from tests.support.agents import deep_agent, nested_with_private_memory, with_middleware


def fingerprint(messages):
    return hashlib.sha256(repr([(one.type, one.text) for one in messages]).encode()).hexdigest()[:16]


def chat_loop(model, saver=None, store=None):
    def listen(state):
        return {"messages": [("user", interrupt("Your turn."))]}

    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node(listen).add_edge(START, "answer").add_edge("answer", "listen").add_edge("listen", "answer")
    return graph.compile(checkpointer=saver)


MODEL = ScriptedModel(script=fingerprint)


def plain():
    return with_middleware(MODEL)


def nested():
    return nested_with_private_memory(MODEL)


def deep():
    return deep_agent(MODEL).agent


def looping():
    return chat_loop(MODEL)
