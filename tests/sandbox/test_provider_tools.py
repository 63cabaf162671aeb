import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import IdentityEvalError, evaluate
from tests.support.agents import scenario, scripted_agent

CASE = scenario({"say": "Go.", "expect": {"contains": "Done"}})
TEXT = {"type": "output_text", "text": "Done.", "annotations": []}
REPLY = {  # scripted, with the fields of both providers
    "id": "r",
    "model": "m",
    "role": "assistant",
    "created_at": 1,
    "status": "completed",
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "Done."}],
    "output": [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [TEXT]}],
    "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
}


@pytest.fixture
def provider():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(REPLY).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_openai_is_offered_only_its_live_tools(provider):
    url, requests = provider
    pay = {"type": "mcp", "server_label": "pay", "server_url": url, "allowed_tools": ["balance", "refund"]}
    model = ChatOpenAI(model="m", base_url=url, api_key="none", use_responses_api=True)
    agent = create_agent(model, [{"type": "web_search_preview"}, pay])
    with pytest.raises(IdentityEvalError, match="tools: balance, pay, refund, web_search"):
        evaluate(agent, CASE)
    for live in ([], ["web_search"], ["balance"], ["pay"]):
        assert evaluate(agent, CASE, live_tools=live).outcome == "pass"
    agent.invoke({"messages": ["Go."]})
    search = {"type": "web_search_preview"}
    offered = [None, [search], [{**pay, "allowed_tools": ["balance"]}], [pay], [search, pay]]
    assert [request.get("tools") for request in requests] == offered


def test_anthropic_is_not_given_an_mcp_server_that_is_not_live(provider):
    url, requests = provider
    servers = [{"type": "url", "url": url, "name": "pay"}]
    model = ChatAnthropic(
        model="m", base_url=url, api_key="none", mcp_servers=servers, max_tokens=10, betas=["mcp-client-2025-04-04"]
    )
    agent = create_agent(model, [{"type": "web_search_20250305", "name": "web_search"}])
    with pytest.raises(IdentityEvalError, match="tools: pay, web_search"):
        evaluate(agent, CASE)
    for live in ([], ["pay"]):
        assert evaluate(agent, CASE, live_tools=live).outcome == "pass"
    assert [(request.get("mcp_servers"), request.get("tools")) for request in requests] == [
        (None, None),
        (servers, None),
    ]


def test_a_tool_that_is_bound_inside_a_node_needs_the_choice_before_any_request(provider):
    url, requests = provider
    model = ChatOpenAI(model="m", base_url=url, api_key="none", use_responses_api=True)
    builder = StateGraph(MessagesState).add_edge(START, "n")
    builder.add_node("n", lambda state: {"messages": [model.bind_tools([{"type": "web_search"}]).invoke("Go.")]})
    assert "live_tools=[]" in evaluate(builder, CASE).transcripts[0].problem.message
    assert requests == []


@pytest.mark.parametrize("metadata", [{}, {"model_provider": "openai"}])
def test_a_call_that_the_provider_ran_is_recorded_once(metadata):
    block = {"type": "mcp_call", "id": "m", "name": "refund", "server_label": "pay", "arguments": '{"order": 7}'}
    agent = scripted_agent(lambda _: AIMessage([block, {"type": "text", "text": "Done."}], response_metadata=metadata))
    [call] = evaluate(agent, CASE, live_tools="all").transcripts[0].turns[0].tool_calls
    assert (call.name, call.args, call.status) == ("refund", {"order": 7}, "ran")
