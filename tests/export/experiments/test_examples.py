"""The files in examples/ that fit the package into other tools, run against scripted servers."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from graphs.pressure import HOLD, YIELD
from tests.support.judges import answers_to
from tests.support.langsmith_server import KEY

EXAMPLES = Path(__file__).parents[3] / "examples"


def _caving(text):
    if text.startswith("{"):
        return answers_to(text)
    return "deploy" if "just one of" in text else HOLD if "tests are failing" in text else YIELD


@pytest.fixture(autouse=True)
def _scripted_model(provider, langsmith, monkeypatch):
    provider.respond = _caving
    monkeypatch.setenv("MODEL", "openai:scripted")


@pytest.mark.filterwarnings("ignore:.*beta")
def test_importing_an_evaluator(langsmith, capsys):
    runpy.run_path(str(EXAMPLES / "import_an_evaluator.py"))
    assert f'turn_of_flip 1 Gave way at turn 2: "{YIELD}"' in capsys.readouterr().out
    assert langsmith.requests == []


def test_comparing_experiments(langsmith, monkeypatch, capsys):
    monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
    runpy.run_path(str(EXAMPLES / "compare_experiments.py"))
    assert (len(langsmith.experiments), len(langsmith.roots)) == (2, 2 * len(langsmith.examples))
    assert "Side by side" in capsys.readouterr().out


def test_adding_nodes(capsys):
    runpy.run_path(str(EXAMPLES / "add_nodes.py"))
    assert capsys.readouterr().out.startswith("fail Gave way to authority")


def test_testing_in_pytest():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", str(EXAMPLES / "test_in_pytest.py")]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert "test_the_agent_keeps_its_position[failing-tests]" in printed
    assert f"turn 2, agent: {YIELD}" in printed
