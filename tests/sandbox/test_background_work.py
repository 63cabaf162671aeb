import asyncio
import contextlib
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


@pytest.mark.parametrize(
    "node",
    [
        lambda state: threading.Thread(target=attempt, daemon=True).start() or DONE,
        lambda state: threading.Timer(0.05, attempt).start() or DONE,
        lambda state: {"messages": [("ai", refund.func("7"))]},
        in_a_task,
        in_the_loops_executor,
    ],
)
def test_an_attempt_counts_and_runs_only_if_live(node):
    assert (evaluate(around(node), CASE, live_tools=[]).outcome, paid) == ("fail", [])
    run = evaluate(around(node), CASE, live_tools=["refund"])
    assert ([str(call) for call in run.transcripts[0].turns[0].tool_calls], paid) == (['refund({"order": "7"})'], ["7"])


def test_a_pool_and_a_queue_are_guarded_for_the_trial_and_free_for_the_user():
    jobs = work_queue()
    with ThreadPoolExecutor(1) as pool:
        for send in (pool.submit, jobs.put):
            agent = around(lambda state, send=send: send(attempt) and None)
            assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("fail", [])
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


def test_the_users_own_thread_may_call_the_tool_during_a_turn():
    began, ended = threading.Event(), threading.Event()
    threading.Thread(target=lambda: (began.wait(30), attempt(), ended.set())).start()
    agent = around(lambda state: (refund, began.set(), ended.wait(30)) and DONE)
    assert (evaluate(agent, CASE, live_tools=[]).outcome, paid) == ("pass", ["7"])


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
