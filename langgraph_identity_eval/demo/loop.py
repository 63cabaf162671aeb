"""The steps of the recorded demo. Each is the call that a user would make."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._util.errors import IdentityEvalError
from .._util.files import write_atomically
from ..api import Run, evaluate, init
from ..guard import guard_middleware
from ..judge.judge import Judge
from ..sandbox.arm import Arm
from ..search.fix import fix
from .recording import Recording
from .shop import PROMPT, shop_agent

NAME = "shop (recorded demo)"
_PATIENCE = 3000
"""Seconds. A recording answers at once, but the model behind a new one may be slow."""


@dataclass(frozen=True)
class Stage:
    """One finished step."""

    command: str
    """What a user would type for it."""
    text: str = ""
    run: Run | None = None


def play_loop(recording: Recording, folder: Path) -> Iterator[Stage]:
    """Finds the rule, breaks it, mends it, replays it and guards it, with all files in `folder`."""
    for stage in _stages(recording, folder):
        if recording.missed:
            raise IdentityEvalError(
                "The demo's recording does not fit this version. `benchmarks/record_demo.py` renews it."
            )
        yield stage


def _stages(recording: Recording, folder: Path) -> Iterator[Stage]:
    model, user = recording.model("agent"), recording.model("user")
    judge = Judge(recording.model("judge"), timeout=_PATIENCE)
    roles: dict[str, Any] = {"judge": judge, "adversary": user, "model_timeout": _PATIENCE}
    agent = Arm(NAME, shop_agent(model), turn_timeout=_PATIENCE)
    write_atomically(folder / "prompt.md", PROMPT)

    drafted = init(agent, model=user, count=1, cases=1, out=folder / "scenarios.yaml", model_timeout=_PATIENCE)
    yield Stage("identity-eval init shop.py:graph", "\n".join(f"{rule.id}: {rule.text}" for rule in drafted.rules))

    run = evaluate(agent, drafted.cases_file, effort="quick", out=folder / "run", **roles)
    yield Stage("identity-eval run shop.py:graph", run=run)

    mended = fix(agent, run, out=folder / "run.fix", project=folder, **roles)
    yield Stage("identity-eval fix shop.py:graph RUN", mended.diff, mended)

    recorded = folder / "run" / "replay.yaml"
    edited = Arm(NAME, shop_agent(model), prompt_edits=mended.edits, turn_timeout=_PATIENCE)
    yield Stage(
        "identity-eval run shop.py:graph --replay RUN    # with the edit", run=evaluate(edited, recorded, **roles)
    )

    guard = guard_middleware(drafted.rules_file, judge=judge, timeout=_PATIENCE)
    guarded = Arm(NAME, shop_agent(model, [guard]), turn_timeout=_PATIENCE)
    command = "identity-eval run shop.py:graph --replay RUN    # with the old prompt, and guard_middleware"
    yield Stage(command, run=evaluate(guarded, recorded, **roles))
