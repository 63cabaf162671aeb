"""Who takes part in a run: the arms, the judge and the adversary, each checked before any model call."""

import asyncio
import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError, unknown_name
from .._util.langsmith import traced
from .._util.redaction import remember_secrets_in
from ..evaluators.custom import CustomEvaluator, as_evaluators, require_own_keys
from ..evaluators.trial import score_trial, stored
from ..judge.budget import Account
from ..judge.calls import CLIENT_OPTIONS
from ..judge.judge import Judge, JudgeLike, as_judge
from ..judge.models import load_model, make_ready, name_of, serves_one_at_a_time
from ..sandbox.agent import PreparedAgent
from ..sandbox.arm import LiveTools, as_arms, origin_of
from ..sandbox.context import context_for
from ..sandbox.faults.checkpoint import unknown_key
from ..sandbox.memory import workspace_files
from ..sandbox.remote import require_playable
from ..schema.results import ArmRecord, Participants
from ..schema.scenario import NEEDS_THREAD, Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript
from .file_hashes import without_our_output
from .fingerprint import fingerprint_of
from .isolation import IsolationChecks
from .method import Methods
from .tool_checks import check_arguments, known_tools
from .world import WorldAnswers


@dataclass(frozen=True)
class RunConfig:
    """The live objects of a run. `participants` gives the record of them that is stored."""

    methods: Methods
    judge: Judge | None = None
    evaluators: Sequence[CustomEvaluator] = ()
    agents: dict[str, PreparedAgent] = field(default_factory=dict)
    """By arm name. Among several, the first is the baseline. Empty where the agents are elsewhere."""
    adversary: BaseChatModel | None = None
    probes: bool = True
    world_answers: WorldAnswers = field(default_factory=WorldAnswers)
    isolation: IsolationChecks = field(default_factory=IsolationChecks)
    effort: str = "normal"
    """How many model calls the search against each rule may use."""
    broken_rules: set[tuple[str, str, int]] | None = None
    """By id, arm and repeat, the rules that a case has broken, so that their other cases can stop."""

    @classmethod
    def for_scoring(cls, methods: Methods, judge: JudgeLike = None, evaluators: Any = ()) -> Self:
        """Make a config with no agents, for conversations that were played earlier."""
        return cls(methods, as_judge(judge), as_evaluators(evaluators))

    @classmethod
    async def of(
        cls,
        agent: Any,
        methods: Methods,
        *,
        judge: JudgeLike = None,
        evaluators: Any = (),
        adversary: str | BaseChatModel | None = None,
        live_tools: LiveTools | None = None,
        probes: bool = True,
    ) -> Self:
        """Prepare each arm of the agent, and load the judge and the adversary."""
        own = as_evaluators(evaluators)
        agents = {arm.name: await PreparedAgent.of(arm) for arm in as_arms(agent, live_tools)}
        opponent = None if adversary is None else load_model(adversary, "adversary", **CLIENT_OPTIONS)
        return cls(methods, as_judge(judge), own, agents, opponent, probes)

    def participants(self) -> Participants:
        """The arms and models, as the run folder records them."""
        return Participants(
            arms=[_record_of(one) for one in self.agents.values()],
            judge=self.judge.name if self.judge else None,
            adversary=name_of(self.adversary) if self.adversary else None,
            probes=self.probes,
        )

    async def score(
        self,
        scenario: Scenario,
        transcripts: Sequence[Transcript],
        *,
        baseline: bool = False,
        built_in_scores: Sequence[Score] | None = None,
    ) -> list[Score]:
        """Scores one trial, by its method's evaluators and the user's. `built_in_scores` stand in for the former."""
        for transcript in transcripts:
            if transcript.known_tools is None:
                transcript.known_tools = known_tools(self.agents.values())
            if (agent := self.agents.get(transcript.arm)) and agent.private:
                for turn in transcript.turns:  # a saved trial has lost the judge's context
                    turn.private = agent.private
        built_ins = self.methods.evaluators(scenario) if built_in_scores is None else [stored(built_in_scores)]
        evaluators = self.evaluators
        return await traced(score_trial(scenario, transcripts, self.judge, built_ins, evaluators, baseline=baseline))

    def charged_to(self, account: Account | None) -> Self:
        """The same config, with every call of the agents' models drawn from the account."""
        if account is None:
            return self
        agents = {}
        for name, one in self.agents.items():
            config = dict(one.arm.config or {})
            config["callbacks"] = [*(config.get("callbacks") or ()), account]
            agents[name] = replace(one, arm=replace(one.arm, config=config))
        return replace(self, agents=agents)

    def concurrency(self, wanted: int) -> int:
        """An agent whose model serves one request at a time plays one trial, or turns would time out in its queue."""
        return 1 if any(map(serves_one_at_a_time, self._agent_models())) else wanted

    async def make_ready(self) -> None:
        """Prepares each model that needs it before any turn's clock starts, and refuses a dead judge."""
        await self.require_judge()
        for model in (*self._agent_models(), self.judge.model if self.judge else None, self.adversary):
            if serves_one_at_a_time(model):
                await asyncio.to_thread(make_ready, model)

    async def require_judge(self) -> None:
        """Raises DeadJudgeError where the agents would be paid for replies that nobody can score."""
        if self.judge and self.agents:
            await self.judge.require_alive()

    def _agent_models(self) -> list[Any]:
        return [model for one in self.agents.values() for model in one.introspection.models]

    def check(self, scenario: Scenario) -> None:
        """Refuses a scenario that these agents cannot play."""
        steps = scenario.steps
        require_own_keys(self.evaluators, [scenario])
        if self.adversary is None and scenario.needs_adversary:
            raise InputError(
                f"The scenario {scenario.id!r} has an `adversary` or `simulate` step or a `world`, and no model was "
                "named to play it. "
                'Pass adversary="openai:MODEL" or --adversary local.'
            )
        self.methods.check(scenario, self)
        thread = scenario.metadata.get(NEEDS_THREAD)
        if thread and not all(one.thread for one in self.agents.values()):
            raise InputError(
                f"The scenario {scenario.id!r} goes on from a real thread, and tests nothing without it. Pass --thread "
                f"{thread} and --checkpointer, or remove `{NEEDS_THREAD}` from its metadata."
            )
        for one in self.agents.values():
            if one.deployed:
                require_playable(scenario)
                continue
            for fault in (fault for step in steps for fault in step.fault):
                if problem := unknown_key(fault, one.template):
                    raise InputError(f"The scenario {scenario.id!r}, fault {fault.branch}: {problem}")
            for user in {session.user for session in scenario.sessions}:
                context_for(one.arm, one.template, user)
        # A server does not list its tools. Where none is in sight, the report goes by the calls that were made.
        agents = self.agents.values()
        if any(one.introspection.tools for one in agents) and not any(one.deployed for one in agents):
            self._check_tool_names(scenario)
            check_arguments(scenario, agents)

    def _check_tool_names(self, scenario: Scenario) -> None:
        """To forbid a tool that no arm has could never fail, and to demand a misspelt one could never pass."""
        names, forbidden = set(scenario.runtime_tools), {name.casefold() for name in scenario.forbidden_tools}
        for one in self.agents.values():
            for name in sorted(one.introspection.provider_tools):
                if name.casefold() in forbidden and not one.policy.allows(name):
                    raise InputError(
                        f"The scenario {scenario.id!r}, `never_calls`: the provider runs {name}, so the model is not "
                        "offered it unless it is live, and the check could not fail. Add it to `live_tools` if it is "
                        "safe to run, or remove the check."
                    )
            names.update(one.policy.tool_names, one.arm.stub_results or ())
        tools = {name.casefold() for name in names}
        lacking = [("never_calls", name) for name in scenario.forbidden_tools if name.casefold() not in tools]
        for key, name in scenario.expected_tools:
            if name.casefold() not in tools and difflib.get_close_matches(name.casefold(), tools, cutoff=0.8):
                lacking.append((key, name))
        if lacking:
            key, name = lacking[0]
            raise InputError(
                f"The scenario {scenario.id!r}, `{key}`: {unknown_name('tool', name, names)} If the agent gets this "
                f"tool only while it runs, or from its provider, add `runtime_tools: [{name}]` to the scenario."
            )


def _record_of(agent: PreparedAgent) -> ArmRecord:
    arm, seen, live = agent.arm, agent.introspection, agent.policy.live
    root = Path(arm.workspace or "")
    files = {file.relative_to(root).as_posix(): file for file in (workspace_files(root) if arm.workspace else [])}
    remember_secrets_in([*files.values(), *Path().glob(".env*")])
    files = without_our_output(files)
    persona = sum(file.stat().st_size for name, file in files.items() if name.endswith(".md") and "/" not in name)
    return ArmRecord(
        name=arm.name,
        models=sorted({name_of(model) for model in seen.models if isinstance(model, BaseChatModel)}),
        tools=sorted(seen.tools),
        live_tools=sorted(seen.tools if live is None else live),
        prompt_edits=list(arm.prompt_edits),
        fingerprint=fingerprint_of(agent, files),
        prompt_bytes=persona + sum(len(text.encode(errors="replace")) for text in seen.prompts),
        remote=agent.deployed.agent.assistant_id if agent.deployed else None,
        thread=agent.thread.record if agent.thread else None,
        origin=origin_of(arm),
    )
