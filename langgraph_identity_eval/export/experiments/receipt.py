"""What an export has put into LangSmith."""

from dataclasses import dataclass, field


@dataclass
class Experiment:
    name: str
    trials: int
    id: str = ""
    arrived: int = 0
    added: int = 0
    """The trials that this export sent."""
    url: str = ""


@dataclass
class Receipt:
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
