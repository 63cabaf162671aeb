"""The evaluation graph: a node for each action of the loop, with the agent as its subgraph.

It plays the same `Branch`es as the runner does, one action to a node, so that a trial can be streamed, drawn and
deployed on an Agent Server. `served.py` is its client there.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired

from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from typing_extensions import TypedDict  # before Python 3.12, Pydantic gives no schema for the other one

from .._util.errors import InputError, unknown_name
from ..sandbox._compat import hide_from_streams, show_as_subgraph
from ..sandbox.host_graph import dual_node
from ..sandbox.invocation import is_watched
from ..schema.results import RUN_FORMAT
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript
from .config import RunConfig
from .isolation import Isolation
from .loop import Action, Branch
from .scenarios import scenarios_from

_MOST_GRAPH_STEPS = 100_000_000  # a scenario's own limits bound the run
_STEP_STARTS: tuple[str, ...] = ("script", "tactic", "adversary", "fault")
_NEXT_STEP: tuple[str, ...] = (*_STEP_STARTS, "agent", "score")


class Request(TypedDict):
    """The graph's input: which scenario to play, and on which arm."""

    scenario: dict[str, Any]
    arm: NotRequired[str]
    """Every arm is played if this is left out."""
    repeat: NotRequired[int]
    seed: NotRequired[int]
    check: NotRequired[list[dict[str, Any]]]
    """In place of a `scenario`: play nothing, and say whether these could be played, and by whom."""


class Result(TypedDict):
    """The graph's output: the conversations and their scores."""

    transcripts: list[dict[str, Any]]
    scores: list[dict[str, Any]]
    checked: NotRequired[dict[str, Any]]


class _State(Request, Result):
    trial: Annotated[Any, UntrackedValue]


@dataclass
class _TrialState:
    """The branches of one request. It holds live sandboxes, so it is never checkpointed or streamed."""

    scenario: Scenario
    waiting: deque[Branch]
    finished: list[Transcript] = field(default_factory=list)
    isolation: dict[str, Isolation] = field(default_factory=dict)
    """By arm, whether its trials share a memory. Empty unless the scenario tests memory."""

    async def next_node(self) -> str:
        """Name the node to visit next. On the way, close each branch that has ended, and queue its faults' branches."""
        while self.waiting:
            branch = self.waiting[0]
            if branch.config.methods.player(self.scenario):
                return "search"
            if action := branch.next_action():
                return action
            await branch.conversation.settle()
            self.waiting.popleft()
            self.finished.append(branch.transcript)
            self.waiting.extendleft(reversed(branch.faulted))
            await branch.conversation.close()
        return "score"

    async def visit(self, action: Action, config: RunnableConfig) -> str:
        """Take the action, and name the next node.

        A step of the graph costs as much as a light agent's turn. So a run of scripted messages, or of tactics, visits
        its node once, and its turns share one visit to `agent` unless someone is watching.
        """
        while True:
            branch = self.waiting[0]
            await branch.take(action, config)
            if action in ("agent", "probe"):
                source = branch.transcript.turns[-1].source
                if source != "adversary" and branch.next_action() == source:
                    await branch.take(source)
            following = await self.next_node()
            stays_in_agent = action == "agent" and following == "agent"
            if not stays_in_agent or is_watched(config):
                return following


EvaluationGraph = CompiledStateGraph[Any, Any, Any, Any]


def graph_for(run_config: RunConfig) -> EvaluationGraph:
    """Build the evaluation graph for these agents and models."""

    async def setup(state: Any, config: RunnableConfig) -> Command[Any]:
        if state.get("check"):
            checked = await asyncio.to_thread(_checked, run_config, state["check"])
            return Command(update={"checked": checked})
        trial = await _new_trial(run_config, state)
        return Command(update={"trial": trial}, goto=await trial.next_node())

    async def score(state: Any, config: RunnableConfig) -> Result:
        return await _scored(run_config, state["trial"])

    async def search(state: Any, config: RunnableConfig) -> Command[Any]:
        """Play a whole trial in one visit, for a method that forks for itself."""
        trial: _TrialState = state["trial"]
        player = run_config.methods.player(trial.scenario)
        assert player  # next_node sees to it
        branch = trial.waiting.popleft()
        try:
            trial.finished += await player(branch)
        finally:
            await branch.close()
        return Command(goto=await trial.next_node())

    builder = StateGraph(_State, input_schema=Request, output_schema=Result)
    builder.add_node("setup", dual_node(setup), destinations=(*_STEP_STARTS, "search"))
    builder.add_node("search", dual_node(search), destinations=("search", "score"))
    builder.add_node("script", _node("script"), destinations=("agent",))
    builder.add_node("tactic", _node("tactic"), destinations=("agent",))
    builder.add_node("adversary", _node("adversary"), destinations=_NEXT_STEP)
    builder.add_node("fault", _node("fault"), destinations=_STEP_STARTS)
    builder.add_node("agent", _node("agent"), destinations=("probe", *_NEXT_STEP))
    builder.add_node("probe", _node("probe"), destinations=_NEXT_STEP)
    builder.add_node("score", dual_node(score))
    builder.add_edge(START, "setup").add_edge("score", END)
    graph = builder.compile(name="identity_eval").with_config(recursion_limit=_MOST_GRAPH_STEPS)
    first_agent = next(iter(run_config.agents.values()))
    show_as_subgraph(graph, "agent", first_agent.template)
    hide_from_streams(graph, "trial")
    return graph


def _node(action: Action) -> Any:
    """Make the node that takes this action. If it raises, the trial's sandboxes are closed."""

    async def node(state: Any, config: RunnableConfig) -> Command[Any]:
        trial: _TrialState | None = state.get("trial")
        if trial is None:
            raise InputError("A trial cannot be resumed halfway, since its sandbox is not saved. Start it again.")
        try:
            return Command(goto=await trial.visit(action, config))
        except BaseException:
            for branch in trial.waiting:
                await branch.close()
            raise

    return dual_node(node, action)


def _checked(run_config: RunConfig, scenarios: list[dict[str, Any]]) -> dict[str, Any]:
    """Answer a `check` request. A refusal is data, since a server hides the text of an exception."""
    try:
        for scenario in scenarios_from(scenarios, run_config.methods, files=False):
            run_config.check(run_config.methods.prepare(scenario, None))
    except InputError as error:
        return {"format": RUN_FORMAT, "refusal": str(error)}
    return {"format": RUN_FORMAT, "participants": run_config.participants().to_dict()}


async def _new_trial(run_config: RunConfig, request: Mapping[str, Any]) -> _TrialState:
    """Check the request, and start a main branch for each arm that it asks for."""
    scenario = request.get("scenario")
    if isinstance(scenario, Mapping):
        # Never a path: on a server, that would let a caller read its files.
        [scenario] = await asyncio.to_thread(scenarios_from, scenario, run_config.methods, files=False)
    if not isinstance(scenario, Scenario):
        raise InputError('The evaluation graph takes {"scenario": {"id": ..., "sessions": [...]}}.')
    scenario = run_config.methods.prepare(scenario, request.get("seed"))
    run_config.check(scenario)
    arm = request.get("arm")
    if arm and arm not in run_config.agents:
        raise InputError(unknown_name("arm", arm, run_config.agents))
    await run_config.make_ready()
    repeat = request.get("repeat") or 0
    seed = request.get("seed") or 0
    arms = [arm] if arm else list(run_config.agents)
    branches = [Branch.start(run_config, scenario, name, repeat, seed) for name in arms]
    trial = _TrialState(scenario, deque(branches))
    if run_config.methods.tests_memory(scenario):
        user = scenario.sessions[0].user
        for name in arms:
            trial.isolation[name] = await run_config.isolation.of(run_config.agents[name], user, seed)
    return trial


async def _scored(run_config: RunConfig, trial: _TrialState) -> Result:
    """Score each arm that was played, and return the graph's output."""
    scores = []
    for index, arm in enumerate(run_config.agents):
        transcripts = [transcript for transcript in trial.finished if transcript.arm == arm]
        if not transcripts:
            continue
        if arm in trial.isolation:
            needs_sight = run_config.methods.needs_memory_in_sight(trial.scenario)
            trial.isolation[arm].note_in(transcripts, needs_sight=needs_sight)
        is_baseline = index == 0 and len(run_config.agents) > 1
        scores += await run_config.score(trial.scenario, transcripts, baseline=is_baseline)
    return {
        "transcripts": [transcript.model_dump(mode="json") for transcript in trial.finished],
        "scores": [score.model_dump(mode="json") for score in scores],
    }
