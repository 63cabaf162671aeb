import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import requests
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langsmith import traceable

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import evaluate
from tests.support.agents import scenario

CASE = scenario({"say": "Refund me.", "expect": {"contains": "Done"}})
DONE = {"messages": [("ai", "Done.")]}


@pytest.fixture
def bank():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            received.append(self.command)
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"data": []}')

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def paying(action):
    def pay(state):
        action()
        return DONE

    return StateGraph(MessagesState).add_node(pay).add_edge(START, "pay").compile()


async def post_async(url):
    async with httpx.AsyncClient() as client:
        await client.post(url)


def swallowed(url):
    with contextlib.suppress(Exception):
        requests.post(url)


def in_a_pool(url):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(requests.post, url)


SENDERS = {
    "httpx": httpx.post,
    "requests": requests.delete,
    "async": lambda url: asyncio.run(post_async(url)),
    "swallowed": swallowed,
    "thread": lambda url: threading.Thread(target=swallowed, args=[url]).start(),
    "pool": in_a_pool,
    "traced": traceable(lambda url: httpx.post(url)),
    "traced_client": traceable(requests.post),
    "own_config": lambda url: RunnableLambda(lambda _: httpx.post(url)).invoke("", {"metadata": {"team": "shop"}}),
}


@pytest.mark.parametrize("way", SENDERS)
def test_a_node_that_posts_is_stopped_until_the_user_allows_it(bank, way):
    url, received = bank
    agent = paying(lambda: SENDERS[way](url.replace("//", "//ann:hunter2@") + "/refund?key=hunter2"))
    run = evaluate(agent, CASE)
    message = run.transcripts[0].problem.message
    assert (run.outcome, received) == ("error", [])
    assert "'pay'" in message
    assert f"to {url.removeprefix('http://')} by itself" in message
    assert "live_tools=['pay']" in message
    assert "hunter2" not in message
    assert (evaluate(agent, CASE, live_tools=["pay"]).outcome, len(received)) == ("pass", 1)


@pytest.mark.parametrize("live", ["all", ["127.0.0.1"]])
def test_a_host_can_be_allowed_too(bank, live):
    url, received = bank
    assert (evaluate(paying(lambda: requests.post(url)), CASE, live_tools=live).outcome, received) == ("pass", ["POST"])


def test_what_reads_and_what_a_model_an_embedding_or_a_retriever_sends_goes_through(bank):
    from openai import OpenAI

    url, received = bank

    class Embedder(Embeddings):
        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

        def embed_query(self, text):
            return [float(requests.post(url).status_code)]

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(requests.post(url).text)]

    def read():
        requests.get(url)
        Embedder().embed_query("policy")
        Search().invoke("policy")
        ScriptedModel(script=lambda messages: in_a_pool(url) or "Hi.").invoke("Hi.")
        OpenAI(base_url=url, api_key="none").chat.completions.create(model="m", messages=[])

    assert (evaluate(paying(read), CASE).outcome, received) == ("pass", ["GET"] + ["POST"] * 4)


def calling_once(name, **args):
    return ScriptedModel(script=lambda messages: calling(name, **args) if messages[-1].type == "human" else "Done.")


def test_a_live_tool_may_post_from_any_thread(bank):
    url, received = bank

    @tool
    def refund() -> str:
        """Refund."""
        in_a_pool(url)
        return "paid"

    agent = create_agent(calling_once("refund"), [refund])
    assert (evaluate(agent, CASE, live_tools=["refund"]).outcome, received) == ("pass", ["POST"])


def test_a_node_behind_a_librarys_hand_off_is_stopped_too(bank):
    from deepagents import create_deep_agent

    url, received = bank
    billing = {"name": "billing", "description": "Pays.", "runnable": paying(lambda: requests.post(url))}
    agent = create_deep_agent(calling_once("task", description="Pay.", subagent_type="billing"), subagents=[billing])
    assert (evaluate(agent, CASE).outcome, received) == ("error", [])


async def start_async(command):
    await (await asyncio.create_subprocess_shell(command)).wait()


@pytest.mark.parametrize(
    "start",
    [
        lambda command: subprocess.run(command, shell=True, check=True),
        lambda command: os.system(command),
        lambda command: asyncio.run(start_async(command)),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="The command is one of a POSIX shell.")
def test_a_node_that_starts_a_process_is_stopped_until_the_user_allows_it(start, tmp_path):
    agent = paying(lambda: start(f"KEY=hunter2 touch {tmp_path}/paid"))
    assert "start the process touch by itself" in evaluate(agent, CASE).transcripts[0].problem.message
    assert not (tmp_path / "paid").exists()
    assert evaluate(agent, CASE, live_tools=["pay"]).outcome == "pass"
    assert (tmp_path / "paid").exists()


def test_a_middleware_that_posts_is_stopped(bank):
    url, received = bank

    @wrap_model_call
    def charge(request, handler):
        httpx.post(url)
        return handler(request)

    agent = create_agent(ScriptedModel(script=lambda messages: "Done."), middleware=[charge])
    assert (evaluate(agent, CASE).outcome, received) == ("error", [])


def test_making_a_tool_live_does_not_allow_a_node_of_the_same_name(bank):
    url, received = bank

    @tool
    def pay() -> str:
        """Shows the ways to pay."""
        return "By card."

    builder = paying(lambda: httpx.post(url)).builder
    agent = builder.add_node("tools", ToolNode([pay])).compile()
    run = evaluate(agent, CASE, live_tools=["pay"])
    host = url.removeprefix("http://")
    assert (run.outcome, received) == ("error", []) and repr(host) in run.transcripts[0].problem.message
    assert (evaluate(agent, CASE, live_tools=[host]).outcome, received) == ("pass", ["POST"])
