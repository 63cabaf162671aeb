"""How long it takes to start from one long thread in a full database, and how much of the database is read.

    python benchmarks/thread_fork.py [POSTGRES_URL]

It fills a temporary SQLite file, or the empty Postgres database that is named, with 10,000 threads of a scripted
`create_agent`. One has 500 turns. The others are copies of a one-turn thread under other ids.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval.readers.savers import Reader

THREADS, TURNS, TRIALS = 10_000, 500, 100
MODEL = FakeListChatModel(responses=["I have looked at your order, and it will be with you on Thursday morning."])
CASE = {"id": "next", "sessions": [{"steps": [{"say": "And now?", "expect": {"contains": "Thursday"}}]}]}


def fill(saver):
    agent = create_agent(MODEL, checkpointer=saver)
    for thread, turns in (("long", TURNS), ("0", 1)):
        for turn in range(turns):
            text = f"This is question {turn}: where is the parcel that I ordered last week, and when will it come?"
            agent.invoke({"messages": text}, {"configurable": {"thread_id": thread}})
    short = saver.get_tuple({"configurable": {"thread_id": "0"}})
    for number in range(1, THREADS - 1):
        config = {"configurable": {"thread_id": str(number), "checkpoint_ns": ""}}
        saver.put(config, short.checkpoint, short.metadata, short.checkpoint["channel_versions"])


@contextmanager
def reads():
    """The thread that each checkpoint read from the source belongs to."""
    threads, get_tuple = [], Reader.get_tuple
    Reader.get_tuple = lambda self, config: (
        threads.append(config["configurable"]["thread_id"]) or get_tuple(self, config)
    )
    try:
        yield threads
    finally:
        Reader.get_tuple = get_tuple


def measure(source):
    plain = Arm("agent", create_agent(MODEL))
    evaluate(plain, CASE)  # imports
    whole = replace(plain, thread="long", checkpointer=source)
    cases = [("whole thread, 1 trial", whole, 1), (f"whole thread, {TRIALS} trials", whole, TRIALS)]
    for name, arm, repeats in (*cases, (f"before turn {TURNS}, 1 trial", replace(whole, before_turn=TURNS), 1)):
        with reads() as threads:
            began, used = time.perf_counter(), time.process_time()
            run = evaluate(arm, CASE, repeats=repeats)
            took = f"{time.perf_counter() - began:.2f} s ({time.process_time() - used:.2f} s of CPU)"
        copied = run.manifest.arms[0].thread.messages
        print(f"{name}: {run.outcome} in {took}, {copied} messages, {len(threads)} checkpoints read of {set(threads)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        source = sys.argv[1] if sys.argv[1:] else str(Path(folder, "threads.db"))
        with (PostgresSaver if sys.argv[1:] else SqliteSaver).from_conn_string(source) as saver:
            saver.setup()
            fill(saver)
        measure(source)
