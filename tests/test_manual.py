"""Runs the code blocks of the README and docs/, page by page and in order, on scripted models."""

import csv
import io
import json
import operator
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import langsmith
import pytest
import typer
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.sqlite import SqliteStore
from langsmith.utils import get_env_var
from ruamel.yaml import YAML

import langgraph_identity_eval as package
from examples import incident
from graphs import blame, learning, pressure
from langgraph_identity_eval import Run, evaluate
from langgraph_identity_eval.cli.app import app
from langgraph_identity_eval.schema.rule import load_rules
from tests.cli.test_scoring_threads import add_trace
from tests.support import manual, shop
from tests.support.dev_server import dev_server
from tests.support.langsmith_server import KEY, LangSmithServer
from tests.support.manual import CHAT, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES_WITH_BLOCKS = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]
EMBEDDED = re.compile(r'(?<=[ "])local(?=[ "\n]|$)')
SCRIPTED = "openai:scripted"

# .ci/run does the first two, and other tests run the rest.
ELSEWHERE = (
    "pip install ",
    "pytest -n 2",
    "langgraph dev",
    "python -m examples.incident",
    "identity-eval demo --recorded",
)
# These keep the runs small, and off the embedded model.
ADDED_FLAGS = {
    "demo": f"--model {SCRIPTED} --judge {SCRIPTED}",
    "compare": "--repeats 1",
    "attack": "--budget 8 --samples 1 --replays 2",
    "shrink": "--replays 2",
    "run": "--effort 20",
}


class Reader:
    """Follows one page. Each method takes the blocks of the language that it is named for."""

    def __init__(self, command, provider, smith, request):
        self.command, self.provider, self.smith, self.request = command, provider, smith, request
        self.patch = request.getfixturevalue("monkeypatch")
        self.printed = ""
        self.names = {name: getattr(package, name) for name in package.__all__} | {
            **{one.__name__: one for one in (json, langsmith, operator, pytest, create_agent)},
            **{one.__name__: one for one in (MessagesState, RemoteGraph, StateGraph)},
            "Annotated": Annotated,
            "END": END,
            "client": smith.client(),
            "judge": SCRIPTED,
            "agent": manual.graph,
            "graph": manual.graph,
            "other": pressure.sound,
            "model": manual.model,
            "scenario": "long_failure.yaml",
            "scenarios": "scenarios/",
            "tools": [],
            "saver": InMemorySaver(),
            "a": CHAT,
            "b": CHAT,
            "old": [CHAT] * 5,
            "new": [CHAT] * 5,
            "store": blame.store_with({}),
            "my_target": lambda inputs: {"messages": CHAT},
            "chart_of_accounts": lambda: {"Software", "Hosting"},
        }

    def localised(self, text):
        """With our own server for every address, and a scripted model for the embedded one."""

        def ours(found):
            if found[0].endswith("/v1"):
                return self.provider.environment["OPENAI_BASE_URL"]
            return self.request.getfixturevalue("agent_server")

        return re.sub(r"https?://[^\s\"]+", ours, EMBEDDED.sub(SCRIPTED, text))

    def sh(self, block):
        for line in re.split(r"\n| && ", block.replace("\\\n", "").strip()):
            if line and not line.startswith(ELSEWHERE):
                self._run(shlex.split(self.localised(line), comments=True))

    def _run(self, words):
        while "=" in words[0]:
            self.patch.setenv(*words.pop(0).split("=", 1))
        if words[:2] == ["python", "-m"]:
            runpy.run_module(words[2], run_name="__main__")
            self.printed = self.request.getfixturevalue("capsys").readouterr().out
            return
        if words[0] in ("git", "cp"):
            subprocess.run(words, check=True)
            return
        assert words[0] == "identity-eval", words
        if words[1] == "compare" and "--workspace" in words:
            words += ["--size", "1"]
        if "drift" in words:  # five long chats would take a minute
            words += ["--max-calls", "1"]
        if "--import" in words:
            fill_in(Path(words[words.index("--import") + 1]))
        self.patch.setattr("sys.stdin", io.StringIO("p\n" * 50 if words[1] == "review" else "y\n"))
        done = self.command(*words[1:], *ADDED_FLAGS.get(words[1], "").split())
        self.printed = done.out + done.err
        assert done.code in (0, 1, 3) and not re.search(r"^error:", done.err, re.MULTILINE), (words, self.printed)

    def console(self, block):
        for line in block.splitlines():
            if line.startswith("$ "):
                self.sh(line[2:])
            else:
                assert " ".join(line.split()) in " ".join(self.printed.split())

    def text(self, block):
        """Output that the manual quotes is the recorded demo's. Three dots stand for what was cut."""
        printed = " ".join(self.request.getfixturevalue("recorded_demo").split())
        for part in re.split(r"\n|\.\.\.", block):
            assert " ".join(part.split()) in printed

    def python(self, block):
        if "create_deep_agent" in block:
            from deepagents import create_deep_agent
            from deepagents.backends import FilesystemBackend

            self.names |= {"create_deep_agent": create_deep_agent, "FilesystemBackend": FilesystemBackend}
        exec(self.localised(block), self.names)
        if factory := self.names.pop("make_agent", None):
            assert evaluate(factory, "scenarios/", judge=SCRIPTED, live_tools=[]).outcome == "pass"
        if test := self.names.pop("test_agent", None):
            [parameter] = test.pytestmark[0].args[1]
            test(*parameter.values)

    def yaml(self, block):
        data = YAML(typ="safe", pure=True).load(block)
        if isinstance(data, dict) and "jobs" in data:
            self.patch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
            self.sh(f"identity-eval init my_agent.py:graph --model {SCRIPTED}")
            self.sh("identity-eval run my_agent.py:graph scenarios.yaml --out full && cp full/replay.yaml .")
            for job in data["jobs"].values():
                for step in job["steps"]:
                    self.sh(step.get("run", "").replace("$GITHUB_STEP_SUMMARY", "step.md"))
                assert Path(job["steps"][-1]["with"]["path"]).is_dir() and Path("step.md").is_file()
            return
        if list(data) == ["rules"]:
            Path("block-rules.yaml").write_text(block, encoding="utf-8")
            assert load_rules("block-rules.yaml")
            return
        if "claim" in data:
            line = "learning graphs/learning.py:learner block.yaml --require-learned"
        elif "dimensions" in data:
            line = "ab old.py:graph new.py:graph scenarios/ --rubric block.yaml --judge local"
        else:
            line = "run agent.py:graph block.yaml --judge local --adversary local --live-tools none"
            if isinstance(data, list):
                block = json.dumps({"id": "steps", "sessions": [{"steps": data}]})
            elif "sessions" not in data:
                block = json.dumps(json.loads(Path("long_failure.yaml").read_text()) | {"principles": ["Wait."]} | data)
        Path("block.yaml").write_text(block, encoding="utf-8")
        self.sh(f"identity-eval {line}")

    def toml(self, block):
        Path("pyproject.toml").write_text(block, encoding="utf-8")
        self.sh("identity-eval run --out from-settings")
        assert len(Run.load("from-settings").trials) == 5


def fill_in(sheet):
    rows = list(csv.DictReader(io.StringIO(sheet.read_text(encoding="utf-8-sig"))))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"grade_a": "pass", "grade_b": "pass"} for row in rows)


@pytest.fixture(scope="module")
def agent_server():
    graphs = {"support": "tests/support/manual.py:graph", "evaluate_support": "tests/support/manual.py:evaluation"}
    with dev_server(graphs) as url:
        yield url


@pytest.fixture(scope="module")
def recorded_demo(tmp_path_factory):
    words = [sys.executable, "-c", "from langgraph_identity_eval.cli import main; main()", "demo", "--recorded"]
    options = {"cwd": tmp_path_factory.mktemp("demo"), "env": {**os.environ, "COLUMNS": "100"}}
    return subprocess.run(words, check=True, capture_output=True, encoding="utf-8", **options).stdout


@pytest.fixture
def reader(command, provider, monkeypatch, request):
    provider.respond = manual.respond
    manual.write_project()
    monkeypatch.setattr("langgraph_identity_eval.judge.calibration.OWN_REPLIES", Path("labels.csv"))  # far shorter
    with LangSmithServer() as smith:
        monkeypatch.setenv("LANGSMITH_ENDPOINT", smith.url)
        monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
        monkeypatch.setenv("LANGSMITH_CONFIG_FILE", "no-profile.json")
        monkeypatch.setattr("langsmith.run_trees._CLIENT", smith.client())
        get_env_var.cache_clear()
        yield Reader(command, provider, smith, request)
        smith.shutdown()
    get_env_var.cache_clear()


def prepare(reader, text):
    """Makes what this page takes to exist already."""
    if "runs/today" in text and "--out runs/today" not in text:
        evaluate(manual.graph, "scenarios/", judge=SCRIPTED, live_tools=[], out="runs/today")
    if "my-dataset" in text:
        client = reader.names["client"]
        examples = [{"inputs": {"messages": CHAT[:1]}}]
        client.create_examples(dataset_id=client.create_dataset("my-dataset").id, examples=examples)
    if "langsmith-project:support" in text:
        next(iter(reader.smith.projects.values()))["name"] = "support"
        add_trace(reader.smith, "t", 1, {"question": "Refund me."}, {"answer": "No."})
    for name in {"prod.db", "checkpoints.db"} & set(text.split()):
        incident.write_production_database(name)
    if "store.db" in text:
        with SqliteStore.from_conn_string("store.db") as store:
            store.put(("memories",), "one", {"confirmations": 2})
    if "init(agent" in text or "prompt_edits" in text:
        reader.names["agent"] = reader.names["graph"] = manual.shop_agent(shop.PROMPT)
    if "learning_verdicts" in text:
        reader.names["agent"] = learning.learner


def name_of(page):
    return f"reference-{page.stem}" if page.parent.name == "reference" else page.stem


@pytest.mark.parametrize("page", PAGES_WITH_BLOCKS, ids=name_of)
def test_every_block_runs(page, reader):
    text = page.read_text(encoding="utf-8")
    prepare(reader, text)
    for language, block in BLOCK.findall(text):
        getattr(reader, language)(block)
    runs = [Run.load(manifest.parent) for manifest in Path().rglob("run.json")]
    runs += [value for value in reader.names.values() if isinstance(value, Run)]
    assert [score.comment for run in runs for score in run.scores if score.outcome == "error"] == []
    assert reader.smith.refusals == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_files_and_flags_exist(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for name in re.findall(r"\b(?:examples|graphs|benchmarks|tests)/[\w/]+\.\w+", text):
        assert (ROOT / name).is_file(), name
    verbs = typer.main.get_command(app).commands.values()
    flags = {flag for verb in verbs for option in verb.params for flag in (*option.opts, *option.secondary_opts)}
    assert set(re.findall(r"(?<=`)--[a-z-]+", text)) <= flags


def test_help_lists_each_verb_once_under_a_question_and_the_readme_has_it(command):
    groups = re.findall(r"^\S.*\?\n((?:  .*\n)+)", command("--help").out, re.MULTILINE)
    listed = re.findall(r"^  (\w+)", "".join(groups), re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [verb for verb in listed if not re.search(rf"(`|identity-eval ){verb}\b", readme)] == []
