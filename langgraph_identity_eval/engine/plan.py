"""All that a run will do, settled and checked before the first model call."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from langchain_core.language_models import BaseChatModel

from ..models.naming import name_of
from ..sandbox.memory import workspace_files
from ..sandbox.subject import Subject
from ..schema.base import digest
from ..schema.errors import InputError
from ..schema.results import RUN_FORMAT, ArmRecord, Manifest
from ..schema.scenario import Scenario
from ..schema.transcript import plain
from .cast import Cast

MAX_TRIALS = 1_000_000
_PACKAGES = ("langgraph-identity-eval", "langgraph", "langchain-core")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass(frozen=True)
class Estimate:
    """How much a run asks for. An agent turn is at least one model call."""

    trials: int = 0
    turns: int = 0
    probe_turns: int = 0
    adversary_calls: int = 0
    judge_calls: int = 0

    @property
    def agent_turns(self) -> int:
        return self.turns + self.probe_turns


@dataclass(frozen=True)
class Plan:
    cast: Cast
    scenarios: list[Scenario]
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.repeats, int) or self.repeats < 1:
            raise InputError(f"`repeats` must be a whole number from 1, not {self.repeats!r}.")
        if (trials := len(self.scenarios) * len(self.cast.subjects) * self.repeats) > MAX_TRIALS:
            raise InputError(f"{trials:,} trials are over the limit of {MAX_TRIALS:,} for one run. Split it.")
        for scenario in self.scenarios:
            self.cast.check(scenario)

    def manifest(self) -> Manifest:
        cast = self.cast
        return Manifest(
            format=RUN_FORMAT,
            id=str(uuid4()),
            started=datetime.now(UTC),
            arms=[_record_of(subject) for subject in cast.subjects.values()],
            scenarios=self.scenarios,
            judge=cast.judge.name if cast.judge else None,
            adversary=name_of(cast.adversary) if cast.adversary else None,
            probes=cast.probes,
            repeats=self.repeats,
            seed=self.seed,
            versions={name: version(name) for name in _PACKAGES},
        )

    def estimate(self) -> Estimate:
        turns = probes = adversary = judge = 0
        for scenario in self.scenarios:
            branches = 1
            for step in scenario.steps:
                branches += len(step.fault)
                turns += 0 if step.fault else branches
                probes += 2 * branches * bool(self.cast.probes and scenario.probe and not (step.fault or step.aside))
                adversary += branches * bool(step.adversary)
            criteria = any(check.needs_judge for step in scenario.steps for check in step.expect)
            worded = any(principle.text for principle in scenario.principles)
            judge += branches * (bool(scenario.position) + worded + criteria) * bool(self.cast.judge)
        copies = len(self.cast.subjects) * self.repeats
        return Estimate(*(copies * count for count in (len(self.scenarios), turns, probes, adversary, judge)))


def _record_of(subject: Subject) -> ArmRecord:
    arm, reach, live = subject.arm, subject.reach, subject.policy.live
    root = Path(arm.workspace) if arm.workspace else None
    files = [
        (file.relative_to(root).as_posix(), hashlib.sha256(file.read_bytes()).hexdigest())
        for file in (workspace_files(root) if root else [])
        if root
    ]
    return ArmRecord(
        name=arm.name,
        models=sorted({name_of(model) for model in reach.models if isinstance(model, BaseChatModel)}),
        tools=sorted(reach.tools),
        live_tools=sorted(reach.tools if live is None else live),
        setup=digest(sorted(reach.prompts), _ADDRESS.sub("", str(plain(arm.context))), files)[:16],
    )
