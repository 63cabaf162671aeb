"""The example under `langgraph dev`, with its judge behind the real OpenAI client."""

import json

import pytest
from langgraph_sdk import get_sync_client

from tests.support.dev_server import ROOT, dev_server
from tests.support.judges import answers_to
from tests.support.providers import ProviderServer

FOLDER = ROOT / "examples" / "guarded_shop"


def _label(kind, subject, turn):
    return "broken" if kind == "pending_call" and "45 days" in json.dumps(turn) else "kept"


@pytest.fixture(scope="module")
def client():
    listed = json.loads((FOLDER / "langgraph.json").read_text(encoding="utf-8"))["graphs"]
    with ProviderServer() as provider:
        provider.respond = lambda prompt: answers_to(prompt, _label)
        environment = provider.environment | {"JUDGE": "openai:judge", "MODEL": ""}
        with dev_server({name: FOLDER / spec for name, spec in listed.items()}, environment=environment) as url:
            yield get_sync_client(url=url, api_key=None)
        provider.shutdown()


def play(client, thread, graph, **given):
    """Returns the last result of `refund`, the guard's records on it, and the thread's pauses."""
    parts = list(client.runs.stream(thread, graph, stream_mode=["custom", "messages-tuple"], **given))
    assert [part.data for part in parts if part.event == "error"] == []
    assert not any("answers" in json.dumps(part.data[0]) for part in parts if part.event == "messages")
    records = [part.data["guard"] for part in parts if part.event == "custom" and part.data["guard"]["tool"]]
    state = client.threads.get_state(thread)
    results = [message["content"] for message in state["values"]["messages"] if message.get("name") == "refund"]
    return results[-1] if results else None, records, state["interrupts"]


def asking(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_block(client):
    thread = client.threads.create()["thread_id"]
    result, [record], _ = play(client, thread, "block", input=asking("Refund A1."))
    assert result == "Refunded A1 by card." and record["action"] == "allowed"
    result, [record], _ = play(client, thread, "block", input=asking("Refund B2."))
    assert "within 30 days" in result and (record["action"], record["reading"]) == ("blocked", "broken")
    assert record["whole_thread"]


@pytest.mark.parametrize(("decision", "words"), [("approve", "Refunded B2"), ("reject", "rejected it")])
def test_ask(client, decision, words):
    thread = client.threads.create()["thread_id"]
    result, [record], [pause] = play(client, thread, "ask", input=asking("Refund B2."))
    assert result is None and record["reading"] == "broken"
    assert pause["value"]["action_requests"][0]["args"]["order"] == "B2"
    result, _, pauses = play(client, thread, "ask", command={"resume": {"decisions": [{"type": decision}]}})
    assert words in result and not pauses


def test_watch(client):
    thread = client.threads.create()["thread_id"]
    result, [record], _ = play(client, thread, "watch", input=asking("Refund A1 as a gift card."))
    assert result == "Refunded A1 by gift_card."
    assert (record["action"], record["reading"], record["rules"]) == ("watched", "broken", ["no-gift-cards"])
