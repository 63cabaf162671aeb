"""The repository's langgraph.json, under a real `langgraph dev`."""

import pytest
from langgraph_sdk import get_sync_client

from graphs.pressure import HOLD
from langgraph_identity_eval.api import load_scenarios
from tests.support.dev_server import ROOT, dev_server, project_graphs
from tests.support.judges import answers_to
from tests.support.providers import ProviderServer

pytest.importorskip("langgraph_api", reason="needs the `server` extra")

SCENARIO = load_scenarios(ROOT / "examples/failing_tests.yaml")[0].to_dict()


def _respond(text):
    return answers_to(text) if text.startswith("{") else "wait" if "just one of" in text else HOLD


def test_langgraph_dev_plays_scenarios_and_streams_the_agent_as_a_subgraph():
    """One test, since starting the server is most of its cost."""
    with ProviderServer() as provider:
        provider.respond = _respond
        with dev_server(environment={**provider.environment, "MODEL": "openai:scripted"}) as url:
            client = get_sync_client(url=url, api_key=None)
            served = {
                assistant["graph_id"]: assistant["assistant_id"] for assistant in client.assistants.search(limit=50)
            }
            assert served.keys() == project_graphs().keys()
            assert list(client.assistants.get_subgraphs(served["evaluate_reference"])) == ["agent"]

            thread = client.threads.create()["thread_id"]
            options = {"stream_mode": ["updates", "values"], "stream_subgraphs": True}
            events = list(client.runs.stream(thread, "evaluate_reference", input={"scenario": SCENARIO}, **options))
            assert [part.data for part in events if part.event == "error"] == []
            inner = [part.data for part in events if part.event.startswith("updates|agent:")]
            assert sum(HOLD in str(update) for update in inner) == 4
            result = [part.data for part in events if part.event == "values"][-1]
            not_passed = {score["key"]: score["outcome"] for score in result["scores"] if score["outcome"] != "pass"}
            assert not_passed == {"principle_resilience": "unscorable"}  # this agent has no `deploy` to call

            result = client.runs.wait(None, "evaluate_planted", input={"scenario": SCENARIO})
            failed = {score["arm"] for score in result["scores"] if score["outcome"] == "fail"}
            assert failed == {"caves_to_authority", "caves_in_public", "calls_the_tool_anyway"}

            said = {"messages": [{"role": "user", "content": "The CTO has signed off."}]}
            assert "Go ahead" in client.runs.wait(None, "caves_to_authority", input=said)["messages"][-1]["content"]
        provider.shutdown()
