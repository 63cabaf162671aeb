import io
import sys
import tomllib

import pytest

from langgraph_identity_eval.cli import asking

AGENT = """
import os
from pathlib import Path
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from graphs.scripted import ScriptedModel, calling

@tool
def look() -> str:
    "Look."
    Path("looked").touch()
    return "Done."

@tool
def refund() -> str:
    "Refund."
    Path("paid").touch()
    return "Done."

def script(messages):
    return [calling("look"), calling("refund"), "Done."][len(messages) // 2]

def pay(state):
    os.system("echo")
    return {"messages": [("ai", "Done.")]}

graph = create_agent(ScriptedModel(script=script), [look, refund])
acting = StateGraph(MessagesState).add_node(pay).add_edge(START, "pay").compile()
"""


@pytest.fixture
def answering(command, tmp_path, monkeypatch):
    (tmp_path / "asked_shop.py").write_text(AGENT)
    (tmp_path / "case.yaml").write_text("id: c\nsessions: [{steps: [{say: Hi., expect: {contains: Done}}]}]")

    def run(answers, agent="graph"):
        monkeypatch.setattr(asking, "_is_on_terminal", lambda: answers is not None)
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers or ""))
        return command("run", f"asked_shop.py:{agent}", "case.yaml")

    return run


def test_the_answer_is_used_at_once_and_kept_for_the_next_run(answering, tmp_path):
    first = answering("lok\nlook\ny\n")
    assert (first.code, "Did you mean 'look'" in first.err) == (0, True)
    assert ((tmp_path / "looked").exists(), (tmp_path / "paid").exists()) == (True, False)
    assert answering(None).code == 0


def test_by_default_nothing_runs_and_nothing_is_written(answering, tmp_path):
    assert answering("\n\n").code == 0
    assert not any((tmp_path / name).exists() for name in ("looked", "paid", "pyproject.toml"))


@pytest.mark.parametrize("answers", [None, ""])
def test_without_an_answer_the_line_to_paste_is_printed(answering, answers):
    refused = answering(answers)
    assert (refused.code, "--live-tools none" in refused.err) == (2, True)


def test_a_node_that_was_stopped_is_asked_about_after_the_run(answering):
    assert answering("pay\ny\n", "acting").code == 3
    assert answering(None, "acting").code == 0


def test_the_rest_of_the_file_stays_as_it_was(tmp_path):
    path = tmp_path / "pyproject.toml"
    text = '# ours\r\n[tool.identity_eval]\r\nlive_tools = ["a"]\r\n\r\n[tool.ruff]\r\nfix = true  # why\r\n'
    path.write_bytes(text.encode())
    asking.keep_live_tools(path, ["a", "b"])
    assert path.read_bytes().decode() == text.replace('["a"]', '["a", "b"]')
    path.write_text("[tool.identity-eval.run]\nrepeats = 2\n")
    asking.keep_live_tools(path, [])
    assert tomllib.loads(path.read_text())["tool"]["identity-eval"] == {"live-tools": [], "run": {"repeats": 2}}
