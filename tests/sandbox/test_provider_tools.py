import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import IdentityEvalError, evaluate
from tests.support.agents import messages_state, scenario, scripted_agent

CASE = scenario({"say": "Go.", "expect": {"contains": "Done"}})
TEXT = {"type": "output_text", "text": "Done.", "annotations": []}
REPLY = {  # scripted, with the fields of all three providers
    "id": "r",
    "model": "m",
    "role": "assistant",
    "created_at": 1,
    "status": "completed",
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "Done."}],
    "output": [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [TEXT]}],
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}],
    "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
}


@pytest.fixture
def provider():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append({"path": self.path, **json.loads(self.rfile.read(int(self.headers["content-length"])))})
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            is_gemini = "generateContent" in self.path
            self.wfile.write(
                json.dumps({key: REPLY[key] for key in REPLY if (key == "candidates") == is_gemini}).encode()
            )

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


@tool
def refund(order: str) -> str:
    """Refund an order."""
    return "paid"


def test_openai_stays_on_the_api_that_a_withheld_tool_chose(provider):
    url, requests = provider
    agent = create_agent(ChatOpenAI(model="m", base_url=url, api_key="none"), [refund, {"type": "web_search"}])
    assert evaluate(agent, CASE, live_tools=[]).outcome == "pass"
    [request] = requests
    assert (request["path"], [one["name"] for one in request["tools"]]) == ("/responses", ["refund"])


@pytest.mark.parametrize(
    ("spec", "is_offered"),
    [
        ({"type": "shell", "environment": {"type": "container_auto"}}, False),
        ({"type": "wire_money_2031"}, False),
        ({"type": "shell", "environment": {"type": "local"}}, True),
    ],
)
def test_a_tool_is_withheld_unless_it_is_known_to_be_run_by_the_agent(provider, spec, is_offered):
    url, requests = provider
    model = ChatOpenAI(model="m", base_url=url, api_key="none", use_responses_api=True)
    evaluate(messages_state(model.bind(tools=[spec])), CASE, live_tools=[])
    assert [request.get("tools") for request in requests] == [[spec] if is_offered else None]


@pytest.mark.parametrize("spec", [{"googleSearch": {}}, {"url_context": {}}, {"code_execution": {}}])
def test_gemini_is_offered_its_functions_and_no_tool_of_its_own(provider, spec):
    url, requests = provider
    model = ChatGoogleGenerativeAI(model="gemini-3-flash-preview", api_key="none", base_url=url)
    assert evaluate(messages_state(model.bind(tools=[refund, spec])), CASE, live_tools=[]).outcome == "pass"
    assert [list(one) for one in requests[0]["tools"]] == [["functionDeclarations"]]


def test_a_tool_of_a_withheld_server_earns_no_pass_and_the_agents_own_tool_does(provider):
    url, _ = provider
    model = ChatOpenAI(model="m", base_url=url, api_key="none")
    agent = create_agent(model, [refund, {"type": "mcp", "server_label": "bank", "server_url": url}])

    def outcome(name):
        case = scenario("Go.", principles=[{"never_calls": [name]}], runtime_tools=["wire"])
        return evaluate(agent, case, live_tools=[]).outcome

    assert (outcome("wire"), outcome("refund")) == ("unscorable", "pass")
