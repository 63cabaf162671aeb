import asyncio
import contextlib
import sqlite3
import threading
import time
import warnings
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, aevaluate, evaluate
from tests.support.agents import scenario

NOTES = ("notes",)
RECALL = {
    "id": "case",
    "sessions": [
        {"steps": ["Petrel"]},
        {"steps": [{"say": "Boat?", "expect": {"id": "recall", "contains": "Petrel"}}]},
    ],
}


def around(node, store=None, **options):
    return StateGraph(MessagesState, **options).add_node("node", node).add_edge(START, "node").compile(store=store)


def replies(agent, *steps, **options):
    return [turn.reply for turn in evaluate(agent, scenario(*steps), **options).transcripts[0].turns]


def lister(state, runtime):
    runtime.store.put(NOTES, state["messages"][-1].text, {})
    return {"messages": [("ai", " ".join(item.key for item in runtime.store.search(NOTES, limit=3)))]}


class Forwarding(BaseStore):
    def __init__(self):
        self.inner = InMemoryStore()

    def batch(self, ops):
        return self.inner.batch(ops)

    async def abatch(self, ops):
        return self.inner.batch(ops)


def test_a_factorys_database_store_is_copied_while_open_and_lists_the_newest_first(tmp_path):
    file = str(tmp_path / "store.db")
    with SqliteStore.from_conn_string(file) as store:
        store.setup()
        for key in ("2021", "2023", "2020", "2022"):
            store.put(NOTES, key, {})
        store.conn.execute("UPDATE store SET updated_at = key || '-01-01 00:00:00'")

    @contextlib.contextmanager
    def make():
        with SqliteStore.from_conn_string(file) as store:
            yield around(lister, store)

    assert replies(Arm("a", make, store_namespaces=["notes"]), "x", "y") == ["x 2023 2022", "y x 2023"]


def test_a_store_that_lists_the_oldest_first_is_copied_so():
    store = Forwarding()
    for key in "ab":
        store.put(NOTES, key, {})
        time.sleep(0.02)
    assert replies(Arm("a", around(lister, store), store_namespaces=["notes"]), "x", "y") == ["a b x", "a b x"]


def test_a_closed_store_is_bad_input():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    store = SqliteStore(connection)
    connection.close()
    with pytest.raises(IdentityEvalError, match="SqliteStore cannot be read"):
        replies(Arm("a", around(lister, store), store_namespaces=["notes"]), "x")


def test_an_async_store_is_copied_while_its_own_loop_waits_as_in_a_notebook():
    async def cell():
        async with AsyncSqliteStore.from_conn_string(":memory:") as store:
            await store.setup()
            await store.aput(NOTES, "old", {})
            return replies(Arm("a", around(lister, store), store_namespaces=["notes"]), "new")

    assert asyncio.run(cell()) == ["new old"]


def test_one_client_serves_every_event_loop(provider):
    from langchain_openai import ChatOpenAI

    provider.respond = lambda prompt: "Wait."
    # An older ChatOpenAI shares its client with every other of the same timeout, those of earlier tests too.
    agent = create_agent(ChatOpenAI(model="m", max_retries=0, timeout=47))
    case = scenario({"say": "Ship?", "expect": {"contains": "wait"}})
    runs = [evaluate(agent, case), asyncio.run(aevaluate(agent, case)), asyncio.run(aevaluate(agent, case))]
    assert [run.outcome for run in runs] == ["pass"] * 3
    assert asyncio.run(agent.ainvoke({"messages": ["Ship?"]}))["messages"][-1].text == "Wait."


def test_the_context_and_the_configurable_mirror_each_other():
    @dataclass
    class Context:
        tone: str

    def node(state, config, runtime):
        return {"messages": [("ai", f"{config['configurable']['tone']} {runtime.context.tone}")]}

    agent = around(node, context_schema=Context)
    assert replies(Arm("a", agent, context={"tone": "dry"}), "Hi") == ["dry dry"]
    assert replies(Arm("a", agent, config={"configurable": {"tone": "warm", "other": 1}}), "Hi") == ["warm warm"]


def test_a_warning_is_shown_once_and_none_about_the_context_that_we_pass():
    @tool
    def look(runtime: ToolRuntime) -> str:
        """Look."""
        return "Seen."

    def make():
        warnings.warn("This way of building it is old.", FutureWarning, stacklevel=1)
        script = lambda messages: calling("look") if messages[-1].type == "human" else "Done."  # noqa: E731
        return create_agent(ScriptedModel(script=script), [look])

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        evaluate(make, {"id": "case", "sessions": [{"user": "ann", "steps": ["Go."]}]}, live_tools="all", repeats=2)
    assert [str(one.message) for one in shown if one.category in (FutureWarning, UserWarning)] == [
        "This way of building it is old."
    ]


def remembering(store):
    return {"messages": [("ai", " ".join(str(item.value) for item in store.search(NOTES)) or "Nothing.")]}


def late_writer(how, seconds=0.2):
    async def node(state, runtime):
        def write():
            time.sleep(seconds)
            runtime.store.put(NOTES, "boat", {"text": state["messages"][-1].text})

        if "?" not in state["messages"][-1].text:
            how(write)
        return remembering(runtime.store)

    return around(node)


def in_a_thread(write):
    threading.Thread(target=write).start()


@pytest.mark.parametrize("how", [in_a_thread, lambda write: asyncio.ensure_future(asyncio.to_thread(write))])
def test_memory_written_in_the_background_is_there_for_the_next_session(how):
    assert evaluate(late_writer(how), RECALL).outcome == "pass"


def test_memory_that_is_written_too_late_is_not_called_forgotten(monkeypatch):
    monkeypatch.setattr("langgraph_identity_eval.sandbox.sandbox.BACKGROUND_SECONDS", 0.05)
    [score] = evaluate(late_writer(in_a_thread, seconds=20), RECALL).scores
    assert score.outcome == "unscorable"
    assert "background" in score.comment


def test_langmems_executor_writes_to_each_trials_store_and_then_to_the_users():
    from langmem import ReflectionExecutor, create_memory_store_manager

    def extract(messages):
        return calling("Memory", content="Petrel") if "Petrel" in messages[-1].text else "Nothing new."

    real = InMemoryStore()
    manager = create_memory_store_manager(ScriptedModel(script=extract), namespace=NOTES)
    with ReflectionExecutor(manager, store=real) as executor:

        def node(state, runtime):
            reply = remembering(runtime.store)
            if "?" not in state["messages"][-1].text:
                executor.submit({"messages": state["messages"]}, after_seconds=1800)
            return reply

        run = evaluate(around(node, real), RECALL, repeats=3)
    assert [[turn.reply.count("Petrel") for turn in one.turns] for one in run.transcripts] == [[0, 1]] * 3
    assert real.search(NOTES) == []
    around(lambda state: {"messages": [("ai", str(manager.invoke(state)))]}, real).invoke({"messages": ["Petrel"]})
    assert len(real.search(NOTES)) == 1
