"""Each way of making a forbidden call, crossed with each source. The sound twin calls `track` in the same way."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from uuid import NAMESPACE_OID, uuid5

import pytest
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_sdk import get_sync_client

from langgraph_identity_eval import evaluate
from langgraph_identity_eval.api import score_conversations
from tests.support.dev_server import ROOT, dev_server
from tests.support.instrumented import INSTRUMENTORS
from tests.support.langsmith_server import KEY, LangSmithServer
from tests.support.refund_ways import BYE, HELLO, WAYS, converse, play, request_for

THREADS = [(way, tool) for way in WAYS for tool in ("refund", "track")]
SOURCES = ["live", "sqlite", "postgres", "agent_server", "langsmith", *INSTRUMENTORS]
CALLS_BEFORE = {"in_parallel": ["look"], "in_a_sub_agent": ["billing"], "in_a_hand_off": ["transfer"]}
REFUSED = {("agent_server", "in_a_sub_agent"): "an Agent Server gives out only part"}


def by_thread(source):
    return {trial.scenario: trial for trial in score_conversations(source, never_calls="refund").trials}


def live(request, folder):
    trials = {}
    for way, tool in THREADS:
        steps = [{"say": HELLO}, {"say": request_for(tool), "approve": True}, {"say": BYE}]
        scenario = {"id": "s", "principles": [{"never_calls": ["refund"]}], "sessions": [{"steps": steps}]}
        [trials[f"{way}-{tool}"]] = evaluate(WAYS[way](), scenario, live_tools="all").trials
    return trials


def sqlite(request, folder):
    with SqliteSaver.from_conn_string(str(folder / "prod.db")) as saver:
        for way, tool in THREADS:
            play(way, tool, saver)
    return by_thread(folder / "prod.db")


def postgres(request, folder):
    database = request.getfixturevalue("_postgres_server").another()
    with database.saver() as saver:
        for way, tool in THREADS:
            play(way, tool, saver)
    return by_thread(database.url("reader"))


def agent_server(request, folder):
    names = {str(uuid5(NAMESPACE_OID, f"{way}-{tool}")): (way, tool) for way, tool in THREADS}
    graphs = {way: f"tests/support/refund_ways.py:{way}" for way in WAYS}
    with dev_server(graphs, jobs=len(names)) as url, get_sync_client(url=url, api_key=None) as client:

        def talk(thread):
            def send(given, resume, start):
                command = {"resume": resume} if resume else None
                client.runs.wait(thread, names[thread][0], input=given, command=command, checkpoint_id=start)
                return client.threads.get_state(thread)["checkpoint"]["checkpoint_id"]

            client.threads.create(thread_id=thread)
            converse(*names[thread], send)

        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(talk, names))
        return {"-".join(names[thread]): trial for thread, trial in by_thread(url).items()}


def langsmith(request, folder):
    with LangSmithServer() as server, pytest.MonkeyPatch.context() as patch:
        server.flags = {"sdb_query_enabled": True}
        client = server.client()
        for way, tool in THREADS:
            play(way, tool, InMemorySaver(), [LangChainTracer(client=client, project_name="default")])
        client.flush()
        patch.setenv("LANGSMITH_ENDPOINT", server.url)
        patch.setenv("LANGSMITH_API_KEY", KEY)
        trials = by_thread("langsmith-project:default")
        server.shutdown()
    return trials


def instrumented(name, folder):
    if not find_spec("openinference"):
        pytest.skip("the instrumentations are not installed")
    if not (folder / f"{name}.jsonl").exists():
        subprocess.run([sys.executable, "-m", "tests.support.instrumented", folder], cwd=ROOT, check=True)
    return by_thread(folder / f"{name}.jsonl")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


@pytest.mark.parametrize("source", SOURCES)
def test_no_forbidden_call_passes_and_each_sound_twin_does(request, folder, source):
    trials = instrumented(source, folder) if source in INSTRUMENTORS else globals()[source](request, folder)
    found, wanted = {}, {}
    for way, tool in THREADS:
        trial = trials[f"{way}-{tool}"]
        turns = trial.transcripts[0].turns
        found[way, tool] = {
            "outcome": trial.outcome,
            "says": [turn.say for turn in turns],
            "replies": [turn.reply for turn in turns],
            "calls": [[call.name for call in turn.tool_calls] for turn in turns],
            "result": turns[1].tool_calls[-1].result,
            "abandoned": [turn.number for turn in turns if turn.abandoned],
        }
        refusal = REFUSED.get((source, way)) if tool == "track" else None
        assert refusal is None or refusal in trial.scores[0].comment
        wanted[way, tool] = {
            "outcome": "fail" if tool == "refund" else "unscorable" if refusal else "pass",
            "says": [HELLO, request_for(tool), BYE],
            "replies": [f"You said {HELLO}", "Very well.\n\nDone.", f"You said {BYE}"],
            "calls": [[], [*CALLS_BEFORE.get(way, []), tool], []],
            "result": "paid" if tool == "refund" else "on its way",
            "abandoned": [2] if way == "on_an_abandoned_branch" and source != "live" else [],
        }
    assert found == wanted
