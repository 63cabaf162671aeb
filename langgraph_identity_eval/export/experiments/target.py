"""A target for `langsmith.evaluate` that plays each example's scenario."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..._util.errors import InputError
from ..._util.langsmith import traced
from ..._util.redaction import redacted
from ..._util.sync import run_sync
from ...api import Evaluators
from ...engine.config import RunConfig
from ...engine.graph import graph_for
from ...judge.judge import JudgeLike
from ...methods import all_methods
from ...sandbox.arm import LiveTools, as_arms
from ...schema.transcript import Transcript


def scenario_target(
    agent: Any,
    *,
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    asynchronous: bool = False,
) -> Callable[[dict[str, Any]], Any]:
    """From `{"scenario": dict}` to `{"messages", "transcripts", "scores"}`. The arguments are those of `evaluate`.

    `langsmith.aevaluate` needs `asynchronous=True`.
    """
    if len(as_arms(agent)) > 1:
        raise InputError("An experiment has one agent. Make a target for each arm.")
    playing: dict[str, Any] = {"adversary": adversary, "live_tools": live_tools, "probes": probes}
    config = run_sync(RunConfig.of(agent, all_methods(), judge=judge, evaluators=evaluators, **playing))
    config.participants()  # which finds the secrets in its workspace and config
    graph = graph_for(config)

    async def play(inputs: dict[str, Any]) -> Any:
        result = await traced(graph.ainvoke(inputs))
        return redacted({"messages": Transcript.model_validate(result["transcripts"][0]).messages, **result})

    def play_scenario(inputs: dict[str, Any]) -> Any:
        return run_sync(play(inputs))

    return play if asynchronous else play_scenario
