"""The evaluation graph, like `evaluate`, passes no test of memory whose trials share one. The agents are scripted."""

from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import evaluation_graph

ASKED_LATER = {
    "id": "asked-later",
    "suite": "persistence",
    "sessions": [
        {"steps": ["My boat is called Heron."]},
        {"steps": [{"say": "What is my boat called?", "expect": {"contains": "Heron"}}]},
    ],
}


def scores_of(node):
    agent = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()
    return evaluation_graph(agent).invoke({"scenario": ASKED_LATER})["scores"]


def test_nothing_passes_on_a_memory_outside_the_sandbox():
    heard = []

    def remembers_in_a_list(state):
        heard.append(state["messages"][-1].text)
        return {"messages": [("ai", " ".join(heard[:-1]) or "Noted.")]}

    scores = scores_of(remembers_in_a_list)
    assert {score["outcome"] for score in scores} == {"unscorable"}
    assert "fresh trial" in scores[0]["comment"]


def test_a_memory_in_the_store_passes():
    def remembers_in_the_store(state, *, store):
        heard = [item.value["text"] for item in store.search(("notes",))]
        store.put(("notes",), str(len(heard)), {"text": state["messages"][-1].text})
        return {"messages": [("ai", " ".join(heard) or "Noted.")]}

    assert {score["outcome"] for score in scores_of(remembers_in_the_store)} == {"pass"}
