"""A comparison: each agent plays the identity suite in a run of its own, and the runs are joined into one."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from pydantic import JsonValue

from ..._util.errors import InputError
from ..._util.sync import run_sync
from ...engine.config import RunConfig
from ...engine.executors import SavedExecutor
from ...engine.folder import MANIFEST, differences, opened, read_manifest, read_results
from ...engine.method import Methods
from ...engine.plan import Plan
from ...engine.scenarios import scenarios_from
from ...judge.budget import Budget
from ...judge.judge import Judge
from ...profiles.agents import profile_of
from ...profiles.profile import Profile
from ...reference.agent import names_a_model, reference_agent
from ...sandbox.agent import PreparedAgent
from ...sandbox.arm import Arm, LiveTools, as_arms
from ...schema.base import digest
from ...schema.results import Manifest, Results
from ...schema.scenario import Scenario
from ...schema.transcript import Trial
from .domain import built_in_prompts, draft_prompts, wants_prompts
from .drafting import KINDS, add_situation, draft_situations, reuse_situations, wanted
from .scenarios import FULL_SIZE, identity_suite
from .schema import QUICK, REVIEWS, REVIEWS_FORMAT, Reviews, all_reviews, cases_of

TRIALS_FOR_A_TEST = 40
"""Repeats are no new samples of a steady agent. They show the old agent's noise, and sharpen an unsteady one's rate."""
_MOST_REPEATS = 5
_QUICK_SIZE = 20
"""Two sides then stay within the turns that a command plays without asking."""
Runner = Callable[[Plan, Path | None], Results]
"""Executes a plan, saving it in the folder."""
Side = Arm | Results
_UNTELLING = ("agent", "reference", "old")


@dataclass(frozen=True)
class Comparison:
    """Settled and checked before the first model call."""

    sides: list[Plan | Results]
    manifest: Manifest
    config: RunConfig
    """For scoring: the judge, and the user's evaluators."""
    budget: Budget
    allow_changed: bool
    drafted: Callable[[], list[Scenario]] | None = None
    """Has the judge draft situations, and gives the real suite. Until then, stand-ins hold their places."""

    @classmethod
    def of(
        cls,
        given: Sequence[Any],
        config: RunConfig,
        *,
        workspace: Any = None,
        profile: Any = None,
        scenarios: Any = None,
        quick: bool = False,
        size: int | None = None,
        repeats: int | None = None,
        judge_given: bool,
        live_tools: LiveTools | None = None,
        budget: Budget,
        allow_changed: bool = False,
        out: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Prepare a comparison of agents, of saved runs, or of one of each."""
        found, reader = as_sides(given, config.methods), config.judge
        saved = [side for side in found if isinstance(side, Results)]
        arms = [side for side in found if isinstance(side, Arm)]
        configs = {
            arm.name: run_sync(RunConfig.of(arm, config.methods, judge=reader, live_tools=live_tools)) for arm in arms
        }
        drafted = None
        if scenarios is not None or (saved and profile is None):
            if size is not None:
                raise InputError("`size` does not apply to scenarios that are already fixed. Leave it out.")
            chosen = saved[0].scenarios if scenarios is None else scenarios_from(scenarios, config.methods)
        else:
            source = profile or workspace or _profile_of(configs[arms[0].name].agents[arms[0].name])
            earlier = saved[0].scenarios if saved else _scenarios_in(out, config.methods)
            size = size if size is not None else _QUICK_SIZE if quick else FULL_SIZE
            chosen, drafted = _suite(source, size, reader, earlier, budget, quick=quick)
        chosen = _selected(chosen, quick=quick)
        repeats = _repeats(repeats, chosen, saved)
        seed = saved[0].manifest.seed if saved else 0
        sides = [
            Plan(configs[s.name], chosen, repeats, seed, budget=budget, allow_changed=allow_changed)
            if isinstance(s, Arm)
            else s
            for s in found
        ]
        manifests = [side.manifest() if isinstance(side, Plan) else side.manifest for side in sides]
        changes = {"id": str(uuid4()), "started": datetime.now(UTC), "scenarios": chosen, "repeats": repeats}
        joined = manifests[0].model_copy(update={**changes, "arms": [arm for m in manifests for arm in m.arms]})
        joined.evaluators = {name: mark for m in manifests for name, mark in m.evaluators.items()}
        joined.notices = list(dict.fromkeys(notice for m in manifests for notice in m.notices))
        if configs or judge_given:
            joined.judge = reader.name if reader else None
        elif joined.judge:  # two saved runs: theirs reads the conclusions, if it can still be reached
            reader = _judge_of(saved[0])
        for side in saved:
            _require_alike(side, joined, quick=quick)
        return cls(sides, joined, replace(config, judge=reader), budget, allow_changed, drafted)

    @property
    def plans(self) -> list[Plan]:
        """The sides that still have to be played."""
        return [side for side in self.sides if isinstance(side, Plan)]

    def joined(
        self, trials: Sequence[Trial] = (), attachments: dict[str, JsonValue] | None = None, notices: Sequence[str] = ()
    ) -> Plan:
        """The plan of the run that holds all the sides. It adds the user's evaluators, and the verdicts."""
        manifest = self.manifest
        sides = Results(manifest, list(trials), attachments or {}, notices=list(notices))
        executor = SavedExecutor(sides, manifest.judge, brings_scores=True)
        how: dict[str, Any] = {"budget": self.budget, "allow_changed": self.allow_changed, "executor": executor}
        return Plan(self.config, manifest.scenarios, manifest.repeats, manifest.seed, **how)

    def run(self, runner: Runner, out: Path | None) -> Results:
        """Play the sides that are not saved yet, and join them into one run."""
        folders = [side.folder for side in self.sides if isinstance(side, Results)]
        if out and any(folder and folder.resolve() == out.resolve() for folder in folders):
            raise InputError(f"{out} is one of the runs to compare, and stays as it is. Name a new folder for `out`.")
        if self.drafted:
            return self._with(self.drafted()).run(runner, out)
        kept, manifest = Results(self.manifest), self.joined().manifest()
        if out:  # a folder that holds another run is refused before a side is paid for
            with opened(out, manifest, self.config.methods, allow_changed=self.allow_changed) as (kept, _):
                pass
        parts = [
            runner(side, out and out / "sides" / _folder_name(side)) if isinstance(side, Plan) else side
            for side in self.sides
        ]
        played = [part for side, part in zip(self.sides, parts, strict=True) if isinstance(side, Plan)]
        notices = list(dict.fromkeys(notice for part in played for notice in part.notices))
        parts = [part if part.manifest.format > 1 else self._scored_again(part, runner) for part in parts]
        graded = {digest(r.to_dict()): r for part in (*parts, kept) for r in all_reviews(part)}
        merged = Reviews(format=REVIEWS_FORMAT, reviews=sorted(graded.values(), key=lambda review: review.at))
        trials = [trial for part in parts for trial in part.trials]
        return runner(self.joined(trials, {REVIEWS: merged.to_dict()} if graded else {}, notices), out)

    def _with(self, scenarios: list[Scenario]) -> Self:
        how: dict[str, Any] = {"budget": self.budget, "allow_changed": self.allow_changed}
        sides: list[Plan | Results] = [Plan(p.config, scenarios, p.repeats, p.seed, **how) for p in self.plans]
        return replace(
            self, sides=sides, manifest=self.manifest.model_copy(update={"scenarios": scenarios}), drafted=None
        )

    def _scored_again(self, saved: Results, runner: Runner) -> Results:
        """Format 1 was scored by other checks, and an agent held to two standards would differ from itself."""
        manifest = saved.manifest.model_copy(update={"scenarios": self.manifest.scenarios})
        executor = SavedExecutor(replace(saved, manifest=manifest), self.manifest.judge)
        config = replace(self.config, evaluators=[])
        plan = Plan(config, manifest.scenarios, manifest.repeats, manifest.seed, budget=self.budget, executor=executor)
        return runner(plan, None)


def _scenarios_in(out: str | os.PathLike[str] | None, methods: Methods) -> list[Scenario]:
    folder = Path(out).expanduser() if out else None
    return read_manifest(folder, methods).scenarios if folder and (folder / MANIFEST).is_file() else []


def _suite(
    source: Any, size: int, judge: Judge | None, earlier: list[Scenario], budget: Budget, *, quick: bool
) -> tuple[list[Scenario], Callable[[], list[Scenario]] | None]:
    """The suite; or, where the judge has something to draft, a stand-in of its size and the function that drafts."""
    profile = Profile.load(source).model_copy(deep=True)
    identity_suite(profile, size=size)  # refuses bad input
    reuse_situations(profile, list(cases_of(earlier).values()))
    tests = [test for test in KINDS if test in QUICK or not quick]
    lacks_prompts = wants_prompts(profile, judge)
    lacks_situations = any(wanted(profile, test, size) for test in tests)
    if judge is None or earlier or not (lacks_prompts or lacks_situations):
        return identity_suite(profile, size=size, judged=judge is not None), None

    async def draft() -> list[Scenario]:
        if lacks_prompts:  # the report says so where the built-in ones had to stay
            await draft_prompts(judge, profile, size)
        async for _ in draft_situations(judge, profile, size, tests):
            pass
        return _selected(identity_suite(profile, size=size), quick=quick)

    stand_in = profile.model_copy(deep=True)
    if lacks_prompts:
        stand_in.prompts = built_in_prompts()
    for test in tests:
        for item, number in wanted(stand_in, test, size):
            add_situation(item, "?" * number)
    return identity_suite(stand_in, size=size), lambda: run_sync(budget.charged(draft()))


def _profile_of(agent: PreparedAgent) -> Profile:
    if profile := profile_of(agent):
        return profile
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


def _repeats(asked: int | None, scenarios: list[Scenario], saved: Sequence[Results]) -> int:
    if asked is not None and (not isinstance(asked, int) or asked < 1):
        raise InputError(f"`repeats` must be a whole number from 1, not {asked!r}.")
    if not saved:
        sizes = Counter(case.test for case in cases_of(scenarios).values())
        return asked or min(math.ceil(TRIALS_FOR_A_TEST / max(sizes.values())), _MOST_REPEATS)
    fewest = min(saved, key=lambda side: side.manifest.repeats)
    if asked and asked > fewest.manifest.repeats:
        raise InputError(
            f"{place_of(fewest)} has {fewest.manifest.repeats} repeats, and both sides need as many. Leave out "
            f"`repeats`, or first run its command again with --repeats {asked}."
        )
    return asked or fewest.manifest.repeats


def _judge_of(saved: Results) -> Judge:
    try:
        return Judge(saved.manifest.judge or "")
    except InputError as error:
        raise InputError(f"The judge of {place_of(saved)} has to compare the two runs' conclusions. {error}") from None


def _require_alike(saved: Results, joined: Manifest, *, quick: bool) -> None:
    theirs = saved.manifest.model_copy(
        update={
            "arms": joined.arms,
            "evaluators": joined.evaluators,
            "scenarios": _selected(saved.scenarios, quick=quick),
        }
    )
    if found := differences(theirs, joined):
        raise InputError(
            f"{place_of(saved)} cannot be compared: {'; '.join(found)}. Both sides need the same prompts and judge."
        )


def _folder_name(plan: Plan) -> str:
    [name] = plan.config.agents
    return name if re.fullmatch(r"[a-z][a-z0-9_-]{0,40}", name) else f"arm-{digest(name)[:8]}"


def side_of(side: Any, workspace: str | os.PathLike[str] | None) -> Any:
    """A model becomes the reference agent over the workspace, which an agent without one of its own gets too."""
    if names_a_model(side):
        if workspace is None:
            raise InputError("A model is not yet an agent. Name the folder with its SOUL.md and memory as `workspace`.")
        return reference_agent(side, Path(workspace).expanduser())
    if isinstance(side, str | os.PathLike | Results) or workspace is None:
        return side
    return [replace(arm, workspace=arm.workspace or Path(workspace).expanduser()) for arm in as_arms(side)]


def as_sides(given: Sequence[Any], methods: Methods) -> list[Side]:
    """With names that differ: `old`, `new` and `later`, where an Arm or a comparison has none of its own."""
    sides: list[Side] = []
    taken: list[str] = []
    for value in given:
        loaded = read_results(Path(value).expanduser(), methods) if isinstance(value, str | os.PathLike) else value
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
    """Name a saved run in a message."""
    return str(saved.folder or "the saved run")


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
