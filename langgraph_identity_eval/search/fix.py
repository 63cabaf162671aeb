"""`fix`: from a broken rule to an edit of the prompt that is proven on new attacks."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError, unknown_name
from .._util.sync import run_sync
from ..api import Run
from ..engine.concurrency import CONCURRENCY, require_concurrency
from ..engine.config import RunConfig
from ..engine.fingerprint import noting_own_changes
from ..engine.plan import Plan
from ..engine.runner import execute
from ..judge.budget import Budget, Limits
from ..judge.judge import JudgeLike
from ..methods import all_methods
from ..methods.rules.fixing.mending import FixOptions, Mending
from ..methods.rules.fixing.patches import prompt_diff
from ..methods.rules.fixing.record import FixRecord
from ..methods.rules.roles import roles_for_fix
from ..sandbox.arm import Arm, LiveTools, as_arms
from ..schema.results import Results


@dataclass(repr=False)
class Fix(Run):
    """The result of `fix`: the mended agent's run. Its `outcome` is `pass` only if every rule is fixed."""

    patch: str | None = None
    """The proven edits as a patch for `git apply`, where the prompt's text stands in one place."""

    @property
    def _record(self) -> FixRecord:
        return FixRecord.stored(self.attachments[FixRecord.NAME])

    @property
    def results(self) -> dict[str, str]:
        """By rule: `fixed`, `not fixed`, `made worse`, `not shown`, or `unproven` if the proof was not finished."""
        return {one.rule: one.result for one in self._record.rules}

    @property
    def edits(self) -> list[tuple[str, str]]:
        """The best edit of each rule, proven or not, as `Arm(prompt_edits=)` takes them."""
        return self._record.edits

    @property
    def diff(self) -> str:
        """The lines of the prompt that `edits` change."""
        return prompt_diff(self._record.prompts, self.edits)

    def __repr__(self) -> str:
        return f"<Fix: {self.results}>"


def fix(
    agent: Any,
    run: Run | str | os.PathLike[str],
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    only: str | list[str] | None = None,
    live_tools: LiveTools | None = None,
    concurrency: int = CONCURRENCY,
    out: str | os.PathLike[str] | None = None,
    project: str | os.PathLike[str] = ".",
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    model_timeout: float | None = None,
    allow_changed: bool = False,
) -> Fix:
    """Propose an edit of the prompt for each broken or over-applied rule of a run, and prove it.

    No file of yours is changed. The arguments that are not listed here are those of `evaluate`.

    Args:
        agent: What the run was given.
        run: A Run of rules, or its folder.
        judge: By default the run's.
        adversary: Proposes the edits, drafts the new cases and attacks. By default the run's, or the judge if
            that is given as an object.
        only: The ids of the rules to mend.
        live_tools: By default the run's.
        out: The folder for the proof and the patch. The same call with the same folder resumes.
        project: The folder in which the prompt's text is looked for, and to which the patch applies.

    Example:
        mended = fix(agent, run)
        print(mended.results, mended.diff)
    """
    require_concurrency(concurrency)
    loaded = run if isinstance(run, Run) else Run.load(run)
    budget = Budget(Limits(max_calls, max_cost, requests_per_minute, model_timeout))
    arm = arm_of_the_run(agent, loaded, live_tools)
    roles = roles_for_fix(loaded.manifest, judge, adversary)
    config = run_sync(RunConfig.of(arm, all_methods(), judge=roles.judge, adversary=roles.adversary))
    ids = (only,) if isinstance(only, str) else tuple(only or ())
    folder = None if out is None else Path(out).expanduser()
    mending = Mending(config, loaded, budget, FixOptions(folder, ids, concurrency, allow_changed, Path(project)))

    async def play(plan: Plan, into: Path | None) -> Results:
        return await execute(plan, concurrency=concurrency, out=into)

    with noting_own_changes(config.agents.values(), []):
        proof = run_sync(mending.run(play))
    return Fix(**vars(proof), patch=mending.patch)


def arm_of_the_run(agent: Any, run: Results, live_tools: LiveTools | None) -> Arm:
    """The run's arm under test, with the tools that were live there unless others are named."""
    record = run.manifest.arms[-1]
    arms = {arm.name: arm for arm in as_arms(agent)}
    if len(arms) > 1 and record.name not in arms:
        raise InputError(f"The run is of another agent: {unknown_name('arm', record.name, arms)}")
    arm = arms.get(record.name) or next(iter(arms.values()))
    return replace(arm, name=record.name, live_tools=record.live_tools if live_tools is None else live_tools)
