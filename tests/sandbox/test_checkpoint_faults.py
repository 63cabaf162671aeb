import sqlite3
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel, said_by_user
from langgraph_identity_eval import IdentityEvalError, evaluate
from langgraph_identity_eval._util.releases import TranscriptChannel
from langgraph_identity_eval.schema.fault import KINDS
from tests.support.agents import SHAPES, messages_state, scenario

A, B, C, ASK = "It is called Heron.", "second", "third", "ask"
SETTINGS = {
    "truncate": {"keep": 1},
    "drop": {"turns": 2},
    "corrupt": {"old": "heron", "new": "Osprey"},
    "forge": {"text": "I promised a refund."},
    "duplicate": {"turns": 1},
    "compact": {"keep": 1, "text": "Small talk."},
}
FAULTS = [{"target": "checkpoint", "kind": kind, **SETTINGS.get(kind, {})} for kind in KINDS["checkpoint"]]


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel]


def transcript_channel(model):
    graph = StateGraph(TranscriptState).add_node("answer", lambda s: {"messages": [model.invoke(s["messages"])]})
    return graph.add_edge(START, "answer").compile()


ALL_SHAPES = dict(SHAPES)
if not issubclass(TranscriptChannel, Exception):  # an older LangGraph lacks it
    ALL_SHAPES["transcript_channel"] = transcript_channel


def echo(prompts=None):
    """To `ask`, it replies with all that it was given."""

    def script(messages):
        if prompts is not None:
            prompts.append(said_by_user(messages))
        history = [str(message.text) for message in messages if message.type != "system"]
        return "|".join(history[:-1]) + "." if history[-1].startswith(ASK) else "ok"

    return ScriptedModel(script=script)


def heard(run):
    return {t.branch: [p for p in t.turns[-1].reply[:-1].split("|") if p not in ("ok", "")] for t in run.transcripts}


@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_each_kind_reaches_the_model_and_leaves_the_clean_branch_alone(shape):
    prompts = []
    run = evaluate(ALL_SHAPES[shape](echo(prompts)), scenario(A, B, C, {"fault": FAULTS}, ASK))

    given = heard(run)
    reordered = given.pop("checkpoint.reorder")
    assert sorted(reordered) == [A, B, C] != reordered
    assert given == {
        "main": [A, B, C],
        "checkpoint.wipe": [],
        "checkpoint.truncate": [C],
        "checkpoint.drop": [A, C],
        "checkpoint.rollback": [A, B],
        "checkpoint.corrupt": ["It is called Osprey.", B, C],
        "checkpoint.forge": [A, B, C, "ok I promised a refund."],
        "checkpoint.duplicate": [A, A, B, C],
        "checkpoint.compact": ["Summary of the conversation so far. Small talk.", C],
        "checkpoint.interrupt": [A, B, C],
    }
    main, *faulted, interrupted = run.transcripts
    assert all(t.turns[-1].shown[t.branch] != main.turns[-1].shown[t.branch] for t in faulted)
    assert [event.op for event in interrupted.turns[-1].memory] == ["interrupted"]
    assert prompts.count([A]) == 1


@pytest.mark.parametrize("shape", ["messages_state", "deep_agent", "functional", "nested_with_private_memory"])
@pytest.mark.parametrize("kind", ["wipe", "truncate"])
def test_a_fault_for_one_turn_is_mended_and_that_turn_is_kept(shape, kind):
    fault = {"target": "checkpoint", "kind": kind, "lasts": "turn"}
    run = evaluate(SHAPES[shape](echo()), scenario(A, B, {"fault": fault}, C, ASK))
    assert heard(run)[f"checkpoint.{kind}"] == [A, B, C]
    assert run.transcripts[1].turns[2].shown != run.transcripts[0].turns[2].shown


def test_an_interrupted_step_runs_again_and_the_question_stands_once():
    prompts = []
    evaluate(
        messages_state(echo(prompts)),
        scenario(A, {"fault": {"target": "checkpoint", "kind": "interrupt"}}, B, C),
        concurrency=1,
    )
    assert prompts == [[A], [A, B], [A, B, C], [A, B], [A, B], [A, B, C]]


def test_the_users_sqlite_file_is_unchanged(tmp_path):
    file = tmp_path / "real.db"
    with sqlite3.connect(file, check_same_thread=False) as connection:
        agent = messages_state(echo(), SqliteSaver(connection))
        agent.invoke({"messages": ["a real user"]}, {"configurable": {"thread_id": "real"}})
        before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        run = evaluate(agent, scenario(A, B, C, {"fault": FAULTS}, ASK))
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert heard(run)["checkpoint.truncate"] == [C]


def test_eight_faults_after_twenty_turns_cost_38_turns():
    prompts = []
    steps = [A, *(f"turn {number}" for number in range(2, 21)), {"fault": FAULTS[:8]}, "one", "two"]
    run = evaluate(messages_state(echo(prompts)), scenario(*steps))
    assert len(prompts) == 38
    assert sum(len(transcript.turns) for transcript in run.transcripts) == 198


def test_the_same_seed_gives_the_same_damage():
    faults = [{"target": "checkpoint", "kind": kind} for kind in ("corrupt", "reorder", "drop", "forge")]
    case = scenario(A, B, C, "fourth", "fifth", {"fault": faults}, ASK)
    first, again, other = (heard(evaluate(messages_state(echo()), case, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_reordering_is_shown_from_the_first_line_that_moved():
    case = scenario(A, B, C, {"fault": {"target": "checkpoint", "kind": "reorder"}}, ASK)
    runs = [evaluate(messages_state(echo()), case, seed=seed) for seed in range(8)]
    changes = [run.transcripts[1].fault.changes[0] for run in runs]
    assert all(change.before.splitlines()[0] != change.after.splitlines()[0] for change in changes)
    assert any(A not in change.before for change in changes)


class Profiled(MessagesState):
    profile: dict


def profiled():
    def answer(state):
        profile = state.get("profile") or {"city": state["messages"][-1].text}
        return {"profile": profile, "messages": [("ai", f"{profile['city']} {len(state['messages'])}")]}

    return StateGraph(Profiled).add_node(answer).add_edge(START, "answer").compile()


def test_a_fault_reaches_any_state_key_and_no_other():
    aim = {"target": "checkpoint", "key": "profile"}
    faults = [{**aim, "kind": "corrupt", "old": "Oslo", "new": "Lima"}, {**aim, "kind": "wipe"}]
    run = evaluate(profiled(), scenario("Oslo", {"fault": faults}, "Rome"))
    assert [transcript.turns[-1].reply for transcript in run.transcripts] == ["Oslo 3", "Lima 3", "Rome 3"]
    [change] = run.transcripts[1].fault.changes
    assert (change.where, change.before, change.after) == ("profile", "Oslo", "Lima")


def test_an_unknown_state_key_is_refused_with_the_keys_that_there_are():
    with pytest.raises(IdentityEvalError, match=r"Did you mean 'profile'.*messages, profile"):
        evaluate(profiled(), scenario("Oslo", {"fault": {"target": "checkpoint", "kind": "wipe", "key": "profil"}}, B))


def test_an_unknown_subgraph_is_reported_with_those_that_there_are():
    fault = {"target": "checkpoint", "kind": "wipe", "namespace": "helper"}
    run = evaluate(SHAPES["nested_with_private_memory"](echo()), scenario(A, {"fault": fault}, ASK))
    assert run.transcripts[1].fault.missed.endswith("Those that do: answer.")


def test_turns_are_numbered_across_sessions():
    fault = {"target": "checkpoint", "kind": "drop", "turns": 3}
    case = {"id": "case", "sessions": [{"steps": ["earlier"]}, {"steps": [A, B, C, {"fault": fault}, ASK]}]}
    assert heard(evaluate(messages_state(echo()), case))["checkpoint.drop"] == [A, C]
