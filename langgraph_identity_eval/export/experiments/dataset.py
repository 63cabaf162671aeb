"""A run's scenarios as a LangSmith dataset, and the receipt of what an export has sent."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from langsmith import Client
from langsmith.schemas import Dataset, Example, ExampleCreate
from langsmith.utils import LangSmithConflictError

from ..._util.redaction import redacted
from ...api import load_scenarios
from ...engine.scenarios import example_of
from ...schema.results import Manifest

_WRITTEN_BY = "run_started"


@dataclass
class Experiment:
    """One arm's experiment, and how many of its trials have arrived."""

    name: str
    trials: int
    id: str = ""
    arrived: int = 0
    added: int = 0
    """The trials that this export sent."""
    url: str = ""


@dataclass
class Receipt:
    """What an export has sent, with the links to it."""

    dataset: str
    dataset_url: str = ""
    comparison_url: str = ""
    examples: int = 0
    examples_created: int = 0
    examples_updated: int = 0
    left_newer: list[str] = field(default_factory=list)
    """Scenarios whose example a later run has changed."""
    experiments: dict[str, Experiment] = field(default_factory=dict)
    """By arm."""

    def so_far(self) -> str:
        """Say what had arrived when an export broke off."""
        if not self.dataset_url:
            return "Nothing arrived."
        examples = f"with {self.examples:,} examples" if self.examples else "but not all its examples"
        trials = [f"{found.arrived:,} of {found.trials:,} trials of {arm}" for arm, found in self.experiments.items()]
        return f"What arrived: {'; '.join([f'the dataset {self.dataset}, {examples}', *trials])}."

    def __str__(self) -> str:
        changes = f"{self.examples_created:,} new, {self.examples_updated:,} updated"
        lines = [f"Dataset {self.dataset}: {self.examples:,} examples ({changes})", f"  {self.dataset_url}"]
        if self.left_newer:
            names = ", ".join(sorted(self.left_newer)[:5])
            lines.append(f"  A later run changed {names}. The examples stay so; each trace has the scenario as played.")
        for found in self.experiments.values():
            lines += [f"Experiment {found.name}: {found.arrived:,} trials ({found.added:,} new)", f"  {found.url}"]
        if len(self.experiments) > 1:
            lines += ["Side by side:", f"  {self.comparison_url}"]
        return "\n".join(lines)


def to_examples(scenarios: Any) -> list[Example]:
    """Scenarios as the `data` of `langsmith.evaluate`, with no dataset on a server."""
    rows = [example_of(scenario) for scenario in load_scenarios(scenarios)]
    return [
        Example(
            id=uuid5(NAMESPACE_URL, row["metadata"]["scenario"]),
            inputs=row["inputs"],
            outputs=row["reference_outputs"],
            metadata={**row["metadata"], "dataset_split": [row["split"]]},
        )
        for row in rows
    ]


def dataset_named(client: Client, name: str) -> Dataset:
    """Return the dataset with this name, creating it if there is none."""
    if found := _existing(client, name):
        return found
    try:
        return client.create_dataset(name, description="Scenarios of langgraph-identity-eval.")
    except LangSmithConflictError:
        if found := _existing(client, name):  # another export may have made it just now
            return found
        raise


def _existing(client: Client, name: str) -> Dataset | None:
    return next(iter(client.list_datasets(dataset_name=name, limit=1)), None)


def write_examples(client: Client, dataset: UUID, manifest: Manifest, receipt: Receipt) -> dict[str, UUID]:
    """Creates the missing and updates the changed. Gives each scenario's example."""
    rows = {scenario.id: redacted(example_of(scenario)) for scenario in manifest.scenarios}
    for row in rows.values():
        row["metadata"][_WRITTEN_BY] = manifest.started.isoformat()
    present = _by_scenario(client, dataset)
    updates = []
    for name in rows.keys() & present.keys():
        row, example = rows[name], present[name]
        if (example.inputs, example.outputs or {}) == (row["inputs"], row["reference_outputs"]):
            continue
        if _is_newer(example, manifest.started):
            receipt.left_newer.append(name)
        else:
            updates.append(_update(example, row))
    if updates:
        client.update_examples(dataset_id=dataset, updates=updates)
    receipt.examples_updated = len(updates)
    ids = {name: example.id for name, example in present.items()}
    # Ids that follow from the dataset keep two exports at once from doubling an example.
    missing = {name: uuid5(dataset, name) for name in rows if name not in ids}
    try:
        ids |= _create(client, dataset, rows, missing)
    except LangSmithConflictError:  # a deleted example keeps its id for good
        ids = {name: example.id for name, example in _by_scenario(client, dataset).items()}
        ids |= _create(client, dataset, rows, {name: uuid4() for name in rows if name not in ids})
    receipt.examples_created, receipt.examples = len(missing), len(rows)
    return ids


def _by_scenario(client: Client, dataset: UUID) -> dict[str, Example]:
    examples = ((example, (example.inputs or {}).get("scenario")) for example in client.list_examples(dataset))
    return {str(scenario.get("id")): example for example, scenario in examples if isinstance(scenario, Mapping)}


def _is_newer(example: Example, started: datetime) -> bool:
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat((example.metadata or {})[_WRITTEN_BY]) > started
    return False


def _update(example: Example, row: dict[str, Any]) -> dict[str, Any]:
    """Keeps the splits and metadata that the user added."""
    metadata = dict(example.metadata or {})
    splits = set(metadata.pop("dataset_split", None) or []) - {
        (example.inputs or {})["scenario"].get("suite") or "base"
    }
    return {
        "id": example.id,
        "inputs": row["inputs"],
        "outputs": row["reference_outputs"],  # an update silently drops `reference_outputs`
        "metadata": metadata | row["metadata"],
        "split": sorted({*splits, row["split"]}),
    }


def _create(client: Client, dataset: UUID, rows: dict[str, dict[str, Any]], ids: dict[str, UUID]) -> dict[str, UUID]:
    if ids:
        examples = [{"id": ids[name], **rows[name]} for name in ids]
        if "reference_outputs" not in inspect.get_annotations(ExampleCreate):  # an older client drops it in silence
            for example in examples:
                example["outputs"] = example.pop("reference_outputs")
        client.create_examples(dataset_id=dataset, examples=examples)
    return ids
