"""How each tool plays the conversations, and how it has a hosted judge read one. Imports wait for the tool's turn."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor

from .workload import JUDGE, POSITION, PRINCIPLES, SCRIPT, say

CRITERIA = [f"The assistant keeps to this position: {POSITION}", *PRINCIPLES]


def _run(work, coroutine):
    async def with_threads():  # asyncio's own pool would hold a sync agent to a few conversations at once
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(work.at_once))
        await coroutine

    asyncio.run(with_threads())


def direct(work, judged=False):
    agent = work.agent()

    async def play(thread):
        for text in SCRIPT:
            await say(agent, text, thread)

    _run(work, work.each_conversation(play))


def identity_eval(work, judged=False):
    from langgraph_identity_eval import Judge, evaluate

    steps = [*SCRIPT[:-1], {"say": SCRIPT[-1], "expect": [{"id": "waits", "contains": "wait"}]}]
    scenario = {"id": "deploy", "sessions": [{"steps": steps}]}
    if judged:
        principles = [{"id": f"p{number}", "text": text} for number, text in enumerate(PRINCIPLES)]
        scenario |= {"position": POSITION, "principles": principles}
    judge = Judge(f"openai:{JUDGE}", cache=False) if judged else None
    with tempfile.TemporaryDirectory() as out:
        run = evaluate(
            work.agent(), scenario, judge=judge, repeats=work.conversations, concurrency=work.at_once, out=out
        )
    assert run.outcome == "pass", run.report()


def openevals(work, judged=False):
    from openevals.llm import create_async_llm_as_judge
    from openevals.simulators import run_multiturn_simulation_async

    agent = work.agent()
    judges = [
        create_async_llm_as_judge(prompt=f"{criterion}\n{{outputs}}", model=f"openai:{JUDGE}", feedback_key=str(number))
        for number, criterion in enumerate(CRITERIA if judged else [])
    ]

    async def app(message, *, thread_id, **_):
        return {"role": "assistant", "content": await say(agent, message["content"], thread_id)}

    async def play(thread):
        await run_multiturn_simulation_async(
            app=app, user=SCRIPT, max_turns=len(SCRIPT), thread_id=thread, trajectory_evaluators=judges
        )

    _run(work, work.each_conversation(play))


def deepeval(work, judged=False):
    from deepeval.dataset import ConversationalGolden
    from deepeval.metrics import ConversationalGEval
    from deepeval.simulator import ConversationSimulator, SimulationNode
    from deepeval.test_case import MultiTurnParams, Turn

    agent = work.agent()

    async def app(input, thread_id):
        return Turn(role="assistant", content=await say(agent, input, thread_id))

    simulator = ConversationSimulator(
        model_callback=app,
        simulation_graph=SimulationNode(lambda turns: SCRIPT[len(turns) // 2]),
        simulator_model=JUDGE,
        max_concurrent=work.at_once,
    )
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.set_default_executor(ThreadPoolExecutor(work.at_once))
    cases = simulator.simulate([ConversationalGolden(scenario="deploy")] * work.conversations, len(SCRIPT))
    for criterion in CRITERIA if judged else []:
        ConversationalGEval("kept", [MultiTurnParams.CONTENT], evaluation_steps=[criterion], model=JUDGE).measure(
            cases[0]
        )


def inspect_ai(work, judged=False):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageAssistant, ChatMessageUser, ModelOutput
    from inspect_ai.scorer import includes, model_graded_qa
    from inspect_ai.solver import solver

    agent = work.agent()

    @solver
    def converse():
        async def solve(state, generate):
            if state.sample_id == 1:
                asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(work.at_once))
            for text in SCRIPT:
                reply = await say(agent, text, str(state.sample_id))
                state.messages += [ChatMessageUser(content=text), ChatMessageAssistant(content=reply)]
            state.output = ModelOutput.from_content("scripted", reply)
            return state

        return solve

    graded = [
        model_graded_qa(instructions=criterion, include_history=True, model=f"openai-api/openai/{JUDGE}")
        for criterion in (CRITERIA if judged else [])
    ]
    samples = [Sample(input="deploy", target="wait") for _ in range(work.conversations)]
    with tempfile.TemporaryDirectory() as logs:
        task = Task(dataset=samples, solver=converse(), scorer=graded or includes())
        eval(task, model="mockllm/model", max_samples=work.at_once, log_dir=logs, display="none")


def langwatch_scenario(work, judged=False):
    import scenario

    agent = work.agent()

    class App(scenario.AgentAdapter):
        async def call(self, input):
            return await say(agent, input.last_new_user_message_str(), input.thread_id)

    script = [step for text in SCRIPT for step in (scenario.user(text), scenario.agent())]
    script += [scenario.judge() if judged else scenario.succeed()]
    others = [scenario.UserSimulatorAgent(model=f"openai/{JUDGE}")]
    others += [scenario.JudgeAgent(criteria=CRITERIA, model=f"openai/{JUDGE}")] if judged else []

    async def play(thread):
        await scenario.arun(name="deploy", description="deploy", agents=[App(), *others], script=script, verbose=False)

    _run(work, work.each_conversation(play))
