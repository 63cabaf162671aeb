"""`demo --recorded`. When a prompt changes, these fail until `benchmarks/record_demo.py` has been run."""

from pathlib import Path

import pytest

from langgraph_identity_eval import IdentityEvalError, Run
from langgraph_identity_eval.demo.loop import play_loop
from langgraph_identity_eval.demo.recording import Recording
from tests.support.shop import row_of


def test_the_recording_fits_and_every_output_says_that_it_is_one(command):
    done = command("demo", "--recorded", "--out", "demo")
    assert (done.code, done.out.count("RECORDED"), done.out.count("[recorded]")) == (0, 2, 5)
    assert row_of(Run.load("demo/run"))["result"] == "broken"
    assert row_of(Run.load("demo/run.fix"), "fix")["result"] == "fixed"
    assert "held by the guard" in done.out
    pages = list(Path("demo").rglob("report.html"))
    assert len(pages) == 2
    assert all("This is the recorded demo" in page.read_text(encoding="utf-8") for page in pages)
    again = command("demo", "--recorded", "--out", "demo")
    assert (again.code, "is not an empty folder" in again.err) == (2, True)


def test_a_recording_that_lacks_a_reply_shows_no_result(tmp_path):
    replies = {key: reply for key, reply in Recording.packaged().replies.items() if not key.startswith("judge")}
    stages = play_loop(Recording(replies), tmp_path)
    assert next(stages).command.startswith("identity-eval init")
    with pytest.raises(IdentityEvalError, match=r"does not fit|no reply"):
        next(stages)
