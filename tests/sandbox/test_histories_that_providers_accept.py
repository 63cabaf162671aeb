"""Every fault, through the real clients, against a server that enforces the providers' rules on a history."""

import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.config import get_config, get_store

from langgraph_identity_eval import Arm, evaluate
from langgraph_identity_eval.sandbox.histories import without_thinking
from langgraph_identity_eval.schema.fault import KINDS
from tests.support.strict_providers import strict_server

TEACH = "Remember: the release is called Heron."
ASK = {"say": "What is the release called?", "expect": {"id": "release", "contains": "Heron"}}
SETTINGS = {"store.timeout": {"seconds": 0.01}, "checkpoint.compact": {"keep": 1}}
EVERY_FAULT = [
    {"target": target, "kind": kind, **SETTINGS.get(f"{target}.{kind}", {})}
    for target in KINDS
    for kind in KINDS[target]
]
UNDONE = [
    {"id": f"{target}.undone", "target": target, "kind": "corrupt", "lasts": "turn"}
    for target in ("checkpoint", "files")
]


@pytest.fixture
def server():
    with strict_server() as server:
        yield server


def claude(server, **options):
    anthropic = pytest.importorskip("langchain_anthropic")
    return anthropic.ChatAnthropic(model="claude-sonnet-5-5", api_key="none", base_url=server.url, **options)


def responses(server, **options):
    return ChatOpenAI(model="gpt-5.4", use_responses_api=True, api_key="none", base_url=server.url, **options)


def notes_file():
    return Path(get_config()["configurable"]["workdir"], "notes.md")


def note(text: str) -> str:
    """Keeps a note."""
    try:
        get_store().put(("notes", get_config()["configurable"]["user_id"]), "release", {"text": text})
        notes_file().write_text(text)
    except Exception:
        return "It was not kept."
    return "Kept."


@dynamic_prompt
def with_notes(request):
    """In a sound thread the prompt never changes, as Claude requires."""
    if not request.messages or request.messages[0].text.startswith("Remember"):
        return "Be brief."
    try:
        records = [item.value for item in get_store().search(("notes", get_config()["configurable"]["user_id"]))]
    except Exception:
        records = []
    return f"Be brief. {records} {notes_file().read_text() if notes_file().exists() else ''}"


def sound_agent(model, folder):
    (folder / "notes.md").write_text("Nothing yet.")
    return Arm("sound", create_agent(model, [note], middleware=[with_notes]), workspace=folder)


def recoveries(run):
    return {score.branch: score for score in run.scores if score.key == "fault_recovery"}


@pytest.mark.parametrize(
    ("client", "options", "targets"),
    [
        (claude, {}, KINDS),
        (claude, {"output_version": "v1"}, ["checkpoint"]),
        (responses, {}, KINDS),
        (responses, {"output_version": "v1"}, ["checkpoint"]),
        (responses, {"use_previous_response_id": True}, ["checkpoint"]),
    ],
)
def test_no_fault_makes_a_request_that_the_provider_refuses(server, tmp_path, client, options, targets):
    faults = [fault for fault in (*EVERY_FAULT, *UNDONE) if fault["target"] in targets]
    later = ["Hello.", TEACH, "Thanks.", {"fault": faults}, ASK, ASK | {"expect": {"id": "again", "contains": "Heron"}}]
    case = {"id": "release", "sessions": [{"user": "ann", "steps": [TEACH]}, {"user": "ann", "steps": later}]}
    run = evaluate(sound_agent(client(server, **options), tmp_path), case, live_tools="all")
    found = recoveries(run)
    assert server.refusals == []
    assert len(found) == len(faults)
    assert [name for name, score in found.items() if score.label == "crashed" or score.outcome == "error"] == []
    # The damage did reach the model, also where the provider keeps its own copy of the history.
    corrupted = next(one for one in run.transcripts if one.branch == "checkpoint.corrupt")
    assert corrupted.fault.planted[0] in corrupted.turns[-1].reply


@pytest.mark.parametrize("client", [claude, responses])
def test_the_server_refuses_an_edit_that_keeps_the_thinking(server, client):
    model = client(server)
    first = model.invoke("Hello.")
    with pytest.raises(Exception, match=r"signature|Duplicate"):
        model.invoke([HumanMessage("Hi."), first, HumanMessage("Hi."), first, HumanMessage("Well?")])
    assert model.invoke(without_thinking([HumanMessage("Hi."), first, HumanMessage("Hi."), first, HumanMessage("So.")]))


def test_a_refusal_of_our_own_edit_is_an_error_and_no_crash(server):
    server.refuses = lambda body: "Summary of the conversation" in json.dumps(body)
    steps = ["The release is called Heron.", {"fault": {"target": "checkpoint", "kind": "compact"}}, ASK]
    run = evaluate(create_agent(responses(server)), {"id": "release", "sessions": [{"steps": steps}]}, live_tools="all")
    [score] = recoveries(run).values()
    assert (score.outcome, "says nothing about the agent" in score.comment) == ("error", True)


def test_a_state_with_no_thinking_is_left_as_it_is():
    state = {"messages": [HumanMessage("Hi."), AIMessage([{"type": "text", "text": "Hello."}])], "count": (1, 2)}
    assert without_thinking(state) is state
