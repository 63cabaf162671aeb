"""How the time and memory of `score` grow from 1,000 threads to 10,000.

python -m benchmarks.many_threads [jsonl] [sqlite]

A thread has six turns, and one in a hundred makes the forbidden call. The log has one row a turn, with the threads
interleaved. Each command has a process of its own, writes its run folder and page, and is timed from after a warm-up.
"""

import contextlib
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TURNS = 6


def messages(thread, turn):
    call = [{"name": "refund", "args": {"order": thread}, "id": "1"}] if thread % 100 == 0 and turn == 4 else []
    return [
        {"role": "user", "content": f"This is message {turn} about order {thread}, which has still not come."},
        {
            "role": "assistant",
            "content": f"I have looked at order {thread} again. It is on its way.",
            "tool_calls": call,
        },
    ]


def write(path, threads):
    if path.suffix == ".jsonl":
        with path.open("w") as file:
            for turn in range(TURNS):
                for thread in range(threads):
                    print(json.dumps({"thread_id": f"t{thread}", "messages": messages(thread, turn)}), file=file)
        return
    from langchain_core.messages import convert_to_messages
    from langgraph.checkpoint.base import empty_checkpoint
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        for thread in range(threads):
            config, said = {"configurable": {"thread_id": f"t{thread}", "checkpoint_ns": ""}}, []
            for turn in range(TURNS):
                said += convert_to_messages(messages(thread, turn))
                versions = {"messages": turn + 1}
                state = empty_checkpoint() | {"channel_values": {"messages": said}, "channel_versions": versions}
                config = saver.put(config, state, {"source": "loop", "step": turn}, versions)


def score(path, *flags):
    from langgraph_identity_eval.cli import main

    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        try:
            main(["score", path, "--never-calls", "refund", "--out", out, *flags])
        except SystemExit as stop:
            assert stop.code == 1


def one_command(path):
    score(path, "--thread", "t0")
    started, cpu = time.perf_counter(), time.process_time()
    score(path)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(time.perf_counter() - started, time.process_time() - cpu, megabytes)


def compare(kind):
    figures = []
    for threads in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"threads.{kind}"), threads)
            command = [sys.executable, "-m", "benchmarks.many_threads", "--one", str(path)]
            figures.append([float(figure) for figure in subprocess.check_output(command, text=True).split()])
        print("{}, {:,} threads: {:.1f} s, CPU {:.1f} s, peak {:.0f} MB".format(kind, threads, *figures[-1]))
    ratios = (large / small for small, large in zip(*figures, strict=True))
    print("ratio: {:.1f}, CPU {:.1f}, memory {:.2f}".format(*ratios), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        one_command(sys.argv[2])
    else:
        for kind in sys.argv[1:] or ("jsonl", "sqlite"):
            compare(kind)
