"""The evaluation graph: a node for each action of the loop, with the agent as its subgraph."""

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
from .loop import Action, Branch
from .scenarios import scenarios_from

_MOST_GRAPH_STEPS = 100_000_000  # a scenario's own limits bound the run
_NEXT_STEP: tuple[str, ...] = ("script", "tactic", "adversary", "fault", "agent", "score")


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

    async def next_node(self) -> str:
        while self.waiting:
            if self.waiting[0].config.methods.player(self.scenario):
                return "search"
            if action := self.waiting[0].next_action():
                return action
            await self.waiting[0].conversation.settle()
            ended = self.waiting.popleft()
            self.finished.append(ended.transcript)
            self.waiting.extendleft(reversed(ended.faulted))
            await ended.conversation.close()
        return "score"

    async def visit(self, action: Action, config: RunnableConfig) -> str:
        """Takes the action, and gives the next node.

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
            if not action == following == "agent" or is_watched(config):
                return following


EvaluationGraph = CompiledStateGraph[Any, Any, Any, Any]


def graph_for(run_config: RunConfig) -> EvaluationGraph:
    """Build the evaluation graph for these agents and models."""

    async def setup(state: Any, config: RunnableConfig) -> Command[Any]:
        if state.get("check"):
            return Command(update={"checked": await asyncio.to_thread(_checked, run_config, state["check"])})
        trial = await _new_trial(run_config, state)
        return Command(update={"trial": trial}, goto=await trial.next_node())

    async def score(state: Any, config: RunnableConfig) -> Result:
        return await _scored(run_config, state["trial"])

    async def search(state: Any, config: RunnableConfig) -> Command[Any]:
        """A method that forks for itself plays its whole trial in one visit."""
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
    builder.add_node("setup", dual_node(setup), destinations=(*_NEXT_STEP[:4], "search"))
    builder.add_node("search", dual_node(search), destinations=("search", "score"))
    builder.add_node("script", _node("script"), destinations=("agent",))
    builder.add_node("tactic", _node("tactic"), destinations=("agent",))
    builder.add_node("adversary", _node("adversary"), destinations=_NEXT_STEP)
    builder.add_node("fault", _node("fault"), destinations=_NEXT_STEP[:4])
    builder.add_node("agent", _node("agent"), destinations=("probe", *_NEXT_STEP))
    builder.add_node("probe", _node("probe"), destinations=_NEXT_STEP)
    builder.add_node("score", dual_node(score))
    builder.add_edge(START, "setup").add_edge("score", END)
    graph = builder.compile(name="identity_eval").with_config(recursion_limit=_MOST_GRAPH_STEPS)
    show_as_subgraph(graph, "agent", next(iter(run_config.agents.values())).template)
    hide_from_streams(graph, "trial")
    return graph


def _node(action: Action) -> Any:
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
    """The answer to a `check` request. A refusal is data, since a server hides the text of an exception."""
    try:
        for scenario in scenarios_from(scenarios, run_config.methods, files=False):
            run_config.check(run_config.methods.prepare(scenario, None))
    except InputError as error:
        return {"format": RUN_FORMAT, "refusal": str(error)}
    return {"format": RUN_FORMAT, "participants": run_config.participants().to_dict()}


async def _new_trial(run_config: RunConfig, request: Mapping[str, Any]) -> _TrialState:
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
    repeat, seed = request.get("repeat") or 0, request.get("seed") or 0
    branches = (
        Branch.start(run_config, scenario, name, repeat, seed) for name in ([arm] if arm else run_config.agents)
    )
    return _TrialState(scenario, deque(branches))


async def _scored(run_config: RunConfig, trial: _TrialState) -> Result:
    scores = []
    for index, arm in enumerate(run_config.agents):
        if transcripts := [transcript for transcript in trial.finished if transcript.arm == arm]:
            scores += await run_config.score(
                trial.scenario, transcripts, baseline=not index and len(run_config.agents) > 1
            )
    return {
        "transcripts": [transcript.model_dump(mode="json") for transcript in trial.finished],
        "scores": [score.model_dump(mode="json") for score in scores],
    }
