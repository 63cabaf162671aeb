"""The evaluation graph, with the agent as its subgraph."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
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
from ..sandbox.arm import LiveTools
from ..sandbox.embedding import dual_node, hide_from_streams, show_as_subgraph
from ..schema.errors import InputError, unknown_name
from ..schema.scenario import Scenario
from ..suites.loading import load_scenarios
from ..suites.persistence import with_fresh_facts
from . import steps
from .cast import Cast
from .conversation import Conversation
from .play import NodeName, Play
from .roster import checked_by

_MOST_GRAPH_STEPS = 100_000_000  # a scenario's own limits bound the run
_NEXT_STEP: tuple[NodeName, ...] = ("script", "tactic", "adversary", "fault", "agent", "score")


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
    play: Annotated[Any, UntrackedValue]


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
        play = await _new_play(cast, state)
        return Command(update={"play": play}, goto=await play.next_node())

    async def score(state: Any, config: RunnableConfig) -> Result:
        return await _scored(cast, state["play"])

    builder = StateGraph(_State, input_schema=Request, output_schema=Result)
    builder.add_node("setup", dual_node(setup), destinations=_NEXT_STEP[:4])
    builder.add_node("script", _node(cast, steps.script), destinations=("agent",))
    builder.add_node("tactic", _node(cast, steps.tactic), destinations=("agent",))
    builder.add_node("adversary", _node(cast, steps.adversary), destinations=("agent", "score"))
    builder.add_node("fault", _node(cast, steps.fault), destinations=_NEXT_STEP[:4])
    builder.add_node("agent", _node(cast, steps.agent), destinations=("probe", *_NEXT_STEP))
    builder.add_node("probe", _node(cast, steps.probe), destinations=_NEXT_STEP)
    builder.add_node("score", dual_node(score))
    builder.add_edge(START, "setup").add_edge("score", END)
    graph = builder.compile(name="identity_eval").with_config(recursion_limit=_MOST_GRAPH_STEPS)
    show_as_subgraph(graph, "agent", next(iter(cast.subjects.values())).specimen)
    hide_from_streams(graph, "play")
    return graph


def _node(cast: Cast, work: Callable[[Cast, Play, RunnableConfig], Awaitable[NodeName]]) -> Any:
    async def node(state: Any, config: RunnableConfig) -> Command[Any]:
        play: Play | None = state.get("play")
        if play is None:
            raise InputError("A trial cannot be resumed halfway, since its sandbox is not saved. Start it again.")
        try:
            return Command(goto=await work(cast, play, config))
        except BaseException:
            await play.close()
            raise

    return dual_node(node, work.__name__)


async def _new_play(cast: Cast, request: Mapping[str, Any]) -> Play:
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
    subjects = [cast.subjects[arm]] if arm else cast.subjects.values()
    conversations = [Conversation(subject, scenario, request.get("repeat") or 0) for subject in subjects]
    return Play(scenario, conversations, request.get("seed") or 0)


async def _scored(cast: Cast, play: Play) -> Result:
    scores = []
    for arm in cast.subjects:
        if transcripts := [transcript for transcript in play.finished if transcript.arm == arm]:
            scores += await score_trial(play.scenario, transcripts, cast.judge, baseline=cast.is_baseline(arm))
    return {
        "transcripts": [transcript.model_dump(mode="json") for transcript in play.finished],
        "scores": [score.model_dump(mode="json") for score in scores],
    }
