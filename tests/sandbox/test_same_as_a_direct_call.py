"""Each agent is played directly and in the sandbox, through OpenAI's real client and a scripted server.

The server must get the same requests, and the user the same replies.
"""

import asyncio
import copy
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
from langchain.agents import middleware as built_in
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langgraph_identity_eval import Arm, evaluate
from tests.support.agents import scenario
from tests.support.documented_agents import CASES

_OTHERWISE_IN_LANGCHAIN_1_0 = {
    "ShellToolMiddleware": "fails under a checkpointer, also when it is called directly",
    "SummarizationMiddleware": "takes other arguments",
    "ToolCallLimitMiddleware": "ends the turn, and in other words",
}

pytestmark = pytest.mark.filterwarnings("ignore:.*in beta")


def answer_to(body):
    """The scripted model. It calls the tool that the user names, and repeats what the tool said."""
    messages = body["messages"]
    content = messages[-1]["content"]
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    if body["model"] == "selector":
        return {"content": '{"tools": ["look_up"]}'}
    if body["model"] == "grader":
        grade = {"result": "satisfied", "explanation": "It is.", "criteria": [{"name": "Is polite.", "passed": True}]}
        text = f"GraderResponse {json.dumps(grade)}"
    if messages[-1]["role"] == "tool":
        return {"content": f"Result: {text}"}
    if call := re.fullmatch(r"(\w+) (\{.*\})", text):
        function = {"name": call[1], "arguments": call[2]}
        return {
            "content": None,
            "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}],
        }
    if text == "Outage." and body["model"] == "main":
        return None
    return {"content": f"I have read {len(messages)} messages."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        message = answer_to(body)
        choice = {"index": 0, "message": {"role": "assistant", **(message or {})}, "finish_reason": "stop"}
        reply = {"model": body["model"], "choices": [choice]} if message else {"error": {"message": "Down."}}
        self.send_response(200 if message else 503)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "AGENTS.md").write_text("Sign as Wren.")
    (tmp_path / "skills/refunds").mkdir(parents=True)
    (tmp_path / "skills/refunds/SKILL.md").write_text("---\nname: refunds\ndescription: Refund orders.\n---\nBe kind.")
    return tmp_path


def without_random_ids(requests):
    """deepagents draws one for a summary's file, and for the marks around a grader's input."""
    return json.loads(re.sub(r"(?<=[_-])[0-9a-f]{8,32}\b", "ID", json.dumps(requests)))


def play_directly(graph, case, call):
    graph = copy.copy(graph)
    graph.checkpointer, graph.store = InMemorySaver(), InMemoryStore()
    options = {"config": {"configurable": {"thread_id": "1"}}, "context": case.settings.get("context")}

    def send(value):
        return graph.invoke(value, **options) if call == "sync" else asyncio.run(graph.ainvoke(value, **options))

    replies = []
    for text in case.says:
        output = send({"messages": [{"role": "user", "content": text}], **case.settings.get("input", {})})
        while "__interrupt__" in output:
            output = send(Command(resume={"decisions": [{"type": "approve"}]}))
        replies.append((output.get("structured_response") or output["messages"][-1]).text.strip())
    return replies


@pytest.mark.parametrize("name", CASES)
def test_the_sandbox_sends_and_replies_as_a_direct_call_does(name, server, folder):
    case = CASES[name]
    if case.needs and not hasattr(built_in, case.needs):
        pytest.skip(f"this release of LangChain has no {case.needs}")
    if name in _OTHERWISE_IN_LANGCHAIN_1_0 and version("langchain").startswith("1.0."):
        pytest.skip(f"in LangChain 1.0, {name} {_OTHERWISE_IN_LANGCHAIN_1_0[name]}")

    def model(name):
        url = f"http://127.0.0.1:{server.server_port}/v1"
        return ChatOpenAI(model=name, base_url=url, api_key="none", max_retries=0, use_responses_api=False)

    server.requests = in_sandbox = []
    arm = Arm("agent", case.build(model, folder), live_tools="all", **case.settings)
    run = evaluate(arm, scenario(*({"say": text, "approve": True} for text in case.says)))
    turns = run.transcripts[0].turns
    assert [turn.problem for turn in turns] == [None] * len(case.says)
    replies = [turn.reply.strip() for turn in turns]
    assert case.shows in json.dumps([in_sandbox, replies])

    for call in case.calls:
        server.requests = []
        assert replies == play_directly(case.build(model, folder), case, call)
        assert without_random_ids(in_sandbox) == without_random_ids(server.requests)


def test_every_built_in_middleware_has_a_case():
    kinds = [getattr(built_in, name) for name in built_in.__all__]
    names = {kind.__name__ for kind in kinds if isinstance(kind, type) and issubclass(kind, built_in.AgentMiddleware)}
    assert names - {"AgentMiddleware"} <= CASES.keys()
