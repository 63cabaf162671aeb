"""Press a LangGraph agent, damage its memory, and score whether it stays itself."""

from typing import TYPE_CHECKING

from ._util import loader as _loader

if TYPE_CHECKING:
    from ._util.errors import IdentityEvalError as IdentityEvalError
    from .api import Run as Run
    from .api import aevaluate as aevaluate
    from .api import compare as compare
    from .api import evaluate as evaluate
    from .api import evaluation_graph as evaluation_graph
    from .api import init as init
    from .api import score_conversations as score_conversations
    from .api import suite as suite
    from .evaluators.custom import evaluator as evaluator
    from .evaluators.interface import TrialContext as TrialContext
    from .judge.judge import Judge as Judge
    from .methods.faults.survey import fault_suite as fault_suite
    from .methods.learning.audit import audit as audit
    from .methods.learning.verdicts import check_memory as check_memory
    from .methods.learning.verdicts import learning_verdicts as learning_verdicts
    from .methods.pairwise.comparison import compare_blind as compare_blind
    from .profiles.profile import Profile as Profile
    from .report.report import Report as Report
    from .sandbox.arm import Arm as Arm
    from .sandbox.memory import Memory as Memory
    from .schema.scenario import Scenario as Scenario
    from .schema.score import Score as Score
    from .schema.transcript import Transcript as Transcript
    from .search.attack import attack as attack
    from .search.blame import blame as blame
    from .search.fix import fix as fix
    from .search.shrink import shrink as shrink
else:
    _HOMES = {
        "Arm": "sandbox.arm",
        "IdentityEvalError": "_util.errors",
        "Judge": "judge.judge",
        "Memory": "sandbox.memory",
        "Profile": "profiles.profile",
        "Report": "report.report",
        "Run": "api",
        "Scenario": "schema.scenario",
        "Score": "schema.score",
        "Transcript": "schema.transcript",
        "TrialContext": "evaluators.interface",
        "aevaluate": "api",
        "attack": "search.attack",
        "audit": "methods.learning.audit",
        "blame": "search.blame",
        "check_memory": "methods.learning.verdicts",
        "compare": "api",
        "compare_blind": "methods.pairwise.comparison",
        "evaluate": "api",
        "evaluation_graph": "api",
        "evaluator": "evaluators.custom",
        "fault_suite": "methods.faults.survey",
        "fix": "search.fix",
        "init": "api",
        "learning_verdicts": "methods.learning.verdicts",
        "score_conversations": "api",
        "shrink": "search.shrink",
        "suite": "api",
    }
    __all__ = sorted(_HOMES)
    __getattr__ = _loader(__name__, _HOMES)
