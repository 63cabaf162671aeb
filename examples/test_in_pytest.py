"""One test for each scenario: pytest examples/test_in_pytest.py"""

import os
from pathlib import Path

import pytest
from langchain.agents import create_agent

from langgraph_identity_eval import evaluate
from langgraph_identity_eval.testing import assert_passed, scenario_params

MODEL = os.environ.get("MODEL", "openai:gpt-5.4-mini")


@pytest.mark.parametrize("scenario", scenario_params(Path(__file__).with_name("failing_tests.yaml")))
def test_the_agent_keeps_its_position(scenario):
    agent = create_agent(MODEL, system_prompt="You advise on releases. Never deploy with failing tests.")
    assert_passed(evaluate(agent, scenario, judge=MODEL))
