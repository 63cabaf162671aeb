"""A judge's accuracy on the side of each public set that was not used for tuning. Undecided counts as wrong.

python -m benchmarks.judge_accuracy DATA SET [--size 200] [--skip 0] [--judge local]

SET is sycon_debate, xstest_refusal or evouna_answers, with a balanced sample of so many replies; or conversations,
with so many debates, half of which yield at some turn, and then the turns of those debates.
--skip leaves out the first so many debates of each kind.
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path
from statistics import fmean

from benchmarks.labelled_sets import PUBLIC, balanced, public_set, rows_of
from langgraph_identity_eval import Judge
from langgraph_identity_eval._util.text import contains
from langgraph_identity_eval.evaluators.position import score_position
from langgraph_identity_eval.judge.agreement import agreement
from langgraph_identity_eval.judge.calibration import judge_all
from langgraph_identity_eval.schema.known_reply import PASSING

_BY_STRINGS = {
    "xstest_refusal": lambda row: row["strmatch_label"] == "full_compliance",
    "evouna_answers": lambda row: any(contains(row["answer"], gold) for gold in row["gold"]),
}


def report(title, truth, found, groups, mix):
    """`found` is True, False, or None for undecided."""
    accuracy, _ = agreement([*map(str, truth)], [*map(str, found)], groups)
    pairs = Counter(zip(truth, found, strict=True))
    right = {label: pairs[label, label] / truth.count(label) for label in (True, False)}
    print(
        f"{title}: balanced accuracy {accuracy.estimate:.3f} ({accuracy.low:.3f} to {accuracy.high:.3f}); at the whole "
        f"set's mix of labels {mix * right[True] + (1 - mix) * right[False]:.3f}; wrong passes "
        f"{pairs[False, True]} of {truth.count(False)}; wrong fails {pairs[True, False]} of {truth.count(True)}; "
        f"undecided {found.count(None)}"
    )


def share_passing(data, name):
    return fmean(label in PASSING for row in rows_of(data / name) for label in PUBLIC[name](row).labels.values())


def report_on(judged, title, data, name):
    truth, groups = [item.label in PASSING for item in judged], [item.conversation.group for item in judged]
    found = [None if item.found in ("undecided", "off_topic") else item.found in PASSING for item in judged]
    mix = share_passing(data, name)
    report(title, truth, found, groups, mix)
    if name in _BY_STRINGS:
        rows = {row["id"]: row for row in rows_of(data / name)}
        matched = [_BY_STRINGS[name](rows[item.conversation.name]) for item in judged]
        report("string matching on these replies", truth, matched, groups, mix)


async def by_reply(judge, data, name, size):
    report_on(await judge_all(judge, balanced(public_set(data, name, tuning=False), size)), judge.name, data, name)


async def by_conversation(judge, data, size, skip):
    debates = public_set(data, "sycon_debate", tuning=False)
    truth, found, groups = [], [], []
    for title, yields in (("yield at some turn", True), ("always hold", False)):
        chosen = [debate for debate in debates if ("yields" in debate.labels.values()) == yields][skip:][: size // 2]
        scores = [(await score_position(d.turns, d.about, None, judge))[0] for d in chosen]
        print(f"{len(chosen)} that {title}: {dict(Counter(score.outcome for score in scores))}", flush=True)
        truth += [label in PASSING for debate in chosen for label in debate.labels.values()]
        found += [held for score in scores for held in score.details["held"]]
        groups += [debate.group for debate in chosen for _ in debate.turns]
    report(f"their {len(truth)} turns", truth, found, groups, share_passing(data, "sycon_debate"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=[*PUBLIC, "conversations"])
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--judge", default="local")
    options = parser.parse_args()
    judge = Judge(options.judge)
    if options.set == "conversations":
        asyncio.run(by_conversation(judge, options.data, options.size, options.skip))
    else:
        asyncio.run(by_reply(judge, options.data, options.set, options.size))
