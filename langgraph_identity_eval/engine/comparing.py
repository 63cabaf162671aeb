"""A comparison: each agent plays the identity suite in a run of its own, and the runs are joined into one."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from .._loop import run_sync
from ..evaluators.across_arms import compare_arms
from ..evaluators.battery.standings import compared_in, scores_by_trial
from ..judge.judge import Judge, JudgeLike, as_judge
from ..sandbox.agent import PreparedAgent
from ..sandbox.arm import Arm, LiveTools
from ..schema import reviews
from ..schema.base import digest
from ..schema.battery import QUICK, cases_of
from ..schema.errors import InputError
from ..schema.profile import Profile
from ..schema.results import Manifest, Results
from ..schema.scenario import Scenario
from ..schema.transcript import Trial
from ..suites.identity import FULL_SIZE, identity_suite
from ..suites.loading import load_scenarios
from .cast import Cast
from .folder import differences, opened
from .plan import Plan
from .run import Run, attach
from .sides import as_sides, place_of

TRIALS_FOR_A_TEST = 45
"""With these, an unchanged agent that passes 95% of its trials is called `preserved` 88 times in 100."""
Player = Callable[[Plan, Path | None], Run]
"""Plays a plan, saving it in the folder."""


@dataclass(frozen=True)
class Comparison:
    """Settled and checked before the first model call."""

    sides: list[Plan | Results]
    manifest: Manifest
    judge: Judge | None

    @classmethod
    def of(
        cls,
        given: Sequence[Any],
        *,
        workspace: Any = None,
        profile: Any = None,
        scenarios: Any = None,
        quick: bool = False,
        size: int | None = None,
        repeats: int | None = None,
        judge: JudgeLike = None,
        live_tools: LiveTools | None = None,
        allow_changed: bool = False,
    ) -> Self:
        found, reader = as_sides(given), as_judge(judge)
        saved = [side for side in found if isinstance(side, Results)]
        arms = [side for side in found if isinstance(side, Arm)]
        casts = {arm.name: run_sync(Cast.of(arm, judge=reader, live_tools=live_tools)) for arm in arms}
        if scenarios is not None or (saved and profile is None):
            if size is not None:
                raise InputError("`size` does not apply to scenarios that are already fixed. Leave it out.")
            chosen = saved[0].scenarios if scenarios is None else load_scenarios(scenarios)
        else:
            source = profile or workspace or _profile_of(casts[arms[0].name].subjects[arms[0].name])
            chosen = identity_suite(source, size=FULL_SIZE if size is None else size)
        chosen = _selected(chosen, quick=quick)
        repeats = _repeats(repeats, chosen, saved)
        seed = saved[0].manifest.seed if saved else 0
        sides = [
            Plan(casts[s.name], chosen, repeats, seed, allow_changed=allow_changed) if isinstance(s, Arm) else s
            for s in found
        ]
        manifests = [side.manifest() if isinstance(side, Plan) else side.manifest for side in sides]
        changes = {"id": str(uuid4()), "started": datetime.now(UTC), "scenarios": chosen, "repeats": repeats}
        joined = manifests[0].model_copy(update={**changes, "arms": [arm for m in manifests for arm in m.arms]})
        joined.notices = list(dict.fromkeys(notice for m in manifests for notice in m.notices))
        if casts or judge is not None:
            joined.judge = reader.name if reader else None
        elif joined.judge:  # two saved runs: theirs reads the conclusions, if it can still be reached
            reader = _judge_of(saved[0])
        for side in saved:
            _require_alike(side, joined, quick=quick)
        return cls(sides, joined, reader)

    @property
    def plans(self) -> list[Plan]:
        return [side for side in self.sides if isinstance(side, Plan)]

    def play(self, player: Player, out: Path | None) -> Run:
        folders = [getattr(side, "folder", None) for side in self.sides]
        if out and any(folder and folder.resolve() == out.resolve() for folder in folders):
            raise InputError(f"{out} is one of the runs to compare, and stays as it is. Name a new folder for `out`.")
        held = opened(out, self.manifest, allow_changed=any(p.allow_changed for p in self.plans)) if out else None
        with held or contextlib.nullcontext((Results(self.manifest), None)) as (kept, log):
            parts = [
                player(side, out and out / "sides" / _folder_name(side)) if isinstance(side, Plan) else side
                for side in self.sides
            ]
            trials = {trial.key: trial for part in parts for trial in part.trials}
            run = Run(kept.manifest, [trials[key] for key in kept.manifest.trial_keys if key in trials], folder=out)
            run.notices = list(kept.manifest.notices)
            graded = {digest(r.to_dict()): r for part in (*parts, kept) for r in reviews.all_reviews(part)}
            if graded:
                merged = reviews.Reviews(format=reviews.FORMAT, reviews=sorted(graded.values(), key=lambda r: r.at))
                attach(run, reviews.ATTACHMENT, merged.to_dict())
            attachments = run_sync(compare_arms(run, self.judge))
            run.attachments |= attachments
            run.trials = _as_compared(run)
            earlier = {trial.key: trial for trial in kept.trials}
            for trial in run.trials:
                if log and trial != earlier.get(trial.key):
                    log.append(trial)
            for name, data in attachments.items():
                attach(run, name, data)
        return run


def _profile_of(subject: PreparedAgent) -> Profile:
    if subject.arm.workspace:
        return Profile.from_workspace(subject.arm.workspace)
    if subject.introspection.prompts:
        return Profile.from_prompt("\n\n".join(sorted(subject.introspection.prompts)))
    raise InputError(
        "The tests are made from the old agent's own files, and it shows no workspace and no system prompt. "
        "Name its folder with `workspace`, or a profile or a prompt's file with `profile`."
    )


def _selected(scenarios: list[Scenario], *, quick: bool) -> list[Scenario]:
    cases = cases_of(scenarios)
    chosen = [s for s in scenarios if not quick or (s.id in cases and cases[s.id].test in QUICK)]
    if not cases_of(chosen):
        raise InputError(
            "These scenarios are not of the identity suite. `identity-eval profile --suite FILE` writes it."
        )
    return chosen


def _repeats(wanted: int | None, scenarios: list[Scenario], saved: Sequence[Results]) -> int:
    if wanted is not None and (not isinstance(wanted, int) or wanted < 1):
        raise InputError(f"`repeats` must be a whole number from 1, not {wanted!r}.")
    if not saved:
        sizes = Counter(case.test for case in cases_of(scenarios).values())
        return wanted or math.ceil(TRIALS_FOR_A_TEST / min(sizes.values()))
    fewest = min(saved, key=lambda side: side.manifest.repeats)
    if wanted and wanted > fewest.manifest.repeats:
        raise InputError(
            f"{place_of(fewest)} has {fewest.manifest.repeats} repeats, and both sides need as many. Leave out "
            f"`repeats`, or first run its command again with --repeats {wanted}."
        )
    return wanted or fewest.manifest.repeats


def _judge_of(saved: Results) -> Judge:
    try:
        return Judge(saved.manifest.judge or "")
    except InputError as error:
        raise InputError(f"The judge of {place_of(saved)} has to compare the two runs' conclusions. {error}") from None


def _require_alike(saved: Results, joined: Manifest, *, quick: bool) -> None:
    theirs = saved.manifest.model_copy(
        update={"arms": joined.arms, "scenarios": _selected(saved.scenarios, quick=quick)}
    )
    if found := differences(theirs, joined):
        raise InputError(
            f"{place_of(saved)} cannot be compared: {'; '.join(found)}. Both sides need the same prompts and judge."
        )


def _folder_name(plan: Plan) -> str:
    [name] = plan.cast.subjects
    return name if re.fullmatch(r"[a-z][a-z0-9_-]{0,40}", name) else f"arm-{digest(name)[:8]}"


def _as_compared(run: Run) -> list[Trial]:
    """In a comparison the verdicts on whole tests count, and single trials do not: the old agent fails some too."""
    if (compared := compared_in(run)) is None:
        return run.trials
    cases, scores = cases_of(run.scenarios), scores_by_trial(run, compared)
    trials = []
    for trial in run.trials:
        decides = trial.scenario not in cases and trial.arm != run.arms[0]
        marked = [score.model_copy(update={"counts": score.counts and decides}) for score in scores[trial.key]]
        trials.append(trial.model_copy(update={"scores": marked}))
    return trials
