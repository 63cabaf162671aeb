"""An application counter outlives a revision, so it says nothing of the current value.

From the repository's top folder: python -m examples.misleading_counter
"""

from langgraph.store.memory import InMemoryStore

from graphs.learning import RULES, observe, select
from langgraph_identity_eval import audit

store = InMemoryStore()
observe(store, "Tessel", "Software")
filed = [select(store, "Tessel") for _ in range(9)]
observe(store, "Tessel", "Hosting")  # the user finds all nine in the wrong place

record = store.get(RULES, "Tessel").value
print(f"The record says: {record['category']}, applied {record['applications']} times.")
print(f"Invoices filed under {record['category']}: {filed.count(record['category'])}.")

flag = audit(store).flags["application"]
print(f"The audit says: application {flag.presence}. {flag.shows}\nIt may not be concluded: {flag.does_not_show}")
