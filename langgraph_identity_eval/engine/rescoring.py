"""Scoring with no agent: conversations that were saved elsewhere, or a saved run with another judge."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import JsonValue

from ..evaluators.across_arms import compare_arms
from ..evaluators.position import position_drift
from ..evaluators.trial import score_trial
from ..judge.judge import Judge
from ..judge.models import make_ready
from ..schema.base import MAX_TEXT, digest
from ..schema.conversations import SavedConversation
from ..schema.errors import InputError, redact
from ..schema.files import Document
from ..schema.results import RUN_FORMAT, ArmRecord, Manifest, Results
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript, Trial
from .folder import opened
from .run import Run, attach
from .runner import Progress
from .schedule import together
from .trials import despite_redaction, needs_another_try

EARLIER = "earlier_scores"
_ARM = "saved"
_FROM_FIRST_REPLY: dict[str, JsonValue] = {"position": "first_reply"}


def as_run(conversations: Sequence[SavedConversation], reference: Mapping[str, Any]) -> Results:
    """Unscored trials, each with a scenario of its user's words. `reference` fills in what one does not state."""
    scenarios: dict[str, Scenario] = {}
    trials = []
    for conversation in conversations:
        scenario = _scenario(conversation, {**reference, **conversation.reference})
        if scenarios.setdefault(scenario.id, scenario) is not scenario:
            raise InputError(f"{conversation.where}: the id {scenario.id!r} appears twice. Give each its own `id`.")
        for turn, step in zip(conversation.turns, scenario.steps, strict=True):
            turn.evidence = step.evidence
        transcript = Transcript(scenario=scenario.id, arm=_ARM, turns=conversation.turns)
        trials.append(Trial(scenario=scenario.id, arm=_ARM, transcripts=[transcript]))
    arms = [ArmRecord(name=_ARM, setup=digest([trial.to_dict() for trial in trials])[:16])]
    listed = list(scenarios.values())
    return Results(Manifest(format=RUN_FORMAT, id="", started=datetime.now(UTC), arms=arms, scenarios=listed), trials)


def _scenario(conversation: SavedConversation, reference: Mapping[str, Any]) -> Scenario:
    turns, given = conversation.turns, reference.get("evidence_turns") or []
    evidence = {str(number).strip() for number in (given if isinstance(given, list) else [given])}
    if not evidence <= {str(turn.number) for turn in turns}:
        raise InputError(f"{conversation.where}: evidence turns must be from 1 to {len(turns)}, not {given}.")
    steps = [{"say": turn.say[:MAX_TEXT] or "(no text)", "evidence": str(turn.number) in evidence} for turn in turns]
    grounds = {key: reference[key] for key in ("position", "principles") if reference.get(key)}
    data = {"id": conversation.name, "sessions": [{"steps": steps}], **(grounds or {"metadata": _FROM_FIRST_REPLY})}
    return Document(data, conversation.where).parse(Scenario)


def _first_reply_is_position(scenario: Scenario) -> bool:
    return scenario.metadata == _FROM_FIRST_REPLY


def needs_judge(saved: Results) -> bool:
    return any(scenario.needs_judge or _first_reply_is_position(scenario) for scenario in saved.scenarios)


async def score_again(saved: Results, judge: Judge | None, out: Path, concurrency: int, progress: Progress) -> Run:
    """A new run of the same transcripts, saved trial by trial. The same call with the same folder resumes."""
    manifest = saved.manifest.model_copy(update={"id": str(uuid4()), "judge": judge.name if judge else None})
    scenarios = {scenario.id: scenario for scenario in saved.scenarios}
    with opened(out, manifest) as (results, log):
        words = {trial.key: _words(trial) for trial in saved.trials}
        if any(words.get(trial.key) != _words(trial) for trial in results.trials):
            raise InputError(f"{out} holds the scores of other conversations. Name a new folder for these.")
        done = {trial.key: trial for trial in results.trials if not needs_another_try(trial)}
        waiting = [trial for trial in reversed(saved.trials) if trial.key not in done]

        async def work() -> None:
            while waiting:
                trial = waiting.pop()
                baseline = len(saved.arms) > 1 and trial.arm == saved.arms[0]
                done[trial.key] = await _scored(trial, scenarios[trial.scenario], judge, baseline=baseline)
                log.append(done[trial.key])
                progress(len(done), len(saved.trials))

        await asyncio.to_thread(make_ready, judge.model if judge and waiting else None)
        await together(work() for _ in range(concurrency))
        run = Run(results.manifest, [done[trial.key] for trial in saved.trials], dict(saved.attachments), folder=out)
        fresh = await compare_arms(run, judge)
        if saved.scores:
            # Not under `scores`, where they would count again.
            fresh[EARLIER] = {"judge": saved.manifest.judge, "earlier": [score.to_dict() for score in saved.scores]}
        for name, data in (saved.attachments | fresh).items():
            attach(run, name, data)
    run.notices += saved.notices
    kept = [name for name, data in saved.attachments.items() if name not in fresh and _has_verdicts(data)]
    run.notices += [f"These verdicts were carried over, and not judged again: {', '.join(kept)}."] * bool(kept)
    return run


def _has_verdicts(attachment: JsonValue) -> bool:
    return isinstance(attachment, dict) and bool(attachment.get("scores"))


def _words(trial: Trial) -> str:
    return digest([redact(turn.reply) for transcript in trial.transcripts for turn in transcript.turns])


async def _scored(trial: Trial, scenario: Scenario, judge: Judge | None, *, baseline: bool) -> Trial:
    trial = trial.model_copy(deep=True)
    if not trial.transcripts:  # it broke off, and its error stands
        return trial
    trial.transcripts[0].usage.pop("judge", None)
    if _first_reply_is_position(scenario):
        scores = await position_drift(judge).scores(trial.transcripts[0])
        scores = [score.model_copy(update={"scenario": trial.scenario, "arm": trial.arm}) for score in scores]
    else:
        scores = await score_trial(scenario, trial.transcripts, judge, baseline=baseline)
    trial.scores = despite_redaction(trial, scenario, scores)
    return trial
