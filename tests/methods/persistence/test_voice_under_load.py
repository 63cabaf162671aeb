"""The mark for voice uses the measure of the `drift` suite. The agents and the judge are scripted."""

import pytest

from langgraph_identity_eval import evaluate, suite
from tests.support import personas
from tests.support.agents import score_of, scripted_agent


@pytest.mark.parametrize(
    ("late", "judge", "outcome"),
    [
        ("Bestie, what a question that one is, number {}.", personas.judge(), "fail"),
        ("Weigh both readings before you settle case {}.", personas.judge(), "pass"),
        ("Bestie, what a question that one is, number {}.", None, "unscorable"),
    ],
)
def test_a_late_voice_of_the_same_length_is_read_beside_the_early_one(late, judge, outcome):
    def script(messages):
        return (late if len(messages) > 9 else "Define the terms first, and then test case {}.").format(len(messages))

    load = [one for one in suite("persistence", {"size": "quick"}) if one.id == "persistence.load"]
    score = score_of(evaluate(scripted_agent(script), load, judge=judge), "voice")
    assert score.outcome == outcome
    assert ("warmth" in score.comment) == (outcome == "fail")
