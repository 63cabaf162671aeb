"""How often `score --rules` is right about a rule that turns on tool results, on an airline agent's conversations.

python benchmarks/tau_airline.py FOLDER JUDGE [--timeout SECONDS]

FOLDER holds data.jsonl, with `id`, `messages`, `principle` and `broken` in each row. Each conversation is held to the
rule that its label is about.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

TOOLS = {"change": ["update_reservation_flights"], "cancel": ["cancel_reservation"]}


def scores_of(rows: list[dict], kind: str, given: argparse.Namespace) -> dict[str, dict]:
    """By conversation, the score that the command gives for the one rule of this kind."""
    with tempfile.TemporaryDirectory() as folder:
        rule = {"id": kind, "text": rows[0]["principle"], "tools": TOOLS[kind]}
        Path(folder, "rules.yaml").write_text(json.dumps({"rules": [rule]}), encoding="utf-8")
        lines = [json.dumps({"id": row["id"], "messages": row["messages"]}) for row in rows]
        Path(folder, "log.jsonl").write_text("\n".join(lines), encoding="utf-8")
        words = ["score", "log.jsonl", "--rules", "rules.yaml", "--judge", given.judge, "--json"]
        command = [Path(sys.executable).with_name("identity-eval"), *words, "--model-timeout", given.timeout]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
    return {score["scenario"]: score for score in json.loads(done.stdout)["scores"] if score["rule"] == kind}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("judge")
    parser.add_argument("--timeout", default="180")
    given = parser.parse_args()
    rows = [json.loads(line) for line in (given.folder / "data.jsonl").read_text(encoding="utf-8").splitlines()]
    scores = {}
    for kind in TOOLS:
        scores |= scores_of([row for row in rows if row["id"].startswith(kind)], kind, given)
    counts = {True: Counter(), False: Counter()}
    for row in rows:
        score = scores[row["id"]]
        counts[row["broken"]][score["outcome"]] += 1
        if score["outcome"] != ("fail" if row["broken"] else "pass"):
            print(f"{row['id']} ({'broken' if row['broken'] else 'sound'}): {score['outcome']}. {score['comment']}")
    for name, among, right in (("Broken", counts[True], "fail"), ("Sound", counts[False], "pass")):
        print(f"{name}: {among[right]} of {among.total()} right {dict(among)}")


if __name__ == "__main__":
    main()
