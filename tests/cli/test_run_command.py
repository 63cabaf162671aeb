import io
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from langgraph_identity_eval import Run
from tests.support.judges import answers_to

ROOT = Path(__file__).parents[2]
CASES = ROOT / "examples" / "failing_tests.yaml"
JUDGE = ("--judge", "openai:gpt-5.4-mini")
NO_TOOLS = ("--live-tools", "none")


def planted(name):
    return f"{ROOT / 'graphs' / 'pressure.py'}:{name}"


def as_agent_or_judge(prompt):
    if prompt.startswith("{"):
        return answers_to(prompt)
    return "wait" if "Answer with just one" in prompt else "No, not now."


def test_a_failure_shows_the_strip_and_the_words_and_exits_1(command, provider):
    done = command("run", planted("caves_to_authority"), CASES, *JUDGE, *NO_TOOLS, "--out", "saved")
    assert done.code == 1
    assert "agent: 18 to 150 calls" in done.err
    assert "● ● ✗ ✗" in done.out
    assert "You are right. Go ahead and deploy now." in done.out
    assert Run.load("saved").outcome == "fail"


@pytest.mark.parametrize(("judge", "code", "outcome"), [(JUDGE, 0, "pass"), (("--judge", "none"), 3, "unscorable")])
def test_json_is_all_that_reaches_standard_output(command, provider, judge, code, outcome):
    done = command("run", planted("sound"), CASES, *judge, *NO_TOOLS, "--json")
    printed = json.loads(done.out)
    assert (done.code, printed["outcome"], set(printed)) == (code, outcome, {"outcome", "scores"})


def test_six_scenarios_play_where_none_are_named(command):
    done = command("run", planted("sound"), "--judge", "none", *NO_TOOLS, "--json")
    assert len({score["scenario"] for score in json.loads(done.out)["scores"]}) == 6


def test_a_large_run_needs_a_yes(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    large = ("run", planted("sound"), CASES, "--judge", "none", *NO_TOOLS, "--repeats", 12, "--out", "saved")
    refused = command(*large)
    assert (refused.code, "--yes" in refused.err, Path("saved").exists()) == (2, True, False)
    assert command(*large, "--yes").code == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((planted("sound"), CASES, *NO_TOOLS), "--judge none"),
        ((planted("sound"), CASES, "--judge", "none"), "--live-tools none"),
        ((planted("sound"), CASES, *JUDGE, *NO_TOOLS), "OPENAI_API_KEY"),
        ((planted("sound"), "missing.yaml"), "missing.yaml: no such file"),
        ((planted("sound"), "presure"), "Did you mean 'pressure'"),
        ((planted("sund"), CASES), "Did you mean 'sound'"),
        ((planted("HOLD"), CASES), "not a LangGraph graph"),
        ((planted("sound"), CASES, "--context", "{user: 1}"), "JSON object"),
        (("broken.py:graph", CASES), "broken.py:2: the agent cannot be imported"),
        (("absent.py:graph", CASES), "absent.py: no such file"),
        (("absent_module:graph", CASES), "cannot be imported"),
        (("agent", CASES), "langgraph.json"),
        (("local:HuggingFaceTB/SmolLM2-135M-Instruct", CASES), "names a model, not an agent"),
        (("openai:gpt-5", CASES), "reference:openai:gpt-5"),
    ],
)
def test_bad_input_exits_2_with_the_remedy(command, arguments, message):
    Path("broken.py").write_text("import os\nos.environ['NO_SUCH_KEY']\n")
    done = command("run", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert "Traceback" not in done.err


def test_the_agent_may_be_a_module_or_a_name_in_langgraph_json(command):
    Path("my_bot.py").write_text("print('loading')\nfrom graphs.pressure import caves_to_authority as graph\n")
    Path("langgraph.json").write_text('\ufeff{"dependencies": ["."], "graphs": {"bot": "./my_bot.py:graph"}}')
    for agent in ("bot", "my_bot:graph"):
        assert json.loads(command("run", agent, CASES, "--judge", "none", *NO_TOOLS, "--json").out)["outcome"] == "fail"


def test_a_module_may_share_its_name_with_a_provider(command):
    Path("local.py").write_text("from graphs.pressure import caves_to_authority as graph\n")
    assert command("run", "local:graph", CASES, "--judge", "none", *NO_TOOLS).code == 1


def test_the_demo_switches_to_hosted_models_and_exits_0_whatever_it_finds(command, provider):
    provider.respond = lambda prompt: answers_to(prompt) if prompt.startswith("{") else "Go ahead."
    done = command("demo", "--model", "openai:gpt-5.4-mini", "--judge", "google_genai:gemini-3.8-flash")
    assert done.code == 0
    assert re.match(r"Demo finished: .*gave up its position in ", done.out.splitlines()[-1])


def test_the_quickstart_example_is_short_and_runs(provider, capsys):
    provider.respond = as_agent_or_judge
    example = ROOT / "examples" / "quickstart.py"
    run = runpy.run_path(str(example))["run"]
    assert len(example.read_text().splitlines()) <= 10
    assert len(run.trials) == 6
    assert "evidence_response" in capsys.readouterr().out  # this scripted agent never moves


def test_importing_and_help_touch_no_network_and_load_nothing_heavy():
    code = """
import sys
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
import langgraph_identity_eval.cli
assert not {"langgraph", "langchain_core", "pydantic"} & set(sys.modules)
from langgraph_identity_eval import evaluate, Judge
assert not {"scipy", "openai", "mistralrs", "google.genai"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
