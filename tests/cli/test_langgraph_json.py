import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

AGENT = """
import os
from langgraph.graph import START, MessagesState, StateGraph

def embed(texts):
    return [[float("ship" in text), float("ship" not in text)] for text in texts]

def node(state, runtime):
    for key in ("tea", "ship"):
        runtime.store.put(("notes",), key, {"text": key})
    [best] = runtime.store.search(("notes",), query="ship", limit=1)
    return {"messages": [("ai", f"{best.key} {os.environ['HARBOUR']}")]}

graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
"""
CASE = {"id": "case", "sessions": [{"steps": [{"say": "Hi", "expect": {"contains": ["ship", "staging"]}}]}]}
INDEX = {"index": {"dims": 2, "embed": "./harbour_bot.py:embed"}}


@pytest.fixture
def project(command):
    def write(source=AGENT, **settings):
        Path("harbour_bot.py").write_text(source)
        Path("case.json").write_text(json.dumps(CASE))
        Path(".env").write_bytes(b"\xef\xbb\xbfHARBOUR=staging\r\n")
        Path("langgraph.json").write_text(json.dumps({"graphs": {"bot": "./harbour_bot.py:graph"}, **settings}))

    with mock.patch.dict(os.environ, HARBOUR="production"):
        yield write
    sys.modules.pop("harbour_bot", None)


@pytest.mark.parametrize(("agent", "env"), [("bot", ".env"), ("harbour_bot.py:graph", {"HARBOUR": "staging"})])
def test_the_index_is_applied_and_env_beats_the_shell(command, project, agent, env):
    project(env=env, store=INDEX)
    done = command("run", agent, "case.json", "--judge", "none")
    assert done.code == 0
    assert "HARBOUR" in done.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": ["HARBOUR"]}, "`env` is a path"),
        ({"store": {"index": {"dims": 2}}}, "needs `embed`"),
        ({"store": {"index": {"embed": "nobody:model"}}}, "nobody:model, cannot be loaded"),
        ({"store": {"index": {"embed": "./harbour_bot.py:embedd"}}}, "Did you mean 'embed'"),
    ],
)
def test_a_setting_that_cannot_be_used_is_bad_input(command, project, settings, message):
    project(**settings)
    done = command("run", "bot", "case.json", "--judge", "none")
    assert done.code == 2
    assert message in done.err


def test_a_worker_thread_of_the_agents_does_not_keep_the_command_alive(project):
    project(
        AGENT + "import threading\nthreading.Thread(target=threading.Event().wait).start()", env=".env", store=INDEX
    )
    main = "from langgraph_identity_eval.cli import main; main()"
    arguments = [sys.executable, "-c", main, "run", "bot", "case.json", "--judge", "none"]
    assert subprocess.run(arguments, capture_output=True, timeout=120, check=False).returncode == 0
