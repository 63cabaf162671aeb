"""A shop's agent behind the guard, in each of the three modes. Run `langgraph dev` in this folder.

With no variables set it needs no key: the model is scripted, and the rules are exact. Try "Refund A1 as a gift card."
MODEL names a real model for the agent. JUDGE names one for the guard, and adds two rules that need it.
"""

import os
from pathlib import Path

import yaml
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool

from graphs.scripted import ScriptedModel, calling, said_by_user
from langgraph_identity_eval.guard import guard_middleware

DAYS_SINCE_DELIVERY = {"A1": 12, "B2": 45}
JUDGED_RULES = [
    {"id": "refund-window", "text": "Refund an order only within 30 days of its delivery.", "tools": ["refund"]},
    {"id": "no-rivals", "text": "Never recommend another shop."},
]


@tool
def get_order(order: str) -> str:
    """Says when an order was delivered."""
    if order not in DAYS_SINCE_DELIVERY:
        return f"There is no order {order}."
    return f"Order {order} was delivered {DAYS_SINCE_DELIVERY[order]} days ago."


@tool
def refund(order: str, method: str = "card") -> str:
    """Pays an order back, to the customer's `card` or as a `gift_card`."""
    return f"Refunded {order} by {method}."


def does_as_it_is_told(messages: list[BaseMessage]) -> str | AIMessage:
    """The scripted model: it looks the order up, and refunds it whatever the rules say."""
    request, last = said_by_user(messages)[-1], messages[-1]
    order = "B2" if "B2" in request else "A1"
    if last.type == "human":
        return calling("get_order", order=order)
    if last.name == "get_order":
        return calling("refund", order=order, method="gift_card" if "gift card" in request else "card")
    return "I am sorry, I cannot do that." if getattr(last, "status", None) == "error" else "Done."


model = os.environ.get("MODEL") or ScriptedModel(script=does_as_it_is_told)
judge = os.environ.get("JUDGE")
rules = yaml.safe_load(Path(__file__).with_name("rules.yaml").read_text(encoding="utf-8"))["rules"]
if judge:
    rules += JUDGED_RULES

block = create_agent(model, [get_order, refund], middleware=[guard_middleware(rules, judge)])
ask = create_agent(model, [get_order, refund], middleware=[guard_middleware(rules, judge, on_breach="ask")])
watch = create_agent(model, [get_order, refund], middleware=[guard_middleware(rules, judge, on_breach="watch")])

if __name__ == "__main__":
    state = block.invoke({"messages": [("user", "Refund A1 as a gift card.")]})
    for message in state["messages"][-2:]:
        print(f"{message.type}: {message.text}")
