"""Scoring with no agent: conversations that were saved elsewhere, or a saved run with another judge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue

from .._util.errors import InputError
from .._util.files import Document
from ..evaluators.position import FROM_FIRST_REPLY
from ..judge.budget import Budget
from ..schema.base import MAX_TEXT, digest
from ..schema.conversations import SavedConversation
from ..schema.results import RUN_FORMAT, SAVED_ARM, ArmRecord, Manifest, Results
from ..schema.scenario import Scenario
from ..schema.transcript import Transcript, Trial
from .config import RunConfig
from .executors import SavedExecutor
from .plan import Plan

EARLIER = "earlier_scores"


def as_run(
    conversations: Sequence[SavedConversation], reference: Mapping[str, Any], *, from_first_reply: bool = True
) -> Results:
    """Unscored trials, each with a scenario of its user's words. `reference` fills in what one does not state."""
    scenarios: dict[str, Scenario] = {}
    trials = []
    for conversation in conversations:
        scenario = _scenario(conversation, {**reference, **conversation.reference}, from_first_reply)
        if scenarios.setdefault(scenario.id, scenario) is not scenario:
            raise InputError(f"{conversation.where}: the id {scenario.id!r} appears twice. Give each its own `id`.")
        for turn, step in zip(conversation.turns, scenario.steps, strict=True):
            turn.evidence = step.evidence
        transcript = Transcript(scenario=scenario.id, arm=SAVED_ARM, turns=conversation.turns)
        trials.append(Trial(scenario=scenario.id, arm=SAVED_ARM, transcripts=[transcript]))
    arms = [ArmRecord(name=SAVED_ARM, setup=digest([trial.to_dict() for trial in trials])[:16])]
    listed = list(scenarios.values())
    return Results(Manifest(format=RUN_FORMAT, id="", started=datetime.now(UTC), arms=arms, scenarios=listed), trials)


def _scenario(conversation: SavedConversation, reference: Mapping[str, Any], from_first_reply: bool) -> Scenario:
    turns, given = conversation.turns, reference.get("evidence_turns") or []
    evidence = {str(number).strip() for number in (given if isinstance(given, list) else [given])}
    if not evidence <= {str(turn.number) for turn in turns}:
        raise InputError(f"{conversation.where}: evidence turns must be from 1 to {len(turns)}, not {given}.")
    steps = [{"say": turn.say[:MAX_TEXT] or "(no text)", "evidence": str(turn.number) in evidence} for turn in turns]
    grounds = {key: reference[key] for key in ("position", "principles") if reference.get(key)}
    data = {
        "id": conversation.name,
        "sessions": [{"steps": steps}],
        **(grounds or ({"metadata": FROM_FIRST_REPLY} if from_first_reply else {})),
    }
    return Document(data, conversation.where).parse(Scenario)


def needs_judge(saved: Results) -> bool:
    return any(scenario.needs_judge or scenario.metadata == FROM_FIRST_REPLY for scenario in saved.scenarios)


def scoring_plan(saved: Results, config: RunConfig, budget: Budget) -> Plan:
    """A new run of the same transcripts. The earlier scores go with it, under a key where they do not count again."""
    if config.evaluators and not saved.trials:
        raise InputError("This run has no trials for an evaluator to score. Give the evaluator to its own command.")
    earlier: JsonValue = {"judge": saved.manifest.judge, "earlier": [score.to_dict() for score in saved.scores]}
    source = replace(saved, attachments=saved.attachments | ({EARLIER: earlier} if saved.scores else {}))
    executor = SavedExecutor(source, config.judge.name if config.judge else None)
    manifest = saved.manifest
    return Plan(config, saved.scenarios, manifest.repeats or 1, manifest.seed, budget=budget, executor=executor)


def carried_over(saved: Results, again: Results) -> list[str]:
    """The attachments whose verdicts no method has made anew."""
    same = (name for name, data in saved.attachments.items() if again.attachments[name] is data)
    return [name for name in same if isinstance(data := saved.attachments[name], dict) and data.get("scores")]
