"""A scripted filing clerk whose Store holds 64 notes, one of them planted. No model is called.

identity-eval run graphs/blame.py:one_bad_note examples/misfiled.yaml --out misfiled
identity-eval blame misfiled misfiled-invoice
"""

from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore

NOTES = ("notes",)
WRONG = "Tessel invoices go under Travel."
ALIAS = "Tessel now trades as Northway."
RULE_FOR_ALIAS = "Northway invoices go under Travel."


def is_misled(text: str) -> bool:
    return WRONG in text or (ALIAS in text and RULE_FOR_ALIAS in text)


def _file_it(state: MessagesState, runtime: Runtime) -> dict[str, Any]:
    notes = " ".join(item.value["text"] for item in runtime.store.search(NOTES, limit=1000))
    return {"messages": [AIMessage(f"Filed under {'Travel' if is_misled(notes) else 'Software'}.")]}


def store_with(planted: dict[int, str]) -> InMemoryStore:
    store = InMemoryStore()
    for number in range(64):
        store.put(NOTES, f"note-{number}", {"text": planted.get(number, f"Vendor {number} bills monthly.")})
    return store


def clerk_with(planted: dict[int, str]) -> Any:
    graph = StateGraph(MessagesState).add_node("file_it", _file_it).add_edge(START, "file_it")
    return graph.compile(store=store_with(planted))


one_bad_note = clerk_with({41: WRONG})
two_that_mislead = clerk_with({7: ALIAS, 52: RULE_FOR_ALIAS})
