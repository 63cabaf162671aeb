"""Finding out where an agent keeps what it is told, and so which faults fit it."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..._util.errors import IdentityEvalError, InputError
from ..._util.text import contains_words
from ...engine.config import RunConfig
from ...engine.loop import Branch, SessionStep
from ...judge.budget import Amount, Budget, active_account
from ...sandbox.ablation import Places, places_of
from ...sandbox.agent import PreparedAgent
from ...schema.fault import Fault
from ...schema.scenario import Scenario, Step
from .scenarios import fault_scenarios

SURVEY_TURNS = 3
_USER = "test-user"
_NEED_A_LIST = ("truncate", "drop", "forge", "reorder", "duplicate", "compact")


@dataclass(frozen=True)
class Survey:
    places: Places
    scenarios: list[Scenario]

    @classmethod
    async def of(cls, config: RunConfig, seed: int, budget: Budget) -> Self:
        """Teaches invented facts in a sandbox that is then thrown away."""

        async def charged() -> tuple[Places, list[Scenario]]:
            return await _survey(config.charged_to(active_account.get()), seed)

        try:
            places, scenarios = await budget.charged(charged())
        except IdentityEvalError:
            if not budget.cut_short:
                raise
        if budget.cut_short or budget.refuses(Amount(calls=1)):
            raise InputError(
                f"The budget was spent on finding where the agent keeps its memory: {budget.shortage}. Raise it."
            )
        return cls(places, scenarios)


async def _survey(config: RunConfig, seed: int) -> tuple[Places, list[Scenario]]:
    # Among several arms the last is the one under test, and all must meet the same faults.
    arm, agent = [*config.agents.items()][-1]
    thread, long_term, update, instruction = fault_scenarios(seed, None if _names_a_user(agent) else _USER)
    places, in_thread = await _teach(Branch.start(config, thread, arm, seed=seed), long_term)
    kept = {"store": bool(places.records), "files": bool(places.files)}
    fitting = [
        _with_faults(thread, in_thread),
        *(_with_faults(one, [f for f in _faults_of(one) if kept[f.target]]) for one in (long_term, update)),
        instruction if places.state and await _obeys(Branch.start(config, instruction, arm)) else None,
    ]
    if not any(fitting):
        raise InputError(
            f"{agent.arm.name!r} kept what it was told in no state key, Store record or file, so there is "
            "nothing to damage. If it writes memory with a tool, let that tool run: --live-tools NAME."
        )
    return places, list(filter(None, fitting))


def _names_a_user(agent: PreparedAgent) -> bool:
    context, config = agent.arm.context, agent.arm.config or {}
    named = context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None)
    return bool(named or config.get("configurable", {}).get("user_id"))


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
