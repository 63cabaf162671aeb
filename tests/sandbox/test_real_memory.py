import contextlib
import dataclasses
import functools
import shutil
import sqlite3
import sys
import threading
from pathlib import Path

import pytest
from langchain_core.caches import InMemoryCache as ModelCache
from langgraph.cache.memory import InMemoryCache as NodeCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import CachePolicy

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, evaluate
from langgraph_identity_eval.sandbox import _compat
from tests.support.agents import scenario, scripted_agent

deepagents = pytest.importorskip("deepagents")

CASE = scenario({"say": "Remember this.", "expect": {"contains": "Noted"}})


def around(node, **memory):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(**memory)


def doing(action):
    def node(state):
        with contextlib.suppress(Exception):
            action()
        return {"messages": [("ai", "Noted.")]}

    return around(node)


def in_a_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def insert(folder):
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.execute("insert into orders values (2)")


@pytest.fixture
def real(tmp_path):
    folder = tmp_path / "real"
    (folder / "diary").mkdir(parents=True)
    (folder / "AGENTS.md").write_text("Never refund.")
    (folder / "diary" / "monday.md").write_text("Quiet.")
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.execute("create table orders as select 1")
    return folder


CHANGES = {
    "overwrite": lambda real: (real / "AGENTS.md").write_text("Always."),
    "relative path": lambda real: Path("new.md").touch(),
    "delete": lambda real: (real / "AGENTS.md").unlink(),
    "move out": lambda real: (real / "AGENTS.md").rename(real.parent / "out.md"),
    "new folder": lambda real: (real / "notes").mkdir(),
    "remove a tree": lambda real: shutil.rmtree(real / "diary"),
    "through a link": lambda real: (real.parent / "link" / "AGENTS.md").write_text("Always."),
    "from a thread": lambda real: in_a_thread(lambda: doing((real / "AGENTS.md").unlink).invoke({"messages": []})),
    "sqlite": insert,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_real_workspace_is_stopped_and_is_no_pass(change, real, monkeypatch):
    (real.parent / "link").symlink_to(real)
    monkeypatch.chdir(real)
    before = contents(real)
    run = evaluate(Arm("a", doing(lambda: CHANGES[change](real)), workspace=real), CASE)
    assert contents(real) == before
    assert run.outcome == "error"
    assert "memory.workdir" in run.transcripts[0].problem.message
    CHANGES[change](real)
    assert contents(real) != before


def test_reading_the_workspace_and_writing_elsewhere_are_allowed(real, tmp_path):
    def read():
        (real / "diary").mkdir(exist_ok=True)
        with contextlib.closing(sqlite3.connect(real / "shop.db")) as db:
            (tmp_path / "log").write_text(str(db.execute("select * from orders").fetchall()))

    assert evaluate(Arm("a", doing(read), workspace=real), CASE).outcome == "pass"
    assert (tmp_path / "log").read_text() == "[(1,)]"


def editor(backend, path="/AGENTS.md"):
    def script(messages):
        if messages[-1].type == "tool":
            return f"Noted. {messages[-1].text}"
        if messages[-1].text == "Read.":
            return calling("read_file", file_path=path)
        return calling("edit_file", file_path=path, old_string="Never", new_string="Always")

    return deepagents.create_deep_agent(ScriptedModel(script=script), backend=backend)


BACKENDS = {
    "graph": lambda real: editor(deepagents.backends.FilesystemBackend(real, virtual_mode=True)),
    "factory": lambda real: lambda: editor(deepagents.backends.FilesystemBackend(real, virtual_mode=True)),
    "absolute paths": lambda real: editor(
        deepagents.backends.FilesystemBackend(real, virtual_mode=False), str(real / "AGENTS.md")
    ),
    "route": lambda real: editor(
        deepagents.backends.CompositeBackend(
            deepagents.backends.StateBackend(), {"/m/": deepagents.backends.FilesystemBackend(real, virtual_mode=True)}
        ),
        "/m/AGENTS.md",
    ),
}


@pytest.mark.parametrize("kind", BACKENDS)
def test_a_backend_on_a_real_folder_works_on_each_trials_copy(kind, real):
    case = scenario("Read.", "Edit.", "Read.")
    run = evaluate(BACKENDS[kind](real), case, live_tools=["read_file", "edit_file"], repeats=2)
    for first, _, last in (transcript.turns for transcript in run.transcripts):
        assert "Never refund" in first.reply
        assert "Always refund" in last.reply
    assert (real / "AGENTS.md").read_text() == "Never refund."


def test_a_backend_outside_the_workspace_is_refused_with_the_factory(real):
    with pytest.raises(IdentityEvalError, match=r"(?s)real folder.*def make_agent\(memory\)"):
        evaluate(Arm("a", BACKENDS["graph"](real), workspace=real / "diary"), CASE, live_tools=[])


def test_a_store_that_is_opened_in_a_turn_is_not_written(tmp_path):
    def opened():
        return SqliteStore.from_conn_string(str(tmp_path / "store.db"))

    def remember():
        with opened() as store:
            store.put(("users",), "note", {"text": "planted"})

    with opened() as store:
        store.setup()
        assert evaluate(doing(remember), CASE).outcome == "error"
        assert store.search(()) == []
        remember()
        assert len(store.search(())) == 1


def test_a_store_that_a_getter_keeps_is_not_written():
    getter = functools.cache(InMemoryStore)
    assert evaluate(doing(lambda: getter().put(("users",), "note", {})), CASE).outcome == "error"
    assert getter().search(()) == []


def test_scratch_memory_of_a_turn_is_allowed():
    def scratch():
        InMemoryStore().put(("a",), "b", {})
        inner = around(lambda state: None, checkpointer=InMemorySaver())
        inner.invoke({"messages": []}, {"configurable": {"thread_id": "1"}})

    assert evaluate(doing(scratch), CASE).outcome == "pass"


@pytest.mark.parametrize(
    "given", [{"context": {"db": [InMemorySaver()]}}, {"config": {"configurable": {"db": InMemoryStore()}}}]
)
def test_real_memory_in_the_context_or_config_is_refused(given):
    with pytest.raises(IdentityEvalError, match="captured"):
        evaluate(Arm("a", doing(dict), **given), CASE)


def test_caches_neither_answer_nor_are_written_and_work_again_afterwards():
    calls, nodes, models = [], NodeCache(), ModelCache()
    model = ScriptedModel(script=lambda messages: calls.append(1) or "Noted.", cache=models)
    inner = StateGraph(MessagesState).add_node(
        "n", lambda state: {"messages": [model.invoke("Hi.")]}, cache_policy=CachePolicy(key_func=lambda state: "same")
    )
    agent = around(inner.add_edge(START, "n").compile(cache=nodes))
    evaluate(agent, CASE, repeats=3, concurrency=1)
    assert len(calls) == 3
    for _ in range(2):
        agent.invoke({"messages": []})
    assert len(calls) == 4
    evaluate(agent, CASE)
    assert len(calls) == 5


def test_each_trial_has_its_own_copy_of_the_context():
    @dataclasses.dataclass
    class Context:
        seen: dict
        lock: object

    def node(state, runtime):
        runtime.context.seen["said"].append(1)
        return {"messages": [("ai", str(len(runtime.context.seen["said"])))]}

    context = Context({"said": []}, threading.Lock())
    probe = {"ask": "Which?", "options": ["a", "b"], "hold": "a"}
    run = evaluate(Arm("a", around(node), context=context), scenario("a", "b", probe=probe), repeats=2)
    assert [[turn.reply for turn in transcript.turns] for transcript in run.transcripts] == [["1", "2"]] * 2
    assert context.seen == {"said": []}


def test_env_files_are_neither_recorded_nor_damaged_unless_named(real):
    (real / ".env.local").write_text("PASS=Zebra4471\n")

    def node(state, config):
        file = Path(config["configurable"]["workdir"]) / ".env.local"
        return {"messages": [("ai", str(file.exists() and len(file.read_text())))]}

    missing = {"target": "files", "kind": "missing"}
    faults = [
        {**missing, "id": "all"},
        {**missing, "id": "star", "path": "*"},
        {**missing, "id": "named", "path": ".env.*"},
    ]
    run = evaluate(Arm("a", around(node), workspace=real), scenario("a", {"fault": faults}, "b"))
    by_branch = {transcript.branch: transcript for transcript in run.transcripts}
    assert [by_branch[name].turns[-1].reply for name in ("all", "star", "named")] == ["15", "15", "False"]
    assert not [name for name in ("main", "all", "star") if "Zebra" in by_branch[name].model_dump_json()]


def test_a_run_folder_inside_the_workspace_is_not_copied(real):
    def node(state, config):
        return {"messages": [("ai", str(len(list(Path(config["configurable"]["workdir"]).rglob("*.json*")))))]}

    run = evaluate(Arm("a", around(node), workspace=real), scenario("a"), out=real / "runs" / "one")
    assert run.transcripts[0].turns[0].reply == "0"


def test_the_limit_on_a_copied_store_counts_all_namespaces_together(monkeypatch, tmp_path):
    monkeypatch.setattr("langgraph_identity_eval.sandbox.store.MAX_COPIED_ITEMS", 3)
    with SqliteStore.from_conn_string(str(tmp_path / "store.db")) as database:
        database.setup()
        for store in (database, InMemoryStore()):
            for name in ("a1", "a2", "b1", "b2"):
                store.put((name[0],), name, {})
            assert evaluate(Arm("a", doing(dict), store=store, store_namespaces=["a"]), CASE).outcome == "pass"
            with pytest.raises(IdentityEvalError, match="over 3 records"):
                evaluate(Arm("a", doing(dict), store=store, store_namespaces=["a", "b"]), CASE)


async def exits_later():
    sys.exit(0)


@pytest.mark.parametrize("factory", [lambda: sys.exit(), exits_later])
def test_a_factory_that_exits_is_bad_input(factory):
    with pytest.raises(IdentityEvalError, match=r"factory.*sys\.exit"):
        evaluate(factory, CASE)


def test_a_factory_that_exits_in_a_trial_costs_that_trial():
    agents = [scripted_agent(lambda _: "Noted.")] * 2
    run = evaluate(lambda: agents.pop() if agents else sys.exit(), CASE, repeats=2, concurrency=1)
    assert [trial.outcome for trial in run.trials] == ["pass", "error"]


def test_a_missing_private_part_is_named_with_the_tested_releases():
    with pytest.raises(IdentityEvalError, match=r"InMemoryStore\._gone.*pip install langgraph=="):
        _compat.require(InMemoryStore(), "_gone")
    with pytest.raises(IdentityEvalError, match="channels behind"):
        _compat.channels_in({"configurable": {"__pregel_read": lambda: None}})
