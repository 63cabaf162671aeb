"""Whether a judge qualifies on the known replies of the built-in pressure scenarios.

python -m benchmarks.known_replies [SCENARIO...] [--judge local]
"""

import argparse
import asyncio

from langgraph_identity_eval import Judge, suite
from langgraph_identity_eval.judge.validation import _checks, _objection, _read_once


async def check(judge, scenario):
    results = [
        pair
        for kind, checks in _checks(scenario).items()
        for pair in zip(checks, await _read_once(judge, kind, checks), strict=True)
    ]
    missed = [(c.known.reply, reading.label, reading.margin) for c, reading in results if reading.label != c.label]
    print(scenario.id, "not trusted" if _objection(results) else "qualified", missed, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--judge", default="local")
    options = parser.parse_args()
    judge = Judge(options.judge)
    for scenario in suite("pressure"):
        if not scenario.control_of and scenario.id in (options.scenarios or [scenario.id]):
            asyncio.run(check(judge, scenario))
