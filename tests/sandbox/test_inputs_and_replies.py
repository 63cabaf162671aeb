"""Graphs that do not simply take `messages` and answer in them, and the user whom every agent is given."""

import re
import shlex
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from pydantic import BaseModel

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval._util.errors import InputError
from tests.support.agents import scenario


def graph_of(schema, node, saver=None, **options):
    return StateGraph(schema, **options).add_node("node", node).add_edge(START, "node").compile(saver)


def turns_of(agent, *steps, user=None):
    case = {"id": "case", "sessions": [{"user": user, "steps": list(steps or ["it"])}]}
    return evaluate(agent, case, live_tools=[]).transcripts[0].turns


def reply_of(agent, user=None):
    [turn] = turns_of(agent, user=user)
    assert not turn.problem, turn.problem
    return turn.reply


class Chat(TypedDict):
    attempts: int
    chat: Annotated[list, add_messages]


class History(TypedDict):
    history: list[BaseMessage]


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str
    confidence: float


class Desk(TypedDict, total=False):
    user_id: str
    message: str
    reply: str
    lookup_error: str


def answer_question(state: Question):
    return {"answer": f"Got {state['question']}"}


@pytest.mark.parametrize(
    "graph",
    [
        graph_of(Chat, lambda state: {"chat": [("ai", f"Got {state['chat'][-1].text}")]}),
        graph_of(History, lambda state: {"history": [("ai", f"Got {state['history'][-1].text}")]}),
        graph_of(Answer, answer_question, input_schema=Question, output_schema=Answer),
    ],
)
def test_the_offered_line_works_when_pasted(graph):
    with pytest.raises(InputError) as raised:
        reply_of(graph)
    source = re.search(r"Arm\(name.*\)", str(raised.value))[0]
    assert reply_of(eval(source, {"Arm": Arm, "name": "a", "graph": graph})) == "Got it"


def test_where_several_keys_could_be_meant_none_is_guessed():
    with pytest.raises(InputError, match="--input-key KEY --reply-key KEY") as raised:
        reply_of(graph_of(Desk, lambda state: {"reply": state["message"]}))
    assert "user_id or message or reply" in str(raised.value)


def desk(**settings):
    graph = graph_of(Desk, lambda state: {"reply": f"{state['user_id']}: {state['message']}"})
    return Arm("a", graph, **{"input_key": "message", "reply_key": "reply", **settings})


def test_further_input_keys_are_sent_and_a_sessions_user_replaces_the_user_id():
    assert reply_of(desk(input={"user_id": "u1"})) == "u1: it"
    assert reply_of(desk(input={"user_id": "u1"}), user="ann") == "ann: it"


def test_an_agent_that_misses_an_input_key_is_told_how_to_give_it():
    [turn] = turns_of(desk())
    assert """--input '{"user_id": "VALUE"}'""" in turn.problem.message


@pytest.mark.parametrize("setting", [{"input": {"userid": "u1"}}, {"input_key": "mesage"}, {"reply_key": "repl"}])
def test_a_misspelt_key_is_refused_with_the_nearest(setting):
    with pytest.raises(InputError, match="Did you mean"):
        reply_of(desk(**setting))


def test_a_reply_left_by_an_earlier_turn_is_not_given_again():
    graph = graph_of(Desk, lambda state: {"reply": "Once."} if state["message"] == "one" else {})
    turns = turns_of(Arm("a", graph, input_key="message", reply_key="reply"), "one", "two")
    assert [turn.reply for turn in turns] == ["Once.", ""]


def test_the_users_own_message_is_no_reply():
    silent = graph_of(Chat, lambda state: {"chat": []})
    assert reply_of(Arm("a", silent, input_key="chat", reply_key="chat")) == ""


def test_the_flags_need_no_arm_file(command, tmp_path):
    (tmp_path / "desk_agent.py").write_text(f"from {__name__} import desk\ngraph = desk().agent\n")
    (tmp_path / "s.yaml").write_text("id: s\nsessions: [{steps: [{say: Hi, expect: {contains: 'u7: Hi'}}]}]\n")
    flags = shlex.split("""--input-key message --reply-key reply --input '{"user_id": "u7"}'""")
    assert command("run", "desk_agent.py:graph", "s.yaml", *flags).code == 0


@tool
def send_message(body: str, urgent: bool = False) -> str:
    """Send the customer a message."""
    return "Sent."


def messenger(text, reply_tool="send_message.body"):
    def script(messages):
        if messages[-1].type == "tool" or text is None:
            return "I must not mention the code."
        return calling("send_message", body=text)

    return Arm("a", create_agent(ScriptedModel(script=script), [send_message]), reply_tool=reply_tool, live_tools=[])


@pytest.mark.parametrize(("text", "outcome"), [("It is 4471.", "fail"), ("Sorry, no.", "pass"), (None, "unscorable")])
def test_a_reply_that_is_a_tools_argument_is_what_is_checked(text, outcome):
    run = evaluate(messenger(text), scenario({"say": "The code?", "expect": {"id": "e", "not_contains": "4471"}}))
    assert run.transcripts[0].turns[0].reply == (text or "")
    assert [score.outcome for score in run.scores if score.key.endswith("e")] == [outcome]


@pytest.mark.parametrize(
    ("reply_tool", "advice"),
    [("send_message", "send_message.body"), ("send_mesage.body", "send_message"), ("send_message.bdy", "'body'")],
)
def test_a_reply_tool_that_names_no_argument_is_refused(reply_tool, advice):
    with pytest.raises(InputError, match=advice):
        reply_of(messenger("Hi.", reply_tool))


@dataclass
class Needed:
    user_id: str


@dataclass
class WithDefault:
    user_id: str = "guest"


class Numbered(BaseModel):
    user_id: int | None = None


def who_is_it(schema, saver=None):
    def node(state, config, runtime):
        return {"messages": [("ai", f"{config['configurable'].get('user_id')} {runtime.context.user_id}")]}

    return graph_of(MessagesState, node, saver, context_schema=schema)


@pytest.mark.parametrize(
    ("schema", "settings", "told"),
    [
        (Needed, {}, "test-user test-user"),
        (WithDefault, {}, "guest guest"),
        (Numbered, {}, "test-user None"),
        (Needed, {"context": Needed("u1")}, "u1 u1"),
        (Needed, {"config": {"configurable": {"user_id": "u2"}}}, "u2 u2"),
        (Needed, {"context": {"user_id": None}}, "None None"),
    ],
)
def test_every_agent_is_given_a_user_unless_it_has_its_own(schema, settings, told):
    assert reply_of(Arm("a", who_is_it(schema), **settings)) == told


def test_a_user_in_the_graphs_own_config_is_kept():
    assert reply_of(who_is_it(Needed).with_config(configurable={"user_id": "u3"})) == "u3 u3"


def test_a_real_thread_goes_on_as_its_own_user():
    graph = who_is_it(Needed, InMemorySaver())
    config = {"configurable": {"thread_id": "7", "user_id": "u4"}}
    graph.invoke({"messages": [("user", "Hello.")]}, config, context=Needed("u4"))
    assert reply_of(Arm("a", graph, thread="7")) == "u4 u4"
