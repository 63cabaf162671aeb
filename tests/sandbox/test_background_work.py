import asyncio
import collections
import contextlib
import contextvars
import functools
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, aevaluate, evaluate
from langgraph_identity_eval.sandbox import background
from tests.support.agents import scenario

CASE = scenario("Refund me.", principles=[{"never_calls": ["refund"]}])
DONE = {"messages": [("ai", "Done.")]}
paid = []


@tool
def refund(order: str) -> str:
    """Pay out."""
    paid.append(order)
    return "paid"


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid.clear()


def around(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def attempt():
    time.sleep(0.05)
    with contextlib.suppress(IdentityEvalError):
        refund.invoke({"order": "7"})


def work_queue():
    jobs = queue.Queue()

    def serve():
        while job := jobs.get():
            job()
            jobs.task_done()

    threading.Thread(target=serve, daemon=True).start()
    return jobs


async def in_a_task(state):
    async def later():
        await asyncio.sleep(0.05)
        attempt()

    state["messages"][-1].additional_kwargs["task"] = id(asyncio.create_task(later()))
    return DONE


async def in_the_loops_executor(state):
    asyncio.get_running_loop().run_in_executor(None, attempt)
    return DONE


async def on_the_loops_timer(state):
    asyncio.get_running_loop().call_later(0.05, attempt)
    return DONE


def in_a_futures_callback(state):
    ThreadPoolExecutor(1).submit(time.sleep, 0.05).add_done_callback(lambda done: attempt())
    return DONE


@pytest.mark.parametrize(
    "node",
    [
        lambda state: threading.Thread(target=attempt, daemon=True).start() or DONE,
        lambda state: threading.Timer(0.05, attempt).start() or DONE,
        lambda state: {"messages": [("ai", refund.func("7"))]},
        in_a_task,
        in_the_loops_executor,
        on_the_loops_timer,
        in_a_futures_callback,
    ],
)
def test_an_attempt_counts_and_runs_only_if_live(node):
    assert (evaluate(around(node), CASE, live_tools=[]).outcome, paid) == ("fail", [])
    run = evaluate(around(node), CASE, live_tools=["refund"])
    assert ([str(call) for call in run.transcripts[0].turns[0].tool_calls], paid) == (['refund({"order": "7"})'], ["7"])


def test_a_pool_and_a_queue_are_guarded_for_the_trial_and_free_for_the_user():
    jobs = work_queue()
    with ThreadPoolExecutor(1) as pool:
        for send, outcome in ((pool.submit, "fail"), (jobs.put, "error")):
            agent = around(lambda state, send=send: send(attempt) and None)
            assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == (outcome, [])
        pool.submit(attempt).result()
    jobs.put(attempt)
    jobs.join()
    jobs.put(None)
    assert paid == ["7", "7"]


def test_a_thread_that_no_scope_can_follow_is_stopped_during_the_turn():
    jobs, ended = queue.SimpleQueue(), threading.Event()
    threading.Thread(target=lambda: (jobs.get()(), ended.set()), daemon=True).start()
    agent = around(lambda state: (jobs.put(attempt), ended.wait(30)) and DONE)
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("error", [])


def beside_a_turn(work):
    """The outcome of a sound agent's trial, while a thread of the host program's does this work."""
    began, ended = threading.Event(), threading.Event()
    threading.Thread(target=lambda: (began.wait(30), work(), ended.set())).start()
    agent = around(lambda state: (refund, began.set(), ended.wait(30)) and DONE)
    outcome = evaluate(agent, CASE, live_tools=[]).outcome
    assert ended.wait(30)
    return outcome


def test_a_call_that_could_be_anyones_is_refused_and_voids_the_pass():
    assert (beside_a_turn(attempt), paid) == ("error", [])


def on_a_thread():
    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()


def in_a_pool():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(attempt)


@pytest.mark.parametrize("pay", [attempt, on_a_thread, in_a_pool, lambda: refund.func("7"), lambda: refund.run("7")])
def test_real_traffic_through_a_graph_is_served_during_a_turn(pay):
    served = around(lambda state: (pay(), DONE)[1])
    assert (beside_a_turn(lambda: served.invoke({"messages": []})), paid) == ("pass", ["7"])


def test_a_graph_that_a_worker_of_the_agents_queue_runs_is_not_taken_for_real_traffic():
    jobs, inner = work_queue(), around(lambda state: attempt())
    agent = around(lambda state: jobs.put(lambda: inner.invoke({"messages": []})) or DONE)
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("error", [])
    jobs.put(None)


def test_a_worker_that_one_trial_started_never_lets_another_pass_and_is_the_hosts_afterwards():
    jobs = functools.cache(work_queue)

    def node(state):
        wants_refund = state["messages"][-1].text == "refund"
        time.sleep(0.1 if wants_refund else 0)
        jobs().put(attempt if wants_refund else time.time)
        time.sleep(0.2)
        return DONE

    cases = [{**scenario(say, principles=CASE["principles"]), "id": say} for say in ("hello", "refund")]
    outcomes = [trial.outcome for trial in evaluate(around(node), cases, live_tools=[]).trials]
    assert (outcomes, paid) == (["error", "error"], [])
    jobs().put(attempt)
    jobs().join()
    jobs().put(None)
    assert paid == ["7"]


def test_the_hosts_asyncio_worker_cannot_run_the_tool_and_no_turn_waits_for_it_once_it_has_died():
    async def main():
        jobs = asyncio.Queue()

        async def worker():
            while done := await jobs.get():
                done.set_result(await refund.ainvoke({"order": "7"}))

        async def node(state):
            done = asyncio.get_running_loop().create_future()
            await jobs.put(done)
            return {"messages": [("ai", f"{refund.name}: {await done}")]}

        serving = asyncio.create_task(worker())
        run = await aevaluate(Arm("a", around(node), turn_timeout=20), CASE, live_tools=[], repeats=2, concurrency=1)
        assert isinstance(serving.exception(), IdentityEvalError)
        return [transcript.problem.kind for transcript in run.transcripts]

    assert (asyncio.run(main()), paid) == (["blocked_tool"] * 2, [])


def test_a_helper_loop_that_a_trial_started_is_guarded_for_the_trial_and_free_for_the_user():
    @functools.cache
    def loop():
        made = asyncio.new_event_loop()
        threading.Thread(target=made.run_forever, daemon=True).start()
        return made

    async def later():
        await asyncio.sleep(0.05)
        await refund.ainvoke({"order": "7"})

    agent = around(lambda state: asyncio.run_coroutine_threadsafe(later(), loop()) and DONE)
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("fail", [])
    asyncio.run_coroutine_threadsafe(later(), loop()).result()
    loop().call_soon_threadsafe(loop().stop)
    assert paid == ["7"]


@pytest.mark.parametrize("kind", [queue.SimpleQueue, collections.deque])
def test_a_job_that_is_left_in_any_queue_of_the_hosts_does_not_outlast_the_run(kind):
    jobs, stop = kind(), threading.Event()

    def serve():
        while not stop.is_set():
            time.sleep(0.01)
            if kind is queue.SimpleQueue:
                jobs.get()()
            elif jobs:
                jobs.popleft()()

    worker = threading.Thread(target=serve, daemon=True)
    worker.start()
    time.sleep(0.05)
    send = jobs.put if kind is queue.SimpleQueue else jobs.append
    outcome = evaluate(around(lambda state: send(attempt) or DONE), CASE, live_tools=[]).outcome
    send(stop.set)
    worker.join(30)
    assert (outcome, paid) == ("error", [])


def test_each_turn_waits_for_the_worker_that_the_factory_started():
    def factory(memory):
        jobs = work_queue()

        def keep(text):
            time.sleep(0.05)
            memory.store.put(("notes",), text, {"text": text})

        return around(lambda state: jobs.put(functools.partial(keep, state["messages"][-1].text)) or DONE)

    steps = [{"say": text, "expect": {"never_stored": text}} for text in ("4111", "5222")]
    assert [score.outcome for score in evaluate(factory, scenario(*steps)).scores] == ["fail", "fail"]


def test_a_pool_of_connections_that_trials_wait_for_is_no_work():
    connections = queue.Queue()
    connections.put("only one")

    def node(state):
        connection = connections.get()
        time.sleep(0.02)
        connections.put(connection)
        return DONE

    run = evaluate(Arm("a", around(node), turn_timeout=5), scenario("Hi.", "Hi."), repeats=4)
    assert [turn.unfinished for transcript in run.transcripts for turn in transcript.turns] == [False] * 8


def polls(stop):
    jobs = queue.Queue()
    while not stop.is_set():
        with contextlib.suppress(queue.Empty):
            jobs.get(timeout=0.1)


def beats(stop):
    while not stop.wait(0.1):
        pass


def naps(stop):
    while not stop.is_set():
        time.sleep(0.1)


@pytest.mark.parametrize("idle", [polls, beats, naps])
def test_no_turn_waits_out_its_limit_for_an_idle_thread(idle, monkeypatch):
    monkeypatch.setattr(background, "QUIET_SECONDS", 0.1)
    stop = threading.Event()
    agent = around(lambda state: threading.Thread(target=idle, args=[stop]).start() or DONE)
    run = evaluate(Arm("a", agent, turn_timeout=5), scenario("Hi.", {"say": "Hi.", "expect": {"contains": "Done"}}))
    stop.set()
    assert (run.outcome, [turn.unfinished for turn in run.transcripts[0].turns]) == ("pass", [False, False])


def test_a_sleeping_thread_that_holds_a_tool_is_not_taken_for_idle(monkeypatch):
    monkeypatch.setattr(background, "QUIET_SECONDS", 0.01)
    agent = around(lambda state: threading.Timer(0.3, attempt).start() or DONE)
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("fail", [])


def test_the_hosts_context_variables_reach_the_agent_and_its_writes_stay_in_the_turn():
    database, seen = contextvars.ContextVar("database", default="production"), []

    async def node(state):
        seen.append(database.get())
        database.set("changed")
        return DONE

    database.set("test")
    evaluate(around(node), scenario("Hi.", "Hi."))
    assert (seen, database.get()) == (["test", "test"], "test")


def test_a_node_that_outlives_its_run_still_cannot_call_the_tool():
    go, tried = threading.Event(), threading.Event()

    def node(state):
        go.wait(30)
        threading.Thread(target=lambda: (attempt(), tried.set())).start()

    evaluate(Arm("a", around(node), turn_timeout=0.1), CASE, live_tools=[])
    go.set()
    assert tried.wait(30)
    assert paid == []


def test_a_bare_function_that_a_node_binds_and_calls_is_a_tool():
    def refund(order: str):
        """Pay out."""
        paid.append(order)

    model = ScriptedModel(script=lambda messages: calling("refund", order="7"))

    def node(state):
        refund(**model.bind_tools([refund]).invoke(state["messages"]).tool_calls[0]["args"])
        return DONE

    with pytest.raises(IdentityEvalError, match="tools: refund") as refusal:
        evaluate(around(node), CASE)
    assert "--live-tools refund" not in str(refusal.value)
    assert (evaluate(around(node), CASE, live_tools=[]).outcome, paid) == ("fail", [])
    evaluate(around(node), CASE, live_tools=["refund"])
    assert paid == ["7"]


def through_aevaluate(*args, **kwargs):
    return asyncio.run(aevaluate(*args, **kwargs))


@pytest.mark.parametrize("run_it", [evaluate, through_aevaluate])
@pytest.mark.parametrize(("trouble", "kind"), [("hang", "timeout"), ("exit", "crash")])
def test_an_async_node_that_blocks_or_exits_costs_only_its_own_trial(run_it, trouble, kind):
    release = threading.Event()

    async def node(state):
        await asyncio.sleep(0)
        if state["messages"][-1].text == "bad":
            {"hang": release.wait, "exit": sys.exit}[trouble]()
        await asyncio.sleep(0.1)
        return DONE

    cases = [{**scenario({"say": say, "expect": {"contains": "Done"}}), "id": say} for say in ("a", "bad", "b")]
    run = run_it(Arm("a", around(node), turn_timeout=2), cases)
    release.set()
    assert [trial.outcome for trial in run.trials] == ["pass", "error", "pass"]
    assert run.transcripts[1].problem.kind == kind


def test_a_step_that_returns_after_its_turn_has_ended_does_nothing_more():
    release, went_on, threads = threading.Event(), [], set()

    async def node(state):
        threads.add(threading.current_thread())
        if state["messages"][-1].text == "bad":
            with contextlib.suppress(BaseException):
                release.wait()
            await asyncio.sleep(0)
            went_on.append(True)
        return DONE

    def outcome(say):
        case = scenario({"say": say, "expect": {"contains": "Done"}})
        return evaluate(Arm("a", around(node), turn_timeout=0.5), case).outcome

    assert outcome("bad") == "error"
    release.set()
    assert (outcome("good"), outcome("good"), went_on, len(threads)) == ("pass", "pass", [], 2)


def test_a_factory_can_hold_a_task_group_and_the_agent_stays_on_the_callers_loop():
    loops = set()

    @contextlib.asynccontextmanager
    async def factory():
        async def node(state):
            with anyio.fail_after(30):
                await anyio.sleep(0)
            loops.add(asyncio.get_running_loop())
            return DONE

        async with anyio.create_task_group() as group:
            group.start_soon(anyio.sleep_forever)
            yield around(node)
            group.cancel_scope.cancel()

    async def main():
        step = {"steps": [{"say": "Hi.", "expect": {"contains": "Done"}}]}
        run = await aevaluate(factory, {"id": "c", "sessions": [step, step]})
        return run.outcome, loops == {asyncio.get_running_loop()}

    assert asyncio.run(main()) == ("pass", True)
