"""Where a run's trials come from: played in this process, played on servers (`served.py`), or already saved."""

from collections.abc import Sequence
from dataclasses import replace

from .._util.errors import InputError
from .._util.redaction import redacted
from ..judge.budget import Account
from ..schema.base import digest
from ..schema.results import Manifest, Participants, Results
from ..schema.scenario import Scenario
from ..schema.transcript import Trial, TrialKey
from .config import RunConfig
from .folder import attach
from .loop import play


class Executor:
    """Gives the runner one trial at a time. The runner does all the rest: scoring, budgets, saving and resuming."""

    participants: Participants
    notices: Sequence[str] = ()
    """What the report has to tell the user about these trials."""
    calls_agent = True
    """Its trials are played now, and so are paid for."""
    brings_scores = False
    """Its trials come with their built-in scores."""
    lacks_judge = False
    """Its trials were first scored with a judge, and now have none."""

    def check(self, scenario: Scenario) -> None:
        """Raise InputError for a scenario that it cannot play."""

    def completed(self, manifest: Manifest) -> Manifest:
        """Return the manifest of a new run, with whatever that inherits."""
        return manifest

    def take_up(self, run: Results) -> list[TrialKey]:
        """Return the keys of the trials that it can add to this run, which may already hold some."""
        return run.manifest.trial_keys

    async def trial(self, scenario: Scenario, arm: str, repeat: int, seed: int, account: Account | None) -> Trial:
        """Return one trial of this scenario and arm, charging its model calls to `account`."""
        raise NotImplementedError


class LocalExecutor(Executor):
    """Plays each trial through the loop, in a sandbox of its own."""

    def __init__(self, config: RunConfig) -> None:
        self._config = replace(config, broken_rules=set())
        self.participants = config.participants()

    @property
    def notices(self) -> Sequence[str]:  # type: ignore[override]
        """What the check of the agents' isolation has to tell the user."""
        return self._config.isolation.notices

    def check(self, scenario: Scenario) -> None:
        """Refuse a scenario that these agents and models cannot play."""
        self._config.check(scenario)

    async def trial(self, scenario: Scenario, arm: str, repeat: int, seed: int, account: Account | None) -> Trial:
        """Play the trial in this process."""
        config = self._config.charged_to(account)
        isolation = None
        if config.methods.tests_memory(scenario):
            isolation = await config.isolation.of(config.agents[arm], scenario.sessions[0].user, seed)
        transcripts = await play(config, scenario, arm, repeat, seed)
        if isolation:
            isolation.note_in(transcripts, needs_sight=config.methods.needs_memory_in_sight(scenario))
        return Trial(scenario=scenario.id, arm=arm, repeat=repeat, transcripts=transcripts)


class SavedExecutor(Executor):
    """Hands on the trials of an earlier run: to be scored again or, with `brings_scores`, to be joined as they are."""

    calls_agent = False

    def __init__(self, saved: Results, judge: str | None, *, brings_scores: bool = False) -> None:
        self._saved = saved
        self._trials = {trial.key: trial for trial in saved.trials}
        fields = {name: getattr(saved.manifest, name) for name in Participants.model_fields}
        fields["judge"] = judge
        self.participants = Participants(**fields)
        self.notices = [notice for notice in saved.notices if notice not in saved.manifest.notices]
        self.brings_scores = brings_scores
        self.lacks_judge = bool(saved.manifest.judge and not judge)

    def completed(self, manifest: Manifest) -> Manifest:
        """Add to the manifest what the saved run hands on, such as the evaluators that were not given again."""
        source = self._saved.manifest
        carried = {name: mark for name, mark in source.evaluators.items() if name not in manifest.evaluators}
        notices = list(source.notices)
        if carried:
            notices.append(
                f"These evaluators were not given, so their scores were carried over: {', '.join(carried)}. "
                "To run one again, name it with --evaluator."
            )
        changes = {
            "id": manifest.id,
            "judge": manifest.judge,
            "evaluators": carried | manifest.evaluators,
            "notices": list(dict.fromkeys(notices)),
        }
        return source.model_copy(update=changes)

    def take_up(self, run: Results) -> list[TrialKey]:
        """Refuse a folder that holds other conversations, and return the keys of the trials to score."""
        for trial in run.trials:
            source = self._trials.get(trial.key)
            if source and trial.outcome != "error" and _hash_of_replies(source) != _hash_of_replies(trial):
                raise InputError(f"{run.folder} holds the scores of other conversations. Name a new folder for these.")
        for name, data in self._saved.attachments.items():
            attach(run, name, data)
        return [key for key in run.manifest.trial_keys if key in self._trials]

    async def trial(self, scenario: Scenario, arm: str, repeat: int, seed: int, account: Account | None) -> Trial:
        """Return a copy of the saved trial."""
        trial = self._trials[scenario.id, arm, repeat].model_copy(deep=True)
        if trial.transcripts and not self.brings_scores:  # that was the earlier judge's bill
            for role in ("judge", "qualification"):
                trial.transcripts[0].usage.pop(role, None)
        return trial


def _hash_of_replies(trial: Trial) -> str:
    """Hash the agent's replies as they would be saved, which is without secrets."""
    replies = []
    for transcript in trial.transcripts:
        replies += [turn.reply for turn in transcript.turns]
    return digest(redacted(replies))
