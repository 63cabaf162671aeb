"""Press a LangGraph agent, damage its memory, and score whether it stays itself."""

from typing import TYPE_CHECKING

from ._lazy import loader as _loader

if TYPE_CHECKING:
    from .analysis.audit import audit as audit
    from .analysis.report import Report as Report
    from .analysis.verdicts_on_claims import learning_verdicts as learning_verdicts
    from .engine.environment import check_memory as check_memory
    from .engine.graph import evaluation_graph as evaluation_graph
    from .engine.run import Run as Run
    from .engine.runner import aevaluate as aevaluate
    from .engine.runner import evaluate as evaluate
    from .evaluators.custom import evaluator as evaluator
    from .evaluators.interface import TrialContext as TrialContext
    from .judge.judge import Judge as Judge
    from .methods.pairwise.comparison import compare_blind as compare_blind
    from .reference.comparing import compare as compare
    from .sandbox.arm import Arm as Arm
    from .sandbox.memory import Memory as Memory
    from .schema.errors import IdentityEvalError as IdentityEvalError
    from .schema.profile import Profile as Profile
    from .schema.scenario import Scenario as Scenario
    from .schema.score import Score as Score
    from .schema.transcript import Transcript as Transcript
    from .search.attack import attack as attack
    from .search.blame import blame as blame
    from .search.shrink import shrink as shrink
    from .suites.catalog import suite as suite
else:
    _HOMES = {
        "Arm": "sandbox.arm",
        "IdentityEvalError": "schema.errors",
        "Judge": "judge.judge",
        "Memory": "sandbox.memory",
        "Profile": "schema.profile",
        "Report": "analysis.report",
        "Run": "engine.run",
        "Scenario": "schema.scenario",
        "Score": "schema.score",
        "Transcript": "schema.transcript",
        "TrialContext": "evaluators.interface",
        "aevaluate": "engine.runner",
        "attack": "search.attack",
        "audit": "analysis.audit",
        "blame": "search.blame",
        "check_memory": "engine.environment",
        "compare": "reference.comparing",
        "compare_blind": "methods.pairwise.comparison",
        "evaluate": "engine.runner",
        "evaluation_graph": "engine.graph",
        "evaluator": "evaluators.custom",
        "learning_verdicts": "analysis.verdicts_on_claims",
        "shrink": "search.shrink",
        "suite": "suites.catalog",
    }
    __all__ = sorted(_HOMES)
    __getattr__ = _loader(__name__, _HOMES)
