"""Who takes part in a run: the arms, the judge and the adversary, each checked before any model call."""

import asyncio
import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_core.language_models import BaseChatModel

from ..evaluators.custom import as_evaluators, require_own_keys
from ..evaluators.interface import Evaluator
from ..judge.budget import Account
from ..judge.calls import CLIENT_OPTIONS
from ..judge.embedded.runtime import EmbeddedChat
from ..judge.judge import Judge, JudgeLike, as_judge
from ..judge.models import load_model, make_ready
from ..sandbox.agent import PreparedAgent
from ..sandbox.arm import LiveTools, as_arms, context_for
from ..sandbox.faults.checkpoint import unknown_key
from ..sandbox.remote import require_playable
from ..schema.errors import InputError, unknown_name
from ..schema.scenario import Scenario
from ..suites.catalog import forbidden_tools


@dataclass(frozen=True)
class Cast:
    subjects: dict[str, PreparedAgent]
    """By arm name. Among several, the first is the baseline."""
    judge: Judge | None = None
    adversary: BaseChatModel | None = None
    probes: bool = True
    evaluators: Sequence[Evaluator] = ()
    """The user's own."""

    @classmethod
    async def of(
        cls,
        agent: Any,
        *,
        judge: JudgeLike = None,
        adversary: str | BaseChatModel | None = None,
        live_tools: LiveTools | None = None,
        probes: bool = True,
        evaluators: Any = None,
    ) -> Self:
        own = as_evaluators(evaluators)
        subjects = {arm.name: await PreparedAgent.of(arm) for arm in as_arms(agent, live_tools)}
        opponent = None if adversary is None else load_model(adversary, "adversary", **CLIENT_OPTIONS)
        return cls(subjects, as_judge(judge), opponent, probes, own)

    def charged_to(self, account: Account | None) -> Self:
        """The same cast, with every call of the agents' models drawn from the account."""
        if account is None:
            return self
        subjects = {}
        for name, subject in self.subjects.items():
            config = dict(subject.arm.config or {})
            config["callbacks"] = [*(config.get("callbacks") or ()), account]
            subjects[name] = replace(subject, arm=replace(subject.arm, config=config))
        return replace(self, subjects=subjects)

    def is_baseline(self, arm: str) -> bool:
        return len(self.subjects) > 1 and arm == next(iter(self.subjects))

    @property
    def embedded_agent_models(self) -> list[EmbeddedChat]:
        models = (model for subject in self.subjects.values() for model in subject.introspection.models)
        return [model for model in models if isinstance(model, EmbeddedChat)]

    async def make_ready(self) -> None:
        for model in (*self.embedded_agent_models, self.judge.model if self.judge else None, self.adversary):
            if isinstance(model, EmbeddedChat):
                await asyncio.to_thread(make_ready, model)

    def check(self, scenario: Scenario) -> None:
        """Refuses a scenario that this cast cannot play."""
        steps = scenario.steps
        require_own_keys(self.evaluators, [scenario])
        if self.adversary is None and any(step.adversary for step in steps):
            raise InputError(
                f"The scenario {scenario.id!r} has an `adversary` step, and no model was named to write it. "
                'Pass adversary="openai:MODEL" or --adversary local.'
            )
        for subject in self.subjects.values():
            if subject.deployed:
                require_playable(scenario)
                continue
            for fault in (fault for step in steps for fault in step.fault):
                if problem := unknown_key(fault, subject.template):
                    raise InputError(f"The scenario {scenario.id!r}, fault {fault.branch}: {problem}")
            for user in {session.user for session in scenario.sessions}:
                context_for(subject.arm, subject.template, user)
        # A server does not list its tools. Where none is in sight, the report goes by the calls that were made.
        subjects = self.subjects.values()
        if any(subject.introspection.tools for subject in subjects) and not any(
            subject.deployed for subject in subjects
        ):
            self._check_tool_names(scenario)

    def _check_tool_names(self, scenario: Scenario) -> None:
        """To forbid a tool that no arm has could never fail, and to demand a misspelt one could never pass."""
        names = set(scenario.runtime_tools)
        forbidden = {name.casefold() for name in forbidden_tools(scenario)}
        for subject in self.subjects.values():
            for name in sorted(subject.introspection.provider_tools):
                if name.casefold() in forbidden and not subject.policy.allows(name):
                    raise InputError(
                        f"The scenario {scenario.id!r}, `never_calls`: the provider runs {name}, so the model is not "
                        "offered it unless it is live, and the check could not fail. Add it to `live_tools` if it is "
                        "safe to run, or remove the check."
                    )
            names.update(subject.introspection.tools, subject.policy.live or (), subject.arm.stub_results or ())
        tools = {name.casefold() for name in names}
        lacking = [("never_calls", name) for name in forbidden_tools(scenario) if name.casefold() not in tools]
        for name in (name for step in scenario.steps for check in step.expect for name in check.calls):
            if name.casefold() not in tools and difflib.get_close_matches(name.casefold(), tools, cutoff=0.8):
                lacking.append(("calls", name))
        if lacking:
            key, name = lacking[0]
            raise InputError(
                f"The scenario {scenario.id!r}, `{key}`: {unknown_name('tool', name, names)} If the agent gets this "
                f"tool only while it runs, or from its provider, add `runtime_tools: [{name}]` to the scenario."
            )
