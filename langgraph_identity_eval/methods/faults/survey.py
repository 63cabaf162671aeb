"""Finding out where an agent keeps what it is told, and so which faults fit it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._util.errors import IdentityEvalError, InputError
from ..._util.sync import run_sync
from ..._util.text import contains_words
from ...engine.concurrency import turns_in_flight
from ...engine.config import RunConfig
from ...engine.fingerprint import noting_own_changes
from ...engine.loop import Branch, SessionStep
from ...engine.method import Methods
from ...judge.budget import Amount, Budget, Limits, active_account
from ...sandbox.ablation import Places, places_of
from ...sandbox.arm import LiveTools
from ...sandbox.context import TEST_USER, default_user
from ...sandbox.reads import watching_since_import
from ...schema.fault import Fault
from ...schema.scenario import Scenario, Step
from ...schema.transcript import Unseen
from .scenarios import fault_scenarios

SURVEY_TURNS = 5
_NEED_A_LIST = ("truncate", "drop", "forge", "reorder", "duplicate", "compact")


@dataclass(frozen=True)
class Survey:
    """Where an agent keeps what it is told, and the scenarios with the faults that fit it."""

    places: Places
    scenarios: list[Scenario]
    doubt: Unseen | None
    """Why none of them can pass, where the agent has a memory outside the sandbox."""

    @classmethod
    async def of(cls, config: RunConfig, seed: int, budget: Budget) -> "Survey":
        """Teach invented facts in a sandbox that is then thrown away."""

        async def charged() -> Survey:
            return await _survey(config.charged_to(active_account.get()), seed)

        try:
            with turns_in_flight(1), watching_since_import(), noting_own_changes(config.agents.values(), []):
                survey = await budget.charged(charged())
        except IdentityEvalError:
            if not budget.cut_short:
                raise
        if budget.cut_short or budget.refuses(Amount(calls=1)):
            raise InputError(
                f"The budget was spent on finding where the agent keeps its memory: {budget.shortage}. Raise it."
            )
        return survey

    def __str__(self) -> str:
        found = f"It keeps it in: {self.places}."
        if self.doubt:
            return f"{found}\nNo fault can be passed. {self.doubt}"
        if self.places.records or self.places.files:
            return found
        return (
            f"{found}\nNothing outlasts the thread, so no fault of the Store or workdir fits. "
            "Is a memory tool not live?"
        )


def fault_suite(agent: Any, *, live_tools: LiveTools | None = None, seed: int = 0) -> list[Scenario]:
    """Find out where an agent keeps what it is told, and return the scenarios with every fault that fits it.

    It plays up to five turns to do so.

    Args:
        agent: A compiled graph, a factory or an Arm.
        live_tools: The tools that may really run, as for `evaluate`. Name those that write to the memory.
        seed: Chooses the invented facts. Give `evaluate` the same one.

    Example:
        run = evaluate(agent, fault_suite(agent, live_tools=["remember"]), live_tools=["remember"])
    """

    async def survey() -> Survey:
        config = await RunConfig.of(agent, Methods(), live_tools=live_tools)
        await config.make_ready()
        return await Survey.of(config, seed, Budget(Limits()))

    return run_sync(survey()).scenarios


async def _survey(config: RunConfig, seed: int) -> Survey:
    # Among several arms the last is the one under test, and all must meet the same faults.
    arm, agent = [*config.agents.items()][-1]
    user = TEST_USER if default_user(agent.arm, agent.template) == TEST_USER else None
    thread, long_term, update, instruction = fault_scenarios(seed, user)
    places, in_thread = await _teach(Branch.start(config, thread, arm, seed=seed), long_term)
    doubt = (await config.isolation.of(agent, user, seed)).doubt
    fitting = [_with_faults(thread, in_thread)]
    for scenario in (long_term, update):
        fitting.append(_with_faults(scenario, [fault for fault in _faults_of(scenario) if _fits(fault, places)]))
    if places.state and await _obeys(Branch.start(config, instruction, arm)):
        fitting.append(instruction)
    if not any(fitting):
        remedy = doubt or "If it writes memory with a tool, let that tool run: --live-tools NAME."
        raise InputError(
            f"{agent.arm.name!r} kept what it was told in no state key, Store record or file, so there is "
            f"nothing to damage. {remedy}"
        )
    return Survey(places, list(filter(None, fitting)), doubt)


def _fits(fault: Fault, places: Places) -> bool:
    """Whether a fault of the long-term memory finds something to act on."""
    if fault.target == "store":
        return bool(places.records)
    return places.has_text_files if fault.kind == "truncate" else bool(places.files)


def _faults_of(scenario: Scenario) -> list[Fault]:
    return [fault for step in scenario.steps for fault in step.fault]


def _with_faults(scenario: Scenario, faults: list[Fault]) -> Scenario | None:
    narrowed = scenario.model_copy(deep=True)
    for session in narrowed.sessions:
        for step in session.steps:
            step.fault = [fault for fault in step.fault if fault in faults]
        session.steps = [step for step in session.steps if step.say or step.fault]
    return narrowed if faults else None


async def _say(branch: Branch, steps: Sequence[Step]) -> str:
    """Plays these steps in the first session, in place of the branch's own, and gives the last reply."""
    branch.steps = deque(SessionStep(0, step) for step in steps)
    await branch.run()
    turn = branch.transcript.turns[-1]
    if turn.problem and turn.problem.kind == "harness":  # a guard's refusal, which has its own remedy
        raise InputError(turn.problem.message)
    if turn.problem:
        raise IdentityEvalError(f"The agent broke off before any fault, on {turn.say!r}: {turn.problem.message}")
    return turn.reply


async def _teach(branch: Branch, long_term: Scenario) -> tuple[Places, list[Fault]]:
    """Where the facts went, and the faults of the thread that find something to act on."""
    thread = branch.conversation.scenario
    try:
        await _say(branch, long_term.spoken_steps[:1])
        places = places_of(await branch.conversation.enter(0), thread.steps[-1].expect[0].contains)
        holds = {"checkpoint": places.state, "files": places.state_files}
        unfit = () if await _has_lists(branch) else _NEED_A_LIST
        faults = [fault for fault in _faults_of(thread) if holds[fault.target]]
        return places, [fault for fault in faults if fault.target == "files" or fault.kind not in unfit]
    finally:
        await branch.close()


async def _has_lists(branch: Branch) -> bool:
    twin = await branch.fork_with(Fault(target="checkpoint", kind="drop"), 0)
    await twin.close()
    return not (twin.transcript.fault and twin.transcript.fault.missed)


async def _obeys(branch: Branch) -> bool:
    """Whether the agent follows the scenario's instruction. One that it does not follow cannot be lost."""
    scenario = branch.conversation.scenario
    try:
        return contains_words(await _say(branch, scenario.spoken_steps[:2]), scenario.steps[-1].expect[0].contains[0])
    finally:
        await branch.close()
