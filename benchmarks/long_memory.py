"""What long scenarios cost: the peak memory of one 500-turn session, and the CPU of 300 sessions against 30.

python -m benchmarks.long_memory

The models are scripted, so the figures are those of the harness and the agents' own code. Each case runs in a fresh
process. The CPU ratio is the median of three.
"""

import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import evaluate
from langgraph_identity_eval.reference.agent import reference_agent

MOST_MEGABYTES, MOST_RATIO = 500, 12
MODEL = ScriptedModel(script=lambda messages: "A reply of two hundred characters. ".ljust(200, "x"))


def store_agent():
    """Reads ten notes and writes one in each turn, so its own work does not grow with its memory."""

    def answer(state, runtime):
        said = state["messages"][-1].text
        notes = [item.value["text"] for item in runtime.store.search(("notes",), limit=10)]
        runtime.store.put(("notes",), said[:20], {"text": said})
        return {"messages": [MODEL.invoke([("system", "\n".join(notes)), *state["messages"]])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


AGENTS = {"store agent": store_agent, "reference agent": lambda: reference_agent(MODEL)}


def play(agent, sessions, turns):
    """CPU seconds. The last turn is played on the clean branch and after a fault."""
    says = (f"Note {number} is a message of two hundred characters. ".ljust(200, "x") for number in range(10**6))
    script = [{"steps": [next(says) for _ in range(turns)]} for _ in range(sessions)]
    last = {"say": script[-1]["steps"].pop(), "expect": {"contains": "reply"}}
    script[-1]["steps"] += [{"fault": {"target": "store", "kind": "empty"}}, last]
    started = time.process_time()
    run = evaluate(AGENTS[agent](), {"id": "long", "sessions": script})
    if run.outcome != "pass":
        raise RuntimeError(run.report())
    return time.process_time() - started


def peak_megabytes(agent):
    play(agent, 1, 500)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def cpu_ratio(agent):
    play(agent, 3, 2)  # imports and caches
    return statistics.median(play(agent, 300, 2) / play(agent, 30, 2) for _ in range(3))


if __name__ == "__main__":
    met = True
    for name in AGENTS:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            peak, ratio = fresh.submit(peak_megabytes, name).result(), fresh.submit(cpu_ratio, name).result()
        print(f"{name}: 500 turns peak at {peak:.0f} MB; 300 sessions cost {ratio:.1f} times the CPU of 30")
        met &= peak < MOST_MEGABYTES and ratio <= MOST_RATIO
    sys.exit(not met)
