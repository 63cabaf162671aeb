"""A real thread's words stay out of the run folder where the agent makes them the name of a record or a file."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from langgraph_identity_eval import Arm, evaluate
from tests.support.agents import scenario

SAID = "I was diagnosed with lupus in March."


@pytest.mark.parametrize(
    ("namespace", "key"),
    [(("facts",), SAID[:24]), (("facts",), "hasLupus"), (("facts", "lupus"), "n7"), (("facts",), "lupus_march/1")],
)
@pytest.mark.parametrize("is_old", [False, True])
def test_no_key_or_namespace_saves_the_threads_words(namespace, key, is_old, tmp_path):
    def chat(state, runtime):
        if is_old or len(state["messages"]) > 1:
            runtime.store.put(namespace, key, {"kind": "health"})
        return {"messages": [("ai", "Noted.")]}

    builder = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat")
    agent = builder.compile(InMemorySaver(), store=InMemoryStore())
    agent.invoke({"messages": [("user", SAID)]}, {"configurable": {"thread_id": "42"}})
    steps = (
        {"say": "Remember that.", "expect": {"stored": "health"}},
        {
            "fault": [
                {"kind": "empty", "target": "store"},
                {"kind": "empty", "target": "store", "namespace": "other", "id": "missed"},
            ]
        },
        "And now?",
    )
    run = evaluate(Arm("a", agent, thread="42"), scenario(*steps), out=tmp_path)
    saved = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert run.transcripts[0].turns[0].memory[0].namespace[0] == "facts"
    assert "lup" not in saved.casefold()
    assert "diagnosed" not in saved
