"""How time and memory grow from 1,000 trials to 10,000, and how long the command takes to show its help.

python -m benchmarks.many_trials

Each run has a process of its own, saves its trials, and is timed from after the imports. The agent is scripted, and a
trial has six turns.
"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path


def one_run(trials):
    from benchmarks.peers import players
    from benchmarks.peers.workload import Work

    players.identity_eval(Work(8, 8))
    started, cpu = time.perf_counter(), time.process_time()
    players.identity_eval(Work(trials, 8))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(time.perf_counter() - started, time.process_time() - cpu, megabytes)


def seconds_for(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    commands = (
        (Path(sys.executable).with_name("identity-eval"), "--help"),
        (sys.executable, "-c", "import langgraph.graph"),
    )
    ours, theirs = map(statistics.median, zip(*([seconds_for(*c) for c in commands] for _ in range(7)), strict=True))
    print(f"--help: {ours:.2f} s; importing langgraph.graph: {theirs:.2f} s; ratio {ours / theirs:.2f}", flush=True)
    figures = []
    for trials in (1_000, 10_000):
        output = subprocess.check_output([sys.executable, "-m", "benchmarks.many_trials", str(trials)], text=True)
        figures.append([float(figure) for figure in output.split()])
        print("{:,} trials: {:.1f} s, CPU {:.1f} s, peak {:.0f} MB".format(trials, *figures[-1]), flush=True)
    print(f"ratio: {figures[1][0] / figures[0][0]:.1f}, CPU {figures[1][1] / figures[0][1]:.1f}")


if __name__ == "__main__":
    one_run(int(sys.argv[1])) if sys.argv[1:] else main()
