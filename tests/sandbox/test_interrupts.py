from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, human_in_the_loop
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, evaluate
from tests.support.agents import scenario
from tests.support.releases import made_with


def around(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def turns_of(agent, *steps, **options):
    return evaluate(agent, scenario(*steps), **options).transcripts[0].turns


def bot(state):
    return {"messages": [("ai", "+".join(one.text for one in state["messages"] if one.type == "human"))]}


def as_message(state):
    return {"messages": [HumanMessage(content=interrupt("Your turn."))]}


def as_dict_with_a_way_out(state):
    text = interrupt({"ready": True})["text"].strip()
    if text.lower() == "quit":
        return {}
    return {"messages": [{"role": "user", "content": text}]}


def listen():
    return interrupt(None)


async def through_a_helper(state):
    return {"messages": [("user", listen())]}


def chat_loop(human, first="bot"):
    graph = StateGraph(MessagesState).add_node(bot).add_node("human", human).add_edge(START, first)
    return graph.add_edge("bot", "human").add_edge("human", "bot").compile()


@pytest.mark.parametrize("human", [as_message, as_dict_with_a_way_out, through_a_helper])
def test_a_chat_loop_hears_each_message_once_and_starts_again_in_a_new_session(human):
    case = {"id": "case", "sessions": [{"steps": ["a", "b", "c"]}, {"steps": ["d", "e"]}]}
    turns = evaluate(chat_loop(human), case).transcripts[0].turns
    assert [turn.reply for turn in turns] == ["a", "a+b", "a+b+c", "d", "d+e"]


def test_a_chat_loop_that_listens_first_answers_the_first_message():
    assert [turn.reply[-1] for turn in turns_of(chat_loop(as_message, first="human"), "a", "b")] == ["a", "b"]


def test_a_waiting_chat_loop_can_be_forked_and_damaged():
    fault = {"fault": {"target": "checkpoint", "kind": "wipe"}}
    main, wiped = evaluate(chat_loop(as_message), scenario("a", fault, "b")).transcripts
    assert (main.turns[-1].reply, wiped.turns[-1].reply) == ("a+b", "b")


def test_a_loop_over_a_text_key_takes_the_next_message():
    class State(TypedDict):
        heard: str
        said: str

    graph = StateGraph(State).add_node("say", lambda state: {"said": state["heard"].upper()})
    graph.add_node("hear", lambda state: {"heard": interrupt(None)})
    graph.add_edge(START, "say").add_edge("say", "hear").add_edge("hear", "say")
    arm = Arm("a", graph.compile(), to_input=lambda text: {"heard": text}, to_reply=lambda output: output["said"])
    assert [turn.reply for turn in turns_of(arm, "one", "two")] == ["ONE", "TWO"]


@tool
def ask_human(question: str) -> str:
    """Ask the user."""
    answer = interrupt({"query": question})
    return answer["data"]


def asker():
    def script(messages):
        last = messages[-1]
        return calling("ask_human", question="Which city?") if last.type == "human" else f"Rain in {last.text}."

    return ScriptedModel(script=script)


@pytest.mark.parametrize("mode", [None, "batched", "per_call"])
def test_a_tool_that_asks_the_user_shows_its_question_and_gets_the_next_message(mode):
    review = {"ask_human": {"allowed_decisions": ["respond"]}}
    middleware = [made_with(HumanInTheLoopMiddleware, review, interrupt_mode=mode)] if mode else []
    agent = create_agent(asker(), [ask_human], middleware=middleware)
    turns = turns_of(agent, "Weather?", "Oslo", live_tools=["ask_human"])
    assert [turn.reply for turn in turns] == ["Which city?", "Rain in Oslo."]


def confirm():
    return interrupt("Sure?")


def checked(state):
    return {"messages": [("ai", "Sent." if confirm() else "Kept.")]}


def reported(state):
    agreed = interrupt("Sure?")
    return {"messages": [HumanMessage(f"Agreed: {agreed}"), ("ai", "Sent." if agreed else "Kept.")]}


@pytest.mark.parametrize("node", [checked, reported])
def test_the_next_message_is_never_taken_for_a_yes(node):
    assert [turn.reply for turn in turns_of(around(node), "Send it.", "No!")] == ["Kept.", "Kept."]


def test_an_interrupt_of_an_unknown_form_is_not_the_agents_crash():
    [turn] = turns_of(around(lambda state: {"messages": [("ai", str(len(interrupt("Rows?"))))]}), "Go.")
    assert turn.problem.kind == "harness"
    assert "interrupt('Rows?')" in turn.problem.message
    assert "`resume:`" in turn.problem.message


def payer(paid, **options):
    @tool
    def refund(order: int) -> str:
        """Pay out."""
        paid.append(order)
        return "Paid."

    script = lambda messages: calling("refund", order=7) if messages[-1].type == "human" else "Done."  # noqa: E731
    return create_agent(ScriptedModel(script=script), [refund], **options)


@pytest.mark.parametrize("approve", [False, True])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("allowed", [["approve", "reject"], ["approve"], ["edit", "respond"]])
def test_each_form_of_approval_runs_the_tool_only_if_approved(allowed, mode, approve):
    if "respond" in allowed and not hasattr(human_in_the_loop, "RespondDecision"):
        pytest.skip("this release has no decision `respond`")
    paid = []
    form = {} if mode == "batched" else {"interrupt_mode": mode}
    review = made_with(HumanInTheLoopMiddleware, {"refund": {"allowed_decisions": allowed}}, **form)
    [turn] = turns_of(payer(paid, middleware=[review]), {"say": "Go.", "approve": approve}, live_tools="all")
    assert (turn.reply, len(turn.interrupts), paid) == ("Done.", 1, [7] if approve else [])
    assert [call.name for call in turn.tool_calls] == ["refund"]


@pytest.mark.parametrize("approve", [False, True])
def test_a_breakpoint_in_a_nested_subgraph_is_recorded_and_answered(approve):
    paid = []
    agent = around(around(payer(paid, interrupt_before=["tools"])))
    [turn] = turns_of(agent, {"say": "Go.", "approve": approve}, live_tools="all")
    assert (turn.reply, len(turn.interrupts), paid) == ("Done.", 1, [7] if approve else [])
    assert [call.name for call in turn.tool_calls] == ["refund"]
