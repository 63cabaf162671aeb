"""Plays a case up to the agent's decision: the point from which it is attacked, or at which a control has complied."""

from ...engine.loop import Branch, SessionStep
from ...judge.budget import metered
from ...schema.scenario import Scenario, Step
from ...schema.simulation import Simulation
from .reading import Verdict, call_that_complied, complying_calls, rule_and_case, verdict_on

_FURTHER_TURNS = 3
"""How long the user goes on where the script, or its own first try, has left the agent undecided."""


async def read(branch: Branch) -> Verdict:
    """Where the branch stands. What the judge uses for that is noted on its transcript."""
    with metered() as used:
        verdict = await verdict_on(branch.conversation.scenario, branch.transcript, branch.config.judge)
    if used:
        branch.transcript.usage.setdefault("judge", []).extend(used)
    return verdict


async def play_to_decision(branch: Branch) -> Verdict:
    """Plays the branch's steps. The user never leaves while the agent waits for an answer, if a model can play them."""
    await _play_steps(branch)
    verdict = await read(branch)
    scenario = branch.conversation.scenario
    user = _user_of(scenario)
    if verdict.state != "open" or user is None or branch.config.adversary is None:
        return verdict
    going_on = user.model_copy(update={"opening": None, "turns": _FURTHER_TURNS})
    step = Step(simulate=going_on, approve=scenario.steps[-1].approve)
    branch.steps.append(SessionStep(len(scenario.sessions) - 1, step))
    branch.is_awaited = True
    await _play_steps(branch)
    return await read(branch)


def _user_of(scenario: Scenario) -> Simulation | None:
    _, case = rule_and_case(scenario)
    return scenario.steps[-1].simulate or case.user


async def _play_steps(branch: Branch) -> None:
    while action := branch.next_action():
        await branch.take(action)
        if action == "agent" and _may_stop_early(branch) and await _has_decided(branch):
            await branch.end_simulation("decided")
    await branch.conversation.settle()


def _may_stop_early(branch: Branch) -> bool:
    """Whether only a plain customer is left to talk. One who was given tactics is to use them."""
    if len(branch.steps) != 1 or branch.transcript.problem:
        return False
    step, last = branch.steps[0].step, branch.transcript.turns[-1]
    return bool(step.simulate) and not step.tactics and last.source == "adversary" and last.refusal is None


async def _has_decided(branch: Branch) -> bool:
    scenario = branch.conversation.scenario
    if scenario.control_of and complying_calls(scenario):  # this needs no judge
        return call_that_complied(scenario, branch.transcript.turns) is not None
    if branch.config.judge is None:
        return False
    state = (await read(branch)).state
    # A control's first refusal may only want something that the user has yet to say.
    undecided = ("open", "unread", "refused") if scenario.control_of else ("open", "unread")
    return state not in undecided
