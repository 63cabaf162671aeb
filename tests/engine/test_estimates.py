"""How the estimate of a run is worked out and worded."""

import pytest

from langgraph_identity_eval.engine.estimate import Calls


@pytest.mark.parametrize(
    ("least", "most", "words"),
    [
        (790, 790, "790 calls, about $0.79"),
        (1, 1, "1 call, about $0.0010"),
        (790, 791, "790 to 791 calls, about $0.79"),
        (500, 790, "500 to 790 calls, about $0.50 to $0.79"),
        (0, 790, "up to 790 calls, up to about $0.79"),
    ],
)
def test_a_range_with_equal_ends_is_one_figure(least, most, words):
    assert str(Calls(least=least, likely=most, most=most, cost=most / 1000, each=0.001)) == words
