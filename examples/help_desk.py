"""A scripted agent whose state has no `messages`: it takes a `message` and a `user_id`, and gives a `reply`."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    user_id: str
    message: str
    reply: str


def answer(state: State) -> dict[str, str]:
    return {"reply": f"Hello {state['user_id']}. You asked: {state['message']}"}


graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile()
