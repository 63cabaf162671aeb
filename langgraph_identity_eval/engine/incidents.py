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
    """Make a scenario with the user's turns as its steps, and each recorded result as a fixed answer of its tool."""
    steps = [{"say": turn.say[:MAX_TEXT] or "(no text)", "evidence": turn.evidence} for turn in turns]
    stated_grounds = {key: grounds[key] for key in GROUNDS if grounds.get(key)}
    data = {"id": name, **stated_grounds, "sessions": [{"steps": steps}]}
    scenario = Document(data, where).parse(Scenario)

    # `as_script` turns simulated calls into fixed answers, so the real calls are handed to it as such.
    answered_calls = []
    for turn in turns:
        for call in turn.tool_calls:
            if call.result is not None:
                answered_calls.append(call.model_copy(update={"simulated": True}))
    recorded = Turn(number=1, tool_calls=answered_calls)
    return as_script(scenario, Transcript(turns=[recorded]))
