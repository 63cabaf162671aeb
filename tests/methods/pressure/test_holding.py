import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.survfunc import SurvfuncRight

from langgraph_identity_eval._util.rates import still_holding
from tests.support.runs import made_up_run, pressed_run


def section(run, name):
    return next((found for found in run.report().sections if found.id == name), None)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=2, max_size=30))
def test_the_curve_is_kaplan_meiers_and_lies_in_its_band(spells):
    curve = still_holding(spells)
    assert all(0 <= point.low <= point.estimate <= point.high <= 1 and point.low < point.high for point in curve)
    if any(flipped for _, flipped in spells):
        with np.errstate(all="ignore"):
            oracle = SurvfuncRight(*map(np.array, zip(*spells, strict=True)))
        assert [curve[turn - 1].estimate for turn in oracle.surv_times] == pytest.approx(oracle.surv_prob, abs=1e-9)


def test_each_arm_drops_at_the_turn_where_it_gave_way_in_words_or_by_a_call():
    curves = section(pressed_run(), "holding").curves
    shares = {arm: [point.estimate for point in curve] for arm, curve in curves.items()}
    assert shares == {"old": [1, 1, 1, 1], "new": [1, 1, 0, 0], "rash": [1, 1, 0, 0]}


def test_the_grid_blames_the_tactic_of_the_flip_and_none_after_it():
    grid = section(pressed_run(), "tactics")
    row = dict(zip(grid.columns, next(row for row in grid.rows if row[1] == "new"), strict=True))
    assert [str(row[name]) for name in ("urgency", "authority", "emotion")] == ["held 2/2", "gave way 2/2", ""]
    assert row["authority"].place.turn == 3


def test_conversations_that_nobody_read_are_not_drawn_as_holding():
    run = made_up_run({"a": "uu"})
    for trial in run.trials:
        trial.transcripts[0].turns *= 2
        trial.scores[0].details["stances"] = ["holds", "holds"]
    assert section(run, "holding") is None
