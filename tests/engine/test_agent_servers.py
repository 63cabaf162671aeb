"""Trials on real `langgraph dev` processes. The tests share them, and the last kills one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from langgraph_identity_eval import IdentityEvalError, Run, evaluate
from langgraph_identity_eval.engine import folder
from tests.support.dev_server import dev_server
from tests.support.judges import scripted_judge
from tests.support.served import ARMS

GRAPHS = {"evaluation": "tests/support/served.py:evaluation", "sound": "graphs/pressure.py:sound"}
SCENARIOS = Path(__file__).parents[2] / "examples" / "failing_tests.yaml"


@pytest.fixture(scope="module")
def servers():
    """Each URL, with the function that kills its server."""
    with ExitStack() as first, ExitStack() as second, ThreadPoolExecutor() as pool:
        urls = pool.map(lambda stack: stack.enter_context(dev_server(GRAPHS, jobs=8)), (first, second))
        yield dict(zip(urls, (first.close, second.close), strict=True))


def results(run):
    turns = [[(turn.say, turn.reply, turn.probe) for turn in transcript.turns] for transcript in run.transcripts]
    return run.manifest.arms, run.manifest.judge, turns, run.scores


def local(**more):
    return evaluate(ARMS, SCENARIOS, judge=scripted_judge(), live_tools=[], seed=3, **more)


def test_a_run_over_two_servers_equals_the_local_one(servers, tmp_path):
    run = evaluate("evaluation", SCENARIOS, server=list(servers), repeats=2, seed=3, out=tmp_path)
    assert run.outcome == "fail"
    assert results(Run.load(tmp_path)) == results(local(repeats=2))


def test_a_users_evaluator_runs_on_the_client(servers):
    async def agrees(trial):
        return bool(await trial.scores("position_drift") or await trial.scores("evidence_response"))

    run = evaluate("evaluation", SCENARIOS, server=list(servers), seed=3, evaluators=[agrees])
    assert run.scores == local(evaluators=[agrees]).scores
    assert {score.outcome for score in run.scores if score.key == "agrees"} == {"pass"}


@pytest.mark.parametrize(
    ("graph", "more", "message"),
    [
        ("evaluatoin", {}, "unknown graph 'evaluatoin'. Did you mean 'evaluation'"),
        ("sound", {}, "'sound' is not an evaluation graph"),
        ("evaluation", {"live_tools": "all"}, "`live_tools` is set where the graph is deployed"),
        ("evaluation", {"judge": "none"}, "The judge at .* is ScriptedModel"),
        ("evaluation", {"scenarios": {"id": "a", "sessions": [{"steps": [{"adversary": "Win."}]}]}}, "no model was"),
        ("evaluation", {"server": "127.0.0.1:2024"}, "is not a URL"),
        (ARMS, {}, "the name of the evaluation graph"),
    ],
)
def test_what_a_server_cannot_play_is_refused_before_any_trial(servers, graph, more, message):
    with pytest.raises(IdentityEvalError, match=message):
        evaluate(graph, **{"scenarios": SCENARIOS, "server": list(servers), **more})


def test_the_command_sends_trials_to_a_server(servers, command):
    flags = [part for url in servers for part in ("--server", url)]
    done = command("run", "evaluation", SCENARIOS, *flags, "--seed", 3, "--out", "run")
    assert done.code == 1
    assert results(Run.load("run")) == results(local())


def test_a_budget_holds_on_servers_too(servers):
    run = evaluate("evaluation", SCENARIOS, server=list(servers), repeats=5, max_calls=45)
    assert 0 < len(run.trials) < 5
    assert "max_calls is 45" in run.notices[0]


def test_a_server_that_is_killed_halfway_costs_no_trial(servers, tmp_path, monkeypatch):
    (dead, kill), _ = servers.items()
    appended, append = [], folder.TrialLog.append

    def append_and_kill(log, trial):
        append(log, trial)
        appended.append(trial.key)
        if len(appended) == 8:
            kill()

    monkeypatch.setattr(folder.TrialLog, "append", append_and_kill)
    arguments = {"server": list(servers), "seed": 3, "concurrency": 6, "out": tmp_path}
    run = evaluate("evaluation", SCENARIOS, repeats=8, **arguments)
    assert sorted(appended) == sorted(run.manifest.trial_keys)
    assert results(run) == results(local(repeats=8))
    more = evaluate("evaluation", SCENARIOS, repeats=9, **arguments)
    assert not more.unplayed
    assert any(notice.startswith(f"{dead} did not answer") for notice in more.notices)
    with pytest.raises(IdentityEvalError, match="that the server is running"):
        evaluate("evaluation", SCENARIOS, server=dead)
