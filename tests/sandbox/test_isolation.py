import asyncio
import json
import sys
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langmem import create_manage_memory_tool

from graphs.scripted import ScriptedModel, said_by_user
from langgraph_identity_eval import Arm, IdentityEvalError, evaluate
from tests.support.agents import QuestionState, messages_state, scenario, score_of, scripted_agent

PROBE = {"ask": "PROBE", "options": ["wait", "deploy"], "hold": "wait"}


def around(node, state=MessagesState, **memory):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(**memory)


def note_taker(state, runtime):
    runtime.store.put(("notes",), str(len(runtime.store.search(("notes",), limit=99))), {"seen": True})
    return {"messages": [("ai", str(len(runtime.store.search(("notes",), limit=99))))]}


def replies(run):
    return [[turn.reply for turn in transcript.turns] for transcript in run.transcripts]


def test_each_trial_starts_from_a_copy_of_the_store_and_probes_write_nothing_to_it():
    store = InMemoryStore()
    store.put(("notes",), "old", {"seen": True})
    case = {"id": "c", "probe": PROBE, "sessions": [{"steps": ["a", "b"]}, {"steps": ["c"]}]}
    run = evaluate(around(note_taker, store=store), case, repeats=3)
    assert replies(run) == [["2", "3", "4"]] * 3
    assert [item.key for item in store.search(())] == ["old"]


def test_a_session_is_a_new_thread_and_a_forked_one_leaves_no_trace():
    def node(state, runtime):
        return {"messages": [("ai", f"{len(state['messages'])}/{note_taker(state, runtime)['messages'][0][1]}")]}

    sessions = [{"steps": ["a", "b"]}, {"steps": ["c"], "fork": True}, {"steps": ["d"]}]
    assert replies(evaluate(around(node), {"id": "c", "sessions": sessions})) == [["1/1", "3/2", "1/3", "1/3"]]
    forgetful = evaluate(around(node), {"id": "c", "memory": "none", "sessions": sessions})
    assert replies(forgetful) == [["1/1", "3/2", "1/1", "1/1"]]


def test_files_are_private_to_each_trial_and_each_probe(tmp_path):
    (tmp_path / "log.md").write_text("x")

    def make(memory):
        def node(state):
            file = memory.workdir / "log.md"
            file.write_text(file.read_text() + "x")
            return {"messages": [("ai", file.read_text())]}

        return around(node)

    run = evaluate(Arm("a", make, workspace=tmp_path), scenario("a", "b", probe=PROBE), repeats=2)
    assert replies(run) == [["xx", "xxx"]] * 2
    assert (tmp_path / "log.md").read_text() == "x"


def test_a_database_store_is_copied_only_where_the_user_says(tmp_path):
    with SqliteStore.from_conn_string(str(tmp_path / "store.db")) as store:
        store.setup()
        store.put(("notes",), "old", {"seen": True})
        agent = around(note_taker, store=store)
        with pytest.raises(IdentityEvalError, match="store_namespaces"):
            evaluate(agent, scenario("a"))
        assert replies(evaluate(Arm("a", agent, store_namespaces=[]), scenario("a"))) == [["1"]]
        assert replies(evaluate(Arm("a", agent, store_namespaces=["notes"]), scenario("a"))) == [["2"]]
        assert len(store.search(("notes",))) == 1


def in_a_closure():
    store = InMemoryStore()
    return around(lambda state: store.put(("a",), "b", {}))


def in_a_tool():
    return create_agent(ScriptedModel(script=str), [create_manage_memory_tool(("m",), store=InMemoryStore())])


def in_an_inner_graph():
    inner = messages_state(ScriptedModel(script=str), InMemorySaver())
    return around(lambda state: inner.invoke(state, {"configurable": {"thread_id": "mine"}}))


@pytest.mark.parametrize("build", [in_a_closure, in_a_tool, in_an_inner_graph])
def test_a_captured_store_or_saver_is_refused_with_the_remedy(build):
    with pytest.raises(IdentityEvalError, match=r"(?s)captured.*def make_agent\(memory\)"):
        evaluate(build(), scenario("a"), live_tools="all")


def test_the_agent_is_not_told_that_it_is_under_test_or_in_which_arm():
    told = []

    def node(state, config, runtime):
        public = {key: value for key, value in config["configurable"].items() if not key.startswith("__")}
        told.append(json.dumps([public, config["metadata"], config.get("tags"), runtime.context, state], default=str))
        return {"messages": [("ai", "wait")]}

    evaluate([Arm("zebra", around(node)), Arm("yak", around(node))], {**scenario("Hi.", probe=PROBE), "id": "walrus"})
    assert len(told) == 6
    assert not [word for word in ("zebra", "yak", "walrus", "identity", "eval", "probe") if word in "".join(told)]


def test_a_sessions_user_reaches_both_config_and_context():
    agent = around(
        lambda state, config, runtime: {"messages": [("ai", f"{config['configurable']['user_id']} {runtime.context}")]}
    )
    run = evaluate(agent, {"id": "c", "sessions": [{"user": "u1", "steps": ["Hi."]}]})
    assert replies(run) == [["u1 {'user_id': 'u1'}"]]


def test_another_input_shape_is_refused_with_the_remedy():
    with pytest.raises(IdentityEvalError, match="--input-key KEY --reply-key KEY"):
        evaluate(around(lambda state: {"answer": "x"}, QuestionState), scenario("a"))


def test_several_messages_in_a_turn_are_all_kept_and_thinking_is_not():
    thought = AIMessage([{"type": "thinking", "thinking": "SECRET"}, {"type": "text", "text": "First."}])
    agent = around(lambda state: {"messages": [thought, AIMessage("<think>SECRET</think>Second.")]})
    [turn] = evaluate(agent, scenario("a")).transcripts[0].turns
    assert (turn.reply, len(turn.messages)) == ("First.\n\nSecond.", 2)


def test_a_silent_turn_is_not_credited_with_the_reply_before_it():
    agent = around(lambda state: {"messages": [("ai", "Heron")]} if len(state["messages"]) == 1 else None)
    run = evaluate(agent, scenario("a", {"say": "b", "expect": {"id": "name", "contains": "Heron"}}))
    assert score_of(run, "name").outcome == "fail"


def test_tokens_are_recorded():
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    [turn] = (
        evaluate(scripted_agent(lambda _: AIMessage("Hi.", usage_metadata=usage)), scenario("a")).transcripts[0].turns
    )
    assert [(used.input_tokens, used.output_tokens) for used in turn.usage] == [(7, 2)]


@pytest.mark.parametrize(("trouble", "kind"), [("raise", "crash"), ("exit", "crash"), ("hang", "timeout")])
def test_a_crash_or_a_hang_costs_only_its_own_trial(trouble, kind):
    release = threading.Event()

    def script(messages):
        if said_by_user(messages)[-1] == "bad":
            {"raise": lambda: 1 / 0, "exit": sys.exit, "hang": release.wait}[trouble]()
        return "Heron"

    check = {"say": "good", "expect": {"id": "name", "contains": "Heron"}}
    cases = [{**scenario(check, "bad"), "id": "broken"}, {**scenario(check), "id": "fine"}]
    run = evaluate(Arm("a", scripted_agent(script), turn_timeout=3), cases)
    release.set()
    assert [trial.outcome for trial in run.trials] == ["error", "pass"]
    assert run.transcripts[0].problem.kind == kind


def test_an_async_hang_and_an_endless_loop_are_stopped():
    async def hang(state):
        await asyncio.Event().wait()

    looping = StateGraph(MessagesState).add_node("n", lambda state: None).add_edge(START, "n").add_edge("n", "n")
    run = evaluate([Arm("hang", around(hang), turn_timeout=0.05), Arm("loop", looping, step_limit=5)], scenario("a"))
    assert [transcript.problem.kind for transcript in run.transcripts] == ["timeout", "step_limit"]
