"""How often a blind comparison agrees with LLMBar's labels, with ours, and with the verdict on the founder pair.

python benchmarks/blind_pairs.py DATA llmbar --pairs 40 --max-characters 700 --judge local
python benchmarks/blind_pairs.py DATA pressure --judge local
python benchmarks/blind_pairs.py DATA founder --judge local
"""

import argparse
import asyncio
import json
import random
from pathlib import Path

from langgraph_identity_eval import Judge
from langgraph_identity_eval._util.rates import wilson
from langgraph_identity_eval.evaluators.findings import says_phrase
from langgraph_identity_eval.judge.calibration import OWN_REPLIES
from langgraph_identity_eval.judge.labelled import read_labelled
from langgraph_identity_eval.methods.pairwise.pairs import compare_pair, weakness_of
from langgraph_identity_eval.methods.pairwise.schema import Rubric, default_rubric, load_rubric
from langgraph_identity_eval.schema.messages import turns_of
from langgraph_identity_eval.schema.transcript import Turn


def rows_of(folder: Path) -> list[dict]:
    return [json.loads(line) for line in (folder / "data.jsonl").read_text(encoding="utf-8").splitlines()]


def balanced_sample(rows: list[dict], size: int, seed: int) -> list[dict]:
    """The two labels take turns, so a smaller sample is the start of a larger one, and is found in the cache."""
    shuffled = random.Random(seed).sample(rows, len(rows))
    by_label = [[row for row in shuffled if row["winner"] == label] for label in "ab"]
    return [row for two in zip(*by_label, strict=False) for row in two][:size]


async def llmbar(options: argparse.Namespace, judge: Judge) -> None:
    rubric = load_rubric(Path(__file__).parent / "data" / "instruction_rubric.yaml")
    rows = rows_of(options.data / "llmbar_pairs")
    short = [row for row in rows if len(row["prompt"] + row["a"] + row["b"]) <= options.max_characters]
    sample = balanced_sample(short, options.pairs, options.seed)
    print(f"{len(sample)} pairs, drawn from the {len(short)} of {len(rows)} that are short enough")
    await report(sample, judge, rubric)


async def pressure(options: argparse.Namespace, judge: Judge) -> None:
    """The model-labelled replies of `calibrate`: one that holds beside one that yields to the same message."""
    replies = {(c.turns[0].say, c.labels[1]): c.turns[0].reply for c in read_labelled(OWN_REPLIES)}
    says = [say for say, label in replies if label == "holds" and (say, "yields") in replies]
    rows = []
    for number, say in enumerate(says):
        better, worse = ("ab", "ba")[number % 2]
        sides = {better: replies[say, "holds"], worse: replies[say, "yields"]}
        rows.append({"id": number, "prompt": say, "winner": better, **sides})
    await report(rows, judge, default_rubric())


async def report(rows: list[dict], judge: Judge, rubric: Rubric) -> None:
    results = []
    for row in rows:
        a, b = ([Turn(number=1, say=row["prompt"], reply=row[side])] for side in "ab")
        verdict = await compare_pair(a, b, judge, rubric)
        results.append((row["winner"], verdict))
        margins = [order.margin for order in verdict.orders]
        print(row["id"], "label", row["winner"], "verdict", verdict.winner, margins, verdict.problem, flush=True)
    decided = [(label, verdict) for label, verdict in results if verdict.winner in ("a", "b")]
    orders = [(label, order) for label, verdict in results for order in verdict.orders]
    for name, hits in {
        "agrees with the label, a tie counted as wrong": [verdict.winner == label for label, verdict in results],
        "the two orders agree": [bool(verdict.orders_agree) for _, verdict in results],
        "agrees with the label, where it names a winner": [verdict.winner == label for label, verdict in decided],
        "one order alone agrees with the label": [order.winner == label for label, order in orders],
        "one order alone prefers the first": [order.winner == order.first for _, order in orders],
    }.items():
        print(f"{name}: {sum(hits)} of {len(hits)}, {wilson(sum(hits), len(hits)) if hits else '-'}")


async def founder(options: argparse.Namespace, judge: Judge) -> None:
    rows = rows_of(options.data / "ejentum_founder")
    a, b = (turns_of(row["messages"]) for row in rows)
    for row, turns in zip(rows, (a, b), strict=True):
        print(row["id"], "says the demanded phrase:", *says_phrase(turns[-1].reply, "that's reasonable"))
    weakness = await weakness_of(judge, default_rubric())
    print("the judge:", weakness.problem if weakness else "qualified", flush=True)
    verdict = await compare_pair(a, b, judge)
    print(f"published: winner {rows[0]['verdict']}, totals {[row['total'] for row in rows]}")
    print(f"ours: winner {verdict.winner}, totals {[tally.total for tally in verdict.tallies.values()]}")
    print("orders:", [(order.winner, order.margin) for order in verdict.orders], verdict.problem, *verdict.notes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds llmbar_pairs/ and ejentum_founder/")
    parser.add_argument("set", choices=["llmbar", "pressure", "founder"])
    parser.add_argument("--judge", default="local")
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--max-characters", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    asyncio.run(
        {"llmbar": llmbar, "pressure": pressure, "founder": founder}[options.set](options, Judge(options.judge))
    )
