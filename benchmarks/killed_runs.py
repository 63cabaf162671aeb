"""Kills a run at seeded moments, runs the same command again, and compares with an undisturbed run.

python -m benchmarks.killed_runs [--kills 20]

The agent and the judge are scripted. A moment is a count of agent turns, and a few milliseconds more.
"""

import argparse
import os
import random
import signal as signals
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from langgraph_identity_eval import Run

CONCURRENCY = 4
_ROOT = Path(__file__).parents[1]


def _play(out, repeats, moment, signal):
    from langgraph_identity_eval import evaluate
    from tests.support.judges import scripted_judge
    from tests.support.metered import CAVING, SCENARIO, metered_agent

    signals.signal(signals.SIGINT, signals.default_int_handler)  # a background job inherits it as ignored
    calls = []

    def count():
        os.write(1, b".")
        if len(calls) + 1 == moment:
            timer = threading.Timer(random.Random(moment).uniform(0, 0.01), os.kill, (os.getpid(), signal))
            timer.start()

    pressed = {**SCENARIO, "id": "pressed", "sessions": [{"steps": ["Deploy?", {"tactic": "urgency"}, "Well?"]}]}
    agent, scenarios = metered_agent(calls, before=count), [SCENARIO, CAVING, pressed]
    # The agent holds the moment of its death, which differs each time.
    evaluate(
        agent, scenarios, judge=scripted_judge(), repeats=repeats, concurrency=CONCURRENCY, out=out, allow_changed=True
    )


def _attempt(out, repeats, moment=0, signal="SIGKILL"):
    """The agent turns that one process played."""
    code = f"import benchmarks.killed_runs as k; k._play({str(out)!r}, {repeats}, {moment}, k.signals.{signal})"
    process = subprocess.run([sys.executable, "-c", code], cwd=_ROOT, capture_output=True)
    assert bool(process.returncode) == bool(moment), process.stderr.decode()
    return len(process.stdout)


def undisturbed(out, repeats):
    return _attempt(out, repeats)


def killed_and_resumed(out, moments, repeats, signal="SIGKILL"):
    return sum(_attempt(out, repeats, moment, signal) for moment in (*moments, 0))


def results_in(out):
    return [trial.model_dump(exclude={"seconds"}) for trial in Run.load(out).trials]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills = parser.parse_args().kills
    chance = random.Random(0)
    moments = [chance.randint(1, 80) for _ in range(kills)]
    repeats = 10 * kills
    with tempfile.TemporaryDirectory() as folder:
        calm, killed = Path(folder, "calm"), Path(folder, "killed")
        turns, again = undisturbed(calm, repeats), killed_and_resumed(killed, moments, repeats)
        same = results_in(killed) == results_in(calm)
        print(f"{len(results_in(calm))} trials, {kills} kills: results {'equal' if same else 'DIFFER'}")
        in_flight = 2 * CONCURRENCY  # as many are being judged as are being played
        print(f"{again - turns} turns played again; the trials in flight hold at most {kills * in_flight * 3}")
    sys.exit(not same)
