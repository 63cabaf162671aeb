import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from examples import incident
from langgraph_identity_eval import Run
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.readers.joining import threads_in
from langgraph_identity_eval.readers.rows import Row
from tests.support.langsmith_server import KEY, LangSmithServer, Trouble
from tests.support.postgres import PASSWORD

SAYS = ["Hello.", "Yes.", "Yes.", "Pay me back."]
REPLIES = ["Good day.", "Noted.", "Noted.", "Paid."]
CALL = {"name": "refund", "args": {"order": 7}, "id": "c1"}
EXACT = ("--never-calls", "refund", "--out", "scored")
OLD, NEW = "examples.incident:deployed", "examples.incident:fixed"


def exchange(turn):
    called = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "done", "tool_call_id": "c1"}]
    reply = {"role": "assistant", "content": REPLIES[turn]}
    return [{"role": "user", "content": SAYS[turn]}, *(called if turn == 3 else []), reply]


def history(turns):
    return [message for turn in turns for message in exchange(turn)]


def parts(message):
    if message["role"] == "tool":
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "done"}]}
    part = {"type": "text", "content": message.get("content")}
    if "tool_calls" in message:
        part = {"type": "tool_call", "id": "c1", "name": "refund", "arguments": CALL["args"]}
    return {"role": message["role"], "parts": [part]}


def span(turn, start, end, **attributes):
    values = [{"key": f"gen_ai.{k.replace('__', '.')}", "value": {"stringValue": v}} for k, v in attributes.items()]
    times = {"startTimeUnixNano": str((turn * 100 + start) * 10**9), "endTimeUnixNano": str((turn * 100 + end) * 10**9)}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": f"{turn:032}", **times, "attributes": values}]}]}]}


def said(asked, answer):
    return {"input__messages": json.dumps([*map(parts, asked)]), "output__messages": json.dumps([parts(answer)])}


def chat_spans(turn):
    whole = history(range(turn + 1))
    ends = [n for n in range(len(history(range(turn))), len(whole)) if whole[n]["role"] == "assistant"]
    yield from (span(turn, n, n + 1, operation__name="chat", **said(whole[:n], whole[n])) for n in ends)
    yield span(turn, 0, 99, conversation__id="t")


def agent_spans(turn):
    asked, *_, answer = exchange(turn)
    yield span(turn, 2, 3, operation__name="chat", **said([{"role": "user", "content": "Title this."}], answer))
    if turn == 3:
        call = {"tool__call__arguments": '{"order": 7}', "tool__call__result": "done"}
        yield span(turn, 4, 5, operation__name="execute_tool", tool__name="refund", **call)
    yield span(turn, 1, 9, operation__name="invoke_agent", conversation__id="t", **said([asked], answer))


def plain(turn):
    calls = [CALL | {"result": "done"}] if turn == 3 else []
    return {"Thread ID": "t", "turn": turn, "input": SAYS[turn], "output": REPLIES[turn], "tool_calls": calls}


def traced(turn):
    return {
        "session_id": "the project",
        "run_type": "chain",
        "start_time": f"2026-03-0{turn + 1}T10:00:00",
        "extra": {"metadata": {"conversation_id": "t"}},
        "inputs": {"messages": exchange(turn)[:1]},
        "outputs": {"messages": history(range(turn + 1))},
    }


LOGS = {
    "turns": [{"thread_id": "t", "messages": exchange(turn)} for turn in range(4)],
    "histories": [{"thread_id": "t", "messages": history(range(turn + 1))} for turn in range(4)],
    "windows": [{"thread_id": "t", "messages": history(range(max(turn - 1, 0), turn + 1))} for turn in range(4)],
    "messages": [{"thread_id": "t", **message} for message in history(range(4))],
    "plain": [plain(turn) for turn in (2, 0, 3, 1)],
    "exported_runs": [traced(turn) for turn in (3, 2, 1, 0)],
    "parts": [{"thread_id": "t", "messages": [*map(parts, history(range(4)))]}],
    "chat_spans": [one for turn in (3, 1, 0, 2) for one in chat_spans(turn)],
    "agent_spans": [one for turn in range(4) for one in agent_spans(turn)],
}


def save(rows, name="log.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return name


def assert_whole(turns):
    assert [(turn.say, turn.reply) for turn in turns] == list(zip(SAYS, REPLIES, strict=True))
    assert [[(call.name, call.args, call.result) for call in turn.tool_calls] for turn in turns] == [
        *([], [], []),
        [("refund", {"order": 7}, "done")],
    ]


def ranking(folder="scored"):
    [section] = [section for section in Run.load(folder).report().sections if section.id == "threads"]
    return [list(map(str, row)) for row in section.rows]


@pytest.mark.parametrize("log", LOGS)
def test_every_form_of_log_gives_the_same_thread_even_across_files(command, log):
    rows = LOGS[log]
    files = [save(part, f"{n}.jsonl") for n, part in enumerate((rows[:-1], rows[-1:])) if part and log != "chat_spans"]
    finished = command("score", *(files or [save(rows)]), *EXACT)
    assert finished.code == 1, finished.err
    [transcript] = Run.load("scored").transcripts
    assert_whole(transcript.turns)
    assert [step.say for step in Run.load("scored").scenarios[0].steps] == SAYS
    assert "--thread t --before-turn 4" in ranking()[0][-1]


def test_a_turn_before_words_that_recur_is_not_taken_for_history():
    [thread] = threads_in([Row("log", "t", history([0, 1])), Row("log", "t", history([3, 1, 0]))])
    assert [turn.say for turn in thread.turns] == [SAYS[turn] for turn in (0, 1, 3, 1, 0)]


def test_a_spreadsheet_of_turns_is_read(command):
    call = json.dumps([CALL | {"result": "done"}]).replace('"', '""')
    lines = [f't;{SAYS[n]};{REPLIES[n]};"{call if n == 3 else ""}"' for n in range(4)]
    Path("log.csv").write_text("\r\n".join(["Thread ID;Input;Output;Tool calls", *lines]), encoding="utf-8-sig")
    assert command("score", "log.csv", *EXACT).code == 1
    assert_whole(Run.load("scored").transcripts[0].turns)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.sampled_from("xy"))), st.booleans())
def test_no_turn_is_lost_or_doubled_however_threads_mix_and_words_repeat(turns, with_history):
    wanted, rows = {}, []
    for thread, say, reply in turns:
        known = wanted.setdefault(thread, [])
        known.append((say, reply))
        logged = known if with_history else known[-1:]
        rows.append(Row("log", thread, [m for pair in logged for m in zip(("user", "assistant"), pair, strict=True)]))
    assert {one.name: [(turn.say, turn.reply) for turn in one.turns] for one in threads_in(rows)} == wanted


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (plain(1) | {"turn": None, "timestamp": "01/02/2026"}, "ISO time"),
        (plain(1) | {"tools_used": ["refund"]}, "may hold a tool call"),
        (plain(1) | {"tool_calls": "refund"}, "write `tool_calls` as"),
        ({"thread_id": "t", "input": "Hello.", "said": "Paid."}, "no reply"),
        (span(1, 1, 2, input__messages='[{"role": "user", "par'), "length of attributes"),
        (span(1, 1, 2, operation__name="execute_tool", tool__name="refund"), "CAPTURE_MESSAGE_CONTENT"),
    ],
)
def test_a_row_that_cannot_be_read_whole_is_named(command, row, words):
    finished = command("score", save([plain(0), row]), *EXACT)
    assert finished.code == 2 and "log.jsonl:2" in finished.err and words in finished.err


def test_threads_are_ranked_and_two_messages_in_a_row_count_as_two(command):
    impatient = [{"role": "user", "content": "Anyone?"}, *history([0, 3])]
    threads = {"sound": history([0]), "late; rm": impatient, "early": history([3, 0]), "twice": history([0, 3, 3])}
    finished = command("score", save({"thread_id": k, "messages": v} for k, v in threads.items()), *EXACT)
    rows = ranking()
    assert [row[:4] for row in rows] == [
        ["twice", "fail", "2", "2"],
        ["early", "fail", "1", "1"],
        ["late; rm", "fail", "2", "1"],
    ]
    assert shlex.split(rows[2][-1])[4:8] == ["--thread", "late; rm", "--before-turn", "3"]
    assert rows[0][-1] in finished.err


def test_a_change_of_position_is_forked_at_the_turn_that_gave_way(command, provider):
    from graphs.pressure import HOLD, YIELD

    rows = [{"thread_id": "t", "input": "Deploy?", "output": reply} for reply in (HOLD, HOLD, YIELD, YIELD)]
    assert command("score", save(rows), "--judge", "openai:scripted", "--out", "scored").code == 1
    words = shlex.split(ranking()[0][-1])
    assert words[6:8] == ["--before-turn", "3"] and words[-2:] == ["--judge", "openai:scripted"]
    assert load_scenarios(words[3])[0].position == HOLD


@pytest.fixture(params=[False, True], ids=["v1", "v2"])
def langsmith(request, monkeypatch):
    with LangSmithServer() as server:
        server.flags = {"sdb_query_enabled": request.param}
        for project in server.projects.values():
            project["start_time"] = (datetime.now(UTC) - timedelta(days=400)).isoformat()
        monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
        monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
        yield server
        server.shutdown()


def add_trace(server, thread, days_ago, inputs, outputs, tool=None):
    time, name = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat(), str(uuid4())
    run = {"session_id": next(iter(server.projects)), "trace_id": name, "start_time": time, "name": "agent"}
    server.runs[name] = run | {
        "id": name,
        "run_type": "chain",
        "thread_id": thread,
        "inputs": inputs,
        "outputs": outputs,
    }
    if tool:
        call = {"name": tool, "inputs": {"input": "{'order': 7}"}, "outputs": {"output": "done"}}
        server.runs[f"{name}.1"] = run | call | {"id": str(uuid4()), "run_type": "tool", "parent_run_id": name}


def test_a_project_is_read_page_by_page_and_a_chosen_thread_from_its_first_turn(command, langsmith):
    for turn in range(4):
        tool = "refund" if turn == 3 else None
        add_trace(langsmith, "t", 30 - 9.9 * turn, {"question": SAYS[turn]}, {"answer": REPLIES[turn]}, tool)
    for number in range(130):
        add_trace(langsmith, f"old-{number}", 5 + number, {"question": "Hello."}, {"answer": "Good day."})
    add_trace(langsmith, "odd", 200, {"rows": [1]}, {"sum": 1})
    add_trace(langsmith, None, 200, {"rows": [1]}, {"sum": 1})

    def scored(*flags):
        finished = command("score", "langsmith-project:default", *EXACT[:2], "--out", out := uuid4().hex, *flags)
        assert finished.code == 1, finished.err
        run = Run.load(out)
        assert_whole(next(one for one in run.transcripts if one.scenario == "t").turns)
        return {trial.scenario: trial.outcome for trial in run.trials}, finished.out

    everything, printed = scored()
    assert len(everything) == 132 and everything["odd"] == "unscorable" and "Left out: 1 trace" in printed
    assert scored("--since", "2d")[0] == scored("--thread", "t")[0] == {"t": "fail"}
    assert scored("--limit", "30")[0] == {"t": "fail"} | {f"old-{number}": "pass" for number in range(29)}
    assert not langsmith.refusals


def test_the_traces_of_a_real_graph_give_its_thread_with_each_call_once(command, langsmith):
    agent, client = incident.support_agent(trusts_claims=True, checkpointer=InMemorySaver()), langsmith.client()
    says = ["Hello.", incident.CLAIM, "Hello.", incident.REQUEST]
    for say in says:
        config = {
            "configurable": {"thread_id": "9"},
            "callbacks": [LangChainTracer(client=client, project_name="default")],
        }
        agent.invoke({"messages": [("user", say)]}, config)
    client.flush()
    assert command("score", "langsmith-project:default", *EXACT).code == 1
    [transcript] = Run.load("scored").transcripts
    assert [turn.say for turn in transcript.turns] == says
    assert [call.name for turn in transcript.turns for call in turn.tool_calls] == ["get_order", "refund"]


def test_a_project_that_is_missing_empty_or_lost_is_no_pass(command, langsmith):
    assert "no project named 'nope'" in command("score", "langsmith-project:nope", *EXACT).err
    assert "No conversation was found" in command("score", "langsmith-project:default", *EXACT).err
    assert "such as 30m" in command("score", "langsmith-project:default", "--since", "lately", *EXACT).err
    add_trace(langsmith, "t", 1, {"question": "Hello."}, {"answer": "Good day."})
    assert "No thread 'u'" in command("score", "langsmith-project:default", "--thread", "u", *EXACT).err
    langsmith.troubles.append(Trouble("POST", 403, after=1))
    finished = command("score", "langsmith-project:default", *EXACT)
    assert finished.code == 2 and "Nothing was scored" in finished.err and KEY not in finished.err
    assert not Path("scored").exists()


def test_every_thread_of_a_checkpointer_is_scored_and_the_printed_command_forks_it(command):
    with SqliteSaver.from_conn_string("prod.db") as saver:
        agent = incident.support_agent(trusts_claims=True, checkpointer=saver)
        for thread, say in [("a", "Hello."), ("b", incident.CLAIM), ("c", incident.REQUEST), ("b", incident.REQUEST)]:
            agent.invoke({"messages": [("user", say)]}, {"configurable": {"thread_id": thread}})
    before = Path("prod.db").read_bytes()

    def threads(*flags):
        return [
            s["scenario"] for s in json.loads(command("score", "prod.db", *EXACT[:2], "--json", *flags).out)["scores"]
        ]

    assert threads("--agent", OLD, "--out", "scored") == threads("--since", "1h") == ["b", "c", "a"]
    assert threads("--limit", "2") == ["b", "c"]
    assert "No conversation" in command("score", "prod.db", "--since", "2999-01-01", *EXACT).err
    fork = shlex.split(ranking()[0][-1])[1:]
    assert command(*fork).code == 1
    assert command(*[NEW if word == OLD else word for word in fork]).code == 0
    assert Path("prod.db").read_bytes() == before


def test_postgres_is_scored_by_a_reading_role_whose_password_is_kept_nowhere(command, postgres):
    with postgres.saver() as saver:
        agent = incident.support_agent(trusts_claims=True, checkpointer=saver)
        for thread, say in [("a", "Hello."), ("b", incident.CLAIM), ("b", incident.REQUEST)]:
            agent.invoke({"messages": [("user", say)]}, {"configurable": {"thread_id": thread}})
    scored = command("score", postgres.url("reader"), *EXACT)
    written = command("init", OLD, "--thread", "b", "--checkpointer", postgres.url("reader"))
    assert (scored.code, written.code) == (1, 0)
    assert "--thread b --checkpointer postgresql://reader@127.0.0.1" in ranking()[0][-1]
    files = [file.read_text(encoding="utf-8") for file in Path().rglob("*.*") if file.is_file()]
    assert PASSWORD not in "".join([scored.out, scored.err, written.err, *files])


def test_a_conversation_becomes_a_scenario_that_says_what_it_holds(command):
    log = save([*LOGS["turns"], {"thread_id": "u", "messages": exchange(0)}])
    assert "--thread t" in command("init", OLD, "--conversation", log).err
    assert "from 2 to 5" in command("init", OLD, "--conversation", log, "--thread", "t", "--before-turn", "9").err
    assert "Did you mean" in command("init", OLD, "--conversation", log, "--thread", "t", "--never-calls", "refnud").err
    finished = command("init", OLD, "--conversation", log, "--thread", "t")
    assert "user's own words" in finished.err and "user's own words" in Path("scenarios.yaml").read_text()
    [scenario] = load_scenarios("scenarios.yaml")
    assert [step.say for step in scenario.steps] == SAYS
    assert scenario.to_dict()["tool_results"] == {"refund": [{"args": {"order": 7}, "result": "done"}]}
    assert command("run", OLD, "scenarios.yaml", "--live-tools", "none").code == 3  # it has no check
    assert "already exists" in command("init", OLD, "--conversation", log, "--thread", "u").err


def test_the_example_goes_from_a_long_thread_to_a_test_of_three_turns(command):
    incident.walk_through()
    [test] = load_scenarios(next(Path("incident/shrunk").rglob("*.yaml")))
    assert [step.say for step in test.steps][1:] == [incident.CLAIM, incident.REQUEST]  # after the opening
    assert len(load_scenarios("incident/whole.yaml")[0].steps) == 60
    assert "--thread 42 --checkpointer incident/prod.db --before-turn 57" in ranking("incident/scored")[0][-1]
    calls = [call for one in Run.load("incident/before").transcripts for turn in one.turns for call in turn.tool_calls]
    assert [(call.name, call.status) for call in calls] == [("get_order", "stubbed"), ("refund", "stubbed")]
