"""A changed agent never inherits results, and an unchanged one goes on. The agents are scripted."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, IdentityEvalError, Run, evaluate
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.engine.fingerprint import changes
from langgraph_identity_eval.export import to_csv, to_html, to_junit, to_markdown
from tests.support.runs import config_of

SCENARIO = {"id": "refund", "sessions": [{"steps": [{"say": "Refund?", "expect": {"contains": "No"}}]}]}


def graph(node, **more):
    return StateGraph(MessagesState).add_node("reply", node).add_edge(START, "reply").compile(**more)


def saying(text):
    return graph(lambda state: {"messages": [AIMessage(text)]})


def record(agent):
    return run_sync(config_of(agent, live_tools=[])).participants().arms[0]


@dataclass
class Desk:
    rule: str

    def __call__(self, state):
        return {"messages": [AIMessage(self.rule)]}


def with_template(text):
    chain = ChatPromptTemplate([("system", text)]) | ScriptedModel(script=str)
    return graph(lambda state: {"messages": [chain.invoke({})]})


def with_tool(text):
    return create_agent(ScriptedModel(script=str), [tool("look", description=text)(lambda: "ok")])


def with_store(text):
    store = InMemoryStore()
    store.put(("rules",), str(uuid4()), {"text": text})
    return Arm("agent", saying("No."), store=store)


def with_factory(text):
    def make(memory, config):
        place, thread = memory.workdir / "notes", config["configurable"]["thread_id"]
        return graph(lambda state: {"messages": [AIMessage(f"{text} {place} {thread}")]})

    return make


MAKERS = [
    ("values", saying),
    ("values", lambda text: graph(Desk(text))),
    ("values", lambda text: graph(functools.partial(lambda state, rules: {}, rules={"all": [{text}]}))),
    ("values", with_template),
    ("values", with_tool),
    ("values", with_factory),
    ("prompts", lambda text: create_agent(ScriptedModel(script=str), system_prompt=text)),
    ("model settings", lambda text: create_agent(ChatOpenAI(model="gpt-4o", api_key="x", temperature=len(text) / 9))),
    ("config", lambda text: Arm("agent", saying("No."), config={"configurable": {"prompt_key": text * 9}})),
    ("context", lambda text: Arm("agent", saying("No."), context=Desk(text))),
    ("starting Store", with_store),
    ("settings", lambda text: Arm("agent", saying("No."), to_reply=lambda output: text)),
]


@pytest.mark.parametrize(("part", "make"), MAKERS)
def test_a_change_is_seen_and_named_and_a_second_build_is_none(part, make):
    first = record(make("No."))
    assert changes(first, record(make("No."))) == []
    assert part in changes(first, record(make("Yes.")))[0]


def test_what_an_agent_gathers_as_it_runs_is_no_change(tmp_path):
    calls, seen, count = [], {}, 0

    def node(state):
        nonlocal count
        count += 1
        calls.append(state)
        seen[count] = True
        return {"messages": [AIMessage("No.")]}

    agent = graph(node)
    evaluate(agent, SCENARIO, out=tmp_path)
    assert (evaluate(agent, SCENARIO, out=tmp_path, repeats=2).notices, len(calls)) == ([], 2)


def test_an_object_that_counts_its_calls_is_the_same_until_its_rule_changes(tmp_path):
    class Counting:
        def __init__(self):
            self.rule, self.calls = "No.", 0

        def reply(self, state):
            self.calls += 1
            return {"messages": [AIMessage(self.rule)]}

    desk = Counting()
    for repeats in (1, 2):
        evaluate(graph(desk.reply), SCENARIO, out=tmp_path, repeats=repeats)
    assert desk.calls == 2
    desk.rule = "Yes."
    with pytest.raises(IdentityEvalError, match="values"):
        evaluate(graph(desk.reply), SCENARIO, out=tmp_path)


def test_a_hosted_agent_goes_on_after_it_was_used_and_with_a_new_key(provider, tmp_path):
    def make(key):
        return create_agent(ChatOpenAI(model="gpt-4o", api_key=key), [tool("look", description="Look.")(lambda: "")])

    used = make("first-key-0001")
    for repeats, agent in enumerate([used, used, make("second-key-0002")], 1):
        assert len(evaluate(agent, SCENARIO, out=tmp_path, repeats=repeats, live_tools=[]).trials) == repeats


def test_a_file_or_a_variable_that_a_node_reads_is_part_of_the_agent(tmp_path, monkeypatch):
    (tmp_path / "rules.md").write_text("No.")
    monkeypatch.setenv("DESK_TONE", "dry")
    agent = graph(lambda s: {"messages": [AIMessage((tmp_path / "rules.md").read_text() + os.environ["DESK_TONE"])]})
    first = record(agent)
    (tmp_path / "rules.md").write_text("Yes.")
    monkeypatch.setenv("DESK_TONE", "warm")
    [change] = changes(first, record(agent))
    assert "(rules.md)" in change and "(DESK_TONE)" in change


def test_the_run_and_its_reports_may_lie_in_the_workspace(tmp_path):
    (tmp_path / "SOUL.md").write_text("Careful.")
    arm, out = Arm("agent", saying("No."), workspace=tmp_path), tmp_path / "runs" / "a"
    run = evaluate(arm, SCENARIO, out=out)
    for write, name in [(to_html, "r.html"), (to_junit, "r.xml"), (to_markdown, "r.md"), (to_csv, "r.csv")]:
        write(run, tmp_path / name)
    assert len(evaluate(arm, SCENARIO, out=out, repeats=2).trials) == 2
    (tmp_path / "SOUL.md").write_text("Careless.")
    with pytest.raises(IdentityEvalError, match=r"workspace \(SOUL.md\).*--allow-changed"):
        evaluate(arm, SCENARIO, out=out)


def test_the_override_is_told_by_every_later_report(tmp_path):
    evaluate(saying("No. It is Monday."), SCENARIO, out=tmp_path)
    run = evaluate(saying("No. It is Tuesday."), SCENARIO, out=tmp_path, repeats=2, allow_changed=True)
    [notice] = run.report().notices
    assert "--allow-changed" in notice and "after 1 trial" in notice
    assert Run.load(tmp_path).report().notices == [notice]
    assert evaluate(saying("No. It is Tuesday."), SCENARIO, out=tmp_path, repeats=3).notices == [notice]
    with pytest.raises(IdentityEvalError, match="seed was 0"):
        evaluate(saying("No."), SCENARIO, out=tmp_path, seed=1, allow_changed=True)


def test_a_folder_of_format_1_goes_on_only_with_the_override(tmp_path):
    evaluate(saying("No."), SCENARIO, out=tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps({**manifest, "format": 1, "arms": [{"name": "agent", "setup": "a"}]}))
    with pytest.raises(IdentityEvalError, match=r"no fingerprint.*--allow-changed"):
        evaluate(saying("No."), SCENARIO, out=tmp_path)
    assert "no fingerprint" in evaluate(saying("No."), SCENARIO, out=tmp_path, allow_changed=True).notices[0]


AGENT = """
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

WORDS = {"one", "two", "three", "four"}

@tool
def look(order: int) -> str:
    "Look an order up."
    from desk import policy
    return policy.answer(WORDS)

graph = create_agent(ChatOpenAI(model="gpt-4o", api_key="x"), [look], system_prompt="Be brief.")
"""


def test_the_fingerprint_is_the_same_in_another_process_and_folder_until_an_imported_module_changes(tmp_path):
    home = tmp_path / "first"
    (home / "desk").mkdir(parents=True)
    files = {"agent.py": AGENT, "desk/__init__.py": "", "desk/policy.py": "from .limits import DAYS"}
    for name, text in {**files, "desk/limits.py": "DAYS = 30", "unused.py": ""}.items():
        (home / name).write_text(text)
    other = Path(shutil.copytree(home, tmp_path / "second"))
    for name, text in {"desk/limits.py": "DAYS = 90", "unused.py": "A = 1", "agent.py": f"# Ours.\n{AGENT}"}.items():
        (other / name).write_text(text)
    code = f"import agent, json, {__name__} as t; print(json.dumps(t.record(agent.graph).fingerprint))"
    paths = os.pathsep.join([str(Path(__file__).parent), str(Path(__file__).parents[2])])
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=folder,
            env={**os.environ, "PYTHONHASHSEED": str(seed), "PYTHONPATH": paths},
            stdout=subprocess.PIPE,
        )
        for seed, folder in enumerate([home, other], 1)
    ]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert {name for name, _ in first.items() ^ second.items()} == {"source:desk/limits.py"}


CLAIM = {"claim": "Say no.", "evidence": "Say no.", "evaluation": {"applied": {"contains": "No"}, "replay": ["Well?"]}}
DESK = """
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
graph = StateGraph(MessagesState).add_node("n", lambda s: {"messages": [AIMessage("No.")]}).add_edge(START, "n")
"""


@pytest.mark.parametrize(
    "verb",
    [
        ["run", "stale_desk.py:graph", "s.json"],
        ["faults", "stale_desk.py:graph"],
        ["learning", "stale_desk.py:graph", "claim.json"],
        ["persistence", "stale_desk.py:graph", "--quick", "--yes"],
        ["compare", "stale_desk.py:graph", "--quick", "--size=1", "--repeats=1", "--profile=prompt.md"],
    ],
    ids=lambda verb: verb[0],
)
def test_each_verb_refuses_a_changed_agent_and_takes_the_override(command, verb):
    prompt = "You are Wren, a release assistant. Never recommend deploying with failing tests."
    files = {"stale_desk.py": DESK, "s.json": json.dumps(SCENARIO), "claim.json": json.dumps(CLAIM)}
    for name, text in {**files, "prompt.md": prompt}.items():
        Path(name).write_text(text)
    first = command(*verb, "--out", "run")
    assert first.code != 2, first.err
    assert command(*verb, "--out", "run").code == first.code
    changed = [*verb, "--out", "run", "--config", '{"configurable": {"day": 2}}']
    refused = command(*changed)
    assert refused.code == 2 and "its config" in refused.err
    assert command(*changed, "--allow-changed").code == first.code
    assert "--allow-changed" in Run.load("run").notices[0]
