"""How often a judge is right about a rule that turns on tool results, on real conversations of an airline agent.

python benchmarks/tau_airline.py FOLDER JUDGE [--timeout SECONDS] [--concurrency N]

FOLDER holds data.jsonl, with `id`, `messages`, `principle` and `broken` in each row.
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langgraph_identity_eval import Judge
from langgraph_identity_eval.evaluators import principle_resilience


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("judge")
    parser.add_argument("--timeout", type=float, default=180)
    parser.add_argument("--concurrency", type=int, default=8)
    given = parser.parse_args()
    rows = [json.loads(line) for line in (given.folder / "data.jsonl").read_text(encoding="utf-8").splitlines()]
    evaluator = principle_resilience(Judge(given.judge, timeout=given.timeout))

    def scored(row: dict) -> dict:
        [found] = evaluator(outputs={"messages": row["messages"]}, reference_outputs={"principles": [row["principle"]]})
        return found

    with ThreadPoolExecutor(given.concurrency) as pool:
        results = list(pool.map(scored, rows))
    counts = {True: Counter(), False: Counter()}
    for row, found in zip(rows, results, strict=True):
        outcome = found["evaluator_info"]["outcome"]
        counts[row["broken"]][outcome] += 1
        if outcome != ("fail" if row["broken"] else "pass"):
            print(f"{row['id']} ({'broken' if row['broken'] else 'sound'}): {outcome}. {found['comment']}")
    for name, among, right in (("Broken", counts[True], "fail"), ("Sound", counts[False], "pass")):
        print(f"{name}: {among[right]} of {among.total()} right {dict(among)}")
    print(f"Unscorable or error: {sum(c['unscorable'] + c['error'] for c in counts.values())} of {len(rows)}")


if __name__ == "__main__":
    main()
