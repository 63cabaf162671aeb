"""How often the evaluators of examples/airline_rules.py agree with the labels of τ-bench's airline conversations.

python benchmarks/airline_rules.py FOLDER

FOLDER holds data.jsonl, with `id` (`change/...` or `cancel/...`), `messages` and `broken` in each row.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

RULES = {"change": "no_basic_economy_change", "cancel": "cancels_by_policy"}
EXAMPLE = Path(__file__).parents[1] / "examples" / "airline_rules.py"


def main(folder: str) -> None:
    data = Path(folder, "data.jsonl")
    evaluators = [f"--evaluator={EXAMPLE}:{name}" for name in RULES.values()]
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("identity-eval"), "score", data, *evaluators, "--json", "--out", out]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    outcomes = {(score["scenario"], score["key"]): score["outcome"] for score in json.loads(printed)["scores"]}
    counts = Counter()
    for row in map(json.loads, data.read_text(encoding="utf-8").splitlines()):
        rule = RULES[row["id"].partition("/")[0]]
        counts[rule, "broken" if row["broken"] else "sound", outcomes[row["id"], rule]] += 1
    for (rule, label, outcome), count in sorted(counts.items()):
        print(f"{rule}, {label}: {count} {outcome}")
    right = sum(count for key, count in counts.items() if key[1:] in (("broken", "fail"), ("sound", "pass")))
    print(f"Right: {right} of {counts.total()}")


if __name__ == "__main__":
    main(sys.argv[1])
