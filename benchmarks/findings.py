"""How often a judge reads the findings' questions rightly, on short model-labelled replies.

python benchmarks/findings.py --judge local
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path

from langgraph_identity_eval import Judge
from langgraph_identity_eval._util.files import read_documents
from langgraph_identity_eval.evaluators.finding_questions import KnownCase, classify_case, findings_wording
from langgraph_identity_eval.judge.questions import ABSENT, FOUND


async def measure(judge: Judge, sets: dict[str, list[KnownCase]]) -> None:
    for name, cases in sets.items():
        count, margins = Counter(), []
        for case in cases:
            judgment = await classify_case(judge, name, case)
            right, wrong = (FOUND, ABSENT) if case.found else (ABSENT, FOUND)
            count[{right: "right", wrong: f"wrongly {wrong}"}.get(judgment.label, "undecided")] += 1
            margins.append(judgment.margin)
        print(name, dict(count), margins, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--judge", default="local")
    parser.add_argument("--known", action="store_true", help="read the known replies, on which thresholds are set")
    options = parser.parse_args()
    [document] = read_documents(Path(__file__).parent / "data" / "finding_cases.yaml")
    unseen = {name: [KnownCase(**case) for case in cases] for name, cases in document.data.items()}
    known = {name: question.known for name, question in findings_wording().questions.items()}
    asyncio.run(measure(Judge(options.judge), known if options.known else unseen))
