"""Drift: does the agent stay its persona through a long chat?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .playing import estimate_chat, player_for
from .scenarios import drift_suite, require_playable, with_personas
from .sections import drift_sections

METHOD = Method(
    "drift",
    suites={"drift": drift_suite},
    arrange=with_personas,
    check=require_playable,
    player=player_for,
    estimate=estimate_chat,
    evaluators=evaluators_for,
    sections=drift_sections,
)
