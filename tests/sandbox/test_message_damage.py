from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_identity_eval.sandbox.faults.messages import damaged_messages
from langgraph_identity_eval.sandbox.faults.spec import FaultSpec
from langgraph_identity_eval.schema.fault import KINDS, Fault


def history(calls_in_each_turn):
    messages = []
    for turn, count in enumerate(calls_in_each_turn):
        calls = [{"name": "look", "args": {"for": "Heron"}, "id": f"call{turn}.{index}"} for index in range(count)]
        messages += [HumanMessage(f"It is Heron {turn}.", id=f"user{turn}")]
        messages += [AIMessage("", tool_calls=calls, id=f"calls{turn}")] * bool(calls)
        messages += [ToolMessage("found", tool_call_id=call["id"], id=f"result-{call['id']}") for call in calls]
        messages += [AIMessage("Noted.", id=f"reply{turn}")]
    return messages


MESSAGE_KINDS = [name for name, kind in KINDS["checkpoint"].items() if kind.in_node]


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6), st.sampled_from(MESSAGE_KINDS), st.integers(0, 99))
def test_any_damage_changes_the_copy_and_keeps_each_call_with_its_result(turns, kind, seed):
    messages = history(turns)
    damaged = damaged_messages(messages, FaultSpec(Fault(target="checkpoint", kind=kind), seed))

    assert damaged != messages == history(turns)
    assert len({message.id for message in damaged}) == len(damaged)
    waiting = []
    for message in damaged:
        if message.type == "tool":
            assert message.tool_call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", [])]
    assert not waiting
