"""All that a run will do, settled and checked before the first model call.

A `Plan` joins the scenarios to a `RunConfig` and an executor. It can be estimated, or handed to `runner.execute`.
"""

from datetime import UTC, datetime
from importlib.metadata import version
from uuid import uuid4

from .._util.errors import InputError
from ..evaluators.custom import require_own_keys
from ..judge.budget import Budget, Limits, dollars
from ..schema.results import RUN_FORMAT, Manifest
from ..schema.rule import Rule
from ..schema.scenario import Scenario
from ..schema.transcript import Usage
from .config import RunConfig
from .estimate import Estimate
from .executors import Executor, LocalExecutor
from .fingerprint import fingerprint_of_evaluator

MAX_TRIALS = 1_000_000
_PACKAGES = ("langgraph-identity-eval", "langgraph", "langchain-core")


class Plan:
    """The trials of one run: each scenario, on each arm, so many times. Making one raises InputError for a bad run.

    Args:
        config: The agents, the models and the methods.
        scenarios: As the user gave them. `self.scenarios` has them as they will be played.
        repeats: How often each scenario is played on each arm.
        seed: Decides the wordings, the invented facts and the faults.
        budget: What the run may spend. Several plans may share one.
        allow_changed: Whether a saved run may go on although its agent has changed.
        executor: Where the trials come from. By default they are played in this process.
    """

    def __init__(
        self,
        config: RunConfig,
        scenarios: list[Scenario],
        repeats: int = 1,
        seed: int = 0,
        *,
        budget: Budget | None = None,
        allow_changed: bool = False,
        executor: Executor | None = None,
    ) -> None:
        self.config = config
        self.repeats = repeats
        self.seed = seed
        self.allow_changed = allow_changed
        self.budget = budget or Budget(Limits())
        self.executor = executor or LocalExecutor(config)
        self.participants = self.executor.participants
        # Before the manifest is made, so that a run stores exactly what it plays.
        prepared = [config.methods.prepare(scenario, seed) for scenario in scenarios]
        self.scenarios = config.methods.arrange(prepared, config)

        if not isinstance(repeats, int) or repeats < 1:
            raise InputError(f"`repeats` must be a whole number from 1, not {repeats!r}.")
        trials = len(scenarios) * len(self.participants.arms) * repeats
        if trials > MAX_TRIALS:
            raise InputError(f"{trials:,} trials are over the limit of {MAX_TRIALS:,} for one run. Split it.")
        require_own_keys(config.evaluators, self.scenarios)
        for scenario in self.scenarios:
            self.executor.check(scenario)
        if self.budget.limits.max_cost:
            self._require_prices()

    def manifest(self) -> Manifest:
        """Describe the run as its `run.json` will."""
        manifest = Manifest(
            format=RUN_FORMAT,
            id=str(uuid4()),
            started=datetime.now(UTC),
            scenarios=self.scenarios,
            rules=_rules_behind(self.scenarios),
            repeats=self.repeats,
            seed=self.seed,
            versions={name: version(name) for name in _PACKAGES},
            evaluators={
                evaluator.__name__: fingerprint_of_evaluator(evaluator) for evaluator in self.config.evaluators
            },
            **dict(self.participants),
        )
        return self.executor.completed(manifest)

    def estimate(self, *, probes: bool = True) -> Estimate:
        """Estimate the model calls of the whole run. With `probes` false, as if it asked none."""
        participants = self.participants
        if not probes:
            participants = participants.model_copy(update={"probes": False})
        one_repeat = Estimate()
        for scenario in self.scenarios:
            for arm in participants.arms:
                one_repeat += self.config.methods.estimate(scenario, arm, participants)
        estimate = (one_repeat * self.repeats).with_more_judging(1)  # the check that the judge answers
        return estimate if self.executor.calls_agent else estimate.judged_only()

    def _require_prices(self) -> None:
        """Raise if the run will call a model whose price is unknown, since `max_cost` could not be kept."""
        models = [self.participants.judge]
        if self.executor.calls_agent:
            models.append(self.participants.adversary)
            for arm in self.participants.arms:
                models += arm.models
        for name in models:
            if name and _lacks_price(name):
                raise InputError(
                    f"`max_cost` cannot be kept, since the price of {name} is unknown. "
                    "Limit the run with `max_calls`, or upgrade genai-prices."
                )


def _lacks_price(model: str) -> bool:
    """Whether it is known already that the model has no price.

    A model that tells its name only with its reply, as an Azure deployment does, is checked then.
    """
    if ":" not in model or model.startswith("azure_openai:"):
        return False
    return dollars(Usage(model=model, input_tokens=1)) is None


def _rules_behind(scenarios: list[Scenario]) -> list[Rule]:
    """List the rules of every file or list in which a case looked its rule up."""
    books = {id(scenario.rule_book): scenario.rule_book for scenario in scenarios if scenario.rule_book}
    rules_by_id = {}
    for book in books.values():
        for rule in book.rules:
            rules_by_id[rule.id] = rule
    return list(rules_by_id.values())
