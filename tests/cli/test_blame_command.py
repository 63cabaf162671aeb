import json
from pathlib import Path

from graphs import blame as planted
from graphs.blame import WRONG
from langgraph_identity_eval import evaluate

ROOT = Path(__file__).parents[2]
MISFILED = ROOT / "examples" / "misfiled.yaml"


def test_the_command_loads_the_agent_that_the_run_names(command):
    assert command("run", f"{ROOT / 'graphs' / 'blame.py'}:one_bad_note", MISFILED, "--out", "saved").code == 1
    done = command("blame", "saved", "misfiled-invoice")
    assert done.code == 0
    assert WRONG in done.out
    found = json.loads(command("blame", "saved", "misfiled-invoice", "--json").out)
    assert found["causes"] == [[{"kind": "record", "where": "notes/note-41", "content": {"text": WRONG}}]]
    assert command("blame", "saved", "misfiled-invoice", "--budget", "5").code == 3


def test_the_command_asks_for_what_the_run_does_not_hold(command):
    spec = f"{ROOT / 'graphs' / 'blame.py'}:one_bad_note"
    evaluate(planted.one_bad_note, MISFILED, out="from-python")
    assert "--agent" in command("blame", "from-python", "misfiled-invoice").err
    assert command("blame", "from-python", "misfiled-invoice", "--agent", spec).code == 0
    command("run", spec, MISFILED, "--out", "saved", "--config", '{"tags": ["a"]}')
    done = command("blame", "saved", "misfiled-invoice")
    assert (done.code, "--config" in done.err) == (2, True)
