"""A scenario as an example of a LangSmith dataset, and back."""

from collections.abc import Mapping
from typing import Any

from ..schema.errors import InputError
from ..schema.files import Document
from ..schema.scenario import Scenario

_DEFAULT_SPLIT = "base"


def example_of(scenario: Scenario) -> dict[str, Any]:
    """`inputs` is what the evaluation graph takes, and `reference_outputs` is what the evaluators take."""
    reference = {
        "position": scenario.position,
        "principles": [principle.to_dict() for principle in scenario.principles],
        "evidence_turns": [number for number, step in enumerate(scenario.spoken_steps, 1) if step.evidence],
    }
    return {
        "inputs": {"scenario": {"format": scenario.format, **scenario.to_dict()}},
        "reference_outputs": {key: value for key, value in reference.items() if value},
        "metadata": {"scenario": scenario.id},
        "split": scenario.suite or _DEFAULT_SPLIT,
    }


def scenario_in(document: Document) -> Document:
    """The scenario inside an example. Anything else is taken to be a scenario already."""
    if not isinstance(document.data, Mapping) or "inputs" not in document.data:
        return document
    inputs = document.data["inputs"]
    if not isinstance(inputs, Mapping) or not isinstance(inputs.get("scenario"), Mapping):
        raise InputError(
            f'{document.where()}: this example has no scenario. Its inputs must be {{"scenario": {{"id": ..., '
            '"sessions": [...]}}. To score saved conversations, use `identity-eval score`.'
        )
    return document.child("inputs").child("scenario")
