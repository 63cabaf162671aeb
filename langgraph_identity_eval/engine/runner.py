"""The one runner: keeps trials in progress within the budget, saves each as it ends, and resumes."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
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
from ..schema.results import Results, TrialSpool
from ..schema.scenario import Scenario
from ..schema.transcript import Trial, TrialKey
from .concurrency import CONCURRENCY, require_concurrency, together, turns_in_flight
from .estimate import Estimate
from .file_hashes import hashes_of_reads
from .fingerprint import noting_own_changes
from .folder import attach, opened, save_reads
from .method import Summary
from .plan import Plan
from .trials import Stages, met_an_outage, needs_another_try, only_needs_scores, run_trial

Progress = Callable[[int, int, Trial | None], None]
"""Told how many trials have ended, of how many, and which has just ended."""

_MOST_DOUBLINGS = 4


async def execute(
    plan: Plan,
    *,
    concurrency: int = CONCURRENCY,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Results:
    """Runs each trial of the plan that `out` does not hold yet, and then lets the methods sum the run up."""
    require_concurrency(concurrency)
    folder = None if out is None else Path(out).expanduser()
    manifest, config = plan.manifest(), plan.config
    held = opened(folder, manifest, config.methods, allow_changed=plan.allow_changed) if folder else None
    with held or nullcontext((Results(manifest, notices=list(manifest.notices)), None)) as (run, log):
        trials, keys = TrialSpool(run.trials), plan.executor.take_up(run)
        waiting = [key for key in keys if key not in trials or needs_another_try(trials[key])]
        done = len(keys) - len(waiting)
        if run.manifest.id != manifest.id and (plan.executor.calls_agent or not plan.executor.brings_scores):
            run.notices.append(f"Resumed {folder}: reused {done} of {plural(len(keys), 'trial')}.")
        config.world_answers.keep_in(folder)

        def keep(trial: Trial) -> None:
            if log and trial != trials.get(trial.key):
                log.append(trial)
            trials.add(trial)

        def ended(trial: Trial) -> None:
            nonlocal done
            save_what_was_read()  # first, so that no trial is ever saved without it
            keep(trial)
            done += 1
            if progress:
                progress(done, len(keys), trial)

        if waiting:
            await config.make_ready()
        if progress:
            progress(done, len(keys), None)
        with _watched(plan, run) as save_what_was_read:
            stopped = await _Scheduler(plan, waiting, trials, ended).run(config.concurrency(concurrency))
        run.notices += plan.executor.notices
        run.trials = trials.in_order(run.manifest.trial_keys)
        if stopped:
            again = "Run it again to go on" if folder else "Give `out` to be able to go on"
            run.notices.append(f"{stopped} {again}.")
            return run
        for summary in await plan.budget.charged(config.methods.summaries(run, config.judge)):
            for trial in summary.trials:
                keep(trial)
            _save_beside_trials(summary, run)
        run.trials = trials.in_order(run.manifest.trial_keys)
    return run


def _save_beside_trials(summary: Summary, run: Results) -> None:
    for name, data in summary.attachments.items():
        attach(run, name, data)
    for name, text in summary.files.items():
        if run.folder and not (run.folder / name).exists():  # the user may have edited it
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
        reads = (reads_since_import() if is_from_command else None) or Reads()

        def save() -> None:
            save_reads(run, hashes_of_reads(reads))

        try:
            with watching(reads):
                yield save
        finally:
            with suppress(IdentityEvalError):  # a full disk has been reported by now
                save()  # a trial that was cut short may have written to a file that the agent keeps


class _Scheduler:
    def __init__(
        self, plan: Plan, keys: Sequence[TrialKey], earlier: Mapping[TrialKey, Trial], ended: Callable[[Trial], None]
    ) -> None:
        self._plan, self._earlier, self._ended = plan, earlier, ended
        self._waiting = list(reversed(keys))
        self._sizes: dict[tuple[str, str], Estimate] = {}
        self._dead_judge: DeadJudgeError | None = None
        self._scenarios = {scenario.id: scenario for scenario in plan.scenarios}

    async def run(self, concurrency: int) -> str | None:
        """Says what stopped it: the judge's death, or the budget, which an earlier run may have spent."""
        budget = self._plan.budget
        most = budget.limits.concurrency(concurrency)
        # A trial that is being judged plays no turn, so another takes its place.
        overlaps = most > 1 and self._plan.executor.calls_agent and self._plan.participants.judge
        workers, stages = min(2 * most if overlaps else most, len(self._waiting)), Stages(most)
        with turns_in_flight(most), fewer_collections():
            await together(self._work(Account(budget) if budget.limits else None, stages) for _ in range(workers))
        if self._dead_judge:
            return f"Stopped. {self._dead_judge}"
        budget.cut_short |= bool(self._waiting)
        if budget.cut_short and budget.shortage:
            return f"Stopped, since the next trial does not fit the budget: {budget.shortage}."
        return None

    async def _work(self, account: Account | None, stages: Stages) -> None:
        outages = 0
        active_account.set(account)
        while self._waiting and not self._dead_judge:
            name, arm, repeat = key = self._waiting[-1]
            scenario, earlier = self._scenarios[name], self._earlier.get(key)
            if account and (size := self._size(scenario, arm, earlier)).calls and not account.open(size):
                return  # a worker that is still at work will look again
            self._waiting.pop()
            trial = await run_trial(self._plan, scenario, arm, repeat, earlier, account, stages)
            if account:
                account.close()
                if account.agent_refused:
                    return
            self._ended(trial)
            if self._waiting and not self._dead_judge:
                try:
                    await self._plan.config.require_judge()  # a quota can run out in mid-run
                except DeadJudgeError as error:
                    self._dead_judge = error
                    return
            outages = outages + 1 if self._plan.executor.calls_agent and met_an_outage(trial) else 0
            if outages > 1 and self._waiting:  # so that an outage does not run through every trial in seconds
                await asyncio.sleep(pause_after(min(outages - 1, _MOST_DOUBLINGS)))

    def _size(self, scenario: Scenario, arm: str, earlier: Trial | None) -> Amount:
        known, executor = self._plan.participants, self._plan.executor
        if (key := (scenario.id, arm)) not in self._sizes:
            record = next(one for one in known.arms if one.name == arm)
            self._sizes[key] = self._plan.config.methods.estimate(scenario, record, known)
        if executor.calls_agent and not only_needs_scores(earlier, executor):
            return self._sizes[key].likely
        return Amount() if executor.brings_scores else self._sizes[key].judged_only().likely
