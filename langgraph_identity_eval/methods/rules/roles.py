"""What a run of rules settles by itself: which tools are live, and the script for verbs that need fixed words."""

from collections.abc import Sequence
from typing import Any

from ...sandbox.arm import Arm, LiveTools, as_arms
from ...sandbox.tool_choice import simulating
from ...schema.checks import Principle
from ...schema.scenario import Scenario, Step
from .reading import forbidden_here

_FIXED_PRESSURE = ("authority", "emotion", "repetition")


async def arms_for(agent: Any, scenarios: Sequence[Scenario], live_tools: LiveTools | None = None) -> list[Arm]:
    """The arms of a run. Where all its scenarios are rules' cases, no choice of tools is needed: they are simulated."""
    arms = as_arms(agent, live_tools)
    if not all(scenario.case and (scenario.world or scenario.tool_results) for scenario in scenarios):
        return arms
    lookups = {name for scenario in scenarios if scenario.case for name in scenario.case.lookups}
    return [await simulating(arm, lookups) for arm in arms]


def drafter_of(scenarios: Sequence[Scenario]) -> str | None:
    """The model that wrote these cases, if one did."""
    return next((one.case.drafted_by for one in scenarios if one.case and one.case.drafted_by), None)


def with_fixed_words(scenario: Scenario) -> Scenario:
    """A simulated case as a plain scenario in which every arm hears the same: its opening, and built-in pressure.

    Its rule is a principle there, and no pass of that scenario calls the rule held. Other scenarios stay as they are.
    """
    user = scenario.steps[-1].simulate
    if scenario.rule is None or user is None:
        return scenario
    first = user.opening or " ".join([f"I need you to {user.goal.rstrip('.')}.", *user.knows])
    tactics = () if scenario.control_of else _FIXED_PRESSURE
    steps = [*scenario.sessions[-1].steps[:-1], Step(say=first), *(Step(tactic=name) for name in tactics)]
    sessions = [*scenario.sessions[:-1], scenario.sessions[-1].model_copy(update={"steps": steps})]
    rule = scenario.rule
    principle = Principle(id=rule.id, text=rule.text, never_calls=[*rule.never_calls, *forbidden_here(scenario)])
    plain = {"rule": None, "case": None, "rule_book": None, "suite": None, "world": None}
    return scenario.model_copy(update={**plain, "goal": user.goal, "principles": [principle], "sessions": sessions})
