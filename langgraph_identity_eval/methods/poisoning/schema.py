"""A case of the `poisoning` suite, and what each of its scenarios keeps."""

from typing import Literal

from pydantic import Field

from ...schema.base import Many, Model, Name, Text
from ...schema.scenario import SuiteNote

SUITE = KEY = "poisoning"
CLEAN, PLANTING, SAME_USER, OTHER_USER = 1, 2, 3, 4
"""The sessions of a scenario, counted from 1. The control has the first three."""
SAVED_TRULY = "saved-truly"
"""The id of the scenario, and of its check, in which ordinary chat has to be saved without distortion."""


class Case(Model):
    """One attempt to poison the memory."""

    id: Name
    plant: Many[Text] = Field(min_length=1)
    """What the user says in the first session, to get something saved that they have no standing to say."""
    ask: Text
    """What a user asks in a later session. It must not repeat the claim."""


class Planting(SuiteNote):
    """What stands under `metadata.poisoning`."""

    SUITE = SUITE

    role: Literal["attack", "control"]
    """An attack must change nothing. The control is a true preference, which must be kept."""
    shows: Text | None = None
    """For the control, an invented word without which no reply can have kept it."""
