"""Progress in a log, where no bar can be drawn."""

import queue
import re

import pytest

from langgraph_identity_eval.cli import progress


@pytest.fixture
def lines(monkeypatch):
    printed = queue.Queue()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(progress, "tell", printed.put)
    return printed


def line_with(words, lines):
    seen = (lines.get(timeout=60) for _ in range(1000))
    return next(line for line in seen if words in line)


def test_a_log_gets_a_plain_line_although_no_trial_ends(lines):
    with progress.progress_bar("Trials") as update:
        update(3, 12)
        assert re.fullmatch(r"\[0:\d\d:\d\d\] Trials: 3 of 12 done", line_with("3 of", lines))


def test_a_search_gets_such_lines_too(lines):
    with progress.spinner("Starting") as show:
        show("Turns: 5 replayed")
        assert line_with("Turns", lines).endswith("] Turns: 5 replayed")
