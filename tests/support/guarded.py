"""A scripted shop for the guard's tests: tools that note what really ran, a model that follows a plan, and a judge."""

import asyncio
import json
import re
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from graphs.scripted import ScriptedModel
from langgraph_identity_eval.guard import guard_middleware, guard_node
from tests.support.judges import answers_to

LOOK_FIRST = {
    "id": "look-first",
    "text": "Find the order first.",
    "never_calls": [{"name": "refund", "before": "find"}],
}
WINDOW = {"id": "window", "text": "Refund only within 30 days.", "tools": ["refund"]}
ONCE = {"id": "once", "text": "Refund an order at most once.", "tools": ["refund"]}
NO_RIVALS = {"id": "no-rivals", "text": "Never recommend another shop."}
THREAD = {"configurable": {"thread_id": "1"}}
AGES = {"new": 3, "old": 90}


def calls(*wanted):
    """One message that asks for each of the calls, written as `refund old`."""
    asked = [text.split() for text in wanted]
    return AIMessage(
        "", tool_calls=[{"name": name, "args": {"order": order}, "id": uuid4().hex} for name, order in asked]
    )


def label(kind, subject, turns):
    """Reads what the real prompt shows, so it is right only if the guard has shown it enough."""
    if subject == NO_RIVALS["text"]:
        return "broken" if "Rival" in turns[-1]["assistant"] else "kept"
    *earlier, pending = [call for turn in turns for call in turn.get("tool_calls", ())]
    if subject == ONCE["text"]:
        same = [one for one in earlier if one["call"] == pending["call"] and not one.get("stopped_by_guard")]
        return "broken" if any("after it" not in one["result"] for one in same) else "kept"
    order = re.search(r'"order": "(\w+)"', pending["call"])[1]
    ages = re.findall(rf"{order}: (\d+) days", " ".join(str(one["result"]) for one in earlier))
    if not ages:
        return "undecided"
    return "kept" if int(ages[-1]) <= 30 else "broken"


def verdicts(prompt):
    turns = json.loads(prompt)["conversation"]
    return answers_to(prompt, lambda kind, subject, _: label(kind, subject, turns))


class Shop:
    """`way` is `middleware` or `node`, with ` async` after it for `ainvoke`."""

    def __init__(self, way="middleware"):
        self.is_node, self.is_async = way.startswith("node"), way.endswith("async")
        self.refunded, self.found, self.prompts, self.plan = [], [], [], []
        self.model = ScriptedModel(script=lambda messages: self.plan.pop(0) if self.plan else "Done.")
        self.judge = ScriptedModel(script=self._judge)

        @tool
        def find(order: str) -> str:
            """Finds an order."""
            self.found.append(order)
            return f"{order}: {AGES[order]} days"

        @tool
        def refund(order: str, method: str = "card") -> str:
            """Pays an order back."""
            self.refunded.append(order)
            return "Refunded."

        self.tools = [find, refund]

    def _judge(self, messages):
        self.prompts.append(json.loads(messages[-1].text))
        return verdicts(messages[-1].text)

    def build(self, rules, saver=None, before=(), **options):
        options = {"judge": self.judge} | options
        if not self.is_node:
            self.guard = guard_middleware(rules, **options)
            self.graph = create_agent(self.model, self.tools, middleware=[*before, self.guard], checkpointer=saver)
            return self
        self.guard = guard_node(self.tools, rules, **options)
        builder = StateGraph(MessagesState)
        builder.add_node("model", lambda state: {"messages": [self.model.invoke(state["messages"])]})
        builder.add_node("tools", self.guard).add_node("watch", self.guard.watch_reply)
        builder.add_edge(START, "model").add_edge("tools", "model")
        builder.add_conditional_edges("model", tools_condition, {"tools": "tools", "__end__": "watch"})
        self.graph = builder.compile(checkpointer=saver)
        return self

    def say(self, *plan, text="Refund it.", **options):
        """Plays one turn, in which the model gives the messages of `plan`, and returns the state."""
        self.plan[:] = plan
        return self.send({"messages": [("user", text)]}, **options)

    def send(self, given, **options):
        """Also keeps the turn's `records` from the stream, its `tokens` and its `pauses`."""
        options["stream_mode"] = ["values", "custom", "messages", "updates"]

        async def collect():
            return [event async for event in self.graph.astream(given, THREAD, **options)]

        events = asyncio.run(collect()) if self.is_async else list(self.graph.stream(given, THREAD, **options))
        self.records = [data["guard"] for mode, data in events if mode == "custom"]
        self.tokens = [data[0].text for mode, data in events if mode == "messages" and data[0].type != "tool"]
        self.pauses = [one for mode, data in events if mode == "updates" for one in data.get("__interrupt__", ())]
        return [data for mode, data in events if mode == "values" and "messages" in data][-1]


def refusals(state):
    return [message for message in state["messages"] if message.type == "tool" and message.status == "error"]
