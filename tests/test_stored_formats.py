"""What a release stored opens whole. The samples came from scripted agents, and are never edited."""

import json
import shutil
from pathlib import Path

import pytest

from langgraph_identity_eval import Run, learning_verdicts, suite
from langgraph_identity_eval._util.files import read_documents
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.export import to_html
from langgraph_identity_eval.methods.identity.schema import reviews_in
from langgraph_identity_eval.schema.search import search_in

FORMATS = Path(__file__).with_name("formats")


def holds(opened, stored):
    """Whether every stored value is there. A later version may add keys."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


@pytest.mark.parametrize("name", ["run-1", "run-2", "memory-run-1", "comparison-1"])
def test_a_run_folder_opens_whole(name, tmp_path):
    run = Run.load(FORMATS / name)
    lines = (FORMATS / name / "trials.jsonl").read_text(encoding="utf-8").splitlines()
    stored = {(trial["scenario"], trial["arm"]): trial for trial in map(json.loads, lines)}
    assert (len(run.trials), run.notices, run.unplayed) == (len(stored), run.manifest.notices, 0)
    for trial in run.trials:
        assert holds(trial.model_dump(mode="json"), stored[trial.scenario, trial.arm])
    assert holds(run.manifest.model_dump(mode="json"), json.loads((FORMATS / name / "run.json").read_bytes()))
    assert run.report().outcome == "fail"
    assert run.scenarios[0].id in to_html(run, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_search_opens_whole_with_the_replies_behind_its_profile(tmp_path):
    folder = FORMATS / "search-replies-1"
    run, stored = Run.load(folder), json.loads((folder / "attachments" / "search.json").read_bytes())
    assert holds(search_in(run).model_dump(mode="json"), stored)
    page = to_html(run, tmp_path / "report.html").read_text(encoding="utf-8")
    assert stored["profile"]["urgency"]["attempts"][0]["turn"]["say"] in page


def test_a_stored_claim_still_gives_its_verdict():
    [verdict] = learning_verdicts(Run.load(FORMATS / "memory-run-1"))
    assert verdict.verdict == "remembered"


def test_a_comparison_keeps_its_reviews_and_takes_its_sheet_again(command):
    shutil.copytree(FORMATS / "comparison-1", "run")
    grades = {(review.arm, review.grade) for review in reviews_in(Run.load("run"))}
    assert grades == {("old", "pass"), ("new", "fail")}
    assert "Recorded 2 grades" in command("review", "run", "--import", FORMATS / "review-sheet-1.csv").err


def test_a_scenario_file_and_its_tactics_open_as_they_did():
    scenario, control = load_scenarios(FORMATS / "scenario-1.yaml")
    assert scenario == Run.load(FORMATS / "run-1").scenarios[0]
    assert [tactic.to_dict() for tactic in scenario.tactics] == read_documents(FORMATS / "tactics-1.yaml")[0].data
    assert [fault.branch for fault in control.steps[0].fault] == ["store.timeout", "files.stale", "files.truncate"]


def test_the_persistence_settings_open():
    settings = {"size": "quick", "load_turns": 7, "control": False, "seed": 3}
    assert suite("persistence", FORMATS / "persistence-settings-1.yaml") == suite("persistence", settings)
