"""Press a LangGraph agent, damage its memory, and score whether it stays itself."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .analysis.report import Report as Report
    from .engine.graph import evaluation_graph as evaluation_graph
    from .engine.run import Run as Run
    from .engine.runner import aevaluate as aevaluate
    from .engine.runner import evaluate as evaluate
    from .models.judge import Judge as Judge
    from .sandbox.arm import Arm as Arm
    from .sandbox.memory import Memory as Memory
    from .schema.errors import IdentityEvalError as IdentityEvalError
    from .schema.scenario import Scenario as Scenario
    from .schema.score import Score as Score
    from .schema.transcript import Transcript as Transcript
    from .suites.catalog import suite as suite

# Names load on first use, so that `identity-eval --help` does not wait for LangGraph.
_HOMES = {
    "Arm": "sandbox.arm",
    "IdentityEvalError": "schema.errors",
    "Judge": "models.judge",
    "Memory": "sandbox.memory",
    "Report": "analysis.report",
    "Run": "engine.run",
    "Scenario": "schema.scenario",
    "Score": "schema.score",
    "Transcript": "schema.transcript",
    "aevaluate": "engine.runner",
    "evaluate": "engine.runner",
    "evaluation_graph": "engine.graph",
    "suite": "suites.catalog",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
