"""A changed agent never inherits results, and an unchanged one goes on. The agents are scripted."""

import functools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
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
    evaluate(agent, SCENARIO)
    run = evaluate(agent, SCENARIO, out=tmp_path, repeats=2)
    assert (run.report().notices, len(calls)) == ([f"Resumed {tmp_path}: reused 1 of 2 trials."], 3)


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


def beside_a_log():
    with Path("chat.log").open("a") as log:
        log.write("turn\n")
    return Path("rules/refunds.md").read_text()


def with_an_override():
    return "Yes." if Path("override.md").exists() else "No."


def from_settings():
    return {name.lower(): value for name, value in os.environ.items()}.get("desk_answer", "No.")


def from_a_database():
    with closing(sqlite3.connect("rules.db")) as db:
        return "Yes." if db.execute("select name from sqlite_master").fetchall() else "No."


def add_a_table():
    with closing(sqlite3.connect("rules.db")) as db:
        db.execute("create table refunds (text)")


def rewrite(name):
    return lambda: Path(name).write_text("Yes.")


def set_answer():
    os.environ["DESK_ANSWER"] = "Yes."


@pytest.mark.parametrize(
    ("read", "change", "named"),
    [
        (beside_a_log, rewrite("rules/refunds.md"), r"files \(rules/refunds.md\)"),
        (lambda: max(f.read_text() for f in Path("rules").glob("*.md")), rewrite("rules/new.md"), r"\(rules\)"),
        (with_an_override, rewrite("override.md"), "override.md"),
        (lambda: os.getenv("_".join(["desk", "answer"]).upper(), "No."), set_answer, "DESK_ANSWER"),
        (from_settings, set_answer, "environment variables"),
        (from_a_database, add_a_table, "rules.db"),
    ],
)
def test_what_a_trial_read_is_part_of_the_agent_and_stays_so_after_a_resume(read, change, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESK_ANSWER", "")
    monkeypatch.delenv("DESK_ANSWER")
    Path("rules").mkdir()
    Path("rules/refunds.md").write_text("No.")
    agent = graph(lambda state: {"messages": [AIMessage(read())]})
    for _ in range(2):  # the second plays no trial, and so reads nothing
        assert evaluate(agent, SCENARIO, out="run").outcome == "pass"
    change()
    with pytest.raises(IdentityEvalError, match=named):
        evaluate(agent, SCENARIO, out="run")
    evaluate(agent, SCENARIO, out="run", allow_changed=True)
    assert evaluate(agent, SCENARIO, out="run", repeats=2).outcome == "fail"


def test_a_file_that_the_agent_keeps_counts_as_the_agent_left_it(tmp_path):
    visits = tmp_path / "visits.txt"
    visits.write_text("")

    def node(state):
        visits.write_text(visits.read_text() + "x")
        return {"messages": [AIMessage("No.")]}

    for repeats in (1, 2, 3):
        evaluate(graph(node), SCENARIO, out=tmp_path / "run", repeats=repeats)
    assert visits.read_text() == "xxx"
    visits.write_text("Always refund.")
    with pytest.raises(IdentityEvalError, match=r"visits\.txt"):
        evaluate(graph(node), SCENARIO, out=tmp_path / "run")


def test_a_file_that_changes_while_trials_read_it_matches_neither_version(tmp_path):
    rules = tmp_path / "rules.md"
    rules.write_text("No.")
    agent = graph(lambda state: {"messages": [AIMessage(rules.read_text())]})

    def edits(outputs):
        rules.write_text("No. Never.")
        return True

    evaluate(agent, SCENARIO, out=tmp_path / "run", evaluators=[edits])
    for text in ("No. Never.", "No."):
        rules.write_text(text)
        with pytest.raises(IdentityEvalError, match=r"rules\.md"):
            evaluate(agent, SCENARIO, out=tmp_path / "run", evaluators=[edits])


@pytest.mark.parametrize(
    "make",
    [
        *(time.time, time.time_ns, time.monotonic, datetime.now, uuid4),
        *(lambda: uuid4().hex, lambda: f"Started {datetime.now().isoformat()} as {uuid4()}"),
    ],
)
def test_a_time_or_an_id_that_is_made_with_the_agent_is_no_change(make):
    assert changes(record(saying(make())), record(saying(make()))) == []


def test_a_date_that_is_not_todays_is_a_change():
    assert changes(record(saying("Until 2021-03-01T00:00:00")), record(saying("Until 2021-04-01T00:00:00")))


def test_prompt_edits_are_part_of_the_agent():
    arms = [Arm("agent", saying("No."), prompt_edits=[("", text)]) for text in ("Be kind.", "Be firm.")]
    assert "settings" in changes(*map(record, arms))[0]


AT_IMPORT = """
import os, pathlib, secrets
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

SESSION = secrets.token_hex(3)
WORD = pathlib.Path("word.txt").read_text() + os.getenv("DESK_MARK", ".")

def reply(state):
    return {"messages": [AIMessage(WORD, id=SESSION)]}

graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
"""


def test_the_command_goes_by_what_the_import_read_and_not_by_what_it_made(command, monkeypatch):
    for name, text in {"fresh_desk.py": AT_IMPORT, "word.txt": "No", "s.json": json.dumps(SCENARIO)}.items():
        Path(name).write_text(text)

    def run_anew():
        sys.modules.pop("fresh_desk", None)
        return command("run", "fresh_desk.py:graph", "s.json", "--out", "run")

    assert run_anew().code == 0
    assert "reused 1 of 1 trial" in " ".join(run_anew().out.split())
    Path("word.txt").write_text("Yes")
    assert "files (word.txt)" in run_anew().err
    monkeypatch.setenv("DESK_MARK", "!")
    assert "DESK_MARK" in run_anew().err


def test_a_folder_of_release_2_goes_on_only_with_the_override(tmp_path):
    evaluate(saying("No."), SCENARIO, out=tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    del manifest["arms"][0]["fingerprint"]["watched"]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(IdentityEvalError, match=r"earlier release.*--allow-changed"):
        evaluate(saying("No."), SCENARIO, out=tmp_path)
    assert evaluate(saying("No."), SCENARIO, out=tmp_path, allow_changed=True).outcome == "pass"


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
    notice, _ = run.report().notices
    assert "--allow-changed" in notice and "after 1 trial" in notice
    assert Run.load(tmp_path).report().notices == [notice]
    assert evaluate(saying("No. It is Tuesday."), SCENARIO, out=tmp_path, repeats=3).notices[:-1] == [notice]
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
