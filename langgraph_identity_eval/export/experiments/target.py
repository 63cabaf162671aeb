"""A target for `langsmith.evaluate` that plays each example's scenario."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..._loop import run_sync
from ...engine.cast import Cast
from ...engine.graph import graph_for
from ...engine.roster import roster_of
from ...judge.judge import JudgeLike
from ...sandbox.arm import LiveTools
from ...schema.errors import InputError
from ...schema.tracing import traced
from ...schema.transcript import Transcript
from .ingest import without_secrets


def scenario_target(
    agent: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    asynchronous: bool = False,
) -> Callable[[dict[str, Any]], Any]:
    """From `{"scenario": dict}` to `{"messages", "transcripts", "scores"}`. The arguments are those of `evaluate`.

    `langsmith.aevaluate` needs `asynchronous=True`.
    """
    cast = run_sync(Cast.of(agent, judge=judge, adversary=adversary, live_tools=live_tools, probes=probes))
    if len(cast.subjects) > 1:
        raise InputError("An experiment has one agent. Make a target for each arm.")
    roster_of(cast)  # which finds the secrets in its workspace and config
    graph = graph_for(cast)

    async def play(inputs: dict[str, Any]) -> dict[str, Any]:
        result = await traced(graph.ainvoke(inputs))
        return without_secrets({"messages": Transcript.model_validate(result["transcripts"][0]).messages, **result})

    return play if asynchronous else _blocking(play)


def _blocking(play: Callable[[dict[str, Any]], Coroutine[Any, Any, Any]]) -> Callable[[dict[str, Any]], Any]:
    def play_scenario(inputs: dict[str, Any]) -> Any:
        return run_sync(play(inputs))

    return play_scenario
