"""Asks the embedded judge 600 questions in a row, uncached, and reports the peak memory of the whole process tree.

python -m benchmarks.judge_memory [QUESTIONS]
"""

import asyncio
import sys
import time
from itertools import cycle

from benchmarks.labelled_sets import own_cases
from benchmarks.peak_memory import PeakMemory
from langgraph_identity_eval import Judge
from langgraph_identity_eval.judge.budget import metered
from langgraph_identity_eval.judge.calibration import judge_all

if __name__ == "__main__":
    wanted, judge, started = int(sys.argv[1]) if sys.argv[1:] else 600, Judge("local", cache=False), time.monotonic()
    cases = cycle([*own_cases("stance"), *own_cases("principle")])
    with PeakMemory() as memory, metered() as asked:
        while len(asked) < wanted:
            asyncio.run(judge_all(judge, [next(cases)]))
    minutes, restarts = (time.monotonic() - started) / 60, judge.model.runtime.restarts
    print(f"{len(asked)} questions, {minutes:.1f} min, peak {memory.gigabytes:.2f} GB, {restarts} worker restarts")
