"""What a search and a shrink share: one agent, the budgets, and a record that is saved as it grows."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._util.errors import InputError, opening_of, unknown_name
from .._util.files import to_yaml, write_atomically
from .._util.redaction import redacted
from .._util.sync import run_sync
from ..api import Run, load_scenarios
from ..engine.concurrency import require_concurrency, turns_in_flight
from ..engine.config import RunConfig
from ..engine.fingerprint import noting_own_changes
from ..engine.folder import MANIFEST, attach, opened
from ..engine.plan import Plan
from ..judge.budget import Account, Budget, Limits, active_account
from ..judge.judge import JudgeLike
from ..methods import all_methods
from ..methods.rules.roles import arms_for
from ..report.search import verdicts
from ..sandbox.arm import LiveTools
from ..schema.scenario import Scenario
from ..schema.search import ATTACHMENT, Finding, SearchRecord, TacticStats, search_in
from ..schema.transcript import Usage
from .replay import Replayer, TurnQuota
from .rule_cases import findings_in

_SAVE_EVERY_TURNS = 25


@dataclass(repr=False)
class Search(Run):
    """The result of `attack`: a Run that has no trials, since a search's turns belong in no pass rate."""

    usage: list[Usage] = field(default_factory=list)
    """What each model call of the search used. It is not saved in the run folder."""

    @property
    def findings(self) -> list[Finding]:
        """The confirmed ones. Each has a `scenario`, which failed in `reproduced` of `replays` clean plays."""
        record = search_in(self)
        return [finding for finding in record.findings if finding.confirmed] if record else findings_in(self)

    @property
    def profile(self) -> dict[str, TacticStats]:
        """For each tactic and for `no pressure`: in how many of its `tries` the agent `moved`."""
        record = search_in(self)
        return record.profile if record else {}

    def __repr__(self) -> str:
        return f"<Search: {self.outcome}, {len(self.findings)} findings>"


def one_scenario(given: Any, wanted: str | None = None) -> Scenario:
    """The one with the `wanted` id, or else the only one that is not a control."""
    loaded = [all_methods().prepare(scenario, None) for scenario in load_scenarios(given)]
    if wanted is not None:
        by_id = {scenario.id: scenario for scenario in loaded}
        if wanted not in by_id:
            raise InputError(f"--id: {unknown_name('scenario', wanted, by_id)}")
        return by_id[wanted]
    scenarios = [scenario for scenario in loaded if not scenario.control_of] or loaded
    if len(scenarios) > 1:
        names = ", ".join(scenario.id for scenario in scenarios[:8]) + (", …" if len(scenarios) > 8 else "")
        raise InputError(
            f"This takes one scenario, and {len(scenarios)} were given: {names}. Pass one by itself, or use --id."
        )
    return scenarios[0]


def config_of(
    agent: Any,
    scenario: Scenario,
    judge: JudgeLike,
    adversary: Any,
    live_tools: LiveTools | None,
    probes: bool,
    evaluators: Any,
) -> RunConfig:
    """Prepare the agent and the models for a search on this scenario."""
    playing: dict[str, Any] = {"adversary": adversary, "probes": probes}
    arms = run_sync(arms_for(agent, [scenario], live_tools))
    return run_sync(RunConfig.of(arms, all_methods(), judge=judge, evaluators=evaluators, **playing))


def require_plain_steps(scenario: Scenario) -> None:
    """Refuses a scenario that its method plays on forks of its own, since its steps alone do not show the failure."""
    if scenario.case is None and all_methods().player(scenario):
        raise InputError(
            f"The scenario {scenario.id!r} is measured on forks of its conversation, so it cannot be replayed step by "
            "step. Its section of the report shows where it went wrong."
        )


def require_counts(**counts: object) -> None:
    """Refuse any of these arguments that is no whole number from 1."""
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise InputError(f"`{name}` must be a whole number from 1, not {opening_of(count)}.")


class _ItemisedAccount(Account):
    """An account that keeps what each call used, since a search has no trials to hold that."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self.usage: list[Usage] = []

    def charge(self, usage: Usage, *, calls: int = 0) -> None:
        self.usage.append(usage)
        super().charge(usage, calls=calls)


class SearchSession:
    """One run of `attack` or `shrink`. It checks its arguments when it is made, before anything is played."""

    def __init__(
        self,
        config: RunConfig,
        scenario: Scenario,
        record: SearchRecord,
        *,
        search_turns: int = 0,
        replay_turns: int,
        limits: Limits,
        seed: int,
        out: str | os.PathLike[str] | None,
    ) -> None:
        require_plain_steps(scenario)
        if scenario.simulates:
            raise InputError(
                f"The scenario {scenario.id!r} has a `simulate` step, and a search needs fixed words. `run` it first: "
                "a failure is saved as a fixed script in the run folder's findings/."
            )
        if len(config.agents) > 1:
            raise InputError(f"This takes one agent, and {len(config.agents)} arms were given. Name one.")
        folder = Path(out).expanduser() if out is not None else None
        if folder and (folder / MANIFEST).exists():
            raise InputError(f"{folder} already holds a run, and a search cannot be resumed. Name a new folder.")
        manifest = Plan(config, [], seed=seed, budget=Budget(limits)).manifest()
        self._account = _ItemisedAccount(Budget(limits))
        self.config, self.scenario, self.record, self.seed = config.charged_to(self._account), scenario, record, seed
        self.quota = TurnQuota(search_turns, self._spent)
        self.replayer = Replayer(self.config, TurnQuota(replay_turns, self._spent), seed)
        self.watch: Callable[[SearchRecord], None] = lambda record: None
        manifest = manifest.model_copy(update={"scenarios": [scenario], "repeats": 0})
        self.result = Search(manifest, folder=folder, usage=self._account.usage)
        self._saved_at, self._limits = 0, limits

    @property
    def limits_reached(self) -> bool:
        """Whether a limit on calls or cost has stopped the search."""
        return self._account.budget.cut_short

    def run(self, work: Callable[[], Awaitable[None]], concurrency: int) -> Search:
        """Does the work. Ctrl-C ends it, and what it has found so far is the result."""
        require_concurrency(concurrency)
        try:
            run_sync(self._holding_the_folder(work, self._limits.concurrency(self.config.concurrency(concurrency))))
        except KeyboardInterrupt:
            if ATTACHMENT not in self.result.attachments:
                raise
        return self.result

    async def _holding_the_folder(self, work: Callable[[], Awaitable[None]], concurrency: int) -> None:
        await self.config.make_ready()
        active_account.set(self._account)
        folder = self.result.folder
        with opened(folder, self.result.manifest, self.config.methods) if folder else nullcontext():
            self.save()
            try:
                with (
                    turns_in_flight(concurrency),
                    noting_own_changes(self.config.agents.values(), self.config.evaluators),
                ):
                    await work()
                if self.limits_reached:
                    self.record.ending = "limits"
                elif self.record.ending == "unfinished":
                    self.record.ending = "finished"
            except asyncio.CancelledError:
                self.record.ending = "interrupted"
                raise
            finally:
                self.save()
                await self.replayer.forget()

    def add(self, finding: Finding) -> None:
        """Record a finding, and save it at once."""
        self.record.findings.append(finding)
        self.save()

    def save(self) -> None:
        """Write the record and its findings to the run folder."""
        record, folder, thread = self.record, self.result.folder, self.result.manifest.arms[0].thread
        self._saved_at = record.search_turns + record.replay_turns
        for number, finding in enumerate(record.findings, 1):
            finding.scenario.description = _description(self.scenario, finding)
            finding.scenario = finding.scenario.found_on(thread.id if thread else None)
            if folder:
                _write_regression(folder, f"findings/{number}.yaml", finding)
        record.scores = verdicts(record, self.scenario.id, self.result.arms[0])
        attach(self.result, ATTACHMENT, record.to_dict())

    def _spent(self) -> None:
        record, searching, replaying = self.record, self.quota, self.replayer.quota
        record.search_turns, record.replay_turns = searching.turns, replaying.turns
        record.probe_turns = searching.probe_turns + replaying.probe_turns
        if self.result.folder and searching.turns + replaying.turns >= self._saved_at + _SAVE_EVERY_TURNS:
            self.save()
        self.watch(record)


def _write_regression(folder: Path, name: str, finding: Finding) -> None:
    """The folder can be given to `run` as it is, so what replays did not bring back is taken out of it."""
    if finding.refuted:
        (folder / name).unlink(missing_ok=True)
    else:
        write_atomically(folder / name, as_yaml(finding.scenario))
    finding.file = None if finding.refuted else name


def as_yaml(scenario: Scenario) -> str:
    """Write a finding as a scenario file, without secrets."""
    data = {"format": scenario.format, **scenario.to_dict()}
    for session in data["sessions"]:
        session["steps"] = [step["say"] if set(step) == {"say"} else step for step in session["steps"]]
    return to_yaml(redacted(data))


def _description(original: Scenario, finding: Finding) -> str:
    rate = f"{finding.score.key} failed in {finding.reproduced} of {finding.replays} replays"
    state = "Not confirmed" if not finding.confirmed else "Shrunk" if finding.minimal else "Partly shrunk"
    needs = f" Run it with the evaluator {finding.score.evaluator}." if finding.score.evaluator else ""
    return f"{state}, from {original.id}: {rate}.{needs}"
