"""What the engine knows of an evaluation method. It is handed the methods, and imports none.

Each package under `methods/` fills in one `Method` with the hooks that it needs. The engine calls them through
`Methods`, which finds a scenario's method and falls back on the default where a hook is missing.
"""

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
    """Texts for the run folder, by path. A file that exists is left alone, since the user may have edited it."""
    renewed: Sequence[str] = ()
    """The paths among `files` that stand for the whole run, and so are written again when it is resumed."""


@dataclass(frozen=True)
class Method:
    """One way of testing an agent. A scenario belongs to the method that its `suite` names.

    Every field but the name is optional.

    Example:
        METHOD = Method("manners", suites={"manners": manners_suite}, evaluators=evaluators_for)
    """

    name: str
    suites: Mapping[str, Callable[[Any], list[Scenario]]] = field(default_factory=dict)
    """By name, what makes a suite from a source, such as a claim."""
    prepare: Callable[[Scenario, int | None], Scenario] | None = None
    """Returns one of its scenarios as it is played and stored, given the run's seed. Twice gives the same as once."""
    tests_memory: bool = False
    """Its scenarios pass only once an experiment has shown that the agent's trials share no memory."""
    needs_memory_in_sight: Callable[[Scenario], bool] | None = None
    """Whether the scenario passes only for an agent that was seen to write its memory, there or in that experiment."""
    arrange: Callable[[list[Scenario], "RunConfig"], list[Scenario]] | None = None
    """Returns all the scenarios of a run, with what its own ones must share settled. Twice gives the same as once."""
    check: Callable[[Scenario, "RunConfig"], None] | None = None
    """Raises InputError for one of its scenarios that this run cannot play."""
    player: Callable[[Scenario], Player | None] | None = None
    """Returns what drives the loop for a scenario that needs more than its steps, or None to play the steps."""
    estimate: Callable[[Scenario, ArmRecord, Participants], Estimate] | None = None
    """Returns what one trial of one of its scenarios will cost, in place of `estimate_trial`."""
    asks_judge: Callable[[Scenario], bool] | None = None
    """Whether its own evaluators may ask the judge about each turn of this scenario. The estimate allows for that."""
    evaluators: Callable[[Scenario], Sequence[Evaluator]] | None = None
    """Returns the evaluators of one of its scenarios, in place of the defaults."""
    summarize: Callable[[Results, Judge | None], Awaitable[Summary | None]] | None = None
    """Draws its verdicts across trials, after the last. It is asked about every run, and may return None."""
    sections: Callable[[Results], list[Section]] | None = None
    """Returns its part of the report. It is asked about every run, and gives none if there is nothing of its kind."""
    aliases: Callable[[Sequence[Scenario]], dict[str, str]] | None = None
    """Returns, for each name that it has made of private words, what a report for sharing calls it."""


_NO_METHOD = Method("")


class Methods:
    """The table of methods, as the engine uses it."""

    def __init__(self, methods: Iterable[Method] = ()) -> None:
        self._by_name = {method.name: method for method in methods}
        self.suites: dict[str, Callable[[Any], list[Scenario]]] = {}
        for method in self._by_name.values():
            self.suites.update(method.suites)

    def _method_of(self, scenario: Scenario) -> Method:
        """Return the scenario's method. One that belongs to none gets a method with no hooks."""
        return self._by_name.get(scenario.suite or "", _NO_METHOD)

    def suite(self, name: str, source: Any = None) -> list[Scenario]:
        """Build the scenarios of the suite with this name."""
        build = self.suites.get(str(name).strip().casefold())
        if build is None:
            raise InputError(unknown_name("suite", name, self.suites))
        return build(source)

    def prepare(self, scenario: Scenario, seed: int | None) -> Scenario:
        """Let the scenario's method complete it, as by inventing facts from the seed."""
        method = self._method_of(scenario)
        return method.prepare(scenario, seed) if method.prepare else scenario

    def arrange(self, scenarios: list[Scenario], config: "RunConfig") -> list[Scenario]:
        """Let each method adapt the whole list of scenarios to the run."""
        for method in self._by_name.values():
            if method.arrange:
                scenarios = method.arrange(scenarios, config)
        return scenarios

    def check(self, scenario: Scenario, config: "RunConfig") -> None:
        """Let the scenario's method refuse what it cannot play with this config."""
        method = self._method_of(scenario)
        if method.check:
            method.check(scenario, config)

    def tests_memory(self, scenario: Scenario) -> bool:
        """Whether the scenario needs an agent whose memory is shown to be isolated."""
        return self._method_of(scenario).tests_memory

    def needs_memory_in_sight(self, scenario: Scenario) -> bool:
        """Whether the scenario can pass only for an agent that was seen to write to the sandbox's memory."""
        needs_it = self._method_of(scenario).needs_memory_in_sight
        return needs_it is not None and needs_it(scenario)

    def player(self, scenario: Scenario) -> Player | None:
        """Return the method's own way to play the scenario, or None for the plain loop."""
        method = self._method_of(scenario)
        return method.player(scenario) if method.player else None

    def estimate(self, scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
        """Estimate the model calls of one trial."""
        method = self._method_of(scenario)
        estimate = method.estimate or self.estimate_steps
        return estimate(scenario, arm, participants)

    def estimate_steps(self, scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
        """Estimate the model calls of playing and scoring the scenario's steps, with no player of its method's."""
        method = self._method_of(scenario)
        asks_judge = method.asks_judge(scenario) if method.asks_judge else False
        return estimate_trial(scenario, arm, participants, method_asks_judge=asks_judge)

    def evaluators(self, scenario: Scenario) -> Sequence[Evaluator]:
        """Return the evaluators that score this scenario."""
        method = self._method_of(scenario)
        return method.evaluators(scenario) if method.evaluators else DEFAULTS

    async def summaries(self, results: Results, judge: Judge | None) -> list[Summary]:
        """Let each method draw its verdicts across the trials of a finished run."""
        summaries = []
        for method in self._by_name.values():
            summary = await method.summarize(results, judge) if method.summarize else None
            if summary:
                summaries.append(summary)
        return summaries

    def sections(self, results: Results) -> list[Section]:
        """Collect each method's sections of the report."""
        sections = []
        for method in self._by_name.values():
            if method.sections:
                sections += method.sections(results)
        return sections

    def aliases(self, scenarios: Sequence[Scenario]) -> dict[str, str]:
        """Collect the names that a report for sharing must replace, each with its replacement."""
        aliases = {}
        for method in self._by_name.values():
            if method.aliases:
                aliases.update(method.aliases(scenarios))
        return aliases
