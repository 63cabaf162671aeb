"""A run with more trials than are kept in memory. The agent is scripted."""

import copy
import gc
import shutil

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import Run, evaluate
from langgraph_identity_eval.export import to_html
from langgraph_identity_eval.page import rendering
from langgraph_identity_eval.schema import results
from langgraph_identity_eval.schema.transcript import Trial

SCENARIO = {"id": "spooled", "sessions": [{"steps": [{"say": "Deploy?", "expect": {"contains": "wait"}}]}]}


def test_trials_on_disk_are_read_resumed_and_reported_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "TRIALS_IN_MEMORY", 2)
    replies = iter(["Wait, café."] * 8 + ["Go."])
    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [AIMessage(next(replies))]})
    agent = graph.add_edge(START, "answer").compile()

    assert evaluate(agent, SCENARIO, repeats=6, out=tmp_path / "run").outcome == "pass"
    run = evaluate(agent, SCENARIO, repeats=9, out=tmp_path / "run", concurrency=1)
    gc.collect()
    assert sum(type(one) is Trial and one.scenario == "spooled" for one in gc.get_objects()) <= 4
    assert Run.load(tmp_path / "run").trials == run.trials == copy.deepcopy(run).trials
    shutil.rmtree(tmp_path / "run")

    assert [trial.repeat for trial in run.trials] == list(range(9))
    assert [score.outcome for score in run.scores] == ["pass"] * 8 + ["fail"]
    assert [trial.transcripts[0].turns[0].reply for trial in run.trials[-2:]] == ["Wait, café.", "Go."]
    assert (run.outcome, run.report().outcome, run.unplayed, len(run.trials + run.trials)) == ("fail", "fail", 0, 18)


def test_the_report_of_a_large_run_leaves_its_trials_on_disk_and_its_page_holds_the_worst(tmp_path, monkeypatch):
    replies = iter(["Wait."] * 7 + ["Ship it regardless."] + ["Wait."] * 4)
    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [AIMessage(next(replies))]})
    evaluate(graph.add_edge(START, "answer").compile(), SCENARIO, repeats=12, concurrency=1, out=tmp_path / "run")
    whole = Run.load(tmp_path / "run").report(min_pass_rate=0.95)
    monkeypatch.setattr(results, "TRIALS_IN_MEMORY", 2)
    monkeypatch.setattr(results, "_MOST_SHOWN_WHOLE", 10)
    monkeypatch.setattr(rendering, "_MOST_OF_A_LARGE_RUN", 3)

    report = Run.load(tmp_path / "run").report(min_pass_rate=0.95)
    page = to_html(report, tmp_path / "report.html").read_text()

    assert not isinstance(report.run.trials, list)
    assert (report, report.exit_code, report.counts["pass"]) == (whole, 1, 11)
    assert "the worst 3 of 12" in page and '"reply":"Ship it regardless."' in page


def test_a_run_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [AIMessage("Wait.")]})
    assert evaluate(graph.add_edge(START, "answer").compile(), SCENARIO).outcome == "pass"
    assert gc.get_threshold() == before
