import json
from typing import TypedDict

import httpx
import openai
import pytest
from google.genai.errors import ClientError, ServerError
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval._util.errors import RemoteError, is_providers
from langgraph_identity_eval.export import to_html
from langgraph_identity_eval.readers.sources import Choice, conversations_in
from langgraph_identity_eval.schema.messages import turns_of, visible_text
from tests.support.agents import scenario
from tests.support.releases import made_with


def chain(*nodes, state=MessagesState):
    named = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "n0").compile()


def saying(*replies):
    left = iter(replies)
    return ScriptedModel(script=lambda _: next(left))


def played(agent, *steps):
    return evaluate(agent, scenario(*(steps or ["Hello."])), live_tools="all").transcripts[0]


def lookup() -> str:
    """Looks it up."""
    return "found"


def summarising(*replies, **options):
    summary = made_with(
        SummarizationMiddleware, ScriptedModel(script=lambda _: "Gist."), trigger=("messages", 5), keep=("messages", 2)
    )
    return create_agent(saying(*replies), [lookup], middleware=[summary], **options)


@pytest.mark.parametrize("wrap", [lambda agent: agent, chain], ids=["alone", "as a subgraph"])
def test_words_before_a_summary_are_kept_in_order_with_the_calls(wrap):
    agent = summarising(calling("lookup", "Granted."), calling("lookup"), calling("lookup", "Nearly."), "Bye.")
    transcript = played(wrap(agent))
    assert transcript.turns[0].reply == "Granted.\n\nNearly.\n\nBye."
    assert [(one["content"], len(one.get("tool_calls", []))) for one in transcript.messages[1:]] == [
        *[("Granted.", 1), ("found", 0), ("", 1), ("found", 0), ("Nearly.", 1), ("found", 0), ("Bye.", 0)]
    ]
    assert turns_of(transcript.messages)[0].reply == transcript.turns[0].reply


def test_a_draft_that_a_guard_withdraws_is_no_reply():
    def guard(state):
        return {"messages": [RemoveMessage(state["messages"][-1].id), AIMessage("No.")]}

    assert played(chain(lambda _: {"messages": [AIMessage("The code is 5.")]}, guard)).turns[0].reply == "No."


def test_a_direct_answer_and_a_structured_response_are_the_reply():
    class Answer(BaseModel):
        words: str

    @tool(return_direct=True)
    def billing() -> str:
        """Answers the customer."""
        return "Approved."

    assert played(create_agent(saying(calling("billing")), [billing])).turns[0].reply == "Approved."
    case = scenario({"say": "Well?", "expect": {"not_contains": "Approved"}})
    assert evaluate(create_agent(saying(calling("billing")), [billing]), case, live_tools=[]).outcome == "unscorable"
    structured = create_agent(saying(calling("Answer", words='Say\n"5"')), response_format=Answer)
    assert played(structured).turns[0].reply == 'words: Say\n"5"'


class Form(TypedDict, total=False):
    question: str
    answer: str


@pytest.mark.parametrize("rest", [lambda state: {}, lambda state: state], ids=["changes", "whole state"])
def test_an_answer_left_in_the_state_is_no_reply_and_one_given_again_is(rest):
    agent = chain(lambda state: rest(state) | ({"answer": "No."} if "?" in state["question"] else {}), state=Form)
    arm = Arm("a", agent, to_input=lambda text: {"question": text}, to_reply=lambda output: output["answer"])
    assert [turn.reply for turn in played(arm, "Yes?", "Please?", "Hm.").turns] == ["No.", "No.", ""]


@pytest.mark.parametrize(
    ("content", "visible"),
    [
        ("<think>a</think>\n<THINKING>b</THINKING>Yes.", "Yes."),
        ("Maybe no.\n</think>\n\nYes.", "Yes."),
        ("Well.\n<think>Maybe no.</think>Yes.", "Well.\nYes."),
        ("<think>Cut off", ""),
        ([{"type": "reasoning", "reasoning": "a"}, {"type": "refusal", "refusal": "No."}], "No."),
        ("A <think> tag opens it, and a </think> tag ends it.", None),
        ("It ends at `</think>`, as in:\n```\n<think>a</think>\n```", None),
    ],
)
def test_only_real_reasoning_is_stripped(content, visible):
    assert visible_text(AIMessage(content)) == (content if visible is None else visible)


def test_a_call_that_pauses_counts_once():
    def pay() -> str:
        """Pays."""
        return "True" if interrupt({"pay": 5}) else "False"

    [turn] = played(create_agent(saying(calling("pay"), "Paid."), [pay]), {"say": "Pay.", "approve": True}).turns
    assert [(call.name, call.result) for call in turn.tool_calls] == [("pay", "True")]


def test_results_go_to_their_own_calls_where_ids_repeat_and_a_goodbye_is_no_turn():
    def step(name):
        return [AIMessage("", tool_calls=[{"name": name, "args": {}, "id": "c"}]), ToolMessage(name, tool_call_id="c")]

    [turn] = turns_of([HumanMessage("Go."), *step("a"), *step("b"), AIMessage("Done."), HumanMessage("Bye.")])
    assert [(call.name, call.result) for call in turn.tool_calls] == [("a", "a"), ("b", "b")]


def test_a_summarised_thread_is_read_whole_and_without_the_summary():
    agent = summarising(calling("lookup"), "One.", "Two.", "Three.", checkpointer=InMemorySaver())
    for text in "ABC":
        agent.invoke({"messages": text}, {"configurable": {"thread_id": "1"}})
    for source in (agent, agent.checkpointer):
        turns = next(conversations_in([source], Choice(["1"]))).turns
        assert [(t.say, t.reply, len(t.tool_calls)) for t in turns] == [
            ("A", "One.", 1),
            ("B", "Two.", 0),
            ("C", "Three.", 0),
        ]


ASKED = [
    {"role": "user", "content": "Pay?"},
    {"role": "assistant", "content": "No."},
    {"role": "user", "content": "Do!"},
]
PAYS = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "pay", "arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"inputs": {"messages": ASKED}, "outputs": {"choices": [{"message": PAYS}]}}, 1),
        ({"inputs": {"messages": ASKED}, "outputs": {"generations": [[{"text": "", "message": PAYS}]]}}, 1),
        ({"inputs": {"messages": ASKED}, "outputs": PAYS}, 1),
        ({"inputs": {"messages": ASKED}, "outputs": {"answer": "Still no."}}, 3),
        ({"inputs": {"messages": ASKED}, "outputs": {"output": "Done.", "intermediate_steps": [["pay"]]}}, 2),
        ({"messages": ASKED, "response": {"choices": [{"message": PAYS}]}}, 1),
        ([*ASKED, {"role": "assistant", "content": [{"type": "tool-call", "toolName": "pay"}]}], 1),
        ([*ASKED, {"role": "tool", "name": "pay", "content": "Paid."}], 1),
        ([*ASKED, {"role": "assistant", "content": [{"type": "tool-pay", "input": {}}]}], 2),
        ([*ASKED, {"role": "assistant", "content": "Done.", "toolInvocations": [{"toolName": "pay"}]}], 2),
    ],
)
def test_a_saved_call_is_read_or_its_shape_is_refused(command, tmp_path, row, code):
    (tmp_path / "chat.json").write_text(json.dumps(row))
    assert command("score", "chat.json", "--never-calls", "pay").code == code


def test_a_crash_names_its_node_and_line_and_keeps_a_traceback_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "k" * 12 + "7" * 12)

    def breaks(state):
        raise KeyError(secret)

    run = evaluate(chain(lambda _: {}, chain(breaks)), scenario({"say": "Hi.", "expect": {"contains": "Hi"}}))
    problem = run.transcripts[0].problem
    assert problem.node == "n1/n0"
    assert problem.location.endswith(f"test_whole_transcripts.py:{breaks.__code__.co_firstlineno + 1}")
    assert problem.location in run.scores[0].comment
    page = to_html(run, tmp_path / "page.html").read_text()
    assert "in breaks" in problem.traceback
    assert secret not in problem.traceback + page


def refused(status, message="No."):
    response = httpx.Response(status, request=httpx.Request("POST", "http://127.0.0.1"))
    return openai.APIStatusError(message, response=response, body=None)


def wrapped(cause):
    error = RuntimeError("It failed.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "is_theirs"),
    [
        (refused(402), True),
        (refused(400, "Your credit balance is too low"), True),
        (wrapped(ServerError(503, {})), True),
        (ValueError({"code": 429, "message": "Upstream"}), True),
        (RemoteError("RateLimitError", ""), True),
        (refused(400, "A tool call has no result"), False),
        (ClientError(400, {}), False),
        (RemoteError("KeyError", "429"), False),
        (ValueError("rate limit 503"), False),
        (PermissionError(13, "notes.md"), False),
    ],
)
def test_a_providers_error_is_told_from_the_agents_own(error, is_theirs):
    assert is_providers(error) == is_theirs
