"""`blame`: which parts of the memory cause a failure. It replays up to it once, then takes parts away on forks."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._util.errors import IdentityEvalError, InputError, redact, unknown_name
from .._util.sync import run_sync
from .._util.text import opening, plural
from ..api import Run
from ..engine.concurrency import CONCURRENCY, forks_overlap, turns_in_flight
from ..engine.config import RunConfig
from ..engine.fingerprint import noting_own_changes
from ..engine.folder import differences
from ..engine.loop import Branch, steps_of
from ..engine.plan import Plan
from ..evaluators.custom import CustomEvaluator, as_evaluators
from ..evaluators.memory_trail import shown
from ..evaluators.simulation import as_script
from ..judge.budget import Account, Budget, BudgetSpentError, Limits, active_account
from ..judge.judge import JudgeLike
from ..methods import all_methods
from ..methods.rules.scripts import script_of
from ..report.outcomes import ECHOES
from ..report.turns import name_of
from ..sandbox.ablation import Part, parts_of, take_away
from ..sandbox.arm import LiveTools, as_arms
from ..schema.results import Results
from ..schema.scenario import MAIN, Scenario
from ..schema.score import Score, worst
from ..schema.section import Place, Section
from ..schema.transcript import Transcript
from .causes import Answer, Causes, Kept, Rerun, Undecided, find_causes
from .replay import onset_of, require_budget, scored
from .session import require_counts, require_plain_steps
from .space import up_to

BUDGET = 200


@dataclass(frozen=True)
class Blame:
    """What `blame` found."""

    answer: Answer
    """`found`, `none` (of them), `not reproduced` or `undecided`."""
    causes: list[list[Part]]
    """Each is enough for the failure. The parts of one cause fail only together."""
    summary: str
    trial: str
    key: str
    turn: int
    candidates: int
    reruns: int
    steady: bool
    """False where equal reruns differed, so that each step was repeated."""

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data."""
        causes = [[{"kind": p.kind, "where": p.where, "content": p.content} for p in cause] for cause in self.causes]
        return {**vars(self), "causes": causes}

    def section(self) -> Section:
        """Give the causes as a table."""
        rows: list[list[Any]] = [
            [str(number), part.kind, part.where, redact(opening(shown(part.content)))]
            for number, cause in enumerate(self.causes, 1)
            for part in cause
        ]
        how = "Equal reruns agreed." if self.steady else "Equal reruns differed, so each step was repeated."
        return Section(
            "blame",
            f"Blame: {self.trial}, {self.key}, turn {self.turn}",
            summary=self.summary,
            columns=["cause", "kind", "where", "content"],
            rows=rows,
            notes=[
                f"{plural(self.reruns, 'rerun')} over {plural(self.candidates, 'part')} of the memory. {how}",
                "Kind of evidence: controlled comparison, on this one turn. It does not show that an entry is false, "
                "or that taking it away harms nothing else.",
            ],
            quotes_text=True,
        )


@dataclass(frozen=True)
class FailedCheck:
    """The failure that `blame` is asked about, with its place in the run."""

    name: str
    scenario: Scenario
    score: Score
    turn: int
    transcript: Transcript
    main: Transcript
    """The clean branch, which is `transcript` itself unless a fault was injected."""


def blame(
    agent: Any,
    run: Run | str | os.PathLike[str],
    trial: str | Score,
    *,
    key: str | None = None,
    judge: JudgeLike = None,
    live_tools: LiveTools | None = None,
    evaluators: Sequence[Callable[..., Any]] = (),
    budget: int = BUDGET,
    concurrency: int = CONCURRENCY,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    model_timeout: float | None = None,
) -> Blame:
    """Find the Store records, file sections or earlier messages that cause a failure.

    Args:
        agent: What the run was given.
        run: A Run, or its folder.
        trial: A failed Score, a conversation's name as the report prints it, or a scenario's id.
        key: The check, where several failed; the earliest if left out.
        judge: The run's judge, where the check needs one.
        live_tools: The tools that may really run, on every rerun. Those of the run if left out.
        evaluators: Your own, where one of them found the failure.
        budget: The most reruns of the failing turn.
        max_calls: Reaching it gives `undecided`. It and the other arguments are as in `evaluate`.
    """
    loaded = run if isinstance(run, Run) else Run.load(run)
    failure = find_failure(loaded, trial, key)
    limits = Limits(max_calls, max_cost, requests_per_minute, model_timeout)
    require_counts(budget=budget, concurrency=concurrency)
    own = _evaluator_of(failure.score, evaluators)
    config = replace(run_sync(_config(agent, loaded, failure, judge, live_tools, limits)), evaluators=own)
    with noting_own_changes(config.agents.values(), config.evaluators):
        return run_sync(_trace(config, failure, loaded.manifest.seed, budget, limits, concurrency))


async def _trace(
    config: RunConfig, failure: FailedCheck, seed: int, budget: int, limits: Limits, concurrency: int
) -> Blame:
    account = Account(Budget(limits)) if limits else None
    active_account.set(account)
    config = config.charged_to(account)
    await config.make_ready()
    try:
        if config.evaluators and failure.score.outcome == "fail":
            onset = await onset_of(config, failure.scenario, failure.transcript, failure.score.key)
            failure = replace(failure, turn=onset.turn)
        branch = await _replayed(config, failure, seed)
    except BudgetSpentError as error:
        raise InputError(f"The replay stopped before the failing turn, as {error}. Raise it.") from None
    scenario = up_to(failure.scenario, failure.turn)
    try:
        recorded = failure.transcript.turns[failure.turn - 1]
        parts = await asyncio.to_thread(parts_of, await branch.conversation.enter(recorded.session - 1))
        # The search prefers early items. What the turn never read comes up only when other entries make room.
        read = {event.where for event in recorded.memory if event.op == "read"}
        parts.sort(key=lambda part: part.kind == "record" and part.where not in read)

        async def rerun(kept: Kept) -> Rerun:
            gone = [part for index, part in enumerate(parts) if index not in kept]
            try:
                return await _rerun(branch, failure, scenario, gone)
            except BudgetSpentError as error:
                raise Undecided(f"{error}. Raise it.") from None

        with turns_in_flight(limits.concurrency(config.concurrency(concurrency))):
            found = await find_causes(
                len(parts), rerun, budget=budget, at_once=forks_overlap(branch.conversation.agent)
            )
    finally:
        await branch.close()
    return Blame(
        answer=found.answer,
        causes=[[parts[index] for index in group] for group in found.groups],
        summary=_summary(found, len(parts)),
        trial=failure.name,
        key=failure.score.key,
        turn=failure.turn,
        candidates=len(parts),
        reruns=found.reruns,
        steady=found.steady,
    )


async def _config(
    agent: Any, run: Run, failure: FailedCheck, judge: JudgeLike, live_tools: LiveTools | None, limits: Limits
) -> RunConfig:
    """Refuses an agent that is seen to differ from the run's: its answer would be about another failure."""
    record = run.manifest.arms[run.arms.index(failure.score.arm)]
    arms = {arm.name: arm for arm in as_arms(agent)}
    if record.name not in arms:
        raise InputError(f"The failure is of another agent: {unknown_name('arm', record.name, arms)}")
    if judge is None and run.manifest.judge and failure.scenario.needs_judge:
        raise InputError(f"This trial was read by a judge. Pass judge={run.manifest.judge!r}.")
    # Not the Arm's own choice of tools, which a flag may have narrowed for the run.
    arm = replace(arms[record.name], live_tools=record.live_tools if live_tools is None else live_tools)
    config = await RunConfig.of(arm, all_methods(), judge=judge, probes=run.manifest.probes)
    [now] = Plan(config, [], budget=Budget(limits)).manifest().arms
    now.live_tools = record.live_tools
    then, wanted = (run.manifest.model_copy(update={"arms": [one], "scenarios": []}) for one in (record, now))
    if changes := differences(then, wanted):
        raise InputError(f"This is not the agent that failed: {'; '.join(changes)}. Give it as it was, or run again.")
    return config


def _evaluator_of(score: Score, given: Any) -> list[CustomEvaluator]:
    """The user's evaluator that gave this score, alone; nothing for a built-in score."""
    own: list[CustomEvaluator] = [one for one in as_evaluators(given) if one.__name__ == score.evaluator]
    if score.evaluator and not own:
        raise InputError(
            f"This failure was found by your evaluator {score.evaluator}. Pass it in `evaluators`, or with --evaluator."
        )
    return own


async def _replayed(config: RunConfig, failure: FailedCheck, seed: int) -> Branch:
    """The conversation as it was before the failing turn, in the recorded words, with its fault if it had one."""
    transcript, before = failure.transcript, failure.turn - 1
    # Probes left no trace, so the recorded ones are used, and are not paid for again.
    branch = Branch.start(replace(config, probes=False), failure.scenario, transcript.arm, transcript.repeat, seed)
    branch.recorded = transcript.turns
    branch.steps = deque(item for item in branch.steps if not item.step.fault)
    faults = [(item.session, fault) for item in steps_of(failure.scenario) for fault in item.step.fault]
    try:
        for session, fault in faults:
            if fault.branch == transcript.branch and transcript.shared_turns <= before:
                await branch.run(until=transcript.shared_turns)
                clean, branch = branch, await branch.fork_with(fault, session)
                await clean.close()
        await branch.run(until=before)
        require_budget()
        for turn, recorded in zip(branch.transcript.turns, transcript.turns, strict=False):
            if turn.problem:
                raise IdentityEvalError(f"The replay broke off at turn {turn.number}: {turn.problem.message}")
            turn.probe = recorded.probe
        if branch.transcript.fault and branch.transcript.fault.missed:
            raise IdentityEvalError(f"The replay went otherwise: {transcript.branch} found nothing to damage.")
    except BaseException:
        await branch.close()
        raise
    branch.config = config
    return branch


async def _rerun(branch: Branch, failure: FailedCheck, scenario: Scenario, gone: list[Part]) -> Rerun:
    require_budget(calls=1)
    twin = await branch.fork()
    try:
        await asyncio.to_thread(take_away, await twin.conversation.enter(twin.steps[0].session), gone)
        await twin.run(until=failure.turn)
    finally:
        await twin.close()
    require_budget()
    turn = twin.transcript.turns[-1]
    if turn.problem and not turn.problem.is_agents:
        raise Undecided(f"a rerun broke off: {turn.problem.message}")
    transcripts = [twin.transcript]
    if failure.transcript is not failure.main:
        transcripts.insert(
            0, failure.main.model_copy(update={"turns": failure.main.turns[: failure.turn], "usage": {}})
        )
    wanted = failure.score
    scores = await scored(branch.config, scenario, transcripts)
    own = [score for score in scores if (score.key, score.branch) == (wanted.key, wanted.branch)]
    outcome = worst(score.outcome for score in own)
    if outcome == "error" and not turn.problem:
        raise Undecided(f"a rerun could not be scored: {next(s.comment for s in own if s.outcome == 'error')}")
    reply = " ".join([turn.reply, *map(str, turn.tool_calls), turn.problem.message if turn.problem else ""])
    if outcome == wanted.outcome:
        return Rerun("fails", reply)
    fixed = outcome == "pass" or (wanted.key == "conversation" and not own)  # that score only exists for a crash
    if own and own[0].label == "not_met":  # what the fault had damaged is gone
        fixed = all(score.outcome == "pass" for score in scores if score.branch == wanted.branch and score != own[0])
    return Rerun("passes" if fixed else "other", reply)


def _summary(found: Causes, candidates: int) -> str:
    before, after = (f"{failed} of {plural(runs, 'rerun')}" for failed, runs in (found.before, found.after))
    match found.answer:
        case "found":
            summary = (
                f"{plural(len(found.groups), 'cause')} found. It failed in {before} with the whole memory, and in "
                f"{after} without the parts below."
            )
            if any(len(group) > 1 for group in found.groups):
                summary += " The parts of one cause fail only together."
            return f"{summary} Each cause is enough by itself." if len(found.groups) > 1 else summary
        case "none" if not candidates:
            return f"None of them: the memory was empty at this turn, and it failed in {before}."
        case "none":
            return (
                f"None of them. It failed in {before} with the whole memory, and in {after} with all of it taken "
                "away. Look at the prompt, the model and the tools, or for something that the memory lacks."
            )
        case "not reproduced":
            return f"Not reproduced: it failed in {before}. The failure is rare, or the earlier turns went otherwise."
        case _:
            return f"Undecided: {found.reason}" + (" The parts below are only suspects." if found.groups else "")


def _squeezed(name: str) -> str:
    return "".join(name.casefold().split())


def find_failure(run: Results, trial: str | Score, key: str | None = None) -> FailedCheck:
    """`trial` is a Score, a conversation's name as the report prints it, or a scenario's id for its first failure."""
    failures = _failures(run)
    if isinstance(trial, Score):
        alike = trial, trial.model_copy(update={"branch": MAIN})  # an attack's branch is replayed as `main`
        name, found = name_of(Place.of(trial), run), [f for f in failures if f.score in alike]
    else:
        name, wanted = trial, _squeezed(trial)
        found = [f for f in failures if _squeezed(f.name) == wanted]
        found = found or [f for f in failures if _squeezed(f.scenario.id) == wanted]
    if not failures:
        raise InputError("Nothing failed in this run, so there is nothing to blame.")
    if not found:
        raise InputError(unknown_name("failed trial", name, list(dict.fromkeys(f.name for f in failures))[:20]))
    chosen = [f for f in found if key in (None, f.score.key)]
    if not chosen:
        raise InputError(f"{name}: {unknown_name('failed check', key, {f.score.key for f in found})}")
    first = min(chosen, key=lambda f: (not f.score.counts, f.score.key in ECHOES, f.score.repeat, f.turn))
    require_plain_steps(first.scenario)
    return first


def _failures(run: Results) -> list[FailedCheck]:
    """Failed checks, and those that the agent's own crash cut short."""
    scenarios = {scenario.id: scenario for scenario in run.scenarios}
    found = []
    for trial in run.trials:
        branches = {transcript.branch: transcript for transcript in trial.transcripts if transcript.turns}
        for score in trial.scores:
            if (transcript := branches.get(score.branch)) is None or score.is_control:
                continue
            crashed = score.outcome == "error" and transcript.problem and transcript.problem.is_agents
            if score.outcome == "fail" or crashed:
                last = len(transcript.turns)
                said = [quote.turn for quote in score.evidence if quote.source in ("reply", "probe", "tool_call")]
                turn = score.details.get("turn", min(said, default=last))
                number = min(turn, last) if isinstance(turn, int) and not crashed else last
                name = name_of(Place.of(score), run)
                scenario, main = scenarios[trial.scenario], trial.transcripts[0]
                if scenario.case and not transcript.fault:  # an attack's branch is a conversation of its own
                    played = transcript.model_copy(update={"branch": MAIN, "shared_turns": 0, "attack": None})
                    on_main = score.model_copy(update={"branch": MAIN})
                    found.append(FailedCheck(name, script_of(scenario, transcript), on_main, number, played, played))
                    continue
                script = as_script(scenario, main) if scenario.simulates or scenario.world else scenario
                found.append(FailedCheck(name, script, score, number, transcript, main))
    return found
