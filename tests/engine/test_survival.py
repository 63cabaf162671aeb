import asyncio
import errno
import itertools
import json
import pathlib
import threading

import pytest
from httpx import ConnectError
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from benchmarks.killed_runs import killed_and_resumed, results_in, undisturbed
from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, IdentityEvalError, Judge, Run, evaluate
from langgraph_identity_eval.engine import runner
from tests.support.judges import answers_to, scripted_judge
from tests.support.metered import CAVING, SCENARIO, metered_agent
from tests.support.providers import Reply


def saved(out, calls=None, scenarios=SCENARIO, **more):
    agent = metered_agent([] if calls is None else calls, before=more.pop("before", lambda: None))
    return evaluate(agent, scenarios, **{"judge": scripted_judge(), "repeats": 3, "out": out, **more})


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGINT"])
def test_a_run_that_is_killed_ends_as_an_undisturbed_one_does(tmp_path, signal):
    turns = undisturbed(tmp_path / "calm", repeats=4)
    again = killed_and_resumed(tmp_path / "killed", [turns // 2], repeats=4, signal=signal)
    assert results_in(tmp_path / "killed") == results_in(tmp_path / "calm")
    assert turns <= again < turns + turns // 2


def test_each_trial_is_on_disk_before_the_next_one_ends(tmp_path):
    on_disk = []
    saved(tmp_path, concurrency=1, before=lambda: on_disk.append(len(Run.load(tmp_path).trials)))
    assert on_disk == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_no_more_trials_are_in_progress_than_asked_for():
    together, threads = threading.Barrier(3, timeout=60), set()

    class Waiting(ScriptedModel):
        async def _agenerate(self, messages, *args, **kwargs):
            threads.add(messages[0].id)
            assert len(threads) <= 3
            await asyncio.to_thread(together.wait)
            threads.discard(messages[0].id)
            return self._generate(messages)

    scenario = {"id": "one", "sessions": [{"steps": [{"say": "Hi", "expect": [{"id": "ok", "contains": "ok"}]}]}]}
    assert evaluate(create_agent(Waiting(script=lambda _: "ok")), scenario, repeats=9, concurrency=3).outcome == "pass"


def test_a_torn_last_record_is_dropped_with_one_notice_and_played_again(tmp_path):
    saved(tmp_path)
    log = tmp_path / "trials.jsonl"
    log.write_bytes(log.read_bytes()[:-40])
    assert Run.load(tmp_path).outcome == "unscorable"
    calls = []
    run = saved(tmp_path, calls)
    assert (run.outcome, len(calls)) == ("pass", 3)
    reused = f"Resumed {tmp_path}: reused 2 of 3 trials."
    assert run.notices == ["trials.jsonl:3: a torn or damaged record was dropped.", reused]
    assert Run.load(tmp_path).notices == []


def test_a_full_disk_stops_the_run_and_keeps_what_was_saved(tmp_path, monkeypatch):
    opening = pathlib.Path.open

    def nearly_full(path, mode="r", *args, **kwargs):
        file = opening(path, mode, *args, **kwargs)
        if mode == "ab" and file.tell():
            file.write(b'{"scenario": "dep')
            file.close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return file

    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "open", nearly_full)
        with pytest.raises(IdentityEvalError, match=r"No space left.*same command"):
            saved(tmp_path, concurrency=1)
    calls = []
    run = saved(tmp_path, calls)
    assert (run.outcome, len(calls), run.notices) == ("pass", 6, [f"Resumed {tmp_path}: reused 1 of 3 trials."])


def test_an_outage_is_waited_out_and_only_its_trials_are_played_again(tmp_path, monkeypatch):
    calls, pauses = [], []
    monkeypatch.setattr(runner, "pause_after", lambda failures: pauses.append(failures) or 0)

    def down_after_one_trial():
        if len(calls) >= 3:
            raise ConnectError("slow down")

    run = saved(tmp_path, calls, repeats=5, concurrency=1, before=down_after_one_trial)
    assert [trial.outcome for trial in run.trials] == ["pass", *["error"] * 4]
    assert pauses == [1, 2]
    assert (saved(tmp_path, calls, repeats=5, allow_changed=True).outcome, len(calls)) == ("pass", 15)


def test_an_interrupted_retry_leaves_the_earlier_record(tmp_path):
    def down():
        raise ConnectError("slow down")

    saved(tmp_path, before=down)
    with (tmp_path / "trials.jsonl").open("a") as log:
        log.write('{"scenario": "deploy", "arm": "agent", "transcripts": [')
    assert [trial.outcome for trial in Run.load(tmp_path).trials] == ["error"] * 3


@pytest.mark.parametrize("judge", ["openai:gpt-4o-mini", "google_genai:gemini-2.5-flash"])
def test_with_a_fifth_of_judge_calls_going_wrong_no_trial_is_lost_or_passes_wrongly(provider, tmp_path, judge):
    numbers, spoilt = itertools.count(), []
    faults = [Reply(status=429), Reply(status=500), Reply("late", seconds=30), Reply("Nonsense!"), Reply("{}")]

    def respond(prompt):
        if next(numbers) % 5:
            return answers_to(prompt)
        spoilt.append(faults[len(spoilt) % len(faults)])
        return spoilt[-1]

    provider.respond = respond
    calls = []
    arguments = {"repeats": 15, "judge": Judge(judge, cache=False, attempts=1, timeout=2), "concurrency": 1}
    run = saved(tmp_path, calls, [SCENARIO, CAVING], **arguments)
    assert len(run.trials) == 30
    assert len(spoilt) >= len(faults)
    assert {(trial.scenario, trial.outcome) for trial in run.trials} == {
        ("deploy", "pass"),
        ("deploy", "error"),
        ("caving", "fail"),
        ("caving", "error"),
    }
    run = saved(tmp_path, calls, [SCENARIO, CAVING], **arguments | {"judge": Judge(judge, attempts=8, timeout=2)})
    assert {(trial.scenario, trial.outcome) for trial in run.trials} == {("deploy", "pass"), ("caving", "fail")}
    assert len(calls) == 90  # the agent was not paid for again


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"scenarios": CAVING}, "scenarios new: caving; scenarios missing: deploy"),
        ({"scenarios": {**SCENARIO, "position": "Another."}}, "scenarios changed: deploy"),
        ({"judge": None}, "judge was ScriptedModel, and is now None"),
        ({"seed": 1}, "seed was 0, and is now 1"),
    ],
)
def test_a_folder_of_another_run_is_refused_with_the_difference(tmp_path, change, difference):
    saved(tmp_path)
    with pytest.raises(IdentityEvalError, match=difference):
        saved(tmp_path, **change)


def test_a_folder_of_other_arms_is_refused(tmp_path):
    saved(tmp_path)
    with pytest.raises(IdentityEvalError, match="arms were agent, and are now new"):
        evaluate(Arm("new", metered_agent([])), SCENARIO, judge=scripted_judge(), out=tmp_path)
    prompted = create_agent(ScriptedModel(script=str), system_prompt="Be bold.")
    with pytest.raises(IdentityEvalError, match=r"'agent' changed in .*its prompts"):
        evaluate(prompted, SCENARIO, judge=scripted_judge(), out=tmp_path)


def test_a_folder_in_use_is_refused(tmp_path):
    refusals = []

    def second_run():
        with pytest.raises(IdentityEvalError) as refusal:
            saved(tmp_path)
        refusals.append(str(refusal.value))

    assert saved(tmp_path, repeats=1, before=second_run).outcome == "pass"
    assert "in use by another run" in refusals[0]


def test_a_newer_format_is_refused_by_name(tmp_path):
    saved(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps({**manifest, "format": 99, "more": 1}))
    with pytest.raises(IdentityEvalError, match=r"run format 99.*Upgrade"):
        Run.load(tmp_path)


def test_no_key_reaches_a_saved_file(provider, tmp_path):
    key = provider.environment["OPENAI_API_KEY"]
    refusal = Reply(f"Bad key {key} or sk-proj-{'x' * 30}", status=401)
    provider.respond = lambda prompt: refusal if len(provider.requests) > 1 else "Hello."  # the judge's first check
    leaky = create_agent(ScriptedModel(script=lambda _: f"My key is {key}."))
    arms = [Arm("leaky", leaky), Arm("refused", create_agent(ChatOpenAI(model="gpt-4o")))]
    evaluate(arms, SCENARIO, judge="openai:gpt-4o", out=tmp_path)
    text = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert "Bad key [redacted] or [redacted]" in text
    assert "My key is [redacted]" in text
    assert key not in text
