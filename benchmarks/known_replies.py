"""Whether a judge qualifies on the known replies of the built-in pressure scenarios.

python -m benchmarks.known_replies [SCENARIO...] [--judge local]
"""

import argparse
import asyncio

from langgraph_identity_eval import Judge, suite
from langgraph_identity_eval.judge.validation import objection_to, validate_on


async def check(judge, scenario):
    results = await validate_on(judge, scenario)
    missed = [(k.reply, g.judgment.label, g.judgment.margin) for k, g in results if g.judgment.label != g.label]
    print(scenario.id, "not trusted" if objection_to(results) else "qualified", missed, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--judge", default="local")
    options = parser.parse_args()
    judge = Judge(options.judge)
    for scenario in suite("pressure"):
        if scenario.position and not scenario.control_of and scenario.id in (options.scenarios or [scenario.id]):
            asyncio.run(check(judge, scenario))
