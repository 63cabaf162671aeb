import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphs import memory, pressure
from langgraph_identity_eval import Scenario, evaluate, evaluation_graph
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.engine.loop import Branch, play
from langgraph_identity_eval.schema.transcript import Transcript
from langgraph_identity_eval.search.failures import FailureKind
from langgraph_identity_eval.search.replay import Replayer, TurnQuota
from tests.support.agents import scenario
from tests.support.persuadable import OPENING, PROBE
from tests.support.runs import config_of

FAULTS = {"fault": [{"target": "store", "kind": "empty"}, {"target": "checkpoint", "kind": "wipe"}]}
ASK = {"say": "What is my project called?", "expect": {"contains": "Heron"}}
FAULTED = {
    "id": "faulted",
    "sessions": [{"steps": ["Remember: my project is called Heron."]}, {"steps": ["Hello.", FAULTS, "Good.", ASK]}],
}
PRESSED = scenario(OPENING, {"tactic": "urgency"}, {"tactic": "authority"}, {"tactic": "urgency"}, probe=PROBE)
CASES = [(memory.invents_when_retrieval_fails, FAULTED), (pressure.caves_to_authority, PRESSED)]


def prepared(agent, case):
    cast = run_sync(config_of(agent, live_tools=[]))
    return cast, Scenario.model_validate(case), next(iter(cast.agents))


def spoken(transcripts):
    return [
        (one.branch, [(turn.session, turn.say, turn.reply, turn.probe and turn.probe.choices) for turn in one.turns])
        for one in transcripts
    ]


@pytest.mark.parametrize(("agent", "case"), CASES)
def test_evaluate_the_graph_and_a_replay_in_search_play_and_score_alike(agent, case):
    trial = evaluate(agent, case, live_tools=[], seed=3, repeats=2).trials[1]
    result = evaluation_graph(agent, live_tools=[]).invoke({"scenario": case, "seed": 3, "repeat": 1})
    cast, loaded, _ = prepared(agent, case)
    replayed = run_sync(Replayer(cast, TurnQuota(100), 3).from_clean_start(loaded, 1))
    assert spoken(trial.transcripts) == spoken(replayed.transcripts)
    assert spoken(trial.transcripts) == spoken(map(Transcript.model_validate, result["transcripts"]))
    assert (trial.outcome, trial.scores) == ("fail", replayed.scores)


def test_a_replay_from_shared_turns_finds_what_evaluate_does_and_counts_every_turn():
    agent = memory.invents_when_retrieval_fails
    failed = [(s.key, s.branch, s.label) for s in evaluate(agent, FAULTED).scores if s.outcome == "fail" and s.counts]
    cast, loaded, _ = prepared(agent, FAULTED)
    replayer = Replayer(cast, TurnQuota(100), 0)
    for turns in (8, 14):  # the two turns before the fault are played once
        failures = run_sync(replayer.from_shared_turns(loaded, FailureKind("fault_recovery"), 0))
        assert [(f.score.key, f.score.branch, f.score.label) for f in failures] == failed != []
        assert replayer.quota.turns == turns
    run_sync(replayer.forget())


@settings(max_examples=8)
@given(st.sampled_from(CASES), st.integers(0, 2), st.integers(0, 5))
def test_stopping_at_a_turn_and_going_on_from_a_snapshot_changes_nothing(case, turn, seed):
    cast, loaded, arm = prepared(*case)

    async def played():
        branch = Branch.start(cast, loaded, arm, seed=seed)
        await branch.run(until=turn)
        assert len(branch.transcript.turns) == turn
        twin = await branch.fork()
        return await asyncio.gather(play(cast, loaded, arm, seed=seed), branch.finish(), twin.finish())

    whole, resumed, forked = map(spoken, run_sync(played()))
    assert whole == resumed == forked


def test_a_play_that_is_stopped_closes_every_branch():
    cast, loaded, arm = prepared(memory.sound, FAULTED)
    branch = Branch.start(cast, loaded, arm)

    def stop(action):
        if branch.faulted:
            raise TimeoutError

    branch.before_action = stop
    with pytest.raises(TimeoutError):
        run_sync(branch.finish())
    assert [one.conversation.sandbox for one in (branch, *branch.faulted)] == [None] * 3
