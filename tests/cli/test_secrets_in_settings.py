"""No output repeats a secret from --config, --context or --input."""

import json
from uuid import uuid4

import pytest

from langgraph_identity_eval.cli.next_command import agent_flags
from langgraph_identity_eval.cli.options import AgentFlags

LEAKY_AGENT = """
from langgraph.graph import START, MessagesState, StateGraph

def chat(state, config):
    secret = config["configurable"]["db"]["password"]
    if len(state["messages"]) > 1:
        raise ConnectionRefusedError(f"could not log in with {secret}")
    return {"messages": [("ai", f"I log in with {secret}.")]}

graph = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").compile()
"""


@pytest.mark.parametrize(
    "settings",
    [
        {"db_password": "opensesame"},
        {"passphrase": "opensesame and more"},
        {"headers": {"Authorization": "Bearer opensesame"}},
        {"credentials": [{"value": "opensesame"}]},
        {"url": "postgres://app:opensesame@db/shop"},
        {"billing": "opensesame81Kq72"},
    ],
)
@pytest.mark.parametrize("flag", ["config", "context", "input"])
def test_a_printed_command_leaves_a_secret_out(flag, settings):
    words = agent_flags(AgentFlags(**{flag: json.dumps({"tone": "dry", **settings})}))
    assert words[0] == f"--{flag}"
    assert json.loads(words[1])["tone"] == "dry"
    assert "opensesame" not in words[1]


def test_a_printed_command_keeps_plain_settings_as_they_were_typed():
    config = '{"configurable":{"user_id":"customer-20260417","model":"openai:gpt-5.4-mini","token_budget":4096}}'
    setup = AgentFlags(config=config, live_tools=["a", "b"], remote=True)
    assert agent_flags(setup) == ["--live-tools", "a", "--live-tools", "b", "--config", config, "--remote"]


def test_a_secret_that_the_agent_repeats_is_in_no_output(command, tmp_path):
    secret = f"pw{uuid4().hex}"
    (tmp_path / "leaky_agent.py").write_text(LEAKY_AGENT)
    (tmp_path / "s.yaml").write_text("id: s\nsessions: [{steps: [{say: Hi, expect: {contains: Bye}}, Again]}]\n")
    config = json.dumps({"configurable": {"db": {"password": secret}}})
    done = command("run", "leaky_agent.py:graph", "s.yaml", "--config", config, "--out", "run")
    saved = "".join(file.read_text() for file in (tmp_path / "run").iterdir() if file.is_file())
    assert "log in with [redacted]" in saved
    assert secret not in done.out + done.err + saved


@pytest.mark.parametrize(
    ("config", "advice"), [("{password: opensesame}", "JSON object"), ('{"password": "[redacted]"}', "value back")]
)
def test_settings_that_cannot_be_used_are_refused_without_being_repeated(command, config, advice):
    done = command("run", "agent.py:graph", "starter", "--judge", "none", "--config", config)
    assert done.code == 2
    assert advice in done.err
    assert "opensesame" not in done.err
