"""What the core knows of an evaluation method. The root hands it the methods, and it imports none."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from .._util.errors import InputError, unknown_name
from ..evaluators.interface import Evaluator
from ..evaluators.trial import DEFAULTS
from ..judge.judge import Judge
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.section import Section
from ..schema.transcript import Trial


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
        if (build := self.suites.get(str(name).strip().casefold())) is None:
            raise InputError(unknown_name("suite", name, self.suites))
        return build(source)

    def prepare(self, scenario: Scenario, seed: int | None) -> Scenario:
        method = self._by_name.get(scenario.suite or "")
        return method.prepare(scenario, seed) if method and method.prepare else scenario

    def evaluators(self, scenario: Scenario) -> Sequence[Evaluator]:
        method = self._by_name.get(scenario.suite or "")
        return method.evaluators(scenario) if method and method.evaluators else DEFAULTS

    async def summaries(self, results: Results, judge: Judge | None) -> list[Summary]:
        found = [await method.summarize(results, judge) for method in self._by_name.values() if method.summarize]
        return [summary for summary in found if summary]

    def sections(self, results: Results) -> list[Section]:
        return [section for method in self._by_name.values() if method.sections for section in method.sections(results)]

    def aliases(self, scenarios: Sequence[Scenario]) -> dict[str, str]:
        found = (method.aliases(scenarios) for method in self._by_name.values() if method.aliases)
        return {name: alias for part in found for name, alias in part.items()}
