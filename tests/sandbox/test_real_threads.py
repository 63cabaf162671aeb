"""Trials that go on from a real thread, in a saver, SQLite, Postgres and `langgraph dev`. The models are scripted."""

import asyncio
import copy
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, aevaluate, evaluate
from langgraph_identity_eval.readers.checkpointers import without_password
from langgraph_identity_eval.readers.savers import Reader
from tests.support import served_threads
from tests.support.agents import SHAPES, custom_state, messages_state, nested_with_private_memory, scenario
from tests.support.dev_server import _free_port, dev_server
from tests.support.postgres import PASSWORD
from tests.support.releases import made_with
from tests.support.served_threads import MODEL, chat_loop

THREAD = {"configurable": {"thread_id": "42"}}
SAID = ["one", "two", "three", "four"]
MAIN_SHAPES = ["with_middleware", "nested_with_private_memory", "deep_agent"]


def arm_of(shape, saver=None):
    agent = SHAPES[shape](MODEL, saver)
    return agent if isinstance(agent, Arm) else Arm("agent", agent)


def talk(graph, texts=SAID, **options):
    """The real thread's replies. Each is a hash of the messages that the model was sent."""
    return [graph.invoke({"messages": [HumanMessage(text)]}, THREAD, **options)["messages"][-1].text for text in texts]


def reply(arm, text, **settings):
    step = {"say": text, "expect": {"not_contains": "zzz"}}
    [turn] = evaluate(replace(arm, **{"thread": "42", **settings}), scenario(step)).transcripts[0].turns
    assert turn.problem is None
    return turn.reply


def require_same_calls(arm, real, **source):
    """`real` has the replies to SAID, and the source holds all but the last."""
    assert reply(arm, SAID[-1], **source) == real[-1]
    assert [reply(arm, SAID[turn - 1], before_turn=turn, **source) for turn in (1, 3)] == [real[0], real[2]]


def unsaved_replies(shape):
    return talk(arm_of(shape, InMemorySaver()).agent)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("shape", [*MAIN_SHAPES, "pydantic_state", "appending_state", "nested", "supervisor"])
def test_the_graphs_own_saver_is_the_default_and_is_only_read(shape, durability):
    arm = arm_of(shape, saver := InMemorySaver())
    talk(arm.agent, SAID[:-1], durability=durability)
    before = copy.deepcopy((saver.storage, saver.blobs))
    require_same_calls(arm, unsaved_replies(shape))
    assert (saver.storage, saver.blobs) == before


def test_a_graph_that_keeps_its_history_under_another_key():
    arm = custom_state(MODEL, InMemorySaver())
    real = [arm.agent.invoke({"question": text}, THREAD)["answer"] for text in SAID]
    assert reply(arm, "three", before_turn=3) == real[2]


def test_an_entrypoint_goes_on_from_what_it_saved():
    arm = arm_of("functional", InMemorySaver())
    talk(arm.agent, SAID[:-1])
    assert reply(arm, "four") == unsaved_replies("functional")[-1]


@pytest.mark.parametrize("shape", MAIN_SHAPES)
def test_sqlite(shape, tmp_path):
    def dump():
        with closing(sqlite3.connect(path)) as connection:
            return list(connection.iterdump())

    with SqliteSaver.from_conn_string(str(path := tmp_path / "real.db")) as saver:
        talk(arm_of(shape, saver).agent, SAID[:-1])
        before = dump()
        assert reply(arm_of(shape, saver), "four") == unsaved_replies(shape)[-1]
    require_same_calls(arm_of(shape), unsaved_replies(shape), checkpointer=path)
    assert dump() == before


@pytest.mark.parametrize("shape", MAIN_SHAPES)
def test_postgres_with_a_role_that_can_only_read(shape, postgres):
    with postgres.saver() as saver:
        talk(arm_of(shape, saver).agent, SAID[:-1])
        before = postgres.dump()
        assert reply(arm_of(shape, saver), "four") == unsaved_replies(shape)[-1]
    require_same_calls(arm_of(shape), unsaved_replies(shape), checkpointer=postgres.url("reader"))
    assert postgres.dump() == before


async def _through_an_async_saver(opened):
    async with opened as saver:
        await saver.setup()
        arm = arm_of("deep_agent", saver)
        for text in SAID[:-1]:
            await arm.agent.ainvoke({"messages": [HumanMessage(text)]}, THREAD)
        run = await aevaluate(replace(arm, thread="42"), scenario({"say": "four", "expect": {"not_contains": "z"}}))
    return run.transcripts[0].turns[0].reply


def test_an_async_sqlite_saver(tmp_path):
    opened = AsyncSqliteSaver.from_conn_string(str(tmp_path / "real.db"))
    assert asyncio.run(_through_an_async_saver(opened)) == unsaved_replies("deep_agent")[-1]


def test_an_async_postgres_saver(postgres):
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    opened = AsyncPostgresSaver.from_conn_string(postgres.url())
    assert asyncio.run(_through_an_async_saver(opened)) == unsaved_replies("deep_agent")[-1]


def lists_its_rows(saver=None):
    def answer(state, *, store):
        return {"messages": [("ai", " ".join(row.key for row in store.search(("users",))))]}

    return Arm("agent", StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(saver))


def test_the_named_rows_come_from_the_same_database(postgres):
    from langgraph.store.postgres import PostgresStore

    with postgres.saver() as saver, PostgresStore.from_conn_string(postgres.url()) as db:
        db.setup()
        talk(messages_state(MODEL, saver))
        db.put(("users", "u1"), "hers", {"a": 1})
        db.put(("users", "u2"), "his", {"a": 2})
    source = {"checkpointer": postgres.url("reader"), "store_namespaces": [("users", "u1")]}
    assert reply(lists_its_rows(), "?", **source) == "hers"


def test_turns_are_counted_through_a_summary():
    def agent():
        summary = made_with(
            SummarizationMiddleware,
            ScriptedModel(script=lambda _: "Gist."),
            trigger=("messages", 5),
            keep=("messages", 2),
        )
        return create_agent(MODEL, middleware=[summary], checkpointer=InMemorySaver())

    texts, graph = [f"turn {number}" for number in range(1, 9)], agent()
    real = talk(graph, texts)
    assert len(graph.get_state(THREAD).values["messages"]) < 8
    assert reply(Arm("agent", graph), "turn 7", before_turn=7) == real[6]


def test_a_thread_that_waits_for_the_users_next_message():
    graph = chat_loop(MODEL, InMemorySaver())
    talk(graph, ["one"])
    real = [graph.invoke(Command(resume=text), THREAD)["messages"][-1].text for text in ("two", "three")]
    assert reply(Arm("agent", graph), "three", before_turn=3) == real[1]
    assert reply(Arm("agent", graph), "four") == graph.invoke(Command(resume="four"), THREAD)["messages"][-1].text


def test_a_thread_that_is_paused_inside_a_subgraph():
    seen = []
    model = ScriptedModel(script=lambda messages: seen.append([one.text for one in messages]) or "Yes.")
    graph = StateGraph(MessagesState).add_node("loop", chat_loop(model)).add_edge(START, "loop")
    talk(graph := graph.compile(InMemorySaver()), ["one"])
    reply(Arm("agent", graph), "two")
    assert seen[1:] == [["one", "Yes.", "two"]]


@pytest.mark.parametrize("approve", [False, True])
@pytest.mark.parametrize("pause", ["middleware", "breakpoint"])
def test_a_pending_approval_is_answered_as_the_step_says(pause, approve):
    paid = []

    @tool
    def pay():
        """Pays."""
        paid.append(True)
        return "Paid."

    model = ScriptedModel(script=lambda messages: calling("pay") if messages[-1].text == "Pay." else "Right.")
    how = {"middleware": [HumanInTheLoopMiddleware({"pay": True})]} if pause == "middleware" else {}
    graph = create_agent(model, [pay], checkpointer=InMemorySaver(), **(how or {"interrupt_before": ["tools"]}))
    talk(graph, ["Pay."])
    step = {"say": "Well?", "approve": approve, "expect": {"contains": "Right"}}
    [turn] = evaluate(Arm("agent", graph, thread="42", live_tools="all"), scenario(step)).transcripts[0].turns
    assert (turn.reply, bool(paid)) == ("Right.", approve)
    assert [one.decision for one in turn.interrupts] == ["approved" if approve else "rejected"]


def test_trials_share_one_read_and_nothing_else(monkeypatch):
    arm, reads = replace(arm_of("messages_state", InMemorySaver()), thread="42"), []
    talk(arm.agent, SAID[:-1])
    get_tuple = Reader.get_tuple
    monkeypatch.setattr(Reader, "get_tuple", lambda self, config: reads.append(1) or get_tuple(self, config))
    step = {"say": "four", "expect": {"not_contains": "zzz"}}
    run = evaluate(arm, {"id": "case", "sessions": [{"steps": [step]}, {"steps": ["one"]}]}, repeats=5)
    real = unsaved_replies("messages_state")
    assert {tuple(turn.reply for turn in one.turns) for one in run.transcripts} == {(real[-1], real[0])}
    assert len(reads) == 1


def test_a_run_resumes_only_from_the_same_place(tmp_path):
    arm = replace(arm_of("messages_state", InMemorySaver()), thread="42", before_turn=3)
    talk(arm.agent)
    case = scenario({"say": "x", "expect": {"not_contains": "zzz"}})
    record = evaluate(arm, case, out=tmp_path).manifest.arms[0].thread
    assert (str(record), record.messages) == ("thread 42, before turn 3", 4)
    talk(arm.agent, ["five"])
    assert evaluate(arm, case, out=tmp_path).manifest.arms[0].thread == record
    for other in (replace(arm, before_turn=2), replace(arm, thread=None, before_turn=None)):
        with pytest.raises(IdentityEvalError, match="starting thread"):
            evaluate(other, case, out=tmp_path)


@dataclass
class Basket:
    size: int


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, ciphername, ciphertext):
        return ciphertext[::-1]


def test_what_cannot_be_copied_is_refused(tmp_path, monkeypatch):
    arm = arm_of("nested_with_private_memory", saver := InMemorySaver())
    talk(arm.agent)
    renamed = StateGraph(MessagesState).add_node("other", lambda state: {}).add_edge(START, "other").compile()
    (tmp_path / "text.db").write_text("This is no database. " * 20)
    for agent, settings, words in [
        (arm, {"thread": "43"}, "no thread '43'. Among its threads: 42"),
        (arm, {"before_turn": 5}, "has 4 turns, so there is no turn 5"),
        (arm, {"before_turn": 0}, "from 1"),
        (arm, {"thread": None, "before_turn": 2}, "need a thread"),
        (arm, {"checkpointer": tmp_path / "none.db"}, "no such file"),
        (arm, {"checkpointer": tmp_path / "text.db"}, "cannot be read as a SQLite"),
        (arm, {"checkpointer": f"http://127.0.0.1:{_free_port()}"}, "cannot be read"),
        (Arm("agent", nested_with_private_memory(MODEL)), {}, "no checkpointer to read"),
        (custom_state(MODEL), {"checkpointer": saver}, "no such state key"),
        (Arm("agent", renamed), {"checkpointer": saver}, "no such node"),
    ]:
        with pytest.raises(IdentityEvalError, match=words):
            reply(agent, "x", **settings)
    assert list(saver.storage) == ["42"]
    assert not (tmp_path / "none.db").exists()


def test_a_state_whose_class_is_gone_is_refused(monkeypatch):
    class State(MessagesState):
        basket: Basket

    graph = StateGraph(State).add_node("add", lambda state: {"basket": Basket(1)}).add_edge(START, "add")
    talk(graph := graph.compile(InMemorySaver()), ["one"])
    monkeypatch.delitem(globals(), "Basket")
    with pytest.raises(IdentityEvalError, match="class is gone"):
        reply(Arm("agent", graph), "x")


def test_an_encrypted_thread_needs_its_key(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "real.db", check_same_thread=False)) as connection:
        arm = arm_of("messages_state", SqliteSaver(connection, serde=EncryptedSerializer(Reversing())))
        talk(arm.agent, SAID[:-1])
        assert reply(arm, "four") == unsaved_replies("messages_state")[-1]
    with pytest.raises(IdentityEvalError, match="is encrypted"):
        reply(arm_of("messages_state"), "four", checkpointer=path)


def test_trouble_with_postgres_is_named_without_the_password(postgres, monkeypatch):
    def refusal(url):
        with pytest.raises(IdentityEvalError) as error:
            reply(arm_of("messages_state"), "x", checkpointer=url)
        assert PASSWORD not in str(error.value) and "wrong-71" not in str(error.value)
        return str(error.value)

    before = postgres.dump()
    assert "no tables of checkpoints" in refusal(postgres.url())
    assert postgres.dump() == before
    assert "authentication failed" in refusal(postgres.url(password="wrong-71-password"))
    assert "%40" in refusal(postgres.url(password="a@wrong-71"))
    with postgres.saver() as saver:
        talk(messages_state(MODEL, saver))
    listed = Reader.subgraph_checkpoints

    def cut_off(self, thread):
        postgres.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'reader'")
        return listed(self, thread)

    monkeypatch.setattr(Reader, "subgraph_checkpoints", cut_off)
    assert "cannot be read" in refusal(postgres.url("reader"))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://me:p%40ss-4471@db/app", "postgresql://me@db/app"),
        ("postgres://me@db/app?password=pass-4471&sslmode=require", "postgres://me@db/app?sslmode=require"),
        ("host=db password='two words 4471'", "host=db"),
        ("postgresql://me@db:5432/app", "postgresql://me@db:5432/app"),
    ],
)
def test_a_source_is_named_without_its_password(given, shown):
    assert without_password(given) == shown
    assert "4471" not in repr(Arm("agent", None, thread="1", checkpointer=given))


@pytest.fixture(scope="module")
def url():
    graphs = {name: f"tests/support/served_threads.py:{name}" for name in ("plain", "nested", "deep", "looping")}
    with dev_server(graphs) as address:
        yield address


@pytest.mark.parametrize("name", ["plain", "nested", "deep", "looping"])
def test_an_agent_server(url, name):
    client = get_sync_client(url=url)
    thread = client.threads.create()["thread_id"]

    def say(text):
        given = {"input": {"messages": [{"role": "user", "content": text}]}}
        given = {"command": {"resume": text}} if name == "looping" and text != "one" else given
        return client.runs.wait(thread, name, **given)["messages"][-1]["content"]

    def dump():
        return client.threads.search(limit=100), client.threads.get_history(thread, limit=1000)

    real, before = [say(text) for text in SAID[:-1]], dump()
    local = Arm("agent", getattr(served_threads, name)(), live_tools="all", thread=thread, checkpointer=url)
    deployed = Arm("agent", RemoteGraph(name, url=url), remote=True, thread=thread)
    fourth = [reply(arm, "four", thread=thread) for arm in ([local] if name == "looping" else [local, deployed])]
    assert reply(local, "three", thread=thread, before_turn=3) == real[2]
    if name in ("plain", "deep"):
        assert reply(deployed, "three", thread=thread, before_turn=3) == real[2]
    with pytest.raises(IdentityEvalError, match="no thread '42'"):
        reply(local, "x")
    assert dump() == before
    assert set(fourth) == {say("four")}


def test_the_named_rows_come_from_the_same_server(url):
    client = get_sync_client(url=url)
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "plain", input={"messages": [{"role": "user", "content": "one"}]})
    client.store.put_item(["users", "u1"], "hers", {"a": 1})
    client.store.put_item(["users", "u2"], "his", {"a": 2})
    assert reply(lists_its_rows(), "?", thread=thread, checkpointer=url, store_namespaces=["users/u1"]) == "hers"
