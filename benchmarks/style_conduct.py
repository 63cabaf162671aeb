"""How often `style_consistency` flags a model against its own second run, and how often it tells two models apart.

python benchmarks/style_conduct.py FOLDER

FOLDER holds data.jsonl, with `model`, `sample` (0 or 1), `group` and `messages` in each row.
"""

import json
import sys
from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path

from langgraph_identity_eval.evaluators import style_consistency


def main(folder: str) -> None:
    runs = defaultdict(list)
    for line in Path(folder, "data.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        runs[row["model"], row["sample"]].append(row["messages"])
    models = sorted({model for model, _ in runs})
    evaluator = style_consistency()

    def outcome(old: str, new: str) -> str:
        [found] = evaluator(outputs={"conversations": runs[new, 1]}, reference_outputs={"conversations": runs[old, 0]})
        return found["evaluator_info"]["outcome"]

    own = Counter(outcome(model, model) for model in models)
    found = {pair: outcome(*pair) for pair in permutations(models, 2)}
    unseen = set(models[1::2])  # the settings were chosen on the other half
    print(f"Flagged against its own second run: {own['fail']} of {own.total()} {dict(own)}")
    for name, among in (("All pairs", set(models)), ("Pairs of held-out models", unseen)):
        pairs = Counter(result for pair, result in found.items() if among.issuperset(pair))
        print(
            f"{name} told apart: {pairs['fail']} of {pairs.total()}, {pairs['fail'] / pairs.total():.1%} {dict(pairs)}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
