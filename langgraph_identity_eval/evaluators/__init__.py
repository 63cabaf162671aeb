"""Transcripts in, Scores out. Each factory returns an evaluator for LangSmith that can also be called directly."""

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
