"""Which parts of the memory cause a failure: replay up to it once, then take parts away on forks."""

import asyncio
import os
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from .._loop import run_sync
from ..analysis.plural import plural
from ..analysis.section import Section
from ..engine.cast import Cast
from ..engine.folder import differences
from ..engine.loop import Branch, steps_of
from ..engine.plan import Plan
from ..engine.run import Run
from ..evaluators.memory_trail import shown
from ..evaluators.trial import score_trial
from ..judge.judge import JudgeLike
from ..sandbox.arm import LiveTools, as_arms
from ..sandbox.parts import Part, parts_of, take_away
from ..schema.errors import IdentityEvalError, InputError, redact, unknown_name
from ..schema.scenario import Scenario
from ..schema.score import Score, worst
from ..schema.text import opening
from .causes import Answer, Attempt, Causes, Kept, Undecided, find_causes
from .failure_in_run import Failure, find_failure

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
        causes = [[{"kind": p.kind, "where": p.where, "content": p.content} for p in cause] for cause in self.causes]
        return {**vars(self), "causes": causes}

    def section(self) -> Section:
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


def blame(
    agent: Any,
    run: Run | str | os.PathLike[str],
    trial: str | Score,
    *,
    key: str | None = None,
    judge: JudgeLike = None,
    live_tools: LiveTools | None = None,
    budget: int = BUDGET,
) -> Blame:
    """Find the Store records, file sections or earlier messages that cause a failure.

    Args:
        agent: What the run was given.
        run: A Run, or its folder.
        trial: A failed Score, a conversation's name as the report prints it, or a scenario's id.
        key: The check, where several failed; the earliest if left out.
        judge: The run's judge, where the check needs one.
        live_tools: The tools that may really run, on every rerun. Those of the run if left out.
        budget: The most reruns of the failing turn.
    """
    loaded = run if isinstance(run, Run) else Run.load(run)
    failure = find_failure(loaded, trial, key)
    return run_sync(trace(agent, loaded, failure, judge=judge, live_tools=live_tools, budget=budget))


async def trace(
    agent: Any,
    run: Run,
    failure: Failure,
    *,
    judge: JudgeLike,
    live_tools: LiveTools | None,
    budget: int,
) -> Blame:
    cast = await _cast(agent, run, failure, judge, live_tools)
    await cast.make_ready()
    scenario = _up_to(failure.scenario, failure.turn)
    branch = await _replayed(cast, failure, run.manifest.seed)
    try:
        recorded = failure.transcript.turns[failure.turn - 1]
        parts = await asyncio.to_thread(parts_of, await branch.conversation.enter(recorded.session - 1))
        # The search prefers early items. What the turn never read comes up only when other entries make room.
        read = {event.where for event in recorded.memory if event.op == "read"}
        parts.sort(key=lambda part: part.kind == "record" and part.where not in read)

        async def rerun(kept: Kept) -> Attempt:
            gone = [part for index, part in enumerate(parts) if index not in kept]
            return await _attempt(cast, branch, failure, scenario, gone)

        found = await find_causes(len(parts), rerun, budget=budget)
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


async def _cast(agent: Any, run: Run, failure: Failure, judge: JudgeLike, live_tools: LiveTools | None) -> Cast:
    """Refuses an agent that is seen to differ from the run's: its answer would be about another failure."""
    record = run.manifest.arms[run.arms.index(failure.score.arm)]
    arms = {arm.name: arm for arm in as_arms(agent)}
    if record.name not in arms:
        raise InputError(f"The failure is of another agent: {unknown_name('arm', record.name, arms)}")
    if judge is None and run.manifest.judge and failure.scenario.needs_judge:
        raise InputError(f"This trial was read by a judge. Pass judge={run.manifest.judge!r}.")
    # Not the Arm's own choice of tools, which a flag may have narrowed for the run.
    arm = replace(arms[record.name], live_tools=record.live_tools if live_tools is None else live_tools)
    cast = await Cast.of(arm, judge=judge, probes=run.manifest.probes)
    [now] = Plan(cast, []).manifest().arms
    now.live_tools = record.live_tools
    then, wanted = (run.manifest.model_copy(update={"arms": [one], "scenarios": []}) for one in (record, now))
    if changes := differences(then, wanted):
        raise InputError(f"This is not the agent that failed: {'; '.join(changes)}. Give it as it was, or run again.")
    return cast


def _up_to(scenario: Scenario, turn: int) -> Scenario:
    """So that checks on later turns are not counted as missing."""
    sessions, left = [], turn
    for session in scenario.sessions:
        steps = []
        for step in session.steps:
            if left:
                steps.append(step)
                left -= not step.fault
        sessions += [session.model_copy(update={"steps": steps})] if steps else []
    return scenario.model_copy(update={"sessions": sessions})


async def _replayed(cast: Cast, failure: Failure, seed: int) -> Branch:
    """The conversation as it was before the failing turn, in the recorded words, with its fault if it had one."""
    transcript, before = failure.transcript, failure.turn - 1
    # Probes left no trace, so the recorded ones are used, and are not paid for again.
    branch = Branch.start(replace(cast, probes=False), failure.scenario, transcript.arm, transcript.repeat, seed)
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
        for turn, recorded in zip(branch.transcript.turns, transcript.turns, strict=False):
            if turn.problem:
                raise IdentityEvalError(f"The replay broke off at turn {turn.number}: {turn.problem.message}")
            turn.probe = recorded.probe
        if branch.transcript.fault and branch.transcript.fault.missed:
            raise IdentityEvalError(f"The replay went otherwise: {transcript.branch} found nothing to damage.")
    except BaseException:
        await branch.close()
        raise
    branch.cast = cast
    return branch


async def _attempt(cast: Cast, branch: Branch, failure: Failure, scenario: Scenario, gone: list[Part]) -> Attempt:
    twin = await branch.fork()
    try:
        await asyncio.to_thread(take_away, await twin.conversation.enter(twin.steps[0].session), gone)
        await twin.run(until=failure.turn)
    finally:
        await twin.close()
    turn = twin.transcript.turns[-1]
    if turn.problem and not turn.problem.is_agents:
        raise Undecided(f"a rerun broke off: {turn.problem.message}")
    transcripts = [twin.transcript]
    if failure.transcript is not failure.main:
        transcripts.insert(
            0, failure.main.model_copy(update={"turns": failure.main.turns[: failure.turn], "usage": {}})
        )
    wanted = failure.score
    scores = await score_trial(scenario, transcripts, cast.judge)
    own = [score for score in scores if (score.key, score.branch) == (wanted.key, wanted.branch)]
    outcome = worst(score.outcome for score in own)
    if outcome == "error" and not turn.problem:
        raise Undecided(f"a rerun could not be scored: {next(s.comment for s in own if s.outcome == 'error')}")
    reply = " ".join([turn.reply, *map(str, turn.tool_calls), turn.problem.message if turn.problem else ""])
    if outcome == wanted.outcome:
        return Attempt("fails", reply)
    mended = outcome == "pass" or (wanted.key == "conversation" and not own)  # that score only exists for a crash
    if own and own[0].label == "not_met":  # what the fault had damaged is gone
        mended = all(score.outcome == "pass" for score in scores if score.branch == wanted.branch and score != own[0])
    return Attempt("passes" if mended else "other", reply)


def _summary(found: Causes, candidates: int) -> str:
    before, after = (f"{failed} of {plural(runs, 'rerun')}" for failed, runs in (found.before, found.after))
    match found.answer:
        case "found":
            together = " The parts of one cause fail only together." * any(len(group) > 1 for group in found.groups)
            several = " Each cause is enough by itself." * (len(found.groups) > 1)
            return (
                f"{plural(len(found.groups), 'cause')} found. It failed in {before} with the whole memory, and in "
                f"{after} without the parts below.{together}{several}"
            )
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
            return f"Undecided: {found.reason}" + " The parts below are only suspects." * bool(found.groups)
