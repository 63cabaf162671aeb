"""Each arm as an experiment. Its metadata says how far the upload has come, so any machine can finish it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, count
from typing import Any
from uuid import UUID, uuid5

from langsmith import Client
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from ..._util.errors import InputError
from ..._util.langsmith import connect, explained
from ..._util.redaction import redacted
from ..._util.releases import known_options
from ..._util.safe_text import printable
from ...engine.scenarios import example_of
from ...schema.base import digest
from ...schema.results import Results
from ...schema.transcript import Trial
from .dataset import Experiment, Receipt, dataset_named, write_examples
from .ingest import Part, encoded, feedback_parts, masked, post, run_parts, send
from .traces import Verdicts, derived_id, runs_of, trace_of

_TRIALS_IN_BATCH = 50
_PROGRESS = "identity_eval_upload"
_STAMP_LIFE = timedelta(hours=20)  # LangSmith refuses a run that started more than a day ago
_LONGEST_TRACE = timedelta(seconds=1)


def to_langsmith(run: Results, dataset: str = "identity-eval", client: Client | None = None) -> Receipt:
    """Write the scenarios as a dataset and each arm as an experiment on it, and print the links.

    A second call adds nothing, or finishes an upload that was cut off. A failure raises, and says what arrived.
    """
    if not isinstance(run, Results):
        raise InputError("`to_langsmith` takes a Run: what `evaluate` or `Run.load(folder)` returns.")
    if not run.trials:
        raise InputError("This run has no finished trial, so there is nothing to export.")
    if not isinstance(dataset, str) or not dataset.strip():
        raise InputError("The dataset needs a name.")
    client, receipt = connect(client), Receipt(dataset.strip())
    try:
        _export(run, client, receipt)
    except LangSmithError as error:
        raise explained(
            error, client, f"{receipt.so_far()} The run itself is whole: export it again to finish."
        ) from None
    print(printable(str(receipt)))
    return receipt


def _export(run: Results, client: Client, receipt: Receipt) -> None:
    dataset = dataset_named(client, receipt.dataset)
    receipt.dataset_url = dataset.url or str(dataset.id)
    examples = write_examples(client, dataset.id, run.manifest, receipt)
    scenarios = {scenario.id: example_of(scenario)["inputs"]["scenario"] for scenario in run.scenarios}
    export = _Export(client, run, dataset.id, examples, scenarios, Verdicts(run))
    by_arm = {arm: trials for arm in run.arms if (trials := [trial for trial in run.trials if trial.arm == arm])}
    for arm, trials in by_arm.items():
        name = f"{arm}-{run.manifest.started:%Y-%m-%d}-{digest(run.manifest.id, dataset.id)[:8]}"
        receipt.experiments[arm] = Experiment(name, len(trials))
    compare = f"{receipt.dataset_url}/compare?selectedSessions="
    for arm, experiment in receipt.experiments.items():
        _Upload(export, by_arm[arm], experiment).finish()
        experiment.url = compare + experiment.id
    receipt.comparison_url = compare + ",".join(experiment.id for experiment in receipt.experiments.values())


@dataclass(frozen=True)
class _Export:
    client: Client
    run: Results
    dataset: UUID
    examples: dict[str, UUID]
    scenarios: dict[str, dict[str, Any]]
    verdicts: Verdicts


class _Upload:
    """Trials before `sent` have arrived. Those from there to `sending` may have, and `content` hashes all of them."""

    def __init__(self, export: _Export, trials: list[Trial], experiment: Experiment) -> None:
        self.export, self.client, self.trials, self.experiment = export, export.client, trials, experiment
        self.content = list(accumulate((redacted(trial.to_dict()) for trial in trials), digest, initial=""))
        self.project = self._open()
        self.progress: dict[str, Any] = self.project.metadata[_PROGRESS]
        experiment.id, experiment.name = str(self.project.id), self.project.name or experiment.name
        experiment.arrived = self.progress["sent"]

    def _open(self) -> TracerSession:
        """This arm's experiment; or a new one, if its trials have changed since. Feedback cannot be taken back."""
        for number in count(1):
            name = f"{self.experiment.name}-{number}" if number > 1 else self.experiment.name
            if (project := self._existing(name)) is None:
                break
            progress = project.metadata.get(_PROGRESS)
            same_so_far = progress and self.content[progress["sending"] :][:1] == [progress["content"]]
            if same_so_far and (not project.end_time or project.metadata[_PROGRESS]["sent"] == len(self.trials)):
                return project
        return self._create(name)

    def _create(self, name: str) -> TracerSession:
        manifest, arm = self.export.run.manifest, self.trials[0].arm
        metadata = {
            "arm": arm,
            "models": next(record.models for record in manifest.arms if record.name == arm),
            **manifest.model_dump(mode="json", include={"started", "judge", "adversary", "seed", "versions"}),
            "run": manifest.id,
            _PROGRESS: {"format": 1, "sent": 0, "sending": 0, "content": "", "stamp": None},
        }
        size = {"num_examples": len(manifest.scenarios), "num_repetitions": manifest.repeats}
        try:
            return self.client.create_project(
                name,
                reference_dataset_id=self.export.dataset,
                metadata=redacted(metadata),
                **known_options(Client.create_project, **size),
            )
        except LangSmithConflictError:
            if project := self._existing(name):  # the answer was lost, and the client asked again
                return project
            raise

    def _existing(self, name: str) -> TracerSession | None:
        try:
            project: TracerSession = self.client.read_project(project_name=name)
        except LangSmithNotFoundError:
            return None
        return project

    def _note(self, sent: int, sending: int, stamp: datetime, end: datetime | None = None) -> None:
        self.progress |= {"sent": sent, "sending": sending, "content": self.content[sending]}
        self.progress["stamp"] = stamp.isoformat()
        metadata = {**self.project.metadata, _PROGRESS: self.progress}
        self.client.update_project(self.project.id, project_extra=self.project.extra, metadata=metadata, end_time=end)

    def _now(self) -> datetime:
        """Never before the experiment's start, which is by the server's clock: earlier runs would not be listed."""
        started = self.project.start_time
        return max(datetime.now(UTC), (started if started.tzinfo else started.replace(tzinfo=UTC)).astimezone(UTC))

    def finish(self) -> None:
        if self.project.end_time:
            return
        sent, unsure, stamp = self.progress["sent"], self.progress["sending"], self._now()
        if unsure > sent and stamp - (earlier := datetime.fromisoformat(self.progress["stamp"])) < _STAMP_LIFE:
            stamp = earlier  # so that what is sent twice is the same to the letter
        while sent < len(self.trials):
            end = unsure if unsure > sent else min(sent + _TRIALS_IN_BATCH, len(self.trials))
            self._note(sent, end, stamp)
            try:
                items = (item for trial in self.trials[sent:end] for item in self._items(trial, stamp))
                send(self.client, items, maybe_sent=unsure > sent)
            except LangSmithConflictError:
                self._note(sent, sent, stamp)  # or the next export would take this refusal for an arrival
                raise
            self.experiment.added += end - sent
            sent = self.experiment.arrived = end
            stamp = self._now()
        if self.export.run.unplayed:  # it stays open for the rest
            self._note(sent, sent, stamp)
            return
        for index, row in enumerate(self.export.verdicts.of_arm(self.trials[0].arm, self.trials)):
            names = {"id": uuid5(self.project.id, f"summary {index}"), "session_id": self.project.id}
            body = encoded(masked(self.client, {**redacted(row), **names}))
            post(self.client, "/feedback", body, "application/json", maybe_sent=True)
        self._note(sent, sent, stamp, end=self._now() + _LONGEST_TRACE)

    def _items(self, trial: Trial, stamp: datetime) -> Iterator[list[Part]]:
        started = self.project.start_time  # unlike the stamp, it stays the same when an export is taken up again
        trace = derived_id(self.project.id, digest(trial.key), started.replace(tzinfo=started.tzinfo or UTC))
        session = {"session_id": str(self.project.id)}
        root = trace_of(trial, self.export.scenarios[trial.scenario], trace)
        root.fields["reference_example_id"] = str(self.export.examples[trial.scenario])
        for run in runs_of(root, trace, stamp, {**session, "session_name": self.experiment.name}):
            yield run_parts(self.client, redacted(run))
        on_root = {**session, "run_id": trace, "trace_id": trace, "start_time": stamp.isoformat()}
        for index, row in enumerate(self.export.verdicts.of_trial(trial)):
            yield feedback_parts(self.client, {**redacted(row), **on_root, "id": uuid5(trace, f"score {index}")})
