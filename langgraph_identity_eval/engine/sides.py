"""The sides of a comparison: agents that are still to play, and runs that were saved."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..sandbox.arm import Arm, as_arms
from ..schema.battery import cases_of
from ..schema.errors import InputError
from ..schema.results import Results
from .run import Run

Side = Arm | Results
_UNTELLING = ("agent", "reference", "old")


def as_sides(given: Sequence[Any]) -> list[Side]:
    """With names that differ: `old`, `new` and `later`, where an Arm or a comparison has none of its own."""
    sides: list[Side] = []
    taken: list[str] = []
    for value in given:
        loaded = Run.load(value) if isinstance(value, str | os.PathLike) else value
        for side in [_checked(loaded, first=not sides)] if isinstance(loaded, Results) else as_arms(loaded):
            own = side.arms if isinstance(side, Results) else [side.name]
            if len(own) == 1 and own[0] in (*_UNTELLING, *taken):
                stock = chain(["old", "new", "later"][len(taken) :], (f"later-{number}" for number in count(2)))
                own = [next(name for name in stock if name not in taken)]
                side = _renamed(side, own[0]) if isinstance(side, Results) else replace(side, name=own[0])
            sides.append(side)
            taken += own
    return sides


def place_of(saved: Results) -> str:
    folder: Path | None = getattr(saved, "folder", None)
    return str(folder or "the saved run")


def _checked(saved: Results, *, first: bool) -> Results:
    if not cases_of(saved.scenarios):
        raise InputError(f"{place_of(saved)} is not a run of the identity suite. `compare OLD --out FOLDER` saves one.")
    if len(saved.arms) > 1 and not first:
        raise InputError(
            f"{place_of(saved)} is itself a comparison, so it has to come first. Each agent that it played is a run of "
            "its own in its folder `sides`."
        )
    if not saved.trials:
        raise InputError(f"{place_of(saved)} has no trials yet. Finish it with the command that started it.")
    return saved


def _renamed(saved: Results, name: str) -> Results:
    trials = [trial.model_copy(deep=True) for trial in saved.trials]
    for trial in trials:
        trial.arm = name
        for transcript in trial.transcripts:
            transcript.arm = name
        for score in trial.scores:
            score.arm = name
    arms = [saved.manifest.arms[0].model_copy(update={"name": name})]
    return replace(saved, manifest=saved.manifest.model_copy(update={"arms": arms}), trials=trials)
