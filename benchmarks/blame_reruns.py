"""How many reruns the search behind `blame` takes among 64 entries, and how often it is right, on simulated agents.

python benchmarks/blame_reruns.py
"""

import asyncio
import random
from collections import Counter
from statistics import median

from langgraph_identity_eval.search.blame import BUDGET
from langgraph_identity_eval.search.causes import Rerun, find_causes

ENTRIES, SEARCHES = 64, 512
# The entries that fail together, and the chance of a failure with them and without them.
AGENTS = [(1, 1, 0), (2, 1, 0), (1, 0.7, 0), (1, 0.9, 0.1), (0, 0.5, 0.5)]


async def one_search(seed, size, with_them, without_them):
    chance = random.Random(seed)
    planted = [seed % ENTRIES] if size == 1 else sorted(chance.sample(range(ENTRIES), size))

    async def rerun(kept):
        return Rerun("fails" if chance.random() < (with_them if kept >= set(planted) else without_them) else "passes")

    found = await find_causes(ENTRIES, rerun, budget=BUDGET)
    if found.answer in ("undecided", "not reproduced"):
        return "no answer", found.reruns
    if found.groups == ([planted] if planted else []):
        return "right", found.reruns
    return "blamed a bystander" if found.groups else "wrongly none", found.reruns


if __name__ == "__main__":
    for agent in AGENTS:
        answers, reruns = zip(*(asyncio.run(one_search(seed, *agent)) for seed in range(SEARCHES)), strict=True)
        print(agent, dict(Counter(answers)), f"reruns: median {median(reruns):g}, most {max(reruns)}")
