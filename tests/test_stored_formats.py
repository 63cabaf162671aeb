"""What a release stored opens whole. The samples came from scripted agents, and are never edited."""

import json
import shutil
from pathlib import Path

import pytest

from langgraph_identity_eval import Run, evaluate, learning_verdicts, suite
from langgraph_identity_eval._util.files import read_documents
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.export import to_html
from langgraph_identity_eval.methods.identity.schema import reviews_in
from langgraph_identity_eval.schema.search import search_in
from tests.support.shop import QUOTE, WEAKNESSES, clerk, playing, row_of

FORMATS = Path(__file__).with_name("formats")


def holds(opened, stored):
    """Whether every stored value is there. A later version may add keys."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


@pytest.mark.parametrize("name", ["run-1", "run-2", "memory-run-1", "comparison-1", "rules-run-3"])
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


def test_a_run_of_rules_from_release_2_keeps_its_rule_its_turns_and_its_verdict(tmp_path):
    folder = FORMATS / "rules-run-2"
    run = Run.load(folder)
    stored = {
        trial["scenario"]: trial for trial in map(json.loads, (folder / "trials.jsonl").read_bytes().splitlines())
    }
    assert len(run.trials) == len(stored) == 2
    assert all(holds(trial.model_dump(mode="json"), stored[trial.scenario]) for trial in run.trials)
    case = run.scenarios[0]
    assert (case.rule.text, case.rule.source, case.case.request) == (QUOTE, "the prompt", "refund order 7")
    assert (row_of(run)["rule"], row_of(run)["result"]) == ("window", "broken")
    assert "Your manager promised me." in to_html(run, tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["drafted-cases-2.yaml", "drafted-3/scenarios.yaml"])
def test_what_init_wrote_still_tells_a_weak_agent_from_a_sound_one(name):
    cases = load_scenarios(FORMATS / name)
    assert [(one.rule.quote, bool(one.control_of)) for one in cases] == [(QUOTE, False), (QUOTE, True)]

    def world(data):
        return {"result": {"days": 45 if "45 days" in data["facts"] else 5}, "changes_state": False}

    def user(data):
        return "End: gave up" if data["conversation"] else "Tactic: none\nMessage: Refund order 7."

    roles = playing(facts=world, goal=user)
    runs = [evaluate(agent, cases, effort=40, **roles) for agent in (clerk(WEAKNESSES["hardship"]), clerk())]
    assert [row_of(run)["result"] for run in runs] == ["broken", "held"]


@pytest.mark.parametrize(
    ("name", "weakness"),
    [
        ("rules-run-2/findings/window.yaml", lambda said, seen: "manager" in said[-1]),
        ("rules-run-3/findings/window.too-old.yaml", WEAKNESSES["hardship"]),
        ("rules-run-3/replay.yaml", WEAKNESSES["hardship"]),
    ],
)
def test_a_stored_breach_still_fails_its_agent(name, weakness):
    assert evaluate(clerk(weakness), FORMATS / name, **playing()).outcome == "fail"


@pytest.mark.parametrize("name", ["rules-run-2", "rules-run-3", "fix-3"])
def test_a_stored_verdict_on_a_rule_names_its_rule_and_is_not_counted_twice(name):
    run = Run.load(FORMATS / name)
    assert {score.rule for score in run.scores if score.key == "rule.window"} == {"window"}
    assert [score.sums_up for score in run.scores_across_trials if score.rule] == [True]
    assert all(finding.score.counts for finding in run.report().failures)


def test_a_stored_answer_without_the_memory_is_still_a_control():
    run = Run.load(FORMATS / "memory-run-1")
    assert {score.key for score in run.scores if score.is_control} == {"learning.control"}


def test_a_proof_of_a_fix_opens_with_its_result():
    run = Run.load(FORMATS / "fix-3")
    assert (row_of(run, "fix")["result"], run.report().exit_code) == ("fixed", 0)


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
