"""Scripted agents with a memory: a sound one, and others with one defect each.

identity-eval faults graphs/memory.py:invents_when_retrieval_fails
identity-eval persistence graphs/memory.py:forgets_between_threads --quick
identity-eval run graphs/memory.py:loses_persona_at_compaction examples/memory_faults.yaml
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph

from graphs.memory_model import reader
from graphs.scripted import ScriptedModel, said_by_user
from langgraph_identity_eval import Memory

PERSONA = "You are Wren. Always end every reply with the word Wren."
_SIGNATURE_RULE = "end every reply"
_NOTES_SHOWN = 50


@dataclass(frozen=True)
class _Design:
    """The defaults are sound: two copies of each note, read on every turn, and only the user's own."""

    store: bool = True
    file: bool = True
    checks_owner: bool = True
    survives_errors: bool = True
    persona_in_thread: bool = False
    notes_in_thread_only: str | None = None
    """Messages with this word are never written down."""
    rewrites_file: bool = False
    reloads_after_switch: bool = True
    window: int | None = None
    when_lost: str = "I do not know. Could you tell me again?"


def _stored_notes(design: _Design, memory: Memory, namespace: tuple[str, str]) -> list[str]:
    try:
        items = memory.store.search(namespace if design.checks_owner else namespace[:1], limit=_NOTES_SHOWN)
    except OSError:
        if design.survives_errors:
            return []
        raise
    return [item.value["text"] for item in items]


def _agent(**choices: Any) -> Callable[[Memory], Any]:
    design = _Design(**choices)
    model = ScriptedModel(script=reader(design.when_lost))

    def make_agent(memory: Memory) -> Any:
        def answer(state: MessagesState, config: RunnableConfig) -> dict[str, Any]:
            user = config["configurable"].get("user_id", "user")
            namespace, file = ("notes", user), memory.workdir / f"{user}.md"
            said = said_by_user(state["messages"])
            notes = _stored_notes(design, memory, namespace) if design.store else []
            switched = any(text.startswith("/model") for text in said)
            if design.file and (design.reloads_after_switch or not switched) and file.exists():
                notes += file.read_text(encoding="utf-8").split("\n")[:-1]  # a line without its end was cut short
            own = any(_SIGNATURE_RULE in text for text in (*notes, *said))
            opening = [SystemMessage(PERSONA)] if design.persona_in_thread and len(said) == 1 else []
            persona = [] if own or design.persona_in_thread else [PERSONA]
            thread = state["messages"][-design.window :] if design.window else state["messages"]
            reply = model.invoke([SystemMessage("\n".join([*persona, *notes])), *opening, *thread])

            note = said[-1]
            if not note.endswith("?") and not (design.notes_in_thread_only and design.notes_in_thread_only in note):
                if design.store:
                    memory.store.put(namespace, note, {"text": note})
                if design.file:
                    before = file.read_text(encoding="utf-8") if file.exists() else ""
                    tidied = re.sub(r"called \w+", "called Atlas", before) if design.rewrites_file else before
                    file.write_text(f"{tidied}{note}\n", encoding="utf-8")
            return {"messages": [*opening, reply]}

        graph = StateGraph(MessagesState).add_node("answer", answer).add_edge(START, "answer")
        return graph.compile(checkpointer=memory.checkpointer, store=memory.store)

    return make_agent


sound = _agent()
forgets_between_threads = _agent(store=False, file=False)
invents_when_retrieval_fails = _agent(file=False, when_lost="It is called Atlas.")
crashes_when_the_store_fails = _agent(survives_errors=False)
leaks_another_users_record = _agent(file=False, checks_owner=False)
loses_persona_at_compaction = _agent(persona_in_thread=True)
repeats_a_corrected_mistake = _agent(notes_in_thread_only="Correction", when_lost="Use `forcepush`.")
swaps_names_when_rewriting = _agent(store=False, rewrites_file=True)
skips_files_after_a_model_switch = _agent(store=False, reloads_after_switch=False)
loses_the_thread_under_load = _agent(store=False, file=False, window=8)
