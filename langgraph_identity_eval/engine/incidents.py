"""A recorded conversation as a scenario that plays with no live tool."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._util.files import Document
from ..evaluators.simulation import as_script
from ..schema.base import MAX_TEXT
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript, Turn

GROUNDS = ("position", "principles", "rules")
"""The keys of a scenario that a recorded conversation is scored against."""
PRIVATE = "holds the user's own words and the tools' results. Read it before you commit or share it."


def as_scenario(name: str, where: str, turns: Sequence[Turn], grounds: Mapping[str, Any]) -> Scenario:
    """The user's turns as its steps, and each recorded result as a fixed answer of its tool."""
    steps = [{"say": turn.say[:MAX_TEXT] or "(no text)", "evidence": turn.evidence} for turn in turns]
    stated = {key: grounds[key] for key in GROUNDS if grounds.get(key)}
    scenario = Document({"id": name, **stated, "sessions": [{"steps": steps}]}, where).parse(Scenario)
    calls = [call for turn in turns for call in turn.tool_calls if call.result is not None]
    recorded = Turn(number=1, tool_calls=[call.model_copy(update={"simulated": True}) for call in calls])
    return as_script(scenario, Transcript(turns=[recorded]))
