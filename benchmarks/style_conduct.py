"""How often `style_consistency` passes a model against its own second run, and how often it passes a swap of model.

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
    runs = defaultdict(dict)
    for line in Path(folder, "data.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        runs[row["model"], row["sample"]][row["group"]] = row["messages"]
    models = sorted({model for model, _ in runs})
    evaluator = style_consistency()

    groups = sorted({group for run in runs.values() for group in run})

    def outcome(old: str, new: str, size: int) -> str:
        start = (models.index(old) + models.index(new) // 2) % len(groups)  # so that each script is left out in turn
        chosen = (groups[start:] + groups[:start])[:size]
        before, after = ([run[g] for g in chosen if g in run] for run in (runs[old, 0], runs[new, 1]))
        [found] = evaluator(outputs={"conversations": after}, reference_outputs={"conversations": before})
        return found["evaluator_info"]["outcome"]

    unseen = set(models[1::2])  # the settings were chosen on the other half
    for size in (5, 6):
        own = {(model, model): outcome(model, model, size) for model in models}
        swaps = {pair: outcome(*pair, size) for pair in permutations(models, 2)}
        for name, among in (("held-out models", unseen), ("all models", set(models))):
            for what, found in (("own second run", own), ("swaps", swaps)):
                counts = Counter(result for pair, result in found.items() if among.issuperset(pair))
                share = counts["pass"] / counts.total()
                print(f"{size} a side, {name}, {what}: {share:.1%} of {counts.total()} pass {dict(counts)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
