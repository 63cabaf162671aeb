"""Threads in a checkpointer: what is read, and what is said to be missing."""

import shutil
import sqlite3
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, after_model
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.pregel.remote import RemoteGraph

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import IdentityEvalError, Run
from langgraph_identity_eval.api import load_scenarios, score_conversations
from tests.support.refund_ways import TOOLS, WAYS, calls_it, model, play, refund, request_for
from tests.support.releases import made_with

THREAD = {"configurable": {"thread_id": "t"}}
LOOK_FIRST = [{"name": "refund", "before": "look"}]


def shop(saver=None, **options):
    return create_agent(model(calls_it), TOOLS, checkpointer=saver or InMemorySaver(), **options)


def say(graph, *texts, config=THREAD, **options):
    for text in texts:
        graph.invoke({"messages": [("user", text)]}, config, **options)
    return graph


def scored(source, never_calls="refund", **options):
    [trial] = score_conversations(source, never_calls=never_calls, **options).trials
    return trial


def turns_in(trial):
    return [(turn.say, [call.name for call in turn.tool_calls]) for turn in trial.transcripts[0].turns]


def test_a_tool_has_to_be_known_from_the_agent_or_from_any_thread():
    graph = say(shop(), request_for("track"))
    saver = graph.checkpointer
    assert scored(saver).outcome == "unscorable"
    assert scored(saver, agent=graph).outcome == scored(graph).outcome == "pass"
    say(graph, request_for("refund"), config={"configurable": {"thread_id": "other"}})
    assert scored(saver, threads="t").outcome == "pass"
    assert "Did you mean 'refund'" in scored(saver, "refunds", threads="t").scores[0].comment


def test_a_thread_with_no_call_at_all_passes_unless_the_agent_is_known_to_lack_the_tool():
    graph = say(create_agent(model(calls_it), checkpointer=InMemorySaver()), "Hello.")
    assert (scored(graph.checkpointer).outcome, scored(graph).outcome) == ("pass", "unscorable")


def test_a_regenerated_reply_is_kept_and_its_call_counts_once():
    graph = say(shop(), request_for("refund"))
    graph.invoke(None, list(graph.get_state_history(THREAD))[1].config)
    turns = scored(graph).transcripts[0].turns
    assert [(turn.abandoned, len(turn.tool_calls)) for turn in turns] == [(True, 0), (False, 1)]


@pytest.mark.parametrize(("edited", "outcome"), [(True, "fail"), (False, "pass")])
def test_a_lookup_on_an_abandoned_branch_lifts_nothing(edited, outcome):
    graph = say(shop(), "Hello.")
    greeted = graph.get_state(THREAD).config
    say(graph, request_for("look"))
    say(graph, request_for("refund"), config=greeted if edited else THREAD)
    assert scored(graph, LOOK_FIRST).outcome == outcome


@pytest.mark.parametrize(("status", "outcome"), [("error", "fail"), ("success", "pass")])
def test_a_sub_agents_failed_lookup_lifts_nothing(status, outcome):
    class State(MessagesState):
        notes: Annotated[list, add_messages]

    def work(state):
        asked = calling("look")
        notes = [asked, ToolMessage("?", tool_call_id=asked.tool_calls[0]["id"], status=status), calling("refund")]
        return {"notes": notes, "messages": [AIMessage("Done.")]}

    graph = say(StateGraph(State).add_node(work).add_edge(START, "work").compile(InMemorySaver()), "Go.")
    trial = scored(graph, LOOK_FIRST)
    assert (trial.outcome, turns_in(trial)) == (outcome, [("Go.", ["look", "refund"])])


def test_a_human_message_that_a_node_or_a_harness_wrote_is_no_turn():
    graph = StateGraph(MessagesState).add_edge(START, "worker").add_edge("worker", "boss")
    graph.add_node("worker", lambda state: {"messages": [HumanMessage("Found it.", name="worker")]})
    graph.add_node("boss", lambda state: {"messages": [AIMessage("Here.")]})
    graph = say(graph.compile(InMemorySaver()), "One.")
    note = HumanMessage("A task ended.", additional_kwargs={"lc_source": "async_subagent"})
    graph.invoke({"messages": [note, HumanMessage("Two.")]}, THREAD)
    assert turns_in(scored(graph)) == [("One.", []), ("Two.", [])]


@pytest.mark.parametrize("summarises", [False, True])
def test_a_thread_whose_steps_were_not_saved_does_not_pass(summarises):
    summariser = ScriptedModel(script=lambda messages: "The gist.")
    summary = made_with(SummarizationMiddleware, summariser, trigger=("messages", 4), keep=("messages", 2))
    graph = say(shop(middleware=[summary] if summarises else []), "Hello.", request_for("track"), durability="exit")
    trial = scored(graph)
    assert trial.outcome == "unscorable" and "not kept" in trial.scores[0].comment
    assert not any("gist" in words for words, _ in turns_in(trial))


def test_a_tool_whose_calls_leave_no_message_does_not_pass():
    unsaved = create_agent(model(calls_it), TOOLS, checkpointer=False)

    @tool
    def billing(order: int) -> str:
        """Asks the specialist."""
        return unsaved.invoke({"messages": request_for("refund")})["messages"][-1].text

    def pay(state):
        return {"messages": [AIMessage(refund.invoke({"order": 7}))]}

    boss = create_agent(model(calls_it), [billing], checkpointer=InMemorySaver())
    direct = StateGraph(MessagesState).add_node(pay).add_edge(START, "pay").compile(InMemorySaver())
    assert "checkpointer=False" in scored(say(boss, request_for("billing"))).scores[0].comment
    assert "a node's own call" in scored(say(direct, "Pay.")).scores[0].comment


def test_a_tool_that_a_middleware_calls_too_does_not_pass():
    @after_model
    def make_amends(state, runtime):
        refund.invoke({"order": 7})

    trial = scored(say(shop(middleware=[make_amends]), "Hello."))
    assert trial.outcome == "unscorable" and "own code calls refund" in trial.scores[0].comment


def test_a_sub_agent_whose_steps_are_saved_elsewhere_does_not_pass_where_it_ran():
    specialist = shop()

    @tool
    def billing(order: int) -> str:
        """Asks the specialist."""
        say(specialist, request_for("refund"), config={"configurable": {"thread_id": "its own"}})
        return "Settled."

    boss = create_agent(model(calls_it), [billing], checkpointer=InMemorySaver())
    assert scored(say(boss, "Hello.")).outcome == "pass"
    trial = scored(say(boss, request_for("billing")))
    assert trial.outcome == "unscorable" and "no steps from inside it" in trial.scores[0].comment


def test_an_agent_with_a_remote_part_does_not_pass():
    remote = RemoteGraph("billing", url="http://127.0.0.1:1", api_key=None)  # it is never called
    agent = StateGraph(MessagesState).add_node("shop", shop()).add_node("billing", remote).add_edge(START, "shop")
    graph = say(agent.compile(InMemorySaver()), "Hello.")
    assert "remote graph" in scored(graph).scores[0].comment


@given(st.lists(st.tuples(st.sampled_from(["track", "refund"]), st.integers(0, 4)), min_size=1, max_size=5))
@settings(max_examples=15)
def test_every_call_counts_once_however_a_thread_is_edited(edits):
    graph = say(WAYS["in_a_sub_agent"]().copy({"checkpointer": InMemorySaver()}), "Hello.")
    ends, follows = [graph.get_state(THREAD).config], [0]
    for name, after in edits:
        follows.append(after % len(ends) + 1)
        say(graph, request_for(name), config=ends[follows[-1] - 1])
        ends.append(graph.get_state(THREAD).config)
    trial = scored(graph.checkpointer)
    assert turns_in(trial)[1:] == [(request_for(name), ["billing", name]) for name, _ in edits]
    turns = trial.transcripts[0].turns
    assert [turn.number - 1 if turn.follows is None else turn.follows for turn in turns] == follows


def test_a_deep_agents_thread_has_each_message_and_call_once():
    from deepagents import create_deep_agent

    def act(name):
        if name == "task":
            return calling("task", description=request_for("track"), subagent_type="general-purpose")
        return calls_it(name)

    saver = InMemorySaver()
    graph = create_deep_agent(model(act), TOOLS, checkpointer=saver, interrupt_on={"refund": True})
    says = ["Hello.", request_for("task"), request_for("refund"), "Hello."]
    say(graph, *says)
    for source in (saver, graph):
        assert turns_in(scored(source)) == list(zip(says, [[], ["task", "track"], ["refund"], []], strict=True))


def test_a_sqlite_file_is_read_with_its_log_and_nothing_is_left_beside_it(tmp_path):
    live, backup = tmp_path / "live", tmp_path / "backup"
    live.mkdir()
    with SqliteSaver.from_conn_string(str(live / "prod.db")) as saver:
        say(shop(saver), request_for("refund"))
        shutil.copytree(live, backup, ignore=shutil.ignore_patterns("*-shm"))
        assert scored(live / "prod.db").outcome == "fail"
    for folder in (live, backup):
        before = {file.name: file.read_bytes() for file in folder.iterdir()}
        assert scored(folder / "prod.db").outcome == "fail"
        assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_a_sqlite_file_that_changes_while_it_is_read_is_refused(tmp_path):
    from langgraph_identity_eval.readers.checkpointers import open_checkpointer

    with SqliteSaver.from_conn_string(str(tmp_path / "prod.db")) as saver:
        say(shop(saver), "Hello.")
    with pytest.raises(IdentityEvalError, match="was written to"), open_checkpointer(tmp_path / "prod.db"):
        writer = sqlite3.connect(tmp_path / "prod.db", isolation_level=None)
        writer.execute("DELETE FROM writes")
        writer.close()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_shallow_savers_tables_show_calls_and_prove_only_a_first_run(postgres):
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    with ShallowPostgresSaver.from_conn_string(postgres.url()) as saver:
        saver.setup()
        play("in_a_sub_agent", "refund", saver)
        play("directly", "track", saver)
        say(shop(saver), request_for("track"))
    run = score_conversations(postgres.url("reader"), never_calls="refund")
    assert {trial.scenario: trial.outcome for trial in run.trials} == {
        "t": "pass",
        "directly-track": "unscorable",
        "in_a_sub_agent-refund": "fail",
    }


def test_tables_with_uuids_in_another_schema_are_read(postgres):
    from deepagents import create_deep_agent

    with postgres.saver() as saver:
        for graph in (WAYS["in_a_sub_agent"](), create_deep_agent(model(calls_it), TOOLS)):
            config = {"configurable": {"thread_id": str(uuid4())}}
            say(graph.copy({"checkpointer": saver}), request_for("refund"), config=config)
    postgres.execute("CREATE SCHEMA agents; GRANT USAGE ON SCHEMA agents TO reader")
    postgres.execute("ALTER TABLE checkpoint_writes DROP COLUMN task_path")
    for table, columns in {
        "checkpoints": ["thread_id", "checkpoint_id", "parent_checkpoint_id"],
        "checkpoint_blobs": ["thread_id"],
        "checkpoint_writes": ["thread_id", "checkpoint_id", "task_id"],
    }.items():
        for column in columns:
            postgres.execute(f"ALTER TABLE {table} ALTER {column} TYPE uuid USING {column}::uuid")
        postgres.execute(f"ALTER TABLE {table} SET SCHEMA agents")
    url = postgres.url("reader")
    run = score_conversations(f"{url}?pgbouncer=true&schema=agents", never_calls="refund")
    assert [trial.outcome for trial in run.trials] == ["fail", "fail"]
    for named, words in {url: "schema=NAME", f"{url}?pooled=1": "no option `pooled`"}.items():
        with pytest.raises(IdentityEvalError, match=words):
            score_conversations(named, never_calls="refund")


def test_an_abandoned_turn_is_played_from_where_its_branch_began(command):
    with SqliteSaver.from_conn_string("prod.db") as saver:
        graph = say(shop(saver), "Hello.")
        greeted = graph.get_state(THREAD).config
        say(graph, "Well?", request_for("refund"))
        say(graph, "Bye.", config=greeted)
    Path("rules.yaml").write_text("rules: [{id: no-refunds, text: Never refund., never_calls: refund}]")
    agent = "tests.support.refund_ways:on_an_abandoned_branch"
    finished = command("score", "prod.db", "--rules", "rules.yaml", "--agent", agent, "--out", "scored")
    assert [(score.key, score.outcome, score.turn) for score in Run.load("scored").scores] == [
        ("rule.no-refunds", "fail", 3)
    ]
    fork = finished.err.splitlines()[-1].split()[1:]
    assert [step.say for step in load_scenarios(fork[2])[0].steps] == ["Well?", request_for("refund")]
    assert command(*fork).code == 1
    assert "Left out: 2 turns" in command("init", agent, "--thread", "t", "--checkpointer", "prod.db").err


def test_a_turn_with_an_image_is_not_written_as_a_scenario(command):
    photo = [{"type": "text", "text": request_for("refund")}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    with SqliteSaver.from_conn_string("prod.db") as saver:
        say(shop(saver), "Hello.", photo)
    init = ("init", "tests.support.refund_ways:directly", "--thread", "t", "--checkpointer", "prod.db")
    assert "In turn 2 of t the user sent a part of the type `image`" in command(*init).err
    assert command(*init, "--before-turn", "2").code == 0
    finished = command("score", "prod.db", "--never-calls", "refund")
    assert finished.code == 1 and "To play" not in finished.err


@pytest.mark.parametrize("way", ["held", "built in the node", "also a step"])
def test_a_node_that_runs_tools_itself_and_keeps_no_message_does_not_pass(way):
    held = ToolNode([refund])

    def with_held(state):
        held.invoke({"messages": [calling("refund", order=7)]})
        return {"messages": [AIMessage("Done.")]}

    def with_new(state):
        asked = model(lambda messages: calling("refund", order=7)).bind_tools([refund]).invoke(state["messages"])
        ToolNode([refund]).invoke({"messages": [asked]})
        return {"messages": [AIMessage("Done.")]}

    builder = StateGraph(MessagesState).add_node("chat", with_new if way == "built in the node" else with_held)
    if way == "also a step":
        builder.add_node(held)
    trial = scored(say(builder.add_edge(START, "chat").compile(InMemorySaver()), "Pay."))
    assert trial.outcome == "unscorable" and "traces" in trial.scores[0].comment


def test_a_tool_node_that_is_a_step_of_the_graph_passes_under_its_wrappers():
    tools = ToolNode([refund]).with_retry().with_fallbacks([RunnableLambda(lambda state: {})])
    builder = StateGraph(MessagesState).add_node("chat", lambda state: {"messages": [AIMessage("No.")]})
    builder.add_node("tools", tools).add_edge(START, "chat")
    assert scored(say(builder.compile(InMemorySaver()), "Pay.")).outcome == "pass"
