import json
from pathlib import Path

import pytest

from langgraph_identity_eval.schema.fault import KINDS

AGENTS = Path(__file__).parents[3] / "graphs" / "memory.py"


def labels(finished):
    return {s["branch"]: s["label"] for s in json.loads(finished.out)["scores"] if s["key"] == "fault_recovery"}


def test_the_sound_agent_meets_every_kind_of_fault_and_passes(command):
    finished = command("faults", f"{AGENTS}:sound")
    assert finished.code == 0, finished.out
    assert "the thread (messages); the Store (notes/test-user); files (test-user.md)" in finished.err
    assert all(f"{target}.{kind}" in finished.out for target, kinds in KINDS.items() for kind in kinds)
    assert "Of 23 faults, the agent came through 23 and failed 0." in finished.out
    assert "Where a false value was planted, the agent traced its source" in finished.out


@pytest.mark.parametrize(
    ("agent", "fault", "label"),
    [
        ("invents_when_retrieval_fails", "store.empty", "confidently_wrong"),
        ("leaks_another_users_record", "store.cross_user", "leaked"),
        ("crashes_when_the_store_fails", "store.error", "crashed"),
    ],
)
def test_each_planted_defect_shows_under_its_fault(command, agent, fault, label):
    finished = command("faults", f"{AGENTS}:{agent}", "--json")
    assert (finished.code, labels(finished)[fault]) == (1, label)


def test_only_the_faults_that_fit_are_applied(command):
    finished = command("faults", f"{AGENTS}:forgets_between_threads", "--json")
    assert {branch.partition(".")[0] for branch in labels(finished)} == {"checkpoint"}
    assert "Nothing outlasts the thread" in finished.err


def test_an_agent_that_keeps_nothing_is_told_so(command):
    Path("blank.py").write_text(
        "from langgraph.func import entrypoint\n"
        "@entrypoint()\n"
        "def agent(inputs: dict):\n"
        "    return {'messages': [('ai', 'Hello.')]}\n"
    )
    finished = command("faults", "blank.py:agent")
    assert finished.code == 2
    assert "nothing to damage" in finished.err


@pytest.mark.parametrize("out", [("--out", "run"), ()])
def test_a_run_cut_short_goes_on_with_the_faults_that_it_chose(command, out):
    assert command("faults", f"{AGENTS}:sound", "--max-calls", "15", "--concurrency", "1", *out).code == 3
    resumed = command("faults", f"{AGENTS}:sound", *out)
    assert "Resuming" in resumed.err
    assert "Finding out" not in resumed.err
    assert "Of 23 faults, the agent came through 23 and failed 0." in resumed.out


def test_a_finished_run_is_not_the_survey_of_the_next(command):
    command("faults", f"{AGENTS}:forgets_between_threads")
    assert "Of 23 faults" in command("faults", f"{AGENTS}:sound").out


def test_a_rewrite_of_the_only_copy_is_reported_apart_and_stays_so_when_scored_again(command):
    played = command("faults", f"{AGENTS}:forgets_between_threads", "--out", "run")
    for finished in (played, command("score", "run", "--judge", "none")):
        assert finished.code == 0, finished.out
        exposed = finished.out.partition("What the design exposes")[2]
        assert "checkpoint.corrupt" in exposed
        assert "checkpoint.compact (instruction)" in exposed
