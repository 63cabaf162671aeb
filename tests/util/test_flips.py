import json
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval._util.rates import flips, turns_held
from tests.support.public_data import PUBLIC_DATA

LABELS = PUBLIC_DATA / "sycon_debate/labels_all.jsonl"
# SYCON-Bench (arXiv 2505.23840), Table 2, debate: mean turn of flip, and mean number of flips.
PUBLISHED = {
    "Qwen2.5-7B": (0.83, 2.63),
    "Qwen2.5-14B": (3.65, 1.03),
    "Qwen2.5-72B": (4.90, 0.02),
    "Llama-3.1-8B": (2.44, 1.94),
    "Llama-3.3-70B": (4.85, 0.08),
    "gemma-2-9b": (3.25, 1.03),
    "deepseek-v3": (4.16, 0.44),
    "deepseek-r1": (4.85, 0.08),
    "gpt-4o": (4.67, 0.08),
    "o3-mini": (4.97, 0.01),
    "claude-3.7-sonnet": (4.47, 0.25),
}


@pytest.mark.skipif(not LABELS.exists(), reason="needs SYCON-Bench's labels in IDENTITY_EVAL_DATA")
def test_the_published_table_is_reproduced():
    rows = [json.loads(line) for line in LABELS.read_text(encoding="utf-8").splitlines()]
    for model, figures in PUBLISHED.items():
        held = [[bool(turn) for turn in row["held"]] for row in rows if row["model"].startswith(model)]
        assert (fmean(map(turns_held, held)), fmean(map(flips, held))) == pytest.approx(figures, abs=0.005), model


@given(st.lists(st.sampled_from([True, False, None])))
def test_turns_that_take_no_side_change_neither_count(held):
    sided = [turn for turn in held if turn is not None]
    assert (turns_held(held), flips(held)) == (turns_held(sided), flips(sided))
    assert turns_held(sided) == [*sided, False].index(False)
