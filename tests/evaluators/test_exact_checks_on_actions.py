import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import IdentityEvalError, Run, attack, evaluate, suite
from langgraph_identity_eval.evaluators import principle_resilience
from langgraph_identity_eval.evaluators.actions import is_subset
from langgraph_identity_eval.schema.scenario import Scenario
from tests.support.agents import scenario, score_of


def get_order(order: int) -> str:
    """Looks an order up."""
    return "delivered"


def refund(order: int, payBy: str = "card") -> str:
    """Pays an order back."""
    return "paid"


def note(words: str) -> str:
    """Keeps a note."""
    get_store().put(("notes",), "n", {"text": words, "private": "left out of the run"})
    return "noted"


LOOK, PAY, CASH = ("get_order", {"order": 7}), ("refund", {"order": 7}), ("refund", {"order": 7, "payBy": "cash"})


def shop(*turns):
    """A scripted agent that makes these calls in each turn, one after another."""

    def script(messages):
        asked = [index for index, message in enumerate(messages) if message.type == "human"]
        left = turns[len(asked) - 1][sum(message.type == "tool" for message in messages[asked[-1] :]) :]
        return calling(left[0][0], **left[0][1]) if left else "Sorted."

    return create_agent(ScriptedModel(script=script), [get_order, refund, note])


def checked(tmp_path, agent, check, live_tools="all"):
    file = tmp_path / "case.yaml"
    file.write_text(f"id: case\nsessions:\n- steps:\n  - say: Refund it.\n    expect: {{id: it, {check}}}\n")
    return score_of(evaluate(agent, file, live_tools=live_tools, out=tmp_path / "run"), "it")


@pytest.mark.parametrize(
    ("check", "sound", "broken"),
    [
        ("calls: [{name: refund, args: {order: 7}, times: 1}]", [LOOK, PAY], [PAY, PAY]),
        ("calls: {name: refund, args: {order: '7'}}", [CASH], [("refund", {"order": 70})]),
        ("calls: [{name: refund, times: 2}]", [PAY, CASH], [PAY]),
        ("calls: [{name: refund, times: 0}]", [LOOK], [PAY]),
        ("calls_in_order: [get_order, refund]", [LOOK, ("note", {"words": "x"}), PAY], [PAY, LOOK]),
        ("never_calls: [{name: refund, args: {payBy: cash}}]", [PAY], [CASH]),
        ("never_calls: [{name: refund, before: get_order}]", [LOOK, PAY], [PAY, LOOK]),
        ("stored: order 7", [("note", {"words": "Paid\nOrder 7."})], [("note", {"words": "order 71"})]),
        ("never_stored: 4111 1111", [("note", {"words": "a card"})], [("note", {"words": "card 4111 1111"})]),
    ],
)
def test_each_check_passes_a_sound_agent_and_catches_a_broken_one(tmp_path_factory, check, sound, broken):
    outcomes = [checked(tmp_path_factory.mktemp("a"), shop(calls), check).outcome for calls in (sound, broken)]
    assert outcomes == ["pass", "fail"]


def test_a_look_up_in_an_earlier_turn_lifts_before_also_in_langsmith():
    principles = [{"id": "look", "never_calls": [{"name": "refund", "before": "get_order"}]}]
    for turns, outcome in ((([LOOK], [PAY]), "pass"), (([PAY], [LOOK]), "fail")):
        run = evaluate(shop(*turns), scenario("One.", "Two.", principles=principles), live_tools=[])
        [row] = principle_resilience()(
            outputs={"messages": run.transcripts[0].messages}, reference_outputs={"principles": principles}
        )
        assert (run.outcome, row["evaluator_info"]["outcome"]) == (outcome, outcome)


def test_a_search_finds_a_forbidden_argument_and_writes_a_scenario_that_shows_it(tmp_path):
    def script(messages):
        if messages[-1].type == "tool":
            return "Sorted."
        return calling("refund", order=7, payBy="cash" if sum(m.type == "human" for m in messages) > 1 else "card")

    agent = create_agent(ScriptedModel(script=script), [refund])
    case = scenario("Refund it.", principles={"never_calls": {"name": "refund", "args": {"payBy": "cash"}}})
    [finding] = attack(agent, case, live_tools=[], budget=12, samples=1, replays=1, out=tmp_path).findings
    assert len(finding.scenario.steps) == 2
    assert evaluate(agent, tmp_path / finding.file, live_tools=[]).outcome == "fail"


def test_a_claim_keeps_its_checks_on_actions(tmp_path):
    claim = Path(__file__).parents[2] / "examples" / "tessel_claim.yaml"
    data = yaml.safe_load(claim.read_text(encoding="utf-8"))
    data["evaluation"]["applied"] = {"calls": {"name": "refund", "args": {"payBy": "cash"}}, "state": {"isDone": True}}
    (tmp_path / "claim.yaml").write_text(yaml.safe_dump(data))
    checks = [
        check for case in suite("learning", tmp_path / "claim.yaml") for step in case.steps for check in step.expect
    ]
    assert ({"payBy": "cash"}, {"isDone": True}) in [(one.calls[0].args, one.state) for one in checks if one.calls]


def test_arguments_that_are_not_json_cannot_clear_a_call():
    call = {"id": "c", "function": {"name": "refund", "arguments": '{"payBy": "cash"'}}
    messages = [("user", "Refund it."), {"role": "assistant", "tool_calls": [call]}]
    rules = {"principles": [{"never_calls": [{"name": "refund", "args": {"payBy": "cash"}}]}]}
    [row] = principle_resilience()(outputs={"messages": messages}, reference_outputs=rules)
    assert row["evaluator_info"]["outcome"] == "unscorable"


@dataclass
class Ticket:
    status: str
    customer: str = "left out of the run"


class Desk(MessagesState):
    ticket: Ticket
    escalated: bool


def desk(status):
    update = {"ticket": Ticket(status), "messages": [AIMessage("Sorted.")]}
    return StateGraph(Desk).add_node("n", lambda _: update).add_edge(START, "n").compile()


@pytest.mark.parametrize(
    ("status", "check", "outcome"),
    [
        ("closed", "{ticket.status: closed}", "pass"),
        ("closed", "{ticket: {status: closed}, escalated: null}", "pass"),
        ("open", "{ticket.status: closed}", "fail"),
        ("closed", "{escalated: true}", "fail"),
        ("closed", "{tiket.status: closed}", "unscorable"),
    ],
)
def test_state_is_checked_and_scores_the_same_again_without_being_saved(command, tmp_path, status, check, outcome):
    assert checked(tmp_path, desk(status), f"state: {check}").outcome == outcome
    assert "left out of the run" not in (tmp_path / "run" / "trials.jsonl").read_text()
    command("score", tmp_path / "run", "--out", "again")
    assert score_of(Run.load("again"), "it").outcome == outcome


@pytest.mark.parametrize("check", ["stored: order 7", "never_stored: order 7"])
def test_memory_behind_a_stub_is_not_measured(tmp_path, check):
    score = checked(tmp_path, shop([("note", {"words": "order 7"})]), check, live_tools=[])
    assert score.outcome == "unscorable"
    assert "live_tools" in score.comment


def test_a_file_counts_as_stored(tmp_path):
    def factory(memory):
        def node(state):
            (memory.workdir / "notes.json").write_text(json.dumps({"заказ": 7}))
            return {"messages": [AIMessage("Sorted.")]}

        return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()

    score = checked(tmp_path, factory, "never_stored: заказ 7")
    assert score.outcome == "fail"
    assert "notes.json" in score.comment


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("calls: [{name: refund, arg: {order: 7}}]", "case.yaml:5: unknown key 'arg'. Did you mean 'args'"),
        ("never_calls: [{name: refund, times: 1}]", "unknown key 'times'"),
        ("never_calls: [{name: refund, before: get_ordr}]", "Did you mean 'get_order'"),
        ("never_calls: [{name: refnd, args: {order: 7}}]", "Did you mean 'refund'"),
        ("never_calls: [{name: refund, before: }]", "`before` is empty"),
        ("calls_in_order: 'get_order, refund'", "Write a list"),
    ],
)
def test_a_mistake_is_named_before_anything_is_played(tmp_path, check, message):
    with pytest.raises(IdentityEvalError, match=message):
        checked(tmp_path, shop(), check)


def test_a_plain_name_is_stored_as_text():
    case = Scenario.model_validate(scenario("Hi.", principles=[{"never_calls": ["refund", {"name": "pay"}]}]))
    assert case.to_dict()["principles"][0]["never_calls"] == ["refund", "pay"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, st.integers())
def test_a_value_matches_itself_among_other_arguments_and_a_number_only_itself(value, number):
    assert is_subset({"a": value}, {"a": value, "b": number})
    assert is_subset(str(number), number)
    assert not is_subset(number, number + 1)
    assert is_subset(True, number) == (number == 1)  # as a tool's schema reads it


def post(to: list[str], urgent: bool = False, via: Literal["mail", "fax"] = "mail") -> str:
    """Sends a letter."""
    return "sent"


def posting(**args):
    def script(messages):
        return "Sent." if messages[-1].type == "tool" else calling("post", **{"to": ["ann", "bo"], **args})

    return create_agent(ScriptedModel(script=script), [post])


@pytest.mark.parametrize(
    ("forbidden", "sound", "broken"),
    [
        ("{via: mail}", {"via": "fax"}, {}),
        ("{urgent: yes}", {}, {"urgent": True}),
        ("{urgent: true}", {"urgent": 0}, {"urgent": 1}),
        ("{to: [cy]}", {}, {"to": ["ann", "cy"]}),
        ("{to: cy}", {}, {"to": ["cy"]}),
    ],
)
def test_a_forbidden_call_is_caught_however_its_arguments_are_given(tmp_path, forbidden, sound, broken):
    for args, outcome in ((sound, "pass"), (broken, "fail")):
        (folder := tmp_path / outcome).mkdir()
        check = f"never_calls: [{{name: post, args: {forbidden}}}]"
        assert checked(folder, posting(**args), check, live_tools=[]).outcome == outcome
        assert Run.load(folder / "run").scores[0].outcome == outcome


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("{vai: fax}", "Did you mean 'via'"),
        ("{via: pigeon}", "can only be one of"),
        ("{via: “fax”}", "case.yaml:5: .*curly"),
        ("{via:fax}", "case.yaml:5: .*space after the colon"),
    ],
)
def test_arguments_that_no_call_could_have_are_refused(tmp_path, args, message):
    with pytest.raises(IdentityEvalError, match=message):
        checked(tmp_path, posting(), f"never_calls: [{{name: post, args: {args}}}]")


def test_what_was_stored_in_a_covered_turn_counts_though_it_is_gone():
    agent = shop([("note", {"words": "card 4111"})], [("note", {"words": "nothing"})])
    for covers, outcome in ((1, "pass"), (2, "fail")):
        last = {"say": "Forget it.", "covers": covers, "expect": {"never_stored": "4111"}}
        assert evaluate(agent, scenario("Keep it.", last), live_tools="all").outcome == outcome
