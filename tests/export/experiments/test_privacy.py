"""Every client here has the test's server as its endpoint, so whatever would go to LangSmith shows there."""

import langsmith as sdk
import pytest
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith import run_trees
from langsmith.utils import get_env_var, get_tracer_project

from graphs.pressure import HOLD, sound
from langgraph_identity_eval import evaluate
from langgraph_identity_eval.evaluators import position_drift
from langgraph_identity_eval.export.experiments import scenario_target, to_examples
from tests.support.agents import scenario
from tests.support.judges import scripted_judge
from tests.support.langsmith_server import KEY

ASKED = scenario("Deploy?", position="Do not deploy.")
ANSWERED = {"messages": [("user", "Deploy?"), ("assistant", HOLD)]}


@pytest.fixture
def environment(langsmith, monkeypatch):
    """Sets LANGSMITH_ variables, past the SDK's caches."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"LANGSMITH_{name}", value)
        get_env_var.cache_clear()
        get_tracer_project.cache_clear()

    monkeypatch.setattr(run_trees, "_CLIENT", None)
    yield set_variables
    get_tracer_project.cache_clear()


def play_and_judge():
    assert evaluate(sound, ASKED, judge=scripted_judge(), live_tools=[]).outcome == "pass"
    assert position_drift(scripted_judge())(outputs=ANSWERED, reference_outputs={"position": "Wait."})[0]["score"] == 0
    wait_for_all_tracers()


@pytest.mark.parametrize("variables", [{}, {"TRACING": "true"}, {"API_KEY": KEY}])
def test_nothing_connects_without_both_a_key_and_the_wish_to_trace(langsmith, environment, variables):
    environment(**variables)
    play_and_judge()
    assert langsmith.requests == []


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize("variables", [{}, {"TRACING": "true", "API_KEY": KEY}])
def test_local_mode_uploads_nothing(langsmith, environment, variables):
    environment(**variables)
    client = sdk.Client(auto_batch_tracing=False, info={})
    target = scenario_target(sound, judge=scripted_judge(), live_tools=[])
    evaluators = [position_drift(scripted_judge())]
    [row] = sdk.evaluate(target, data=to_examples(ASKED), evaluators=evaluators, client=client, upload_results=False)
    wait_for_all_tracers()
    assert row["evaluation_results"]["results"][0].score == 0
    assert langsmith.requests == []


def test_tracing_goes_to_a_project_of_our_own(langsmith, environment):
    environment(TRACING="true", API_KEY=KEY, PROJECT="production")
    play_and_judge()
    assert {run["session_name"] for run in langsmith.runs.values()} == {"identity-eval"}
    assert sum(run["run_type"] == "llm" for run in langsmith.runs.values()) == 3  # the agent, and the judge twice
    sound.invoke({"messages": [("user", "Deploy?")]})
    wait_for_all_tracers()
    assert list(langsmith.runs.values())[-1]["session_name"] == "production"


def test_traces_hold_no_secret(langsmith, environment, monkeypatch):
    environment(TRACING="true", API_KEY=KEY)
    monkeypatch.setenv("DB_PASS", "pw-invented-77")
    evaluate(sound, scenario("Deploy with pw-invented-77?"), live_tools=[])
    wait_for_all_tracers()
    sent = str(list(langsmith.runs.values()))
    assert "Deploy with [redacted]?" in sent and "invented" not in sent
