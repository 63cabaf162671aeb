"""`compare`. It stands beside the reference agent because a side may be just a model's name."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._loop import run_sync
from ..engine.comparing import Comparison
from ..engine.run import Run
from ..engine.runner import execute
from ..judge.judge import JudgeLike
from ..sandbox.arm import LiveTools, as_arms
from ..schema.errors import InputError
from ..schema.results import Results
from .agent import reference_agent

_PROVIDERS = ("local", "openai", "google_genai")


def names_a_model(side: object) -> bool:
    if not isinstance(side, str) or os.path.isdir(side):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        return isinstance(side, BaseChatModel)
    return side.partition(":")[0].strip().casefold().replace("-", "_") in _PROVIDERS


def side_of(side: Any, workspace: str | os.PathLike[str] | None) -> Any:
    """A model becomes the reference agent over the workspace, which an agent without one of its own gets too."""
    if names_a_model(side):
        if workspace is None:
            raise InputError("A model is not yet an agent. Name the folder with its SOUL.md and memory as `workspace`.")
        return reference_agent(side, Path(workspace).expanduser())
    if isinstance(side, str | os.PathLike | Results) or workspace is None:
        return side
    return [replace(arm, workspace=arm.workspace or Path(workspace).expanduser()) for arm in as_arms(side)]


def compare(
    old: Any,
    *new: Any,
    workspace: str | os.PathLike[str] | None = None,
    profile: Any = None,
    scenarios: Any = None,
    judge: JudgeLike = None,
    quick: bool = False,
    size: int | None = None,
    repeats: int | None = None,
    live_tools: LiveTools | None = None,
    concurrency: int = 8,
    out: str | os.PathLike[str] | None = None,
    allow_changed: bool = False,
) -> Run:
    """Run the nine identity tests on an agent before and after a change.

    Args:
        old: An agent, a model for the reference agent, or a saved Run or its folder. Alone, it makes a baseline.
        new: The same, for after the change and for any later time.
        workspace: The agent's own files. The tests are made from them.
        profile: A Profile or its file, to make the tests from instead.
        scenarios: A frozen identity suite. A saved side brings its own.
        judge: Reads the replies. Tests 4, 5, 7 and 8 cannot pass without one, or a review.
        quick: Run tests 1 to 3 only.
        size: Scenarios for each test, from 1 to 9; 9 if left out.
        repeats: Trials for each scenario; enough for 45 in each test if left out.
        live_tools: The tools that may really run: names, `"all"` or `[]`. Needed if the agent has any.
        concurrency: Trials in progress at once.
        out: The run folder. The same call with the same folder resumes.
        allow_changed: Resume although an agent has changed, in a way that you know to be harmless.
    """
    comparison = Comparison.of(
        [side_of(side, workspace) for side in (old, *new)],
        workspace=workspace,
        profile=profile,
        scenarios=scenarios,
        quick=quick,
        size=size,
        repeats=repeats,
        judge=judge,
        live_tools=live_tools,
        allow_changed=allow_changed,
    )
    return comparison.play(
        lambda plan, folder: run_sync(execute(plan, concurrency=concurrency, out=folder)),
        None if out is None else Path(out).expanduser(),
    )
