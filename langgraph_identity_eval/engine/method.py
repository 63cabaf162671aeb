"""What the core knows of an evaluation method. The root hands it the methods, and it imports none."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from .._util.errors import InputError, unknown_name
from ..evaluators.interface import Evaluator
from ..evaluators.trial import DEFAULTS
from ..judge.judge import Judge
from ..schema.results import ArmRecord, Participants, Results
from ..schema.scenario import Scenario
from ..schema.section import Section
from ..schema.transcript import Transcript, Trial
from .estimate import Estimate, estimate_trial

if TYPE_CHECKING:  # both hold the table of methods
    from .config import RunConfig
    from .loop import Branch

Player = Callable[["Branch"], Awaitable[list[Transcript]]]
"""Plays a whole trial from its first Branch, and gives the transcripts with `main` first. It closes what it forks."""


@dataclass(frozen=True)
class Summary:
    """A method's verdicts across trials."""

    attachments: Mapping[str, JsonValue]
    """By name. Scores under an attachment's key `scores` count towards the run's outcome."""
    trials: Sequence[Trial] = ()
    """Trials whose scores could only be settled beside the others."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts for the run folder, by path."""


@dataclass(frozen=True)
class Method:
    """One way of testing an agent. A scenario belongs to the method that its `suite` names."""

    name: str
    suites: Mapping[str, Callable[[Any], list[Scenario]]] = field(default_factory=dict)
    """By name, what makes a suite from a source, such as a claim."""
    prepare: Callable[[Scenario, int | None], Scenario] | None = None
    """One of its scenarios as it is played and stored, given the run's seed. Twice gives the same as once."""
    tests_memory: bool = False
    """Its scenarios pass only once an experiment has shown that the agent's trials share no memory."""
    arrange: Callable[[list[Scenario], "RunConfig"], list[Scenario]] | None = None
    """All the scenarios of a run, with what its own ones must share settled. Twice gives the same as once."""
    check: Callable[[Scenario, "RunConfig"], None] | None = None
    """Raises InputError for one of its scenarios that this run cannot play."""
    player: Callable[[Scenario], Player | None] | None = None
    """For a scenario that takes more than its steps, such as forks: what drives the loop. None plays the steps."""
    estimate: Callable[[Scenario, ArmRecord, Participants], Estimate] | None = None
    """What one trial of one of its scenarios will cost, in place of `estimate_trial`."""
    evaluators: Callable[[Scenario], Sequence[Evaluator]] | None = None
    """Those of one of its scenarios, in place of the defaults."""
    summarize: Callable[[Results, Judge | None], Awaitable[Summary | None]] | None = None
    sections: Callable[[Results], list[Section]] | None = None
    """Its part of the report. It is asked about every run, and gives none where there is nothing of its kind."""
    aliases: Callable[[Sequence[Scenario]], dict[str, str]] | None = None
    """For each name that it has made of private words, what a report for sharing calls it."""


class Methods:
    """The table of methods, as the engine uses it."""

    def __init__(self, methods: Iterable[Method] = ()) -> None:
        self._by_name = {method.name: method for method in methods}
        self.suites = {name: build for method in self._by_name.values() for name, build in method.suites.items()}

    def suite(self, name: str, source: Any = None) -> list[Scenario]:
        """Build the scenarios of the suite with this name."""
        if (build := self.suites.get(str(name).strip().casefold())) is None:
            raise InputError(unknown_name("suite", name, self.suites))
        return build(source)

    def prepare(self, scenario: Scenario, seed: int | None) -> Scenario:
        """Let the scenario's method complete it, as by inventing facts from the seed."""
        method = self._by_name.get(scenario.suite or "")
        return method.prepare(scenario, seed) if method and method.prepare else scenario

    def arrange(self, scenarios: list[Scenario], config: "RunConfig") -> list[Scenario]:
        """Let each method adapt the whole list of scenarios to the run."""
        for method in self._by_name.values():
            if method.arrange:
                scenarios = method.arrange(scenarios, config)
        return scenarios

    def check(self, scenario: Scenario, config: "RunConfig") -> None:
        """Let the scenario's method refuse what it cannot play with this config."""
        method = self._by_name.get(scenario.suite or "")
        if method and method.check:
            method.check(scenario, config)

    def tests_memory(self, scenario: Scenario) -> bool:
        """Whether the scenario needs an agent whose memory is shown to be isolated."""
        method = self._by_name.get(scenario.suite or "")
        return bool(method and method.tests_memory)

    def player(self, scenario: Scenario) -> Player | None:
        """Return the method's own way to play the scenario, or None for the plain loop."""
        method = self._by_name.get(scenario.suite or "")
        return method.player(scenario) if method and method.player else None

    def estimate(self, scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
        """Estimate the model calls of one trial."""
        method = self._by_name.get(scenario.suite or "")
        estimate = method.estimate if method and method.estimate else estimate_trial
        return estimate(scenario, arm, participants)

    def evaluators(self, scenario: Scenario) -> Sequence[Evaluator]:
        """Return the evaluators that score this scenario."""
        method = self._by_name.get(scenario.suite or "")
        return method.evaluators(scenario) if method and method.evaluators else DEFAULTS

    async def summaries(self, results: Results, judge: Judge | None) -> list[Summary]:
        """Let each method draw its verdicts across the trials of a finished run."""
        found = [await method.summarize(results, judge) for method in self._by_name.values() if method.summarize]
        return [summary for summary in found if summary]

    def sections(self, results: Results) -> list[Section]:
        """Collect each method's sections of the report."""
        return [section for method in self._by_name.values() if method.sections for section in method.sections(results)]

    def aliases(self, scenarios: Sequence[Scenario]) -> dict[str, str]:
        """Collect the names that a report for sharing must replace, each with its replacement."""
        found = (method.aliases(scenarios) for method in self._by_name.values() if method.aliases)
        return {name: alias for part in found for name, alias in part.items()}
