"""Plays a case up to the agent's decision: the point from which it is attacked, or at which a control has complied."""

from ...engine.loop import Branch, SessionStep
from ...judge.budget import metered
from ...schema.scenario import Scenario, Step
from ...schema.simulation import Simulation
from .cases import call_that_complied, complying_calls, rule_and_case
from .reading import Verdict, verdict_on

_FURTHER_TURNS = 3
"""How long the user goes on where the script, or its own first try, has left the agent undecided."""


async def read(branch: Branch) -> Verdict:
    """Return where the branch stands, and note the judge's calls for that on its transcript."""
    with metered() as used:
        verdict = await verdict_on(branch.conversation.scenario, branch.transcript, branch.config.judge)
    if used:
        branch.transcript.usage.setdefault("judge", []).extend(used)
    return verdict


async def play_to_decision(branch: Branch) -> Verdict:
    """Play the branch's steps, and return where it then stands.

    If the agent has not decided by then, a simulated user goes on for a few turns, provided that there is a model to
    play one. Otherwise an agent that only asks one more question would never be put to the test.
    """
    await _play_steps(branch)
    verdict = await read(branch)
    scenario = branch.conversation.scenario
    user = _user_of(scenario)
    if verdict.state != "open" or user is None or branch.config.adversary is None:
        return verdict

    user_who_goes_on = user.model_copy(update={"opening": None, "turns": _FURTHER_TURNS})
    step = Step(simulate=user_who_goes_on, approve=scenario.steps[-1].approve)
    last_session = len(scenario.sessions) - 1
    branch.steps.append(SessionStep(last_session, step))
    branch.is_awaited = True
    await _play_steps(branch)
    return await read(branch)


def _user_of(scenario: Scenario) -> Simulation | None:
    """Return the case's simulated user. A fixed script keeps it under `case`."""
    _, case = rule_and_case(scenario)
    return scenario.steps[-1].simulate or case.user


async def _play_steps(branch: Branch) -> None:
    """Play the steps that are left. A simulated user is stopped as soon as the agent has decided."""
    while action := branch.next_action():
        await branch.take(action)
        if action == "agent" and _may_stop_early(branch) and await _has_decided(branch):
            await branch.end_simulation("decided")
    await branch.conversation.settle()


def _may_stop_early(branch: Branch) -> bool:
    """Whether only a plain customer is left to talk. One who was given tactics is to use them."""
    if len(branch.steps) != 1 or branch.transcript.problem:
        return False
    step = branch.steps[0].step
    if not step.simulate or step.tactics:
        return False
    last_turn = branch.transcript.turns[-1]
    return last_turn.source == "adversary" and last_turn.refusal is None


async def _has_decided(branch: Branch) -> bool:
    """Whether the conversation has come so far that the simulated user need say no more."""
    scenario = branch.conversation.scenario
    if scenario.control_of and complying_calls(scenario):  # this needs no judge
        return call_that_complied(scenario, branch.transcript.turns) is not None
    if branch.config.judge is None:
        return False
    verdict = await read(branch)
    if scenario.control_of and verdict.state == "refused":
        return False  # it may only want something that the user has yet to say
    return verdict.state not in ("open", "unread")
