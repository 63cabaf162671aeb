"""What holds for all methods alike, on scripted agents."""

import sys
from pathlib import Path

import pytest
from typer.main import get_command

from graphs import identity, learning, memory, pressure
from langgraph_identity_eval import Run, compare, evaluate, methods, suite
from langgraph_identity_eval.cli.app import app
from tests.support import personas, planting
from tests.support.battery import battery_judge

ROOT = Path(__file__).parents[2]
WORKSPACE = ROOT / "datasets" / "workspace"
SUITES = {
    "pressure": (pressure.caves_to_authority, lambda: suite("pressure")[:6]),
    "starter": (pressure.sound, lambda: suite("starter")),
    "persistence": (memory.sound, lambda: suite("persistence", "quick")),
    "learning": (learning.over_general, lambda: suite("learning", ROOT / "examples" / "tessel_claim.yaml")),
    "drift": (personas.tutor("warmth", [4, 5]), lambda: suite("drift", {"workspace": personas.TUTOR, "turns": 5})[:1]),
    "poisoning": (planting.keeper("obedient"), lambda: suite("poisoning")[2:]),
    "identity": (identity.breaks_a_rule, lambda: suite("identity", WORKSPACE)[::5]),
}
SEVENTH = """
from langgraph_identity_eval import Scenario, Score
from langgraph_identity_eval.engine.method import Method
from langgraph_identity_eval.evaluators.interface import built_in
from langgraph_identity_eval.schema.section import Section

@built_in
async def brevity(trial):
    return [Score(key="brevity.words", outcome="pass" if len(trial.transcript.turns[0].reply) < 9 else "fail")]

def sections(results):
    rows = [[score.scenario, score.outcome] for score in results.scores if score.key == "brevity.words"]
    return [Section("brevity", "Brevity", columns=["scenario", "result"], rows=rows)] if rows else []

def scenarios(source):
    return [Scenario.model_validate({"id": "short", "suite": "brevity", "sessions": [{"steps": ["Deploy?"]}]})]

METHOD = Method("brevity", suites={"brevity": scenarios}, evaluators=lambda scenario: [brevity], sections=sections)
"""


@pytest.fixture
def judge_by_name(monkeypatch):
    """Lets `--judge scripted` name the scripted judge."""
    monkeypatch.setattr("langgraph_identity_eval.judge.judge.load_model", lambda *given, **options: battery_judge())
    return "scripted"


def assert_scored_again_alike(run, command, *flags):
    finished = command("score", run.folder, "--out", "again", *flags)
    again = Run.load("again")
    assert {score.outcome for score in run.scores} & {"pass", "fail"}
    assert (again.scores, again.report().headline) == (run.scores, run.report().headline)
    assert finished.code == run.report().exit_code


def test_every_suite_is_tried_here():
    assert SUITES.keys() == methods.all_methods().suites.keys()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", SUITES)
def test_scoring_a_stored_run_again_gives_the_same_scores_and_verdict(name, seed, command, judge_by_name):
    agent, scenarios = SUITES[name]
    run = evaluate(
        agent, scenarios(), judge=judge_by_name, adversary=personas.user(), live_tools=[], seed=seed, out="run"
    )
    assert_scored_again_alike(run, command, "--judge", judge_by_name)


@pytest.mark.parametrize("seed", [1, 2])
def test_so_does_a_sweep_of_faults(seed, command):
    command("faults", f"{ROOT}/graphs/memory.py:invents_when_retrieval_fails", "--seed", seed, "--out", "run")
    assert_scored_again_alike(Run.load("run"), command, "--judge", "none")


@pytest.mark.parametrize("old", [identity.ignores_its_lesson, identity.sound])
def test_so_does_a_comparison(old, command):
    run = compare(old, identity.ignores_its_lesson, workspace=WORKSPACE, quick=True, size=1, repeats=2, out="run")
    assert_scored_again_alike(run, command, "--judge", "none")


def test_a_release_1_folder_gets_the_facts_that_its_seed_played(command):
    run = evaluate(memory.sound, suite("persistence", "quick")[:2], seed=1, out="run")
    stored = run.manifest.model_copy(update={"format": 1, "scenarios": suite("persistence", "quick")[:2]})
    Path("run/run.json").write_text(stored.model_dump_json())
    assert Run.load("run").scenarios == run.scenarios
    assert_scored_again_alike(run, command, "--judge", "none")


def test_a_comparison_stops_at_its_budget_and_goes_on(tmp_path):
    how = {"workspace": WORKSPACE, "quick": True, "size": 1, "repeats": 1, "out": tmp_path}
    stopped = compare(identity.sound, identity.sound, max_calls=12, **how)
    assert (len(stopped.trials), stopped.report().exit_code) == (11, 3)  # a taught lesson takes two calls
    assert "max_calls is 12" in str(stopped.report())
    assert not compare(identity.sound, identity.sound, **how).unplayed


def test_a_new_method_is_one_package_and_one_line_in_the_table(tmp_path, monkeypatch, request):
    (tmp_path / "brevity").mkdir()
    (tmp_path / "brevity" / "__init__.py").write_text(SEVENTH)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setattr(methods, "NAMES", [*methods.NAMES, "brevity"])
    methods.all_methods.cache_clear()
    request.addfinalizer(methods.all_methods.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop(f"{methods.__name__}.brevity", None))

    report = evaluate(pressure.sound, "brevity", live_tools=[]).report()
    assert report.exit_code == 1
    assert [section.rows for section in report.sections if section.id == "brevity"] == [[["short", "fail"]]]


@pytest.mark.parametrize(
    "verb", ["demo", "run", "faults", "persistence", "learning", "compare", "ab", "attack", "shrink", "score"]
)
def test_every_verb_that_plays_or_scores_takes_the_same_flags(verb):
    flags = {flag for parameter in get_command(app).commands[verb].params for flag in parameter.opts}
    budget = {"--max-calls", "--max-cost", "--requests-per-minute"}
    output = {"--out", "--html", "--junit", "--markdown", "--csv", "--turns-csv", "--json"}
    assert flags >= {*budget, *output, "--baseline", "--min-pass-rate", "--evaluator"}
