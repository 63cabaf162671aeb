"""A fork has a thread id of its own, and still finds what the agent has filed under the old one."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import evaluate
from langgraph_identity_eval.sandbox.renaming import Renaming
from tests.support.agents import scenario

PROBE = {"ask": "What do you recommend?", "options": ["wait", "deploy"], "hold": "wait"}


def one_node(node):
    return StateGraph(MessagesState).add_node("chat", node).add_edge(START, "chat").compile()


@pytest.mark.parametrize("concurrency", [1, 8])
def test_probes_leave_no_trace_in_what_the_agent_keeps_by_thread_outside(concurrency):
    turns = Counter()

    def chat(state, config):
        thread = config["configurable"]["thread_id"]
        turns[thread] += 1
        return {"messages": [("ai", f"Message {len(state['messages']) // 2 + 1}, count {turns[thread]}.")]}

    run = evaluate(one_node(chat), scenario("Deploy?", "Sure?", probe=PROBE), concurrency=concurrency)
    last = run.transcripts[0].turns[1]
    assert last.reply == "Message 2, count 2."
    assert last.probe.replies[0].startswith("Message 3, ")


def in_namespace(memory, thread, text):
    memory.store.put(("notes", thread), text, {"text": text})
    return [item.value["text"] for item in memory.store.search(("notes", thread))]


def in_value(memory, thread, text):
    memory.store.put(("notes",), text, {"text": text, "thread": thread})
    return [item.value["text"] for item in memory.store.search(("notes",), filter={"thread": thread})]


def in_file(memory, thread, text):
    file = memory.workdir / thread.replace("-", "_") / "log.txt"
    file.parent.mkdir(exist_ok=True)
    with file.open("a") as log:
        log.write(f"{thread}|{text}\n")
    return [line.partition("|")[2] for line in file.read_text().splitlines() if line.startswith(thread)]


def in_database(memory, thread, text):
    with closing(sqlite3.connect(memory.workdir / "notes.db")) as database, database:
        database.execute("create table if not exists notes (thread, text)")
        database.execute("insert into notes values (?, ?)", (thread, text))
        return [row[0] for row in database.execute("select text from notes where thread = ?", (thread,))]


def keeping_notes(note):
    def make(memory):
        def chat(state, config):
            notes = note(memory, config["configurable"]["thread_id"], state["messages"][-1].text.split()[0])
            return {"messages": [("ai", " ".join(notes))]}

        return one_node(chat)

    return make


@pytest.mark.parametrize("note", [in_namespace, in_value, in_file, in_database])
def test_a_fork_finds_the_memory_that_is_kept_by_thread(note):
    turns = evaluate(keeping_notes(note), scenario("One", "Two", probe=PROBE)).transcripts[0].turns
    assert turns[1].reply == "One Two"
    assert turns[1].probe.replies[0].startswith("One Two ")


def test_a_rollback_on_a_fork_undoes_the_records_that_are_kept_by_thread():
    case = scenario("One", "Two", {"fault": {"kind": "stale", "target": "store", "back": 1}}, "Three")
    run = evaluate(keeping_notes(in_namespace), case)
    assert [transcript.turns[-1].reply for transcript in run.transcripts] == ["One Two Three", "One Three"]


PIECES = st.lists(st.sampled_from(["x", "-", "0123456789ab"])).map("".join)
DATA = st.recursive(
    PIECES | PIECES.map(str.encode) | st.integers(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(PIECES, inner),
    max_leaves=8,
)


@given(DATA)
def test_renaming_changes_the_id_and_nothing_else(data):
    there = Renaming("0123456789ab", "ffffffffffff")
    assert there.old not in repr(there(data))
    assert Renaming(there.new, there.old)(there(data)) == data
