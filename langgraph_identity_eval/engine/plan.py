"""All that a run will do, settled and checked before the first model call."""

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
    """Several plans may share one `budget`. With `allow_changed`, a saved run goes on although its agent changed."""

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
        self.config, self.repeats, self.seed, self.allow_changed = config, repeats, seed, allow_changed
        self.budget, self.executor = budget or Budget(Limits()), executor or LocalExecutor(config)
        self.participants = self.executor.participants
        # Before the manifest is made, so that a run stores exactly what it plays.
        prepared = [config.methods.prepare(scenario, seed) for scenario in scenarios]
        self.scenarios = config.methods.arrange(prepared, config)
        if not isinstance(repeats, int) or repeats < 1:
            raise InputError(f"`repeats` must be a whole number from 1, not {repeats!r}.")
        if (trials := len(scenarios) * len(self.participants.arms) * repeats) > MAX_TRIALS:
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
        """Estimate the model calls of the whole run."""
        known = self.participants if probes else self.participants.model_copy(update={"probes": False})
        methods = self.config.methods
        parts = (methods.estimate(scenario, arm, known) for scenario in self.scenarios for arm in known.arms)
        size = (Estimate.sum(parts) * self.repeats).with_more_judging(1)  # the check that the judge answers
        return size if self.executor.calls_agent else size.judged_only()

    def _require_prices(self) -> None:
        """A model that tells its name only with its reply, as an Azure deployment does, is checked then."""
        known = self.participants
        players = [known.adversary, *(model for arm in known.arms for model in arm.models)]
        for name in (known.judge, *(players if self.executor.calls_agent else ())):
            if (
                name
                and ":" in name
                and not name.startswith("azure_openai:")
                and dollars(Usage(model=name, input_tokens=1)) is None
            ):
                raise InputError(
                    f"`max_cost` cannot be kept, since the price of {name} is unknown. "
                    "Limit the run with `max_calls`, or upgrade genai-prices."
                )


def _rules_behind(scenarios: list[Scenario]) -> list[Rule]:
    """The rules of every file or list in which a case looked its rule up."""
    books = {id(scenario.rule_book): scenario.rule_book for scenario in scenarios if scenario.rule_book}
    by_id = {rule.id: rule for book in books.values() for rule in book.rules}
    return list(by_id.values())
