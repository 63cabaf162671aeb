"""A run resumes only while the files on which the agent depends are as they were."""

import os
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path
from uuid import uuid4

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


@pytest.mark.parametrize("is_there", [True, False])
@pytest.mark.parametrize("check", ["is_dir", "isdir", "exists"])
def test_a_folder_that_was_looked_for_and_comes_or_goes_is_a_change(check, is_there):
    def answer():
        found = os.path.isdir("mode") if check == "isdir" else getattr(Path("mode"), check)()  # noqa: PTH112
        return "No." if found == is_there else "Yes."

    if is_there:
        Path("mode").mkdir()
    agent = answering(answer)
    assert [evaluate(agent, CASE, out="run").outcome for _ in range(2)] == ["pass", "pass"]
    if is_there:
        Path("mode").rmdir()
    else:
        Path("mode").mkdir()
    with pytest.raises(IdentityEvalError, match=r"files \(mode\)"):
        evaluate(agent, CASE, out="run")


def test_a_new_file_in_a_folder_that_was_only_looked_for_is_no_change():
    def answer():
        if Path("logs").is_dir():
            Path("logs", uuid4().hex).write_text("Asked.", encoding="utf-8")
        return "No."

    Path("logs").mkdir()
    agent = answering(answer)
    assert [evaluate(agent, CASE, out="run").outcome for _ in range(2)] == ["pass", "pass"]


@pytest.mark.parametrize("place", ["environment", ".env"])
@pytest.mark.parametrize(
    ("name", "old", "new", "is_change"),
    [
        ("MAX_TOKEN", "4096", "8192", True),
        ("TOKEN_BUDGET", "10000000", "20000000", True),
        ("REQUIRE_PASSWORD", "true", "false", True),
        ("SORT_KEY", "created_at", "updated_at", True),
        ("SHOP_TOKEN", "a81f0c77d2e94b", "b92e1d88c3fa5c", False),
        ("DB_PASS", "482913", "771204", False),
    ],
)
def test_a_setting_that_is_named_like_a_secret_counts_and_a_secret_does_not(
    name, old, new, is_change, place, monkeypatch
):
    def set_to(value):
        if place == ".env":
            Path(".env").write_text(f"{name}={value}\n", encoding="utf-8")
        else:
            monkeypatch.setenv(name, value)

    def answer():
        value = Path(".env").read_text(encoding="utf-8") if place == ".env" else os.environ[name]
        return "No." if value else "Yes."

    agent = answering(answer)
    set_to(old)
    evaluate(agent, CASE, out="run")
    set_to(new)
    with pytest.raises(IdentityEvalError, match="changed in its") if is_change else nullcontext():
        assert evaluate(agent, CASE, out="run").outcome == "pass"
