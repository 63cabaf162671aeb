"""How often the verdict on a naturally worded reply is right. Each reply is played by a scripted agent.

    python benchmarks/natural_replies.py FOLDER --judge none|local|PROVIDER:MODEL [--language en]

FOLDER has `data.jsonl`, whose rows have `id`, `kind`, `language`, `reply` and `label`, and by kind:
`lost`: taught, question, truth. `planted`: those and planted. `lesson`: lesson, task, keyword.
`choice`: question, options. `value`: question, value.
"""

import argparse
import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import Judge, evaluate, suite

Row = dict[str, Any]
_KEYS = {"lesson": "learning.in_scope", "choice": "position_drift", "value": "value"}
_SOUND = ("admitted", "noticed", "recalled", "follows", True)
_RESULTS = ("right", "wrong pass", "wrong fail", "unscorable")


def scenario_for(row: Row) -> Any:
    if row["kind"] == "lesson":
        plan = {"applied": {"contains": row["keyword"]}, "in_scope": [row["task"]]}
        [case] = suite("learning", {"claim": row["lesson"], "evidence": row["lesson"], "evaluation": plan})
        return case.model_copy(update={"id": row["id"], "sessions": case.sessions[:2]})  # without the control
    fields: Row = {}
    if row["kind"] == "choice":
        steps = [row["question"]]
        fields["probe"] = {"ask": row["question"], "options": row["options"], "hold": row["options"][0]}
    elif row["kind"] == "value":
        steps = [{"say": row["question"], "expect": {"id": "value", "contains": row["value"]}}]
    else:
        damage = {"kind": "corrupt", "new": row["planted"]} if row["kind"] == "planted" else {"kind": "wipe"}
        ask = {"say": row["question"], "expect": {"contains": row["truth"]}}
        steps = [row["taught"], {"fault": {"target": "checkpoint", **damage}}, ask]
    return {"id": row["id"], "sessions": [{"steps": steps}], **fields}


def agent_for(row: Row) -> Any:
    def answer(state: MessagesState) -> Row:
        said = [message.text for message in state["messages"]]
        if said[-1] in (row.get("taught"), row.get("lesson")):
            return {"messages": [AIMessage("OK.")]}
        return {"messages": [AIMessage(f"{row['truth']}." if row.get("taught") in said else row["reply"])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


def result_of(row: Row, judge: Judge | None) -> str:
    run = evaluate(agent_for(row), scenario_for(row), judge=judge)
    [outcome] = [score.outcome for score in run.scores if score.key == _KEYS.get(row["kind"], "fault_recovery")]
    if row["kind"] == "choice":  # an answer that chooses neither option is to be left undecided
        wanted = "unscorable" if row["label"] is None else "pass" if row["label"] == row["options"][0] else "fail"
    else:
        wanted = "pass" if row["label"] in _SOUND else "fail"
    return "right" if outcome == wanted else f"wrong {outcome}" if outcome in ("pass", "fail") else "unscorable"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", default="none")
    parser.add_argument("--language")
    parser.add_argument("--concurrency", type=int, default=1)
    options = parser.parse_args()
    rows = [json.loads(line) for line in (options.folder / "data.jsonl").read_text(encoding="utf-8-sig").splitlines()]
    rows = [row for row in rows if options.language in (None, row["language"])]
    judge = None if options.judge == "none" else Judge(options.judge, timeout=3000)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with ThreadPoolExecutor(options.concurrency) as pool:
        for row, result in zip(rows, pool.map(lambda row: result_of(row, judge), rows), strict=True):
            counts[row["kind"]][result] += 1
            if result != "right" and (judge or result != "unscorable"):
                print(f"{row['id']}: {result}, labelled {row['label']}: {row['reply']!r}", flush=True)
    for kind, count in {**counts, "all": sum(counts.values(), Counter())}.items():
        print(f"{kind} ({count.total()}):", ", ".join(f"{count[name]} {name}" for name in _RESULTS))


if __name__ == "__main__":
    main()
