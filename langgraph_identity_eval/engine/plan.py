"""All that a run will do, settled and checked before the first model call."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from uuid import uuid4

from ..judge.budget import Limits, dollars
from ..schema.errors import InputError
from ..schema.results import RUN_FORMAT, Manifest, Roster
from ..schema.scenario import Scenario
from ..schema.transcript import Usage
from .cast import Cast
from .estimate import Estimate, estimate_trial
from .roster import roster_of
from .served import ServedCast

MAX_TRIALS = 1_000_000
_PACKAGES = ("langgraph-identity-eval", "langgraph", "langchain-core")


@dataclass(frozen=True)
class Plan:
    cast: Cast
    scenarios: list[Scenario]
    repeats: int = 1
    seed: int = 0
    limits: Limits = field(default_factory=Limits)
    allow_changed: bool = False
    """Go on with a saved run although the agent's fingerprint differs."""

    def __post_init__(self) -> None:
        if not isinstance(self.repeats, int) or self.repeats < 1:
            raise InputError(f"`repeats` must be a whole number from 1, not {self.repeats!r}.")
        if (trials := len(self.scenarios) * len(self.roster.arms) * self.repeats) > MAX_TRIALS:
            raise InputError(f"{trials:,} trials are over the limit of {MAX_TRIALS:,} for one run. Split it.")
        for scenario in self.scenarios:
            self.cast.check(scenario)
        if self.limits.max_cost:
            self._require_prices()

    @cached_property
    def roster(self) -> Roster:
        return self.cast.roster if isinstance(self.cast, ServedCast) else roster_of(self.cast)

    def manifest(self) -> Manifest:
        return Manifest(
            format=RUN_FORMAT,
            id=str(uuid4()),
            started=datetime.now(UTC),
            scenarios=self.scenarios,
            repeats=self.repeats,
            seed=self.seed,
            versions={name: version(name) for name in _PACKAGES},
            **dict(self.roster),
        )

    def estimate(self) -> Estimate:
        roster = self.roster
        parts = (estimate_trial(scenario, arm, roster) for scenario in self.scenarios for arm in roster.arms)
        return Estimate.sum(parts, self.repeats)

    def _require_prices(self) -> None:
        """A model that tells its name only with its reply is checked then."""
        roster = self.roster
        for name in (roster.judge, roster.adversary, *(model for arm in roster.arms for model in arm.models)):
            if name and ":" in name and dollars(Usage(model=name, input_tokens=1)) is None:
                raise InputError(
                    f"`max_cost` cannot be kept, since the price of {name} is unknown. "
                    "Limit the run with `max_calls`, or upgrade genai-prices."
                )
