"""What a run was asked to do, and what came of it."""

import json
import operator
import os
import sys
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, overload

from pydantic import Field, JsonValue

from .base import Model
from .rule import Rule
from .scenario import Scenario
from .score import Outcome, Score, worst
from .transcript import Transcript, Trial, TrialKey

RUN_FORMAT = 3
"""Formats 2 and 3 add fields. `older_formats.py` fills them in as an older folder is read."""
SAVED_ARM = "saved"
"""The arm of conversations that were only scored: no agent was there to show its tools."""
TRIALS_IN_MEMORY = 1000
_MOST_SHOWN_WHOLE = 20_000


class ThreadRecord(Model):
    """Which real thread an arm's trials went on from. None of its words are kept."""

    id: str
    before_turn: int | None = None
    """None where the whole thread was taken."""
    checkpoint: str = ""
    """The id of the checkpoint that was copied. Empty before the first turn."""
    messages: int = 0
    """How many messages it held there."""
    size: int = 0
    """Their size in bytes, for the estimate of cost."""
    source: str = ""
    """The file, the URL without its password, or the saver's class."""

    def __str__(self) -> str:
        return f"thread {self.id}, before turn {self.before_turn}" if self.before_turn else f"thread {self.id}"


class ArmRecord(Model):
    """What could be seen of an arm from outside."""

    name: str
    models: list[str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=list)
    live_tools: list[str] = Field(default_factory=list)
    prompt_edits: list[tuple[str, str]] = Field(default_factory=list)
    """Each old and new text. An empty old text appends."""
    setup: str = ""
    """A hash of conversations that were saved elsewhere. In format 1, also of an agent's prompts and workspace."""
    fingerprint: dict[str, str] = Field(default_factory=dict)
    """A hash for each part of the agent, so that a changed one does not resume an old run. Format 1 has none."""
    prompt_bytes: int = 0
    """The size of its system prompts and workspace, for the estimate of cost."""
    remote: str | None = None
    """The graph's name on its server, where the agent is already deployed."""
    thread: ThreadRecord | None = None
    origin: dict[str, JsonValue] = Field(default_factory=dict)
    """How the command named the agent, so that `blame` can load it again."""


class Participants(Model):
    """Who takes part in a run."""

    arms: list[ArmRecord]
    judge: str | None = None
    adversary: str | None = None
    probes: bool = True

    def is_baseline(self, arm: str) -> bool:
        """The first of several arms. Its scores are shown, and decide nothing."""
        return len(self.arms) > 1 and arm == self.arms[0].name


class Manifest(Participants):
    """All that is fixed before the first trial."""

    format: int
    id: str
    started: datetime
    scenarios: list[Scenario]
    rules: list[Rule] = Field(default_factory=list)
    """Every rule of the files from which the cases took theirs, so that a report can name those left untested."""
    repeats: int = 1
    seed: int = 0
    versions: dict[str, str] = Field(default_factory=dict)
    evaluators: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each of the user's evaluators, by name."""
    redacted_scenarios: dict[str, str] = Field(default_factory=dict)
    """By id, the fingerprint that a scenario had before a secret was taken out of it."""
    notices: list[str] = Field(default_factory=list)
    """What every report of this run has to say, such as that it went on with a changed agent."""

    def fingerprints(self) -> dict[str, str]:
        """Of each scenario as it was played, by id."""
        return {s.id: self.redacted_scenarios.get(s.id) or s.fingerprint() for s in self.scenarios}

    @property
    def ids(self) -> frozenset[str]:
        """The names of scenarios, arms and checks, which redaction leaves alone."""
        checks = [principle.id for s in self.scenarios for principle in s.principles]
        checks += [check.id for s in self.scenarios for step in s.steps for check in step.expect]
        checks += [rule.id for s in self.scenarios for rule in (s.rule, *s.rules) if rule]
        return frozenset({*(s.id for s in self.scenarios), *(arm.name for arm in self.arms), *checks, *self.evaluators})

    @property
    def rule_ids(self) -> dict[str, str]:
        """The id of each rule that the scenarios name, by the key of its scores."""
        ids = {}
        for scenario in self.scenarios:
            for rule in (scenario.rule, *scenario.rules):
                if rule:
                    ids[rule.key] = rule.id
        return ids

    @property
    def trial_keys(self) -> list[TrialKey]:
        """In playing order: a run that stops early has its arms side by side, and one of each scenario first."""
        return [(s.id, arm.name, repeat) for repeat in range(self.repeats) for s in self.scenarios for arm in self.arms]


class TrialSpool(Mapping[TrialKey, Trial]):
    """Trials by key. All but the first `TRIALS_IN_MEMORY` wait in a temporary file, and are read when wanted.

    It is not the run folder's file, which is redacted, and may be moved or added to while the run is in use.
    """

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._places: dict[TrialKey, Trial | int] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        """Keep a trial, in memory or, in a large run, in a temporary file."""
        key = sys.intern(trial.scenario), sys.intern(trial.arm), trial.repeat
        if len(self._places) < TRIALS_IN_MEMORY or isinstance(self._places.get(key), Trial):
            self._places[key] = trial
            return
        record = zlib.compress(json.dumps(trial.packed(), ensure_ascii=False).encode(errors="replace"), 1)
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, os.SEEK_END)
            self._file.write(len(record).to_bytes(8) + record)
            self._places[key] = place

    def __getitem__(self, key: TrialKey) -> Trial:
        if isinstance(place := self._places[key], Trial):
            return place
        assert self._file
        with self._lock:
            self._file.seek(place)
            record = self._file.read(int.from_bytes(self._file.read(8)))
        return Trial.model_validate_json(zlib.decompress(record))

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[TrialKey]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def in_order(self, keys: Iterable[TrialKey]) -> Sequence[Trial]:
        """Those of the keys that it has. It is a list unless some trials are on disk."""
        found = [key for key in keys if key in self]
        return _SpooledTrials(self, found) if self._file else [self[key] for key in found]


@dataclass(eq=False, repr=False)
class _SpooledTrials(Sequence[Trial]):
    spool: TrialSpool
    order: list[TrialKey]

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | list[Trial]:
        if isinstance(index, slice):
            return [self.spool[key] for key in self.order[index]]
        return self.spool[self.order[index]]

    def __len__(self) -> int:
        return len(self.order)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(operator.eq, self, other))

    def __add__(self, other: Iterable[Trial]) -> list[Trial]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Trial]) -> list[Trial]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:  # a copy is a list, since a file cannot be copied
        return list, (), None, iter(self)


@dataclass
class Results:
    """A run's manifest, its trials, and what the methods attached to it."""

    manifest: Manifest
    trials: Sequence[Trial] = field(default_factory=list)
    attachments: dict[str, JsonValue] = field(default_factory=dict)
    """What belongs to the run as a whole and not to one trial, by name."""
    notices: list[str] = field(default_factory=list)
    folder: Path | None = None

    @property
    def scores(self) -> list[Score]:
        """Every score of the run."""
        return list(self.each_score())

    def each_score(self) -> Iterator[Score]:
        """One at a time, since a large run's do not fit in memory."""
        return chain((score for trial in self.trials for score in trial.scores), self.scores_across_trials)

    @property
    def is_large(self) -> bool:
        """Whether a report has to leave its trials on disk, and show the worst alone. Real threads are long."""
        return len(self.trials) > (TRIALS_IN_MEMORY if self.arms == [SAVED_ARM] else _MOST_SHOWN_WHOLE)

    @property
    def scores_across_trials(self) -> list[Score]:
        """Verdicts that compare trials. An attachment gives them under its key `scores`."""
        listed = [data.get("scores") for data in self.attachments.values() if isinstance(data, dict)]
        return [Score.model_validate(score) for scores in listed if isinstance(scores, list) for score in scores]

    @property
    def transcripts(self) -> list[Transcript]:
        """Every conversation of the run, with each branch as one."""
        return [transcript for trial in self.trials for transcript in trial.transcripts]

    @property
    def scenarios(self) -> list[Scenario]:
        """The scenarios that the run was given."""
        return self.manifest.scenarios

    @property
    def arms(self) -> list[str]:
        """The names of the arms. Of several, the first is the baseline."""
        return [arm.name for arm in self.manifest.arms]

    @property
    def unplayed(self) -> int:
        """How many trials are still to be played."""
        if isinstance(self.trials, _SpooledTrials):
            return sum(key not in self.trials.spool for key in self.manifest.trial_keys)
        return len(set(self.manifest.trial_keys) - {trial.key for trial in self.trials})

    @property
    def outcome(self) -> Outcome:
        """The worst of the scores that count. An unfinished run cannot pass."""
        outcome = worst({score.outcome for score in self.each_score() if score.counts})
        return "unscorable" if outcome == "pass" and self.unplayed else outcome
