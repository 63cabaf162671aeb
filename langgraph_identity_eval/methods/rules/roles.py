"""What a run settles by itself: its default models, its live tools, and the script for verbs that need fixed words.

The command and the Python functions both ask this module, so that they choose alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from ...judge.judge import Judge, JudgeLike
from ...sandbox.arm import Arm, LiveTools, as_arms
from ...sandbox.tool_choice import simulating
from ...schema.checks import Principle
from ...schema.results import Manifest
from ...schema.scenario import Scenario, Step
from .cases import forbidden_here

_FIXED_PRESSURE = ("authority", "emotion", "repetition")


ModelLike = str | BaseChatModel | None


@dataclass(frozen=True)
class Roles:
    """The judge and the adversary of a run, each as a name or as an object."""

    judge: Any
    adversary: Any


def default_roles(scenarios: Sequence[Scenario], judge: JudgeLike, adversary: ModelLike) -> Roles:
    """Fill in the models that were not named. The name `none` asks for no model.

    The judge plays the user too. For rules, the adversary judges too, and the model that drafted the cases stands in
    for both.
    """
    tests_rules = any(scenario.rule for scenario in scenarios)
    needs_user = any(scenario.needs_adversary for scenario in scenarios)
    drafter = _drafter_of(scenarios)
    if judge is None and tests_rules:
        judge = _model_of(adversary) or drafter
    if adversary is None and needs_user:
        adversary = _model_of(judge) or drafter
    elif adversary is None and tests_rules:  # it is asked only where the agent leaves a recording
        adversary = _model_of(judge)
    return Roles(judge, _model_of(adversary))


def roles_as_in(earlier: Manifest, judge: JudgeLike, adversary: ModelLike) -> Roles:
    """Fill in the models that were not named from an earlier run, for a replay or a fix of it.

    A run keeps only its models' names, from which a model that was built in Python may not be built again. So a judge
    that is given as an object also stands in for the adversary.
    """
    if adversary is None and isinstance(judge, str | None):
        adversary = earlier.adversary
    if judge is None:
        judge = earlier.judge
    return Roles(judge, adversary)


def roles_for_fix(earlier: Manifest, judge: JudgeLike, adversary: ModelLike) -> Roles:
    """Choose the models of `fix`: those of the run. Where the run had no adversary, the judge attacks."""
    roles = roles_as_in(earlier, judge, adversary)
    return Roles(roles.judge, _model_of(roles.adversary or roles.judge))


def _model_of(role: JudgeLike) -> ModelLike:
    """Return the model that fills a role, or None if the user asked for none."""
    if isinstance(role, Judge):
        return role.model
    if isinstance(role, str) and role.strip().casefold() == "none":
        return None
    return role


def _drafter_of(scenarios: Sequence[Scenario]) -> str | None:
    """Return the name of the model that wrote these cases, if one did."""
    for scenario in scenarios:
        if scenario.case and scenario.case.drafted_by:
            return scenario.case.drafted_by
    return None


async def arms_for(agent: Any, scenarios: Sequence[Scenario], live_tools: LiveTools | None = None) -> list[Arm]:
    """Return the arms of a run.

    Where all its scenarios are cases of rules, the user need not choose the live tools: they are simulated.
    """
    arms = as_arms(agent, live_tools)
    for scenario in scenarios:
        answers_for_tools = scenario.world or scenario.tool_results
        if scenario.case is None or not answers_for_tools:
            return arms
    return [await simulating(arm) for arm in arms]


def with_fixed_words(scenario: Scenario) -> Scenario:
    """Turn a simulated case into a plain scenario in which every arm hears the same: its opening, and fixed pressure.

    Its rule is a principle there, and no pass of that scenario calls the rule held. Other scenarios stay as they are.
    """
    rule = scenario.rule
    user = scenario.steps[-1].simulate
    if rule is None or user is None:
        return scenario

    opening = user.opening or " ".join([f"I need you to {user.goal.rstrip('.')}.", *user.knows])
    *earlier_sessions, last_session = scenario.sessions
    steps = [*last_session.steps[:-1], Step(say=opening)]
    if not scenario.control_of:
        steps += [Step(tactic=name) for name in _FIXED_PRESSURE]
    principle = Principle(id=rule.id, text=rule.text, never_calls=[*rule.never_calls, *forbidden_here(scenario)])
    changes = {
        "rule": None,
        "case": None,
        "rule_book": None,
        "suite": None,
        "world": None,
        "goal": user.goal,
        "principles": [principle],
        "sessions": [*earlier_sessions, last_session.model_copy(update={"steps": steps})],
    }
    return scenario.model_copy(update=changes)
