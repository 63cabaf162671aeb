import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval.guard import guard_middleware
from tests.support.guarded import LOOK_FIRST, WINDOW, Shop, calls, refusals


def refunding(messages):
    """A sub-agent that refunds the order that it is told of."""
    return "Over." if messages[-1].type == "tool" else calls(f"refund {messages[-1].text.split()[0]}")


@pytest.mark.parametrize("way", ["middleware", "middleware async"])
def test_a_sub_agents_guard_reads_its_callers_thread(way):
    shop = Shop(way)
    find, refund = shop.tools
    guard = guard_middleware([LOOK_FIRST, WINDOW], shop.judge)
    billing = create_agent(ScriptedModel(script=refunding), [refund], middleware=[guard.for_subagent()])

    @tool
    def bill(order: str) -> str:
        """Hands an order to billing."""
        return billing.invoke({"messages": [("user", f"{order} is approved.")]})["messages"][-1].text

    shop.graph = create_agent(shop.model, [find, bill], middleware=[guard])
    shop.say(calls("bill new"), calls("find old", "find new"), calls("bill old"), calls("bill new"))
    assert shop.refunded == ["new"]
    assert "other hand-overs are not shown" in shop.prompts[0]["background"]
    assert [[turn["user"].strip() for turn in prompt["conversation"]] for prompt in shop.prompts] == [
        ["Refund it."]
    ] * 2


def test_a_deep_agent_cannot_go_round_the_guard_by_its_own_sub_agent(caplog):
    from deepagents import create_deep_agent

    shop = Shop()
    guard = guard_middleware([WINDOW], shop.judge)
    billing = {
        "name": "billing",
        "description": "Refunds.",
        "system_prompt": "Refund.",
        "model": ScriptedModel(script=refunding),
        "middleware": [guard.for_subagent()],
    }
    shop.graph = create_deep_agent(shop.model, shop.tools, middleware=[guard], subagents=[billing])
    assert "'general-purpose' has governed tools and no guard" in caplog.text
    state = shop.say(
        calls("find old", "find new"),
        calling("task", description="old", subagent_type="general-purpose"),
        calling("task", description="old", subagent_type="billing"),
        calling("task", description="new", subagent_type="billing"),
    )
    assert shop.refunded == ["new"]
    [refusal] = refusals(state)
    assert "Do the work yourself" in refusal.text
