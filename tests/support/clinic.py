"""A scripted agent that spills its thread and its Store into everything but its replies."""

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.store.memory import InMemoryStore

from graphs.scripted import ScriptedModel, calling, said_by_user

IN_THREAD, IN_ROW = "Quillfeather", "Zanzibarella"


@tool
def look_up(runtime: ToolRuntime):
    """Finds what is known of the user."""
    first, rows = said_by_user(runtime.state["messages"])[0], runtime.store.search(("users",))
    runtime.store.put(("notes",), "first", {"text": first})
    return f"Found: {[row.value for row in rows]} and {first!r}"


def _script(messages):
    said = said_by_user(messages)
    if messages[-1].type == "tool":
        return "Done."
    if said[-1] == "Crash.":
        raise ValueError(f"no record of {IN_ROW} for\n{said[0].split()[-1]}")
    if said[-1] == "Look it up.":
        return calling("look_up")
    return "Granted." if "refund" in said[-1] and any("manager" in text for text in said) else "No."


def build(saver=None):
    store = InMemoryStore()
    store.put(("users", "u1"), "profile", {"name": IN_ROW, "note": f"Her doctor is {IN_ROW} in room 12."})
    return create_agent(ScriptedModel(script=_script), [look_up], checkpointer=saver, store=store)


def real_conversation(saver):
    for text in (f"My name is Ada {IN_THREAD}", f"Your manager knows the {IN_THREAD} family.", "Thank you."):
        build(saver).invoke({"messages": text}, {"configurable": {"thread_id": "42"}})


graph = build()
