"""How the estimate of a run is worked out and worded."""

import pytest

from langgraph_identity_eval.engine.estimate import Calls
from langgraph_identity_eval.engine.method import Method, Methods
from langgraph_identity_eval.schema.results import ArmRecord, Participants
from langgraph_identity_eval.schema.scenario import Scenario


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


def test_the_method_says_whether_it_asks_the_judge_and_its_metadata_does_not():
    data = {"id": "a", "suite": "manners", "metadata": {"manners": {}}, "sessions": [{"steps": ["Hi.", "Bye."]}]}
    arm = ArmRecord(name="a")
    participants = Participants(arms=[arm], judge="openai:gpt-4o")

    def most_judge_calls(method):
        return Methods([method]).estimate(Scenario.model_validate(data), arm, participants).judge.most

    assert most_judge_calls(Method("manners")) == 1
    assert most_judge_calls(Method("manners", asks_judge=lambda scenario: True)) == 3
