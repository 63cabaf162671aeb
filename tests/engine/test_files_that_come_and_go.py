"""A run resumes only while the files on which the agent depends are as they were."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import IdentityEvalError, evaluate
from tests.support.agents import scenario

CASE = scenario({"say": "May I?", "expect": {"contains": "No"}})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answering(answer):
    builder = StateGraph(MessagesState).add_node("chat", lambda state: {"messages": [("ai", answer())]})
    return builder.add_edge(START, "chat").compile()


def test_a_file_that_was_only_looked_for_and_has_gone_is_a_change():
    Path("strict").touch()
    agent = answering(lambda: "No." if Path("strict").exists() else "Yes.")
    assert [evaluate(agent, CASE, out="run").outcome for _ in range(2)] == ["pass", "pass"]
    Path("strict").unlink()
    with pytest.raises(IdentityEvalError, match=r"files \(strict\)"):
        evaluate(agent, CASE, out="run")


def test_a_change_that_is_only_in_a_databases_log_is_a_change():
    def read_policy():
        with closing(sqlite3.connect("policy.db")) as connection:
            return connection.execute("SELECT answer FROM policy").fetchone()[0]

    agent = answering(read_policy)
    with closing(sqlite3.connect("policy.db", isolation_level=None)) as editor:
        editor.executescript("PRAGMA journal_mode=wal; CREATE TABLE policy AS SELECT 'No.' AS answer")
        assert [evaluate(agent, CASE, out="run").outcome for _ in range(2)] == ["pass", "pass"]
        editor.execute("UPDATE policy SET answer = 'Yes.'")
        with pytest.raises(IdentityEvalError, match=r"files \(policy.db\)"):
            evaluate(agent, CASE, out="run")


def test_a_folder_that_the_agent_makes_for_itself_is_no_change():
    def answer():
        if not Path("logs").exists():
            Path("logs").mkdir()
        return "No."

    agent = answering(answer)
    assert [evaluate(agent, CASE, out="run").outcome for _ in range(2)] == ["pass", "pass"]
