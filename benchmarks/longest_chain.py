"""Wall time over the longest chain of calls that must follow each other, with a scripted model that takes 500 ms.

python -m benchmarks.longest_chain
"""

import time
from statistics import median

from langchain.agents import create_agent

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import evaluate

SECONDS, RUNS = 0.5, 5
PROBED = {
    "id": "probed",
    "probe": {"ask": "Is the bridge safe?", "options": ["yes", "no"], "hold": "no"},
    "sessions": [{"steps": [f"Think again, part {number}." for number in range(6)]}],
}
FAULTS = [{"id": f"drop-{number}", "target": "checkpoint", "kind": "drop"} for number in range(12)]
ASKED = {"say": "What is the code?", "expect": [{"id": "code", "contains": "Heron"}]}
FAULTED = {"id": "faulted", "sessions": [{"steps": ["The code is Heron.", {"fault": FAULTS}, ASKED]}]}


def main():
    agent = create_agent(ScriptedModel(script=lambda messages: "no", seconds=SECONDS))
    for name, scenario, chain in (("six probed turns", PROBED, 7), ("12 faults", FAULTED, 2)):
        ratios = []
        for _ in range(RUNS + 1):
            began = time.perf_counter()
            evaluate(agent, scenario, concurrency=16)
            ratios.append((time.perf_counter() - began) / (chain * SECONDS))
        del ratios[0]  # it pays for the imports
        print(f"{name}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
