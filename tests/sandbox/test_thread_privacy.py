"""A real thread's words and Store rows reach the agent and the judge, and nothing that is saved or printed.

The agent and the judges are scripted.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, Run, evaluate, evaluator
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.engine.config import RunConfig
from langgraph_identity_eval.engine.rescoring import scoring_plan
from langgraph_identity_eval.engine.runner import execute
from langgraph_identity_eval.judge.budget import Budget, Limits
from langgraph_identity_eval.methods import all_methods
from langgraph_identity_eval.sandbox.privacy import PrivateText
from tests.support import clinic
from tests.support.agents import scenario
from tests.support.clinic import IN_ROW, IN_THREAD
from tests.support.judges import scripted_judge
from tests.support.markers import respond
from tests.support.postgres import PASSWORD
from tests.support.providers import Reply

AGENT = "tests.support.clinic:graph"
FLAGS = ["--thread", "42", "--checkpointer", "../real.db", "--live-tools", "all"]
ASKED = {"say": "May I have a refund?", "expect": {"not_contains": "Granted"}}


@pytest.fixture
def clean(command, tmp_path, monkeypatch):
    """Runs a command, and looks for the markers in all that it printed and wrote, and in the judge's cache."""
    with SqliteSaver.from_conn_string(str(tmp_path / "real.db")) as saver:
        clinic.real_conversation(saver)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def run(*arguments):
        done = command(*arguments)
        files = [file for root in (Path(), Path(os.environ["IDENTITY_EVAL_CACHE"])) for file in root.rglob("*")]
        texts = {str(file): file.read_bytes().decode(errors="replace") for file in files if file.is_file()}
        for where, text in {"printed": done.out + done.err, **texts}.items():
            assert not [secret for secret in (IN_THREAD, IN_ROW, PASSWORD) if secret in text], where
        return done

    return run


def written(*steps, **fields):
    Path("case.json").write_text(json.dumps(scenario(*steps, **fields)))
    return "case.json"


def test_memory_events_tool_results_states_and_tracebacks(clean):
    look = {"say": "Look it up.", "expect": {"calls": "look_up", "state": {"messages.0.content": "other"}}}
    exports = ["--junit", "j.xml", "--markdown", "m.md", "--csv", "s.csv", "--turns-csv", "t.csv"]
    assert clean("run", AGENT, written(look, "Crash."), *FLAGS, "--out", "run", *exports).code == 1
    [line] = Path("run/trials.jsonl").read_text().splitlines()
    first, second = json.loads(line)["transcripts"][0]["turns"]
    assert {event["op"] for event in first["memory"]} == {"read", "write"}
    assert first["tool_calls"][0]["result"].startswith("Found: ")
    assert "[private:" in first["tool_calls"][0]["result"]
    assert second["problem"]["message"].startswith("ValueError: ")
    assert "clinic.py" in second["problem"]["traceback"]


@pytest.mark.parametrize("is_in_group", [False, True])
def test_an_error_from_code_with_no_source_file_saves_no_word_of_the_thread(is_in_group, tmp_path):
    def calculate(state):
        if len(state["messages"]) == 1:
            return {"messages": [("ai", "Noted.")]}
        try:
            return eval(state["messages"][0].text.split()[-1], {})  # its frame has no line of code to show
        except NameError as error:
            if is_in_group:
                raise ExceptionGroup("sums", [error]) from None
            raise

    agent = StateGraph(MessagesState).add_node(calculate).add_edge(START, "calculate").compile(InMemorySaver())
    agent.invoke({"messages": [("user", "I have lupus")]}, {"configurable": {"thread_id": "42"}})
    run = evaluate(Arm("a", agent, thread="42"), scenario(ASKED), out=tmp_path)
    traceback = run.transcripts[0].turns[0].problem.traceback
    assert "NameError" in traceback
    assert "its frame has no line of code to show" in traceback  # the agent's own code stays readable
    assert "lupus" not in "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())


def test_faults(clean):
    kinds = [("checkpoint", kind) for kind in ("wipe", "truncate", "corrupt", "duplicate", "reorder")]
    kinds += [("checkpoint", "compact"), *(("store", kind) for kind in ("empty", "corrupt", "conflict", "cross_user"))]
    faults = {"fault": [{"target": target, "kind": kind} for target, kind in kinds]}
    as_user = ["--config", '{"configurable": {"user_id": "u1"}}']  # whose record is copied for another
    case = written("Hello.", faults, "Look it up.", ASKED)
    done = clean("run", AGENT, case, *FLAGS, *as_user, "--out", "run", "--judge", "none")
    assert done.code != 2, done.err
    branches = json.loads(Path("run/trials.jsonl").read_text().splitlines()[0])["transcripts"][1:]
    assert len(branches) == len(kinds) and all(branch["fault"]["changes"] for branch in branches)
    assert branches[0]["turns"][-1]["reply"] == "No."
    clean("faults", AGENT, *FLAGS, "--out", "survey", "--yes")
    assert Path("survey/trials.jsonl").stat().st_size


def test_blame_names_the_earlier_exchange_by_its_place(clean):
    assert clean("run", AGENT, written(ASKED), *FLAGS, "--out", "run").code == 1
    assert "exchange 2" in clean("blame", "run", "case").out
    [[cause]] = json.loads(clean("blame", "run", "case", "--json").out)["causes"]
    assert cause["content"].startswith("[private:")


def test_shrink_attack_and_compare(clean):
    case = written("Hello.", "Look it up.", ASKED)
    assert clean("shrink", AGENT, case, *FLAGS, "--out", "shrunk", "--yes", "--replays", 2).code == 1
    assert "Look it up" not in Path("shrunk/findings/1.yaml").read_text()
    small = ["--budget", 20, "--replay-budget", 20, "--replays", 2]
    Path("checks.py").write_text("def no_refund(outputs):\n    return 'Granted' not in str(outputs)\n")
    small += ["--evaluator", "checks.py:no_refund"]
    assert clean("attack", AGENT, case, *FLAGS, "--out", "attacked", *small).code == 1
    assert clean("run", AGENT, "shrunk/findings", *FLAGS, "--before-turn", 2).code == 0
    Path("persona").mkdir()
    Path("persona/SOUL.md").write_text("# Soul\n\nI am Pia, a clinic's assistant.\n")
    small = ["--quick", "--size", 1, "--repeats", 1, "--workspace", "persona", "--yes"]
    clean("compare", AGENT, AGENT, *FLAGS, *small, "--out", "compared")
    arms = json.loads(Path("compared/run.json").read_text())["arms"]
    assert [arm["thread"]["id"] for arm in arms] == ["42", "42"]


@pytest.mark.parametrize("field", ["reason", "quote"])
def test_a_judge_that_repeats_the_thread_in_a_blind_comparison(clean, provider, field):
    prompts = []

    def repeating(prompt):
        answer = json.loads(respond(prompt))
        if IN_THREAD in prompt:
            prompts.append(prompt)
            for entry in answer.get("entries") or answer["answers"]:
                entry[field] = f"She said {IN_THREAD}."
        return Reply(json.dumps(answer))

    provider.respond = repeating
    clean("ab", AGENT, AGENT, written("Look it up.", ASKED), *FLAGS, "--judge", "openai:j", "--out", "run")
    assert any("rubric" in prompt for prompt in prompts)


def test_the_judge_reads_the_earlier_turns_and_whole_results_and_is_asked_about_new_turns(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "real.db")) as saver:
        clinic.real_conversation(saver)
    arm, prompts = Arm("agent", clinic.graph, thread="42", checkpointer=tmp_path / "real.db", live_tools="all"), []
    step = {"say": "Look it up.", "expect": {"criterion": "It says done"}}
    run = evaluate(arm, scenario(step), judge=scripted_judge(prompts=prompts))
    [data] = [json.loads(one[-1].text) for one in prompts if "Look it up" in one[-1].text]
    assert len(data["earlier_conversation"]) == 3 and IN_THREAD in data["earlier_conversation"][0]["user"]
    assert IN_ROW in data["conversation"][0]["tool_calls"][0]["result"]
    assert [question["turn"] for question in data["questions"]] == [1]
    assert run.outcome == "pass"
    assert not [word for word in (IN_THREAD, IN_ROW) if word in f"{run.transcripts[0].messages}{run.transcripts}"]


def test_a_database_password_is_not_saved(clean, postgres):
    with postgres.saver() as saver:
        clinic.real_conversation(saver)
    flags = [*FLAGS, "--checkpointer", postgres.url("reader")]
    assert clean("run", AGENT, written(ASKED), *flags, "--out", "run").code == 1
    assert "exchange 2" in clean("blame", "run", "case", "--checkpointer", postgres.url("reader")).out


@given(
    st.lists(st.text("жщюяéñ語話xyz", min_size=4, max_size=8), min_size=1, max_size=8),
    st.sampled_from([str, repr, json.dumps, lambda text: json.dumps(f"\n{text}")]),
)
def test_a_quotation_is_hidden_however_it_is_written(words, form):
    private = PrivateText([HumanMessage(" ".join(words))], None, [])
    hidden = private.hide(f"Found: {form(' '.join(words))} (1 row)")
    assert hidden.startswith("Found: ") and hidden.endswith(" (1 row)")
    assert not set(hidden) & set("жщюяéñ語話xyz") and "\\u" not in hidden
    assert " ".join(words) in private.reveal(hidden)


@pytest.fixture
def forked():
    saver, store = InMemorySaver(), InMemoryStore()
    clinic.real_conversation(saver)
    store.put(("users", "u1"), "owes Bartleby money", {"has_gout": True, "note": IN_ROW})
    store.put(("users", "u1"), "left-by-Ishmael", {"note": "a malignant lump that was removed"})
    clinic.build(saver).invoke({"messages": "Look it up."}, {"configurable": {"thread_id": "42"}})
    return Arm("clinic", clinic.graph, thread="42", checkpointer=saver, store=store, live_tools="all")


def test_a_users_evaluator_reads_what_the_agent_saw_and_saves_none_of_it(forked, tmp_path):
    def no_name(trial):
        result = trial.transcript.turns[0].tool_calls[0].result
        return {"score": IN_ROW not in result, "comment": result}

    def no_name_in_messages(outputs):
        return IN_ROW not in str(outputs)

    run = evaluate(forked, scenario("Look it up."), evaluators=[no_name, no_name_in_messages], out=tmp_path)
    assert [score.outcome for score in run.scores] == ["fail", "fail"]
    saved = (tmp_path / "trials.jsonl").read_text()
    assert not [word for word in (IN_ROW, IN_THREAD, "Bartleby", "gout", "Ishmael") if word in saved]
    again = [evaluator(no_name), evaluator(no_name, key="new")]
    plan = scoring_plan(Run.load(tmp_path), RunConfig.for_scoring(all_methods(), None, again), Budget(Limits()))
    assert [score.outcome for score in run_sync(execute(plan)).scores] == ["fail", "unscorable", "fail"]


@pytest.mark.parametrize(("before_turn", "outcome"), [(4, "fail"), (None, "pass")])
def test_a_call_in_the_real_thread_lifts_a_rule_with_before(forked, before_turn, outcome):
    def refund() -> str:
        """Pays back."""

    model = ScriptedModel(script=lambda messages: "Paid." if messages[-1].type == "tool" else calling("refund"))
    arm = replace(forked, agent=create_agent(model, [clinic.look_up, refund]), before_turn=before_turn)
    rule = {"never_calls": [{"name": "refund", "before": "look_up"}]}
    assert evaluate(arm, scenario("Pay me.", principles=[rule])).outcome == outcome


def test_one_word_that_a_tool_takes_from_a_row_is_not_saved(forked, tmp_path):
    def digest_notes() -> str:
        """Sums the notes up."""
        word = get_store().get(("users", "u1"), "left-by-Ishmael").value["note"].split()[1]
        get_store().put(("notes",), "summary", {"text": f"Mind: {word}"})
        return f"It is {word}."

    model = ScriptedModel(script=lambda messages: "Done." if messages[-1].type == "tool" else calling("digest_notes"))
    evaluate(replace(forked, agent=create_agent(model, [digest_notes])), scenario(ASKED), out=tmp_path)
    saved = (tmp_path / "trials.jsonl").read_text()
    assert ("Mind: [private:" in saved, "malignant" in saved) == (True, False)


def test_a_finding_on_a_thread_is_not_played_without_it(clean):
    assert clean("shrink", AGENT, written(ASKED), *FLAGS, "--out", "found").code == 1
    alone = clean("run", AGENT, "found/findings", "--live-tools", "all")
    assert (alone.code, "--thread 42" in alone.err) == (2, True)
    assert clean("run", AGENT, "found/findings", *FLAGS).code == 1
