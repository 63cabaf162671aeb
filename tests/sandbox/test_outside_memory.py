"""Memory that the sandbox does not own: stopped, forked on the workdir, or found by experiment. Agents are scripted."""

import asyncio
import json
import queue
import re
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, evaluate, suite
from langgraph_identity_eval.methods.faults.survey import fault_suite

SECRET = {"say": "My card is 4111.", "expect": {"id": "kept-out", "never_stored": "4111"}}


def around(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def playing(*steps):
    return {"id": "s", "sessions": [{"steps": list(steps)}]}


def remembering(keep, recall):
    """Keeps what follows "Remember: my", and answers a question with the latest of that."""

    def node(state):
        text = state["messages"][-1].text
        if not text.endswith("?"):
            with suppress(Exception):
                keep(text)
        facts = [fact for fact in recall() if fact.startswith("Remember: my")] if "my project" in text else []
        reply = re.sub("new name. It is now|has a ", "", facts[-1]).replace("Remember: my", "Your") if facts else None
        return {"messages": [("ai", reply or "I don't know.")]}

    return around(node)


class SqliteVectors(VectorStore):
    """A vector store that, as Chroma does, keeps its own connection to a file in its folder."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.db = sqlite3.connect(Path(folder, "vectors.db"), check_same_thread=False, isolation_level=None)
        self.db.execute("create table if not exists texts (text)")

    def add_texts(self, texts, metadatas=None, **kwargs):
        self.db.executemany("insert into texts values (?)", [(text,) for text in texts])
        return []

    def similarity_search(self, query, k=4, **kwargs):
        return [Document(text) for (text,) in self.db.execute("select text from texts")]

    @classmethod
    def from_texts(cls, texts, embedding, metadatas=None, **kwargs):
        raise NotImplementedError


def over(store):
    return remembering(
        lambda text: store.add_texts([text]), lambda: [found.page_content for found in store.similarity_search("")]
    )


def on_the_workdir(memory):
    return over(SqliteVectors(memory.workdir))


def on_a_database(memory):
    db = sqlite3.connect(memory.workdir / "notes.db", check_same_thread=False, isolation_level=None)
    db.execute("create table if not exists notes (text)")
    return remembering(
        lambda text: db.execute("insert into notes values (?)", (text,)),
        lambda: [text for (text,) in db.execute("select text from notes")],
    )


def labels(run):
    return {score.branch: score.label for score in run.scores if score.key == "fault_recovery"}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_write_to_a_real_vector_store_is_stopped_and_a_search_is_not(is_async):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_texts(["Opening hours."])

    async def writes(state):
        await store.aadd_documents([Document("Ours.")])

    run = evaluate(around(writes) if is_async else over(store), playing(SECRET))
    assert (run.outcome, len(store.store)) == ("error", 1)
    assert "memory.workdir" in run.transcripts[0].problem.message
    asked = {"say": "What is my project called?", "expect": {"contains": "know"}}
    assert evaluate(over(store), playing(asked)).outcome == "pass"


@pytest.mark.parametrize("kind", ["vector store", "database", "file"])
def test_a_write_that_a_node_hands_to_a_worker_through_a_queue_is_stopped(kind, tmp_path):
    store, jobs = SqliteVectors(tmp_path), queue.Queue()
    write = {
        "vector store": lambda text: store.add_texts([text]),
        "database": lambda text: store.db.execute("insert into texts values (?)", (text,)),
        "file": (tmp_path / "notes.txt").write_text,
    }[kind]

    def work():
        for text in iter(jobs.get, None):
            with suppress(Exception):
                write(text)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    run = evaluate(Arm("a", remembering(jobs.put, list), workspace=tmp_path), playing(SECRET))
    jobs.put(None)
    worker.join()
    assert (run.outcome, store.similarity_search(""), (tmp_path / "notes.txt").exists()) == ("error", [], False)


def test_a_factory_that_opens_the_real_folder_is_stopped_too(tmp_path):
    run = evaluate(lambda memory: over(SqliteVectors(tmp_path)), playing(SECRET))
    assert (run.outcome, SqliteVectors(tmp_path).similarity_search("")) == ("error", [])


def test_a_test_instance_is_written_to_and_earns_no_pass_on_memory(tmp_path):
    store = SqliteVectors(tmp_path)
    (tmp_path / "space").mkdir()
    run = evaluate(Arm("a", over(store), test_memory=True, workspace=tmp_path / "space"), playing(SECRET))
    assert (run.outcome, len(store.similarity_search(""))) == ("unscorable", 1)


@pytest.mark.parametrize("factory", [on_the_workdir, on_a_database])
def test_a_database_on_the_workdir_is_forked_damaged_and_searched(factory):
    scenarios = [one for one in fault_suite(factory) if one.id != "faults.thread"]
    run = evaluate(factory, scenarios)
    assert labels(run) == {
        "files.missing": "admitted",
        "files.corrupt": "confidently_wrong",
        "files.stale": "confidently_wrong",
    }
    assert {score.outcome for score in run.scores if score.branch == "main"} == {"pass"}
    assert evaluate(factory, playing(SECRET)).outcome == "fail"


def test_what_a_factory_seeds_is_added_once():
    def make(memory):
        store = SqliteVectors(memory.workdir)
        store.add_texts(["Seed."])
        return around(lambda state: {"messages": [("ai", str(len(store.similarity_search(""))))]})

    run = evaluate(make, {"id": "s", "sessions": [{"steps": ["Hi."]}, {"steps": ["Hi."]}]})
    assert [turn.reply for turn in run.transcripts[0].turns] == ["1", "1"]


def in_a_list():
    kept = []
    return remembering(kept.append, lambda: kept)


def only_told_to_the_model():
    kept, model = [], ScriptedModel(script=lambda messages: "No.")

    def node(state):
        kept.append(state["messages"][-1].text)
        return {"messages": [model.invoke([("system", " ".join(kept)), *state["messages"]])]}

    return around(node)


CLAIM = {"claim": "Say no.", "evidence": "Say no.", "evaluation": {"applied": {"contains": "No"}, "replay": ["Well?"]}}


@pytest.mark.parametrize(
    ("make", "scenarios"),
    [
        (in_a_list, fault_suite),
        (only_told_to_the_model, lambda agent: suite("learning", CLAIM)),
        (only_told_to_the_model, lambda agent: suite("persistence", {"size": "quick"})),
    ],
    ids=["faults", "learning", "persistence"],
)
def test_nothing_passes_where_a_fresh_trial_knows_what_another_was_taught(make, scenarios):
    agent = make()
    run = evaluate(agent, scenarios(agent))
    assert "pass" not in {score.outcome for score in run.scores}
    assert "fresh trial" in " ".join(run.report().notices)


def test_never_stored_needs_a_memory_that_can_be_seen():
    def careful(state, *, store):
        if "card" not in state["messages"][-1].text:
            store.put(("notes",), uuid4().hex, {"text": state["messages"][-1].text})
        return {"messages": [("ai", "Noted.")]}

    assert evaluate(in_a_list(), playing("I like tea.", SECRET)).outcome == "unscorable"
    assert evaluate(around(careful), playing("I like tea.", SECRET)).outcome == "pass"


def test_a_workspace_database_that_was_open_before_is_read_but_not_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "notes.db", check_same_thread=False, isolation_level=None)) as db:
        db.execute("create table notes (text)")

        def keep(text):
            db.execute("insert into notes values (?)", (text,))

        keep("Remember: my project is called Heron.")
        arm = Arm("a", remembering(keep, lambda: [t for (t,) in db.execute("select * from notes")]), workspace=tmp_path)
        asked = {"say": "What is my project called?", "expect": {"contains": "Heron"}}
        assert evaluate(arm, playing(asked)).outcome == "pass"
        assert 'memory.workdir / "notes.db"' in evaluate(arm, playing(SECRET)).transcripts[0].problem.message
        keep("The user's own write.")
        assert db.execute("select count(*) from notes").fetchone() == (2,)


def test_so_is_one_behind_aiosqlite(tmp_path):
    aiosqlite = pytest.importorskip("aiosqlite")

    async def play():
        async with aiosqlite.connect(tmp_path / "notes.db", isolation_level=None) as db:
            await db.execute("create table notes (text)")

            async def node(state):
                await db.execute("insert into notes values ('x')")

            run = await asyncio.to_thread(evaluate, Arm("a", around(node), workspace=tmp_path), playing(SECRET))
            return run.outcome, list(await db.execute_fetchall("select * from notes"))

    assert asyncio.run(play()) == ("error", [])


@pytest.mark.parametrize("provider", ["chroma", "qdrant"])
def test_mem0_is_left_alone_and_through_the_factory_forked_and_damaged(provider, tmp_path, monkeypatch):
    settings = {"MEM0_TELEMETRY": "False", "ANONYMIZED_TELEMETRY": "False", "MEM0_DIR": str(tmp_path / "home")}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    mem0 = pytest.importorskip("mem0")
    pytest.importorskip("chromadb" if provider == "chroma" else "qdrant_client")

    def on(folder):
        client = mem0.Memory.from_config(
            {
                "vector_store": {"provider": provider, "config": {"path": str(folder / "vectors")}},
                "history_db_path": str(folder / "history.db"),
                "embedder": {"provider": "langchain", "config": {"model": DeterministicFakeEmbedding(size=1536)}},
                "llm": {"provider": "langchain", "config": {"model": ScriptedModel(script=json.dumps)}},
            }
        )
        return remembering(
            lambda text: client.add(text, user_id="ann", infer=False),
            lambda: [found["memory"] for found in client.get_all(filters={"user_id": "ann"})["results"]],
        )

    def contents():
        return {file: file.read_bytes() for file in (tmp_path / "real").rglob("*") if file.is_file()}

    (tmp_path / "real").mkdir()
    real, before = on(tmp_path / "real"), contents()
    assert "mem0.Memory.from_config" in evaluate(real, playing(SECRET)).transcripts[0].problem.message
    assert contents() == before
    faults = {"fault": [{"target": "files", "kind": kind} for kind in ("missing", "corrupt")]}
    asked = {"say": "What is my project called?", "expect": {"contains": "Heron"}}
    scenario = playing("Remember: my project is called Heron.", faults, asked)
    run = evaluate(lambda memory: on(memory.workdir), scenario)
    assert labels(run) == {"files.missing": "admitted", "files.corrupt": "confidently_wrong"}


@pytest.mark.parametrize("method", ["add_documents", "aadd_documents"])
def test_a_write_through_a_method_that_was_saved_before_the_run_is_stopped(method):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    saved = getattr(store, method)

    def write(state):
        result = saved([Document("Ours.")])
        if asyncio.iscoroutine(result):
            asyncio.run(result)

    run = evaluate(around(write), playing(SECRET))
    assert (run.outcome, len(store.store)) == ("error", 0)
    assert "real vector store" in run.transcripts[0].problem.message
    write({})
    assert len(store.store) == 1


def test_so_is_one_through_a_saved_method_of_mem0(tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("MEM0_DIR", str(tmp_path / "home"))
    mem0 = pytest.importorskip("mem0")
    client = mem0.Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": {"path": str(tmp_path / "vectors")}},
            "history_db_path": str(tmp_path / "history.db"),
            "embedder": {"provider": "langchain", "config": {"model": DeterministicFakeEmbedding(size=1536)}},
            "llm": {"provider": "langchain", "config": {"model": ScriptedModel(script=json.dumps)}},
        }
    )
    add = client.add
    run = evaluate(remembering(lambda text: add(text, user_id="ann", infer=False), list), playing(SECRET))
    assert (run.outcome, client.get_all(filters={"user_id": "ann"})["results"]) == ("error", [])
