"""The one runner: keeps trials in progress within the budget, saves each as it ends, and resumes.

`execute` takes a checked `Plan`. It opens the run folder (`folder.py`), and its workers call `run_trial` (`trials.py`)
for each trial that the folder lacks. Then each method sums the run up.
"""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from .._util.errors import IdentityEvalError
from .._util.files import write_atomically
from .._util.sync import fewer_collections
from .._util.text import plural
from ..judge.budget import Account, Amount, active_account
from ..judge.judge import DeadJudgeError
from ..judge.provider_errors import pause_after
from ..sandbox.arm import origin_of
from ..sandbox.reads import Reads, reads_since_import, watching
from ..schema.results import Manifest, Results, TrialSpool
from ..schema.scenario import Scenario
from ..schema.transcript import Trial, TrialKey
from .concurrency import CONCURRENCY, require_concurrency, together, turns_in_flight
from .estimate import Estimate
from .file_hashes import hashes_of_reads
from .fingerprint import noting_own_changes
from .folder import TrialLog, attach, opened, save_reads
from .method import Summary
from .plan import Plan
from .trials import Stages, met_an_outage, needs_another_try, only_needs_scores, run_trial

Progress = Callable[[int, int, Trial | None], None]
"""Told how many trials have ended, of how many, and which has just ended."""

_MOST_DOUBLINGS = 4
"""How often the pause between trials may double during an outage."""


async def execute(
    plan: Plan,
    *,
    concurrency: int = CONCURRENCY,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run each trial of the plan that `out` does not hold yet, and then let the methods sum the run up.

    A run that the budget or a dead judge stops is returned as far as it got, with a notice and no summaries.

    Args:
        plan: What to run.
        concurrency: The most turns that may be in flight at once.
        out: The run folder. Without one, nothing is saved.
        progress: Called before the first trial, and after each.
    """
    require_concurrency(concurrency)
    folder = None if out is None else Path(out).expanduser()
    manifest = plan.manifest()
    with _opened_run(plan, manifest, folder) as (run, log):
        trials = _Trials(run, log, progress)
        waiting = trials.take_up(plan.executor.take_up(run))
        is_resumed = run.manifest.id != manifest.id
        only_joins_runs = plan.executor.brings_scores and not plan.executor.calls_agent
        if is_resumed and not only_joins_runs:
            run.notices.append(f"Resumed {folder}: reused {trials.done} of {plural(trials.total, 'trial')}.")
        plan.config.world_answers.keep_in(folder)

        stop_reason = await _run_waiting(plan, run, trials, waiting, concurrency)
        run.notices += plan.executor.notices
        run.trials = trials.in_order()
        if stop_reason:
            remedy = "Run it again to go on" if folder else "Give `out` to be able to go on"
            run.notices.append(f"{stop_reason} {remedy}.")
            return run
        await _sum_up(plan, run, trials)
    return run


def _opened_run(
    plan: Plan, manifest: Manifest, folder: Path | None
) -> AbstractContextManager[tuple[Results, TrialLog | None]]:
    """Open the run folder, or start a run that is kept in memory only and has no log."""
    if folder:
        return opened(folder, manifest, plan.config.methods, allow_changed=plan.allow_changed)
    run = Results(manifest, notices=list(manifest.notices))
    return nullcontext((run, None))


class _Trials:
    """The trials of a run in progress: the latest try of each, and the count of those that are done."""

    def __init__(self, run: Results, log: TrialLog | None, progress: Progress | None) -> None:
        self.by_key = TrialSpool(run.trials)
        self.total = 0
        self.done = 0
        self._run = run
        self._log = log
        self._progress = progress

    def take_up(self, keys: Sequence[TrialKey]) -> list[TrialKey]:
        """Count these trials as the run's work, and return those that are missing or need another try."""
        waiting = [key for key in keys if key not in self.by_key or needs_another_try(self.by_key[key])]
        self.total = len(keys)
        self.done = len(keys) - len(waiting)
        return waiting

    def keep(self, trial: Trial) -> None:
        """Put the trial in the place of any earlier try, and save it unless the folder has it already."""
        if self._log and trial != self.by_key.get(trial.key):
            self._log.append(trial)
        self.by_key.add(trial)

    def report_progress(self, trial: Trial | None) -> None:
        if self._progress:
            self._progress(self.done, self.total, trial)

    def in_order(self) -> Sequence[Trial]:
        return self.by_key.in_order(self._run.manifest.trial_keys)


async def _run_waiting(
    plan: Plan, run: Results, trials: _Trials, waiting: Sequence[TrialKey], concurrency: int
) -> str | None:
    """Run and keep the waiting trials. Returns why the run stopped early, or None if it did not."""
    if waiting:
        await plan.config.make_ready()
    trials.report_progress(None)
    with _watched(plan, run) as save_what_was_read:

        def on_trial_end(trial: Trial) -> None:
            save_what_was_read()  # first, so that no trial is ever saved without it
            trials.keep(trial)
            trials.done += 1
            trials.report_progress(trial)

        scheduler = _Scheduler(plan, waiting, trials.by_key, on_trial_end)
        return await scheduler.run(plan.config.concurrency(concurrency))


async def _sum_up(plan: Plan, run: Results, trials: _Trials) -> None:
    """Have each method draw its verdicts across the trials, and keep them with the run."""
    summaries = await plan.budget.charged(plan.config.methods.summaries(run, plan.config.judge))
    for summary in summaries:
        for trial in summary.trials:
            trials.keep(trial)
        _save_beside_trials(summary, run)
    run.trials = trials.in_order()


def _save_beside_trials(summary: Summary, run: Results) -> None:
    """Keep a summary's attachments with the run, and write its files into the run folder."""
    for name, data in summary.attachments.items():
        attach(run, name, data)
    for name, text in summary.files.items():
        if run.folder and (name in summary.renewed or not (run.folder / name).exists()):
            write_atomically(run.folder / name, text)


@contextmanager
def _watched(plan: Plan, run: Results) -> Iterator[Callable[[], None]]:
    """Watch the agents for their fingerprints. Gives a function that saves what they have read so far."""
    agents = list(plan.config.agents.values())
    with noting_own_changes(agents, plan.config.evaluators):
        if run.folder is None or not agents:
            yield lambda: None
            return
        is_from_command = all(origin_of(agent.deployed or agent.arm) for agent in agents)
        earlier_reads = reads_since_import() if is_from_command else None
        reads = earlier_reads or Reads()

        def save() -> None:
            save_reads(run, hashes_of_reads(reads))

        try:
            with watching(reads):
                yield save
        finally:
            with suppress(IdentityEvalError):  # a full disk has been reported by now
                save()  # a trial that was cut short may have written to a file that the agent keeps


class _Scheduler:
    """Has a pool of workers take the waiting trials in order, for as long as the budget and the judge last."""

    def __init__(
        self,
        plan: Plan,
        keys: Sequence[TrialKey],
        earlier: Mapping[TrialKey, Trial],
        on_trial_end: Callable[[Trial], None],
    ) -> None:
        self._plan = plan
        self._earlier = earlier
        self._on_trial_end = on_trial_end
        self._waiting = list(reversed(keys))
        """The next trial is the last."""
        self._estimates: dict[tuple[str, str], Estimate] = {}
        self._dead_judge: DeadJudgeError | None = None
        self._scenarios = {scenario.id: scenario for scenario in plan.scenarios}

    async def run(self, concurrency: int) -> str | None:
        """Run the waiting trials. Returns why they were stopped early, or None if they were not."""
        budget = self._plan.budget
        most_turns = budget.limits.concurrency(concurrency)
        stages = Stages(most_turns)
        workers = self._worker_count(most_turns)
        with turns_in_flight(most_turns), fewer_collections():
            await together(self._work(self._new_account(), stages) for _ in range(workers))

        if self._dead_judge:
            return f"Stopped. {self._dead_judge}"
        if self._waiting:
            budget.cut_short = True
        if budget.cut_short and budget.shortage:  # an earlier run may have spent it
            return f"Stopped, since the next trial does not fit the budget: {budget.shortage}."
        return None

    def _worker_count(self, most_turns: int) -> int:
        workers = most_turns
        if most_turns > 1 and self._plan.executor.calls_agent and self._plan.participants.judge:
            workers *= 2  # a trial that is being judged plays no turn, so another takes its place
        return min(workers, len(self._waiting))

    def _new_account(self) -> Account | None:
        """Give a worker its account with the budget. A run without limits needs none."""
        budget = self._plan.budget
        return Account(budget) if budget.limits else None

    def _has_work(self) -> bool:
        return bool(self._waiting) and not self._dead_judge

    async def _work(self, account: Account | None, stages: Stages) -> None:
        """Run one trial after another, until none is left or the next cannot be paid for or judged."""
        outages_in_a_row = 0
        active_account.set(account)
        while self._has_work():
            key = self._waiting[-1]
            scenario_id, arm, repeat = key
            scenario = self._scenarios[scenario_id]
            earlier = self._earlier.get(key)
            if account and not self._reserve(account, scenario, arm, earlier):
                return  # a worker that is still at work will look again
            self._waiting.pop()

            trial = await run_trial(self._plan, scenario, arm, repeat, earlier, account, stages)
            if account:
                account.close()
                if account.agent_refused:  # the budget cut the trial short, so it is not kept
                    return
            self._on_trial_end(trial)

            if self._has_work() and not await self._judge_is_alive():
                return
            if self._plan.executor.calls_agent and met_an_outage(trial):
                outages_in_a_row += 1
            else:
                outages_in_a_row = 0
            if outages_in_a_row > 1 and self._waiting:  # so that an outage does not run through every trial in seconds
                doublings = min(outages_in_a_row - 1, _MOST_DOUBLINGS)
                await asyncio.sleep(pause_after(doublings))

    async def _judge_is_alive(self) -> bool:
        """Check the judge, whose quota can run out in mid-run. Its death stops every worker."""
        try:
            await self._plan.config.require_judge()
        except DeadJudgeError as error:
            self._dead_judge = error
            return False
        return True

    def _reserve(self, account: Account, scenario: Scenario, arm: str, earlier: Trial | None) -> bool:
        """Set the trial's likely cost aside in the budget. Returns whether it fits."""
        cost = self._likely_cost(scenario, arm, earlier)
        return not cost.calls or account.open(cost)

    def _likely_cost(self, scenario: Scenario, arm: str, earlier: Trial | None) -> Amount:
        """Return what is still to be paid for a trial: all of it, only its judging, or nothing."""
        estimate = self._estimate(scenario, arm)
        executor = self._plan.executor
        if executor.calls_agent and not only_needs_scores(earlier, executor):
            return estimate.likely
        if executor.brings_scores:
            return Amount()
        return estimate.judged_only().likely

    def _estimate(self, scenario: Scenario, arm: str) -> Estimate:
        key = (scenario.id, arm)
        if key not in self._estimates:
            participants = self._plan.participants
            record = next(record for record in participants.arms if record.name == arm)
            self._estimates[key] = self._plan.config.methods.estimate(scenario, record, participants)
        return self._estimates[key]
