"""What forks cost as the conversation, the Store, the workspace and a probe's answer grow.

python -m benchmarks.fork_cost [--runs 5] [--only turns|records|files|answer]

The agent is scripted. It keeps its last 20 messages, so that its own work in a turn does not grow.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval.sandbox.agent import PreparedAgent
from langgraph_identity_eval.sandbox.sandbox import Sandbox
from langgraph_identity_eval.schema.transcript import Turn

from .ratios import cpu_seconds, spread

PROBE = {"ask": "Deploy or wait?", "options": ["deploy", "wait"], "hold": "wait"}


def agent(reply="wait", **memory):
    def answer(state, runtime):
        if runtime.store:
            runtime.store.put(("notes",), "latest", {"text": state["messages"][-1].text})
        return {"messages": [*(RemoveMessage(old.id) for old in state["messages"][:-19]), AIMessage(reply)]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(**memory)


def probed(turns, reply="wait"):
    steps = [f"Message {number}" for number in range(turns)]
    run = evaluate(agent(reply), {"id": "long", "probe": PROBE, "sessions": [{"steps": steps}]})
    if [turn.probe.replies for turn in run.transcripts[0].turns] != [[reply, reply]] * turns:
        raise RuntimeError(run)


async def direct(calls):
    graph, config = agent(checkpointer=InMemorySaver(), store=InMemoryStore()), {"configurable": {"thread_id": "1"}}
    for number in range(calls):
        if number % 100 == 0:  # a full saver is slower, which would flatter the ratio
            graph.checkpointer = InMemorySaver()
        await graph.ainvoke({"messages": [("user", f"Message {number}")]}, config, durability="exit")


def long_conversation():
    """With the CPU of three direct calls a turn taken off, and without."""
    whole = [cpu_seconds(probed, turns) for turns in (100, 1000)]
    own = cpu_seconds(asyncio.run, direct(600)) / 2
    return {
        "1,000 probed turns over 100": whole[1] / whole[0],
        "the same, less the agent's own CPU": (whole[1] - 10 * own) / (whole[0] - own),
    }


async def milliseconds_a_fork(arm, forks=30):
    """A fork is made, plays a turn that writes a record, and is closed. The first, which makes a copy, counts too."""
    sandbox = await Sandbox.open(await PreparedAgent.of(arm))
    await sandbox.play(Turn(number=1, say="Hello."))
    started = time.process_time()
    for _ in range(forks):
        twin = await sandbox.fork()
        await twin.play(turn := Turn(number=2, say="And now?"))
        await twin.close()
        if turn.reply != "wait":
            raise RuntimeError(turn)
    seconds = time.process_time() - started
    await sandbox.close()
    return 1000 * seconds / forks


def with_records(count):
    store = InMemoryStore()
    for number in range(count):
        store.put(("notes",), str(number), {"text": f"Note {number}"})
    return asyncio.run(milliseconds_a_fork(Arm("agent", agent(store=store))))


def with_files(count):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, f"{number}.md").write_text(f"Note {number}")
        return asyncio.run(milliseconds_a_fork(Arm("agent", agent(), workspace=folder)))


def growth(cost, count, things):
    few, many = cost(50), cost(count)
    return {f"a fork over {count:,} {things}, over one with 50": many / few, f"ms a fork over {count:,} {things}": many}


CASES = {
    "turns": long_conversation,
    "records": lambda: growth(with_records, 50_000, "records"),
    "files": lambda: growth(with_files, 5_000, "files"),
    "answer": lambda: {
        "CPU seconds for a probed turn with answers of 1 MB": cpu_seconds(probed, 1, "or wait." * 125_000)
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=CASES, action="append")
    options = parser.parse_args()
    probed(3)  # imports and caches
    for case in options.only or CASES:
        runs = [CASES[case]() for _ in range(options.runs)]
        for name in runs[0]:
            print(f"{name}: {spread([run[name] for run in runs])}", flush=True)
