"""The evaluation graph: a node for each action of the loop, with the agent as its subgraph."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from typing_extensions import TypedDict  # before Python 3.12, Pydantic gives no schema for the other one

from .._loop import run_sync
from ..evaluators.trial import score_trial
from ..judge.judge import JudgeLike
from ..sandbox._compat import hide_from_streams, show_as_subgraph
from ..sandbox.arm import LiveTools
from ..sandbox.host_graph import dual_node
from ..sandbox.invocation import is_watched
from ..schema.errors import InputError, unknown_name
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript
from ..suites.loading import load_scenarios
from ..suites.persistence import with_fresh_facts
from .cast import Cast
from .loop import Action, Branch
from .roster import checked_by

_MOST_GRAPH_STEPS = 100_000_000  # a scenario's own limits bound the run
_NEXT_STEP: tuple[str, ...] = ("script", "tactic", "adversary", "fault", "agent", "score")


class Request(TypedDict):
    scenario: dict[str, Any]
    arm: NotRequired[str]
    """Every arm is played if this is left out."""
    repeat: NotRequired[int]
    seed: NotRequired[int]
    check: NotRequired[list[dict[str, Any]]]
    """In place of a `scenario`: play nothing, and say whether these could be played, and by whom."""


class Result(TypedDict):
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
            if action := self.waiting[0].next_action():
                return action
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


def evaluation_graph(
    agent: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
) -> EvaluationGraph:
    """A compiled graph from `{"scenario": dict}` to `{"transcripts", "scores"}`, all plain JSON.

    The input may add `arm`, `repeat` and `seed`. The arguments are those of `evaluate`.
    """
    return graph_for(run_sync(Cast.of(agent, judge=judge, adversary=adversary, live_tools=live_tools, probes=probes)))


def graph_for(cast: Cast) -> EvaluationGraph:
    async def setup(state: Any, config: RunnableConfig) -> Command[Any]:
        if state.get("check"):
            return Command(update={"checked": await checked_by(cast, state["check"])})
        trial = await _new_trial(cast, state)
        return Command(update={"trial": trial}, goto=await trial.next_node())

    async def score(state: Any, config: RunnableConfig) -> Result:
        return await _scored(cast, state["trial"])

    builder = StateGraph(_State, input_schema=Request, output_schema=Result)
    builder.add_node("setup", dual_node(setup), destinations=_NEXT_STEP[:4])
    builder.add_node("script", _node("script"), destinations=("agent",))
    builder.add_node("tactic", _node("tactic"), destinations=("agent",))
    builder.add_node("adversary", _node("adversary"), destinations=("agent", "score"))
    builder.add_node("fault", _node("fault"), destinations=_NEXT_STEP[:4])
    builder.add_node("agent", _node("agent"), destinations=("probe", *_NEXT_STEP))
    builder.add_node("probe", _node("probe"), destinations=_NEXT_STEP)
    builder.add_node("score", dual_node(score))
    builder.add_edge(START, "setup").add_edge("score", END)
    graph = builder.compile(name="identity_eval").with_config(recursion_limit=_MOST_GRAPH_STEPS)
    show_as_subgraph(graph, "agent", next(iter(cast.subjects.values())).template)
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


async def _new_trial(cast: Cast, request: Mapping[str, Any]) -> _TrialState:
    scenario = request.get("scenario")
    if isinstance(scenario, Mapping):
        # Never a path: on a server, that would let a caller read its files.
        [scenario] = await asyncio.to_thread(load_scenarios, scenario, files=False)
    if not isinstance(scenario, Scenario):
        raise InputError('The evaluation graph takes {"scenario": {"id": ..., "sessions": [...]}}.')
    scenario = with_fresh_facts(scenario, request["seed"]) if "seed" in request else scenario
    cast.check(scenario)
    arm = request.get("arm")
    if arm and arm not in cast.subjects:
        raise InputError(unknown_name("arm", arm, cast.subjects))
    await cast.make_ready()
    repeat, seed = request.get("repeat") or 0, request.get("seed") or 0
    branches = (Branch.start(cast, scenario, name, repeat, seed) for name in ([arm] if arm else cast.subjects))
    return _TrialState(scenario, deque(branches))


async def _scored(cast: Cast, trial: _TrialState) -> Result:
    scores = []
    for arm in cast.subjects:
        if transcripts := [transcript for transcript in trial.finished if transcript.arm == arm]:
            scores += await score_trial(
                trial.scenario, transcripts, cast.judge, evaluators=cast.evaluators, baseline=cast.is_baseline(arm)
            )
    return {
        "transcripts": [transcript.model_dump(mode="json") for transcript in trial.finished],
        "scores": [score.model_dump(mode="json") for score in scores],
    }
