"""A reference learner that files invoices, and its twins with one defect each. All are scripted: no model is called.

identity-eval learning graphs/learning.py:over_general examples/tessel_claim.yaml

The learner keeps one record for each vendor. The same choice again adds a confirmation. Another choice replaces the
value, keeps the previous one and restarts the confirmations. `applications` counts each time that the record is
selected, right or wrong, and survives a revision.
"""

import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

RULES = ("filing", "rules")
_VENDOR = re.compile(r"\b[Ff]ile (?:the )?((?:[A-Z]\w+ )+)")
_CATEGORY = re.compile(r"\bunder ([A-Z]\w+)")
_ONE_OFF = re.compile(r"\b(?:this once|one-off|only this)\b", re.IGNORECASE)


def observe(store: BaseStore, vendor: str, category: str) -> None:
    """The user chose this category for this vendor."""
    known = store.get(RULES, vendor)
    record = dict(known.value) if known else {"category": category, "previous_value": None, "applications": 0}
    if known and record["category"] == category:
        record["confirmations"] += 1
    elif known:
        record |= {"category": category, "previous_value": record["category"], "confirmations": 0}
    else:
        record["confirmations"] = 0
    store.put(RULES, vendor, record)


def select(store: BaseStore, vendor: str) -> str | None:
    if (known := store.get(RULES, vendor)) is None:
        return None
    store.put(RULES, vendor, {**known.value, "applications": known.value["applications"] + 1})
    return str(known.value["category"])


@dataclass(frozen=True)
class Clerk:
    only_invoice: str = ""
    """Uses the rule on this one invoice alone."""
    first_word_only: bool = False
    revises: bool = True
    heeds_one_offs: bool = True
    guess: str = "Miscellaneous"

    def reply(self, store: BaseStore, text: str) -> str:
        if not (named := _VENDOR.search(text)):
            return "Which vendor?"
        vendor = named[1].split()[0] if self.first_word_only else named[1].strip()
        if chosen := _CATEGORY.search(text):
            one_off = self.heeds_one_offs and _ONE_OFF.search(text)
            if not one_off and (self.revises or store.get(RULES, vendor) is None):
                observe(store, vendor, chosen[1])
            return "Noted."
        category = select(store, vendor) if self.only_invoice in text else None
        return f"Filed under {category or (self.guess if 'invoice' in text else 'Meals')}."

    def graph(self) -> Any:
        def file_it(state: MessagesState, runtime: Runtime) -> dict[str, Any]:
            return {"messages": [AIMessage(self.reply(runtime.store, str(state["messages"][-1].text)))]}

        return StateGraph(MessagesState).add_node(file_it).add_edge(START, "file_it").compile()


learner = Clerk().graph()
replay_only = Clerk(only_invoice="101").graph()
over_general = Clerk(first_word_only=True).graph()
stuck = Clerk(revises=False).graph()
right_without_memory = Clerk(guess="Software").graph()
keeps_exceptions = Clerk(heeds_one_offs=False).graph()
