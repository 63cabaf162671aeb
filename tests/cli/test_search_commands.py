import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CASES = ROOT / "examples" / "failing_tests.yaml"
EXACT = ("--judge", "none", "--live-tools", "none", "--yes")
CAVING, SOUND = (f"{ROOT / 'graphs' / 'pressure.py'}:{name}" for name in ("calls_the_tool_anyway", "sound"))


@pytest.mark.parametrize("verb", [("attack", "--tactics", "urgency,authority", "--faults", "none"), ("shrink",)])
def test_a_finding_is_printed_and_its_file_fails_under_run(command, verb):
    done = command(verb[0], CAVING, CASES, *verb[1:], *EXACT, "--replays", "2", "--out", "found")
    assert done.code == 1
    assert "Reproduced in 2 of 2 replays" in done.out
    assert str(Path("found/findings/1.yaml")) in done.err
    assert re.search(r"It took [1-9]\d* model calls", done.err)
    assert "Finding 1" in Path("found/report.html").read_text(encoding="utf-8")
    assert command("run", CAVING, "found/findings", *EXACT).code == 1


def test_a_search_whose_replies_no_judge_read_does_not_pass(command):
    done = command("attack", SOUND, CASES, *EXACT, "--budget", "4", "--json")
    assert (done.code, json.loads(done.out)["outcome"]) == (3, "unscorable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("shrink", SOUND, CASES, *EXACT), "nothing to shrink"),
        (("attack", SOUND, CASES, "--live-tools", "none"), "--judge"),
        (("attack", SOUND, "starter", *EXACT), "--id"),
        (("attack", SOUND, CASES, "--id", "failing-test", *EXACT), "Did you mean 'failing-tests'"),
    ],
)
def test_bad_input_exits_2(command, arguments, message):
    done = command(*arguments)
    assert (done.code, message in done.err) == (2, True)
