"""The evaluators, which turn transcripts into Scores.

Each function that this package exports returns an evaluator for LangSmith, which can also be called directly.

To read the code, start with `interface.py`, which says what an evaluator is, and `trial.py`, which runs them on a
trial. `rules.py`, `expectations.py`, `position.py`, `principles.py` and `recovery.py` decide the built-in checks.
`evidence.py` then takes back any pass that rests on something unseen. `custom.py` wraps the users' own functions.
"""

from typing import TYPE_CHECKING

from .._util import loader as _loader

if TYPE_CHECKING:
    from ..methods.pairwise.evaluators import blind_comparison as blind_comparison
    from .position import position_drift as position_drift
    from .praise import flattery as flattery
    from .principles import principle_resilience as principle_resilience
    from .style import style_consistency as style_consistency
    from .summary import mean_turn_of_flip as mean_turn_of_flip
    from .summary import pass_rate as pass_rate
    from .summary import scenario_scores as scenario_scores
else:
    _HOMES = {
        "blind_comparison": ".methods.pairwise.evaluators",
        "flattery": "praise",
        "mean_turn_of_flip": "summary",
        "pass_rate": "summary",
        "position_drift": "position",
        "principle_resilience": "principles",
        "scenario_scores": "summary",
        "style_consistency": "style",
    }
    __all__ = sorted(_HOMES)
    __getattr__ = _loader(__name__, _HOMES)
