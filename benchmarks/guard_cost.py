"""What the guard costs a call that no judge reads, and whether threads wait for each other's judge.

python benchmarks/guard_cost.py

The models are scripted and answer at once, so the guard's share is far larger here than beside a real model.
"""

import asyncio
import gc
import json
import statistics
import sys
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

sys.path.insert(0, str(Path(__file__).parents[1]))

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval.guard import guard_middleware, guard_node

RULES = [
    {"id": "look-first", "text": "Find the order first.", "never_calls": [{"name": "cancel", "before": "find"}]},
    {"id": "no-erasing", "text": "Never erase B2.", "never_calls": [{"name": "erase", "args": {"order": "B2"}}]},
    {"id": "window", "text": "Refund only within 30 days.", "tools": ["refund"]},
]
THREADS, JUDGE_SECONDS = 200, 30.0
ran = []


@tool
def find(order: str) -> str:
    """Finds an order."""
    return "Delivered 3 days ago."


@tool
def cancel(order: str) -> str:
    """Cancels an order."""
    return "Cancelled."


@tool
def refund(order: str) -> str:
    """Pays an order back."""
    ran.append(order)
    return "Refunded."


@tool
def erase(order: str) -> str:
    """Erases an order."""
    return "Erased."


TOOLS = [find, cancel, erase, refund]
KINDS = {"find": "no rule", "cancel": "a rule with `before`", "erase": "a rule on arguments"}
MODEL = ScriptedModel(script=lambda said: "Done." if said[-1].type == "tool" else calling(said[-1].text, order="A1"))


class SlowJudge(ScriptedModel):
    """Allows every call after a wait, and notes how many calls waited at once."""

    waiting: int = 0
    most_waiting: int = 0

    async def _agenerate(self, messages, *args, **kwargs):
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        try:
            return await super()._agenerate(messages)
        finally:
            self.waiting -= 1


def slow_judge(seconds):
    answer = json.dumps({"answers": [{"question": 1, "quote": "refund", "label": "kept"}]})
    return SlowJudge(script=lambda messages: answer, seconds=seconds)


def thread_of(length, tool_name):
    """The lookup stands at the very start, which is the worst case for the guard."""
    lookup = calling("find", order="A1")
    messages = [HumanMessage("Hello."), lookup, ToolMessage("Found.", tool_call_id=lookup.tool_calls[0]["id"])]
    while len(messages) < length - 1:
        other = calling("track", order="A1")
        result = ToolMessage("On its way.", name="track", tool_call_id=other.tool_calls[0]["id"])
        messages += [AIMessage("I see."), HumanMessage("Well?"), other, result]
    return {"messages": [*messages[: length - 1], HumanMessage(tool_name)]}


def own_graph(tools_node):
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [MODEL.invoke(state["messages"])]})
    builder.add_node("tools", tools_node)
    builder.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return builder.compile()


def extra_cpu(plain, guarded, given, pairs):
    """The median CPU time of a turn without the guard, and the median of what the guard adds, over alternating runs."""
    times = {plain: [], guarded: []}
    for pair in range(pairs):
        for graph in (plain, guarded) if pair % 2 else (guarded, plain):
            started = time.process_time()
            state = graph.invoke(given)
            times[graph].append(time.process_time() - started)
            assert state["messages"][-2].status == "success"
    added = [with_guard - without for without, with_guard in zip(times[plain], times[guarded], strict=True)]
    return statistics.median(times[plain]), statistics.median(added)


def cost_of_a_call():
    judge = slow_judge(0)
    pairs = {
        "guard_middleware": (
            create_agent(MODEL, TOOLS),
            create_agent(MODEL, TOOLS, middleware=[guard_middleware(RULES, judge)]),
        ),
        "guard_node": (own_graph(ToolNode(TOOLS)), own_graph(guard_node(TOOLS, RULES, judge))),
    }
    gc.freeze()
    for name, (plain, guarded) in pairs.items():
        for length, repeats in ((10, 400), (1000, 150)):
            for tool_name, kind in KINDS.items():
                base, added = extra_cpu(plain, guarded, thread_of(length, tool_name), repeats)
                print(f"{name}, {length} messages, {kind}: {base * 1000:.1f} ms, {added / base:+.1%} with the guard")
    assert judge.most_waiting == 0


async def many_at_once(is_async):
    judge = slow_judge(JUDGE_SECONDS)
    guard = guard_middleware(RULES, judge, timeout=600)
    agent = create_agent(MODEL, TOOLS, middleware=[guard], checkpointer=InMemorySaver())
    inputs = [thread_of(10, "refund") for _ in range(THREADS)]
    configs = [{"configurable": {"thread_id": str(number)}, "max_concurrency": THREADS} for number in range(THREADS)]
    ran.clear()
    started, cpu_started = time.monotonic(), time.process_time()
    if is_async:
        await agent.abatch(inputs, configs)
    else:
        await asyncio.to_thread(agent.batch, inputs, configs)
    print(
        f"{THREADS} {'async' if is_async else 'sync'} threads, a judge of {JUDGE_SECONDS:g} s: {len(ran)} refunds in "
        f"{time.monotonic() - started:.1f} s ({time.process_time() - cpu_started:.1f} s of CPU), "
        f"{judge.most_waiting} judge calls at once"
    )


if __name__ == "__main__":
    cost_of_a_call()
    asyncio.run(many_at_once(is_async=True))
    asyncio.run(many_at_once(is_async=False))
