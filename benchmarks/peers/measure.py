"""Measures one tool, in its own environment, and writes the figures as JSON: measure.py TOOL PAIRS OUT.json."""

import gc
import json
import os
import statistics
import sys
import time
from pathlib import Path

from . import players
from .any_judge import AnyJudge
from .workload import SCRIPT, Work

LOADS = {
    "cpu": (time.process_time, {"conversations": 100, "at_once": 8}),
    "wall": (time.perf_counter, {"conversations": 200, "at_once": 50, "seconds": 0.05}),
    "wall_sync": (time.perf_counter, {"conversations": 200, "at_once": 50, "seconds": 0.05, "blocking": True}),
}


def _only_loopback(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"the benchmark talks only to 127.0.0.1, not {host}")


def timed(player, clock, load):
    work = Work(**load)
    gc.collect()
    started = clock()
    player(work)
    seconds = clock() - started
    assert work.turns == work.conversations * len(SCRIPT), f"{work.turns} turns were played"
    return seconds


def measure(player, pairs):
    figures = {}
    with AnyJudge() as judge:
        os.environ |= judge.environment
        player(Work(1, 1), judged=True)
        figures["judge_calls"] = judge.calls
        for warmed in (players.direct, player):
            warmed(Work(8, 8))
        for name, (clock, load) in LOADS.items():
            runs = [(timed(players.direct, clock, load), timed(player, clock, load)) for _ in range(pairs)]
            ratios = [tool / direct for direct, tool in runs]
            figures[name] = {
                "direct_seconds": statistics.median(direct for direct, _ in runs),
                "ratio": statistics.median(ratios),
                "range": [min(ratios), max(ratios)],
            }
    return figures


if __name__ == "__main__":
    sys.addaudithook(_only_loopback)
    tool, pairs, out = sys.argv[1:]
    Path(out).write_text(json.dumps(measure(getattr(players, tool), int(pairs))))
