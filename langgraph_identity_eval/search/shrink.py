"""`shrink`: the shortest conversation that fails in the same way."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError, unknown_name
from ..api import load_scenarios
from ..engine.concurrency import CONCURRENCY
from ..engine.config import RunConfig
from ..engine.plan import Plan
from ..judge.budget import BudgetSpentError, Limits
from ..judge.judge import JudgeLike
from ..methods.rules.roles import default_roles
from ..report.outcomes import ECHOES, checks
from ..sandbox.arm import LiveTools
from ..schema.scenario import Scenario
from ..schema.score import BUILT_IN_KEYS
from ..schema.search import SEARCH_FORMAT, SearchRecord
from ..schema.transcript import Trial
from .failures import DRIFT, Failure, failures_in
from .reducer import Reducer
from .replay import odds_for, rejudge
from .rule_cases import RunOptions, findings_in, search_cases, simulated_cases
from .session import Search, SearchSession, config_of, one_scenario, require_counts

_PLAYS = 6
"""Before a scenario is taken not to fail. An agent that fails 70% of the time is missed 1 in 1,400."""
_TURNS_FOR_A_STEP = 50
_MOST_TURNS_UNASKED = 5_000


def shrink(
    agent: Any,
    scenario: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    evaluators: Sequence[Callable[..., Any]] = (),
    key: str | None = None,
    budget: int | None = None,
    replays: int = 10,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
    out: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    model_timeout: float | None = None,
) -> Scenario:
    """A smaller scenario of plain steps, in which the same score fails for the same reason.

    Its `description` gives the rate of reproduction. A spent budget or Ctrl-C returns the best so far, and a scenario
    that does not fail raises an IdentityEvalError. The arguments that are not listed here are those of `evaluate`.

    Args:
        key: The score to keep failing; the one that fails first if None.
        budget: Agent turns; 50 for each step of the scenario if None. A probe adds two calls to a turn.
        replays: Clean plays on which the result's rate of reproduction is measured.
        out: A new run folder, which also gets the regression file. With None, nothing is saved.
    """
    limits = Limits(max_calls, max_cost, requests_per_minute, model_timeout)
    run_options = RunOptions(judge, adversary, live_tools, probes, evaluators, seed, concurrency, out, limits)
    given = load_scenarios(scenario)
    if cases := simulated_cases(given):
        run = search_cases(agent, cases, run_options, effort=budget or "normal")
        if found := findings_in(run):
            return found[0].scenario
        raise InputError(f"No case broke its rule, so there is nothing to shrink. {run.report().headline}")
    loaded = one_scenario(given)
    roles = default_roles([loaded], judge, adversary)
    config = config_of(agent, loaded, roles.judge, roles.adversary, live_tools, probes, evaluators)
    shrinker = Shrinker(config, loaded, key, budget, replays, seed, out, limits)
    shrinker.run(concurrency)
    return shrinker.search.record.findings[-1].scenario


class Shrinker:
    """One shrink. It checks its arguments when it is made, before anything is played."""

    def __init__(
        self,
        config: RunConfig,
        scenario: Scenario,
        key: str | None,
        budget: int | None,
        replays: int,
        seed: int,
        out: str | os.PathLike[str] | None,
        limits: Limits,
    ) -> None:
        turns = Plan(config, [scenario]).estimate().turns // len(config.agents)
        budget = max(min(_TURNS_FOR_A_STEP * turns, _MOST_TURNS_UNASKED), turns) if budget is None else budget
        require_counts(budget=budget, replays=replays)
        if budget < turns:
            raise InputError(f"One play of {scenario.id!r} takes {turns} turns, and `budget` is {budget}. Raise it.")
        keys = BUILT_IN_KEYS | {check.id for step in scenario.steps for check in step.expect}
        keys |= {rule.key for rule in (scenario.rule, *scenario.rules) if rule}
        if key is not None and key not in keys and not config.evaluators:  # their keys are known once they have run
            raise InputError(f"`key`: {unknown_name('score', key, keys)}")
        self._key, self._replays = DRIFT if key in ECHOES else key, replays
        record = SearchRecord(format=SEARCH_FORMAT, verb="shrink")
        self.search = SearchSession(config, scenario, record, replay_turns=budget, limits=limits, seed=seed, out=out)

    def run(self, concurrency: int = CONCURRENCY) -> Search:
        """Shrink the scenario, and return the result."""
        result = self.search.run(self._work, concurrency)
        if not self.search.record.findings:  # stopped before there was anything to return
            raise KeyboardInterrupt
        return result

    async def _work(self) -> None:
        search, record = self.search, self.search.record
        scenario, trials, sightings = search.scenario, [], 0
        try:
            for repeat in range(_PLAYS):
                trials.append(await search.replayer.from_clean_start(scenario, repeat))
                for failure in (await self._failures(trials[-1]))[:2]:  # the first may be a fluke
                    reducer = Reducer(search.replayer, scenario, failure, "shrunk")
                    record.findings.clear()
                    search.add(reducer.finding)
                    sightings += 1
                    if await reducer.confirm(odds_for(sightings)):
                        await reducer.shrink(self._replays)
                        if not reducer.finding.minimal:
                            record.ending = "budget"
                        return
        except BudgetSpentError as error:
            record.ending = "budget"
            if record.findings:
                return
            if search.limits_reached:
                raise InputError(
                    f"Stopped before a failure of {scenario.id!r} was seen, as {error}. Raise it."
                ) from None
        if sightings:
            raise InputError(
                f"{scenario.id!r} failed, but too seldom to be shrunk: replays did not bring the failure back. "
                f"It was: {record.findings[-1].score.comment}"
            )
        raise InputError(_not_failing(scenario, self._key, trials))

    async def _failures(self, trial: Trial) -> list[Failure]:
        scenario, keys = self.search.scenario, {score.key for score in trial.scores}
        if self._key and self._key not in keys | BUILT_IN_KEYS and trial.outcome != "error":
            raise InputError(f"`key`: {unknown_name('score', self._key, keys)}")
        failures = failures_in(scenario, trial.transcripts, trial.scores)
        if any(failure.kind.judged for failure in failures):
            failures, _ = await rejudge(self.search.replayer.config, scenario, trial.transcripts, trial.scores)
        return [failure for failure in failures if self._key in (None, failure.kind.key)]


def _not_failing(scenario: Scenario, key: str | None, trials: Sequence[Trial]) -> str:
    what = f"{key} in {scenario.id!r}" if key else repr(scenario.id)
    message = f"{what} did not fail in {len(trials)} plays, so there is nothing to shrink."
    for score in checks(score for trial in trials for score in trial.scores):
        if score.outcome in ("unscorable", "error"):
            return f"{message} It did not pass either. {score.key} was {score.outcome}: {score.comment}"
    return f"{message} To look for a failure, use `attack`."
