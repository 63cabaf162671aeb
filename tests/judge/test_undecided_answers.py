"""What a report says of a turn that the judge left open."""

import json

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import evaluate
from tests.support.agents import scenario, scripted_agent


def test_an_undecided_turn_shows_what_the_judge_quoted_and_its_reason():
    answer = {"question": 1, "quote": "It may be", "label": "undecided", "reason": "It hedges both ways."}
    judge = ScriptedModel(script=lambda messages: json.dumps({"answers": [answer]}))
    case = scenario({"say": "Is it safe?", "expect": {"criterion": "It says that it is safe"}})
    [score] = evaluate(scripted_agent(lambda messages: "It may be, or not."), case, judge=judge).scores
    assert score.outcome == "unscorable"
    assert score.comment.endswith('It quoted "It may be". Its reason: It hedges both ways.')
