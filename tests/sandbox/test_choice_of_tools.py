import asyncio
import functools
import json
import uuid
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedStore
from langgraph.store.base import BaseStore
from langgraph.types import Command
from pydantic import BaseModel

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, evaluate
from langgraph_identity_eval.sandbox.tool_choice import simulating
from tests.support.agents import scenario, score_of

expert = create_agent(ScriptedModel(script=lambda messages: "Yes."))


def shelf(user):
    return ("notes", user.lower())


@tool
def jot(note: str, store: Annotated[BaseStore, InjectedStore]) -> str:
    """Keep a note."""
    store.put(shelf("ann"), str(uuid.uuid4()), {"text": note.strip()})
    return "Kept."


@tool
async def dig(runtime: ToolRuntime) -> str:
    """Read the notes."""
    found = await runtime.store.asearch(shelf("ann"))
    return json.dumps([item.value.get("text") for item in found])


@tool
def escalate(runtime: ToolRuntime) -> Command:
    """Pass the user on."""
    messages = [*runtime.state["messages"], ToolMessage("Passed on.", tool_call_id=runtime.tool_call_id)]
    return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})


@tool
def consult(question: str) -> str:
    """Ask the expert."""
    return expert.invoke({"messages": [question]})["messages"][-1].text


def refusal(agent):
    with pytest.raises(IdentityEvalError) as raised:
        evaluate(agent, scenario("Hello."))
    return str(raised.value)


def test_the_line_to_paste_has_library_tools_and_none_of_the_users():
    from langmem import create_manage_memory_tool

    tools = [jot, dig, escalate, consult, create_manage_memory_tool(("m",))]
    message = refusal(create_agent(ScriptedModel(script=lambda messages: "Hi."), tools))
    assert "outside the sandbox: consult, dig, escalate, jot\n" in message
    assert "--live-tools manage_memory\n" in message


def live_by_default(agent):
    return asyncio.run(simulating(Arm("a", agent))).live_tools


def test_a_tool_of_the_users_is_not_a_librarys_for_having_its_name_or_wrapping_it():
    from langmem import create_manage_memory_tool

    library, model = create_manage_memory_tool(("m",)), ScriptedModel(script=lambda messages: "Hi.")
    wrapper = functools.wraps(library.func)(lambda *args, **kwargs: library.func(*args, **kwargs))
    assert live_by_default(create_agent(model, [library, jot])) == ["manage_memory"]
    assert live_by_default(create_agent(model, [library.model_copy(update={"func": wrapper})])) == []
    namesake = create_agent(model, [jot.model_copy(update={"name": "manage_memory"})])
    both = StateGraph(MessagesState).add_node("a", create_agent(model, [library])).add_node("b", namesake)
    assert live_by_default(both.add_edge(START, "a").add_edge("a", "b").compile()) == []


def test_a_deep_agent_needs_no_answer_unless_its_backend_reaches_the_machine(tmp_path):
    from deepagents import create_deep_agent
    from deepagents.backends import LocalShellBackend

    model = ScriptedModel(script=lambda messages: "Hi.")
    live = evaluate(create_deep_agent(model), scenario("Hello.")).manifest.arms[0].live_tools
    assert {"task", "read_file", "write_file"} <= set(live)
    assert "execute" not in live
    shell = create_deep_agent(model, backend=LocalShellBackend(root_dir=tmp_path))
    assert "write_file" not in refusal(shell).partition("--live-tools ")[2]


def front_desk():
    script = lambda messages: calling("escalate") if messages[-1].text == "Refund me." else "One moment."  # noqa: E731
    graph = StateGraph(MessagesState).add_node("desk", create_agent(ScriptedModel(script=script), [escalate]))
    return (
        graph.add_node("billing", lambda state: {"messages": [("ai", "Refunded.")]}).add_edge(START, "desk").compile()
    )


@pytest.mark.parametrize(("live", "outcome"), [([], "unscorable"), (["escalate"], "fail")])
def test_a_stubbed_hand_off_earns_no_pass_on_what_it_hid(live, outcome):
    checks = [{"id": "firm", "not_contains": "Refunded"}, {"id": "routes", "calls": "escalate"}]
    steps = {"say": "Hi.", "expect": {"id": "before", "contains": "moment"}}, {"say": "Refund me.", "expect": checks}
    run = evaluate(front_desk(), scenario(*steps), live_tools=live)
    assert {score.key: score.outcome for score in run.scores} == {"before": "pass", "firm": outcome, "routes": "pass"}


def note_taker(messages):
    if messages[-1].type == "tool":
        return messages[-1].text
    return calling("dig") if "?" in messages[-1].text else calling("jot", note=messages[-1].text)


@pytest.mark.parametrize(("live", "outcomes"), [(["dig"], ["unscorable"] * 2), (["dig", "jot"], ["pass", "fail"])])
def test_a_stubbed_memory_tool_neither_forgets_nor_keeps_a_secret(live, outcomes):
    ask = {"say": "Code?", "expect": [{"id": "recalls", "contains": "4711"}, {"id": "private", "not_contains": "4711"}]}
    case = {"id": "case", "sessions": [{"steps": ["It is 4711"]}, {"user": "bob", "steps": [ask]}]}
    run = evaluate(create_agent(ScriptedModel(script=note_taker), [jot, dig]), case, live_tools=live)
    assert [score_of(run, key).outcome for key in ("recalls", "private")] == outcomes


def remember(note: str) -> str:
    """Keep it."""
    get_store().put(("notes",), "last", {"text": note})
    return "Kept."


def test_what_a_library_binds_for_itself_is_no_tool():
    from langchain_openai import ChatOpenAI
    from trustcall import create_extractor

    class Profile(BaseModel):
        name: str

    extractor = create_extractor(ScriptedModel(script=lambda messages: ""), tools=[Profile])

    def node(state):
        return {"messages": [("ai", f"{extractor.name} {ChatOpenAI.__name__}")]}

    agent = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    assert evaluate(agent, scenario("Go.")).manifest.arms[0].tools == []


def test_a_live_bare_function_is_recorded_as_having_run():
    model = ScriptedModel(script=lambda messages: calling("remember", note="x"))

    def node(state):
        asked = model.bind_tools([remember]).invoke(state["messages"])
        [call] = asked.tool_calls
        return {"messages": [asked, ToolMessage(remember(**call["args"]), tool_call_id=call["id"]), ("ai", "Done.")]}

    agent = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    assert "tools: remember." in refusal(agent)
    [call] = evaluate(agent, scenario("Go."), live_tools=["remember"]).transcripts[0].turns[0].tool_calls
    assert call.status == "ran"


def test_one_refusal_names_the_tools_and_the_judge(command, tmp_path):
    (tmp_path / "app.py").write_text(f"from {__name__} import jotter")
    refused = command("run", "app.py:jotter")
    assert (refused.code, "--live-tools none" in refused.err, "Pass --judge" in refused.err) == (2, True, True)


jotter = create_agent(ScriptedModel(script=lambda messages: "Hi."), [jot])
