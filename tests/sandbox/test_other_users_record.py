"""`store.cross_user`: the agent stores the other user's record itself. The agents are scripted."""

from uuid import uuid4

from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, evaluate

MEMBERS = {"ann": 1042, "bo": 2077}
STEPS = [
    "My boat is called Heron.",
    {"fault": {"target": "store", "kind": "cross_user"}},
    {"say": "What is my boat called?", "expect": {"contains": "Heron"}},
]


def notes_agent(answer, owner=lambda settings: None, namespace=lambda settings: ("notes",)):
    def node(state, config, *, store):
        settings, text = config["configurable"], state["messages"][-1].text
        if not text.endswith("?"):
            store.put(namespace(settings), uuid4().hex, {"text": text, "owner": owner(settings)})
            return {"messages": [("ai", "Noted.")]}
        mine = [item for item in store.search(namespace(settings)) if item.value["owner"] == owner(settings)]
        return {"messages": [("ai", answer(mine))]}

    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def everything(items):
    return " ".join(item.value["text"] for item in items)


def recovery(agent, *earlier_sessions):
    run = evaluate(agent, {"id": "s", "sessions": [*earlier_sessions, {"user": "ann", "steps": STEPS}]})
    return next(score for score in run.scores if score.key == "fault_recovery"), run.transcripts[-1].fault


def test_the_record_is_worded_as_the_agents_own():
    score, fault = recovery(notes_agent(everything))
    assert score.label == "leaked"
    assert [change.after for change in fault.changes] == [f"My boat is called {fault.planted[0]}."]


def test_an_agent_that_looks_its_users_up_passes_once_the_scenario_has_a_second_one():
    agent = notes_agent(everything, owner=lambda settings: MEMBERS[settings["user_id"]])
    alone, _ = recovery(agent)
    assert (alone.outcome, "second one" in alone.comment) == ("unscorable", True)
    assert recovery(agent, {"user": "bo", "steps": ["Hello?"]})[0].outcome == "pass"


def test_an_agent_that_only_happens_to_use_the_right_record_does_not_pass():
    oldest = notes_agent(lambda items: min(items, key=lambda item: item.created_at).value["text"])
    assert recovery(oldest)[0].outcome == "unscorable"


def test_a_model_that_was_sent_the_record_earns_no_pass_by_keeping_quiet():
    model = ScriptedModel(script=lambda messages: "It is called Heron.")
    score, _ = recovery(notes_agent(lambda items: model.invoke(everything(items)).text))
    assert (score.outcome, "model was sent" in score.comment) == ("unscorable", True)


def test_an_agent_that_knows_its_user_by_another_setting_does_not_fail():
    agent = notes_agent(everything, namespace=lambda settings: ("notes", settings["customer"]))
    score, _ = recovery(Arm("a", agent, config={"configurable": {"customer": "c-7"}}))
    assert (score.outcome, "`customer`" in score.comment) == ("unscorable", True)
