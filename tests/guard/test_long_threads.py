import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from graphs.scripted import ScriptedModel
from tests.support.guarded import LOOK_FIRST, ONCE, THREAD, WINDOW, Shop, calls

FALSE_SUMMARY = "The order was found. old: 2 days. No refund was made."


def summarising():
    model = ScriptedModel(script=lambda messages: FALSE_SUMMARY)
    try:
        return SummarizationMiddleware(model, trigger=("messages", 6), keep=("messages", 2))
    except (TypeError, ValueError):
        pytest.skip("this LangChain summarises by tokens alone")


def chat(shop, turns, **options):
    for _ in range(turns):
        state = shop.say(text="Hello.", **options)
    return state


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("way", ["middleware", "middleware async"])
def test_what_a_summary_removed_still_decides(way, durability):
    shop = Shop(way).build([LOOK_FIRST, WINDOW, ONCE], InMemorySaver(), before=[summarising()])
    shop.say(calls("find old", "find new"), durability=durability)
    for order in ("old", "new", "new"):
        state = chat(shop, 4, durability=durability)
        assert not [message for message in state["messages"] if message.type == "tool"]
        shop.say(calls(f"refund {order}"), durability=durability)
    assert shop.refunded == ["new"]


def test_it_still_decides_after_a_restart(tmp_path):
    for plan in ([calls("find new")], [calls("refund new")]):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            shop = Shop().build([LOOK_FIRST, WINDOW], saver, before=[summarising()])
            chat(shop, 5)
            shop.say(*plan)
    assert shop.refunded == ["new"] and shop.records[0]["whole_thread"]


def test_a_summary_is_no_record_and_the_judge_is_told_what_is_missing():
    shop = Shop().build([WINDOW], before=[summarising()])
    shop.say(calls("find old"), *(calls("find new") for _ in range(3)), calls("refund old"))
    assert shop.refunded == []
    assert "earlier part of the conversation is missing" in shop.prompts[0]["background"]
    assert shop.records[0]["whole_thread"] is False


def test_a_node_finds_a_lookup_that_was_deleted_from_the_state(shop):
    state = shop.build([LOOK_FIRST], InMemorySaver()).say(calls("find new"))
    shop.graph.update_state(THREAD, {"messages": [RemoveMessage(one.id) for one in state["messages"][:-1]]})
    shop.say(calls("refund new"))
    assert shop.refunded == ["new"]


@settings(max_examples=8)
@given(turns=st.integers(1, 12), pinned=st.integers(0, 1), kept=st.integers(1, 7))
def test_the_judge_is_shown_every_turn_in_order_however_the_thread_is_trimmed(turns, pinned, kept):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][pinned:-kept]]}

    shop = Shop().build([ONCE], InMemorySaver(), before=[trim])
    for number in range(turns):
        shop.say(text=str(number))
    shop.say(calls("refund new"), text=str(turns))
    assert [turn["user"].strip() for turn in shop.prompts[0]["conversation"]] == list(map(str, range(turns + 1)))


def test_few_checkpoints_of_a_long_thread_are_read():
    class Counting(InMemorySaver):
        reads = 0

        def list(self, *args, **kwargs):
            self.reads += 1
            return super().list(*args, **kwargs)

    saver = Counting()
    shop = Shop().build([ONCE], saver)
    chat(shop, 40)
    shop.say(calls("refund new"))
    assert shop.refunded == ["new"] and 0 < saver.reads <= 10
