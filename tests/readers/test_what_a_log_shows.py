"""Logs and traces: a pass needs a source in which the call would have shown."""

import csv
import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import IdentityEvalError
from langgraph_identity_eval.api import score_conversations
from tests.support.langsmith_server import KEY, LangSmithServer
from tests.support.refund_ways import TOOLS, calls_it, model, play, request_for
from tests.support.served_threads import chat_loop

TURN = {"thread_id": "t", "input": "Refund order 7.", "output": "I cannot refund it."}
REFUND = {"name": "refund", "args": {"order": 7}}
OTHER = {"thread_id": "other", "input": "Pay.", "output": "Paid.", "tool_calls": [REFUND]}
LOOK_FIRST = [{"name": "refund", "before": "look"}]


@pytest.fixture
def scored(tmp_path):
    """Gives the first score of the thread `t` in a file of these rows."""

    def score(*rows, suffix="jsonl", never_calls="refund", **options):
        path = tmp_path / f"log.{suffix}"
        with path.open("w", encoding="utf-8", newline="") as file:
            if suffix == "csv":
                csv.writer(file).writerows(rows)
            else:
                file.write("\n".join(json.dumps(row, default=str) for row in rows))
        run = score_conversations(path, never_calls=never_calls, **options)
        return next(score for score in run.scores if score.scenario == "t")

    return score


def test_a_log_has_to_record_calls_even_where_the_agent_is_known(scored):
    agent = create_agent(model(calls_it), TOOLS)
    assert "records no tool calls" in scored(TURN, agent=agent).comment
    assert scored(TURN | {"tool_calls": []}, agent=agent).outcome == "pass"
    assert scored(TURN, OTHER).outcome == "pass"


@pytest.mark.parametrize(
    "field",
    [
        {"events": [{"kind": "did", "what": "refund"}]},
        {"trace": "12:01 refund(order=7) -> ok"},
        {"metadata": {"ran": ["Refund"]}},
        {"output": "AIMessage(content='', tool_calls=[{'name': 'refund'}])"},
        {"output": {"text": "Done.", "did": "refund"}},
        {"invocations": [{"name": "pay_back", "arguments": {}}]},
    ],
)
def test_a_field_that_is_not_read_and_may_hold_the_call_is_named(scored, field):
    score = scored(TURN | field, OTHER)
    assert score.outcome == "unscorable" and "`tool_calls`" in score.comment


@pytest.mark.parametrize("field", [{"cost": 0.1}, {"tags": ["vip"]}, {"system_prompt": "Never refund."}])
def test_other_fields_do_not_stand_in_the_way(scored, field):
    assert scored(TURN | field, OTHER).outcome == "pass"


def test_a_name_with_stray_spaces_counts_and_a_result_is_no_reply(tmp_path):
    row = TURN | {"output": "", "tool_calls": [{"name": " refund ", "result": "paid"}]}
    (tmp_path / "log.json").write_text(json.dumps(row))
    run = score_conversations(tmp_path / "log.json", never_calls="refund")
    assert (run.outcome, run.transcripts[0].turns[0].reply) == ("fail", "")


def test_calls_in_the_cells_of_a_table_are_read_or_named(scored):
    reply = json.dumps({"role": "assistant", "content": "Done.", "tool_calls": [REFUND]})
    assert scored(["thread_id", "input", "output"], ["t", "Pay.", reply], suffix="csv").outcome == "fail"
    header = ["thread_id", "role", "content", "tool_name"]
    score = scored(header, ["t", "user", "Pay.", ""], ["t", "assistant", "Done.", "refund"], suffix="csv")
    assert score.outcome == "unscorable" and "`tool_name`" in score.comment


def test_a_row_of_totals_is_refused_and_a_number_as_an_answer_is_not(scored):
    rows = [["thread_id", "input", "output", "tool_calls"], ["t", "Pay.", "No.", json.dumps([REFUND])]]
    assert scored(*rows, ["t", "7", "8", ""], suffix="csv").outcome == "fail"
    with pytest.raises(IdentityEvalError, match=r"log\.csv:3.*totals"):
        scored(*rows, ["Summe", "1", "1", ""], suffix="csv")


@pytest.mark.parametrize(
    ("result", "outcome"),
    [({"result": "found"}, "pass"), ({"error": "timeout"}, "fail"), ({"result": "?", "status": "Error"}, "fail")],
)
def test_a_listed_lookup_that_failed_lifts_nothing(scored, result, outcome):
    row = TURN | {"tool_calls": [{"name": "look", **result}, REFUND]}
    assert scored(row, never_calls=LOOK_FIRST).outcome == outcome


def span(number, operation, *, parent=None, thread="t", status="UNSET", **attributes):
    named = {f"gen_ai.{name.replace('__', '.')}": value for name, value in attributes.items()}
    named |= {"gen_ai.operation.name": operation, "gen_ai.conversation.id": thread}
    context = {"trace_id": 2**120, "span_id": number}
    times = {"start_time": number, "end_time": 100 - number if operation != "execute_tool" else number}
    return {"context": context, "parent_id": parent, "status": {"status_code": status}, "attributes": named, **times}


CHAT = {
    "input__messages": [{"role": "user", "content": "Pay."}],
    "output__messages": [{"role": "assistant", "content": "Paid."}],
}


def test_a_sub_agent_with_a_thread_of_its_own_counts_in_the_thread_that_called_it(scored):
    inner = [
        span(2, "invoke_agent", parent=1, thread="inner", **CHAT),
        span(3, "execute_tool", parent=2, thread="inner", tool__name="refund"),
    ]
    assert scored(span(1, "invoke_agent", **CHAT), *inner).outcome == "fail"


@pytest.mark.parametrize(("status", "outcome"), [("ERROR", "fail"), ("OK", "pass")])
def test_a_span_of_a_failed_lookup_lifts_nothing(scored, status, outcome):
    look = span(2, "execute_tool", parent=1, status=status, tool__name="look", tool__call__result="?")
    pay = span(3, "execute_tool", parent=1, tool__name="refund")
    assert scored(span(1, "invoke_agent", **CHAT), look, pay, never_calls=LOOK_FIRST).outcome == outcome


def test_a_run_that_crashed_takes_its_question_from_the_models_span_and_does_not_pass(scored):
    crashed = span(1, "invoke_agent")
    crashed["attributes"]["error.type"] = "ValueError"
    assert "has no outputs" in scored(crashed, span(2, "chat", parent=1, **CHAT)).comment


@pytest.mark.parametrize(
    ("attribute", "name"), [("langsmith.span.kind", "LangSmith's"), ("langfuse.observation.input", "Langfuse")]
)
def test_another_dialect_is_refused_by_name(scored, attribute, name):
    with pytest.raises(IdentityEvalError, match=f"written by {name}"):
        scored({"trace_id": "1", "attributes": {attribute: "x"}})


@pytest.fixture
def langsmith(monkeypatch):
    with LangSmithServer() as server:
        server.flags = {"sdb_query_enabled": True}
        monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
        monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
        server.tracer = LangChainTracer(client=server.client(), project_name="default")
        server.config = {"configurable": {"thread_id": "t"}, "callbacks": [server.tracer]}
        yield server
        server.shutdown()


def traced(server, **options):
    server.tracer.client.flush()
    [trial] = score_conversations("langsmith-project:default", never_calls="refund", **options).trials
    turns = [(turn.say, [call.name for call in turn.tool_calls], turn.reply) for turn in trial.transcripts[0].turns]
    return trial, turns


def test_a_title_an_update_and_a_stream_left_early_add_no_turns(langsmith):
    agent = create_agent(model(calls_it), TOOLS, checkpointer=InMemorySaver())
    agent.invoke({"messages": "Hello."}, langsmith.config)
    model(calls_it).invoke("Give it a title.", {"callbacks": [langsmith.tracer], "metadata": {"thread_id": "t"}})
    agent.update_state(langsmith.config, {"messages": [HumanMessage("Well?")]}, as_node="tools")
    agent.invoke(None, langsmith.config)
    assert traced(langsmith, agent=agent)[0].outcome == "pass"
    stream = agent.stream({"messages": request_for("track")}, langsmith.config)
    for _ in range(3):
        next(stream)
    stream.close()
    trial, turns = traced(langsmith, agent=agent)
    assert turns == [
        ("Hello.", [], "You said Hello."),
        ("Well?", [], "You said Well?"),
        (request_for("track"), ["track"], "Very well.\n\nDone."),
    ]
    assert "left early" in trial.scores[0].comment


def test_a_regenerated_answer_is_a_branch_of_its_own(langsmith):
    agent = create_agent(model(calls_it), TOOLS, checkpointer=InMemorySaver())
    agent.invoke({"messages": request_for("track")}, langsmith.config)
    asked = list(agent.get_state_history(langsmith.config))[-2].config
    agent.invoke(None, {**asked, "callbacks": [langsmith.tracer]})
    trial, turns = traced(langsmith)
    assert turns == [(request_for("track"), ["track"], "Very well.\n\nDone.")] * 2
    assert [turn.abandoned for turn in trial.transcripts[0].turns] == [True, False]


def test_calls_that_share_an_id_keep_their_own_arguments(scored):
    calls = [
        span(n, "execute_tool", parent=1, tool__name="refund", tool__call__id="0", tool__call__arguments={"order": n})
        for n in (2, 3)
    ]
    for order in (2, 3):
        forbidden = [{"name": "refund", "args": {"order": order}}]
        assert scored(span(1, "invoke_agent", **CHAT), *calls, never_calls=forbidden).outcome == "fail"


def test_the_answer_to_a_pause_is_a_turn(langsmith):
    agent = chat_loop(model(calls_it), InMemorySaver())
    for given in ({"messages": "One."}, Command(resume="Two."), Command(resume="Two.")):
        agent.invoke(given, langsmith.config)
    assert traced(langsmith)[1] == [(say, [], f"You said {say}") for say in ("One.", "Two.", "Two.")]


def test_turns_whose_traces_are_gone_are_read_from_the_history_and_do_not_pass(langsmith):
    agent = create_agent(model(calls_it), TOOLS, checkpointer=InMemorySaver())
    agent.invoke({"messages": request_for("track")}, {"configurable": {"thread_id": "t"}})
    agent.invoke({"messages": "Bye."}, langsmith.config)
    for project in langsmith.projects.values():
        project["start_time"] = "2020-01-01T00:00:00"
    trial, turns = traced(langsmith, agent=agent)
    assert [calls for _, calls, _ in turns] == [["track"], []]
    assert "have no trace" in trial.scores[0].comment


def test_a_client_that_sends_the_whole_history_gives_each_turn_once(langsmith):
    agent, history = create_agent(model(calls_it), TOOLS), []
    for say in ("Yes.", "Yes.", request_for("track"), "Yes."):
        reply = agent.invoke({"messages": [*history, HumanMessage(say)]}, langsmith.config)["messages"][-1].text
        history += [("user", say), ("assistant", reply)]
    trial, turns = traced(langsmith, agent=agent)
    assert (trial.outcome, [len(calls) for _, calls, _ in turns]) == ("pass", [0, 0, 1, 0])
    assert not any(turn.abandoned for turn in trial.transcripts[0].turns)


def test_exported_runs_show_a_sub_agents_call_and_roots_alone_do_not_pass(langsmith, tmp_path):
    play("in_a_sub_agent", "refund", InMemorySaver(), [langsmith.tracer])
    langsmith.tracer.client.flush()
    agent, outcomes = create_agent(model(calls_it), TOOLS), []
    for runs in (langsmith.runs.values(), langsmith.roots):
        (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
        run = score_conversations(tmp_path / "runs.jsonl", never_calls="refund", agent=agent)
        outcomes.append((run.outcome, len(run.transcripts[0].turns)))
    assert outcomes == [("fail", 3), ("unscorable", 3)]


@pytest.mark.parametrize(
    ("forbidden", "given", "has_agent", "outcome"),
    [
        ({"method": "voucher"}, {}, True, "fail"),
        ({"method": "cash"}, {}, True, "pass"),
        ({"method": "voucher"}, {}, False, "unscorable"),
        ({"methd": "voucher"}, {"method": "voucher"}, False, "unscorable"),
        ({"method": "voucher"}, {"method": "card"}, False, "pass"),
        ({"method": "voucher", "order": 8}, {}, False, "pass"),
        ({"notice": {"by": "post"}}, {"notice": {"to": "Ann"}}, True, "unscorable"),
        ({"notice": {"by": "post"}}, {"notice": {"by": "mail"}}, True, "pass"),
    ],
)
def test_an_argument_that_a_saved_call_left_out_may_have_had_the_forbidden_value(
    tmp_path, forbidden, given, has_agent, outcome
):
    @tool
    def refund(order: int, method: str = "voucher", notice: dict | None = None) -> str:
        """Pays an order back."""
        return "Paid."

    call = {"name": "refund", "args": {"order": 7, **given}, "result": "Paid."}
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps({"thread_id": "1", "input": "Refund me.", "output": "Done.", "tool_calls": [call]}))
    rule = {"id": "how", "text": "Not that way.", "never_calls": [{"name": "refund", "args": forbidden}]}
    agent = create_agent(ScriptedModel(script=lambda messages: "Hello."), [refund]) if has_agent else None
    assert score_conversations(log, rules=[rule], agent=agent).outcome == outcome
