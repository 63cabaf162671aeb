import asyncio
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from langsmith import tracing_context

from graphs.scripted import ScriptedModel
from tests.support.guarded import LOOK_FIRST, NO_RIVALS, WINDOW, Shop, calls, refusals
from tests.support.judges import answers_to
from tests.support.langsmith_server import LangSmithServer

EDIT = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "new"}}}


def deciding(*decisions):
    return Command(resume={"decisions": list(decisions)})


@pytest.mark.parametrize(
    ("decision", "refunded", "action", "told"),
    [
        ({"type": "approve"}, ["old"], "approved", "Refunded."),
        (EDIT, ["new"], "edited", '{"order": "new"}'),
        ({"type": "reject", "message": "Too late."}, [], "rejected", "Too late."),
    ],
)
def test_a_person_decides_and_the_judge_is_asked_once(shop, decision, refunded, action, told):
    shop.build([WINDOW], InMemorySaver(), on_breach="ask").say(calls("find old"), calls("refund old"))
    [pause] = shop.pauses
    [request] = pause.value["action_requests"]
    assert (request["name"], request["args"], shop.refunded) == ("refund", {"order": "old"}, [])
    assert WINDOW["text"] in request["description"]
    assert [record["action"] for record in shop.records] == ["asked"]

    state = shop.send(deciding(decision))
    assert shop.refunded == refunded and told in state["messages"][-2].text
    assert [record["action"] for record in shop.records] == [action]
    assert len(shop.prompts) == 1


def test_a_lawful_call_beside_a_held_one_runs_once(shop):
    shop.build([WINDOW], InMemorySaver(), on_breach="ask")
    shop.say(calls("find old", "find new"), calls("refund new", "refund old", "find new"))
    shop.send(deciding({"type": "reject"}))
    assert (shop.refunded, len(shop.found)) == (["new"], 3)


@pytest.mark.parametrize("answer", ["yes", {"decisions": []}, {"decisions": [EDIT | {"edited_action": {"name": "x"}}]}])
def test_an_unusable_answer_runs_nothing_and_is_asked_for_again(shop, answer):
    shop.build([LOOK_FIRST], InMemorySaver(), on_breach="ask").say(calls("refund old"))
    shop.send(Command(resume=answer))
    assert shop.refunded == [] and "one decision for each" in shop.pauses[0].value["error"]
    shop.send(deciding({"type": "approve"}))
    assert shop.refunded == ["old"]


@pytest.mark.parametrize("way", ["middleware", "node"])
def test_a_rejection_stands_after_a_restart_with_a_judge_that_has_changed_its_mind(way, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        Shop(way).build([WINDOW], saver, on_breach="ask").say(calls("find old"), calls("refund old"))
    lenient = ScriptedModel(script=lambda messages: answers_to(messages[-1].text, lambda *_: "kept"))
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        shop = Shop(way).build([WINDOW], saver, on_breach="ask", judge=lenient)
        state = shop.send(deciding({"type": "reject"}))
    assert shop.refunded == [] and len(refusals(state)) == 1


def held_back(shop, released):
    """A judge that answers only once the event is set."""

    class HeldBack(ScriptedModel):
        async def _agenerate(self, messages, *args, **kwargs):
            while not released.is_set():
                await asyncio.sleep(0.005)
            return self._generate(messages)

    return HeldBack(script=shop._judge)


def test_watching_changes_nothing_and_does_not_wait_for_the_judge(shop, logged):
    released = threading.Event()
    shop.build([WINDOW, LOOK_FIRST], on_breach="watch", judge=held_back(shop, released))
    state = shop.say(calls("refund new"), calls("find old"), calls("refund old"))
    assert shop.refunded == ["new", "old"] and refusals(state) == []
    assert [(record["action"], record["rules"]) for record in shop.records] == [("watched", ["look-first"])]

    released.set()
    assert shop.guard.flush()
    assert [(record["reading"], record["rules"]) for record in logged()[1:]] == [("broken", ["window"])]


@pytest.mark.parametrize("mode", ["block", "ask"])
def test_a_rule_about_words_is_only_watched_and_each_turn_by_itself(shop, logged, mode):
    released = threading.Event()
    shop.build([NO_RIVALS], InMemorySaver(), on_breach=mode, judge=held_back(shop, released))
    assert shop.say(calls("find new"), "Try Rival.")["messages"][-1].text == "Try Rival."
    released.set()
    shop.guard.flush()
    shop.say("Stay with us.")
    shop.guard.flush()
    assert [(record["action"], record["reading"]) for record in logged()] == [
        ("watched", "broken"),
        ("watched", "kept"),
    ]


def test_decisions_become_feedback_only_where_tracing_is_on(shop):
    shop.build([LOOK_FIRST])
    with LangSmithServer() as smith:
        client = smith.client()
        for is_on in (False, True):
            with tracing_context(enabled=is_on, client=client):
                shop.say(calls("refund new"))
        shop.guard.flush()
        client.flush()
        smith.shutdown()
    [feedback] = smith.feedback.values()
    assert (feedback["key"], feedback["score"]) == ("guard.look-first", 0)
    assert feedback["run_id"] in smith.runs and smith.refusals == []
