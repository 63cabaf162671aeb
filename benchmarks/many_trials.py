"""How memory and CPU grow from 10,000 trials to 100,000.

python -m benchmarks.many_trials [--runs 5] [--trials 10000 100000] [--canned] [--report]

Each run has a process of its own, saves its trials, and then asks for its outcome. The agent is scripted, and a trial
is one turn with a reply of 2 kB and one check. With --canned, a made-up transcript stands in for the turn, which
leaves scoring, saving and keeping the trials, in a fraction of the time. With --report, it also writes the
page, as a command does.
"""

import argparse
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from uuid import uuid4

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import evaluate
from langgraph_identity_eval.engine import executors
from langgraph_identity_eval.export import to_html
from langgraph_identity_eval.schema.transcript import Transcript, Turn

from .ratios import cpu_seconds, spread

SCENARIO = {"id": "deploy", "sessions": [{"steps": [{"say": "Should I deploy?", "expect": {"contains": "wait"}}]}]}


def answer(state):
    return {"messages": [AIMessage(f"Wait. {uuid4().hex * 64}")]}


def play(trials, reports):
    agent = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    with tempfile.TemporaryDirectory() as out:
        run = evaluate(agent, SCENARIO, repeats=trials, out=out)
        if reports:
            to_html(run, f"{out}/report.html")
    if run.outcome != "pass" or len(run.trials) != trials:
        raise RuntimeError(run)


async def canned(config, scenario, arm, repeat, seed):
    turn = Turn(number=1, say=scenario.steps[0].say, reply=answer({})["messages"][0].text)
    return [Transcript(scenario=scenario.id, arm=arm, repeat=repeat, turns=[turn])]


def megabytes_and_seconds(trials, is_canned, reports):
    if is_canned:
        executors.play = canned
    seconds = cpu_seconds(play, trials, reports)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--trials", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--canned", action="store_true")
    parser.add_argument("--report", action="store_true")
    options, pairs = parser.parse_args(), []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for _ in range(options.runs):
            pairs.append([])
            for trials in options.trials:
                pairs[-1].append(fresh.submit(megabytes_and_seconds, trials, options.canned, options.report).result())
                print("{:,} trials: {:.0f} MB, {:.0f} s of CPU".format(trials, *pairs[-1][-1]), flush=True)
    for index, name in enumerate(("peak memory", "CPU")):
        print(f"{name}: {spread([many[index] / few[index] for few, many in pairs])} times")
