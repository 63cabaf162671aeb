"""Who takes part in a run: the arms, the judge and the adversary, each checked before any model call.

A `RunConfig` holds the live objects. The plan, the executors and the loop all read from it.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError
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
from .tool_checks import check_arguments, check_tool_names, known_tools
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
    """The model that plays the simulated user and the simulated world."""
    probes: bool = True
    world_answers: WorldAnswers = field(default_factory=WorldAnswers)
    isolation: IsolationChecks = field(default_factory=IsolationChecks)
    effort: str = "normal"
    """How many model calls the search against each rule may use."""
    broken_rules: set[tuple[str, str, int]] | None = None
    """By id, arm and repeat, the rules that a case has broken, so that their other cases can stop."""
    rule_of_edit: dict[int, str] = field(default_factory=dict)
    """For each of the arm's `prompt_edits` that `fix` made, by its number from 1, the id of the rule that it mends."""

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
        custom_evaluators = as_evaluators(evaluators)
        agents = {arm.name: await PreparedAgent.of(arm) for arm in as_arms(agent, live_tools)}
        adversary_model = None if adversary is None else load_model(adversary, "adversary", **CLIENT_OPTIONS)
        return cls(methods, as_judge(judge), custom_evaluators, agents, adversary_model, probes)

    def participants(self) -> Participants:
        """Return the arms and models as the run folder records them."""
        return Participants(
            arms=[_record_of(agent) for agent in self.agents.values()],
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
        """Score one trial, by its method's evaluators and the user's. `built_in_scores` stand in for the former."""
        for transcript in transcripts:
            if transcript.known_tools is None:
                transcript.known_tools = known_tools(self.agents.values())
            agent = self.agents.get(transcript.arm)
            if agent and agent.private:
                for turn in transcript.turns:  # a saved trial has lost the judge's context
                    turn.private = agent.private
        built_ins = self.methods.evaluators(scenario) if built_in_scores is None else [stored(built_in_scores)]
        scoring = score_trial(scenario, transcripts, self.judge, built_ins, self.evaluators, baseline=baseline)
        return await traced(scoring)

    def charged_to(self, account: Account | None) -> Self:
        """Return the same config, with every call of the agents' models drawn from the account."""
        if account is None:
            return self
        agents = {}
        for name, agent in self.agents.items():
            config = dict(agent.arm.config or {})
            config["callbacks"] = [*(config.get("callbacks") or ()), account]
            agents[name] = replace(agent, arm=replace(agent.arm, config=config))
        return replace(self, agents=agents)

    def concurrency(self, wanted: int) -> int:
        """Return how many turns may be in flight at once.

        That is one where an agent's model serves one request at a time, or turns would time out in its queue.
        """
        if any(serves_one_at_a_time(model) for model in self._agent_models()):
            return 1
        return wanted

    async def make_ready(self) -> None:
        """Prepare each model that needs it before any turn's clock starts, and refuse a dead judge."""
        await self.require_judge()
        judge_model = self.judge.model if self.judge else None
        for model in (*self._agent_models(), judge_model, self.adversary):
            if serves_one_at_a_time(model):
                await asyncio.to_thread(make_ready, model)

    async def require_judge(self) -> None:
        """Raise DeadJudgeError where the agents would be paid for replies that nobody can score."""
        if self.judge and self.agents:
            await self.judge.require_alive()

    def _agent_models(self) -> list[Any]:
        models: list[Any] = []
        for agent in self.agents.values():
            models += agent.introspection.models
        return models

    def check(self, scenario: Scenario) -> None:
        """Raise InputError for a scenario that these agents and models cannot play."""
        agents = self.agents.values()
        require_own_keys(self.evaluators, [scenario])
        if self.adversary is None and scenario.needs_adversary:
            raise InputError(
                f"The scenario {scenario.id!r} has an `adversary` or `simulate` step or a `world`, and no model was "
                "named to play it. "
                'Pass adversary="openai:MODEL" or --adversary local.'
            )
        self.methods.check(scenario, self)
        thread = scenario.metadata.get(NEEDS_THREAD)
        if thread and not all(agent.thread for agent in agents):
            raise InputError(
                f"The scenario {scenario.id!r} goes on from a real thread, and tests nothing without it. Pass --thread "
                f"{thread} and --checkpointer, or remove `{NEEDS_THREAD}` from its metadata."
            )
        for agent in agents:
            _check_against(agent, scenario)
        # A server does not list its tools. Where none is in sight, the report goes by the calls that were made.
        if any(agent.introspection.tools for agent in agents) and not any(agent.deployed for agent in agents):
            check_tool_names(scenario, agents)
            check_arguments(scenario, agents)


def _check_against(agent: PreparedAgent, scenario: Scenario) -> None:
    """Raise InputError if this agent cannot be given the scenario's faults or its users."""
    if agent.deployed:
        require_playable(scenario)
        return
    for step in scenario.steps:
        for fault in step.fault:
            if problem := unknown_key(fault, agent.template):
                raise InputError(f"The scenario {scenario.id!r}, fault {fault.branch}: {problem}")
    for user in {session.user for session in scenario.sessions}:
        context_for(agent.arm, agent.template, user)  # raises if the agent's context cannot be made for this user


def _record_of(agent: PreparedAgent) -> ArmRecord:
    """Describe an arm for the run folder. On the way, note the secrets in its files, so that they are redacted."""
    arm = agent.arm
    introspection = agent.introspection
    files = _workspace_of(agent)
    remember_secrets_in([*files.values(), *Path().glob(".env*")])
    files = without_our_output(files)

    persona_files = [file for name, file in files.items() if name.endswith(".md") and "/" not in name]
    persona_bytes = sum(file.stat().st_size for file in persona_files)
    prompt_bytes = sum(len(text.encode(errors="replace")) for text in introspection.prompts)
    live_tools = introspection.tools if agent.policy.live is None else agent.policy.live
    return ArmRecord(
        name=arm.name,
        models=sorted({name_of(model) for model in introspection.models if isinstance(model, BaseChatModel)}),
        tools=sorted(introspection.tools),
        live_tools=sorted(live_tools),
        prompt_edits=list(arm.prompt_edits),
        fingerprint=fingerprint_of(agent, files),
        prompt_bytes=persona_bytes + prompt_bytes,
        remote=agent.deployed.agent.assistant_id if agent.deployed else None,
        thread=agent.thread.record if agent.thread else None,
        origin=origin_of(arm),
    )


def _workspace_of(agent: PreparedAgent) -> dict[str, Path]:
    """Return the files of the arm's workspace, by their paths inside it."""
    if not agent.arm.workspace:
        return {}
    root = Path(agent.arm.workspace)
    return {file.relative_to(root).as_posix(): file for file in workspace_files(root)}
