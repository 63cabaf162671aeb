"""LangSmith's shapes: a conversation from a row's inputs and outputs, and feedback from Scores."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import ValidationError

from .._util.errors import InputError, opening_of
from .._util.files import Document
from ..readers.fields import answer_in
from ..schema.base import MAX_TEXT, digest
from ..schema.messages import to_message, turns_of
from ..schema.scenario import MAIN, Scenario
from ..schema.score import Score, worst
from ..schema.transcript import Transcript, Turn, plain

Rows = list[dict[str, Any]]
PASSED = "passed"
_LONGEST_KEY = 180


def feedback_of(score: Score) -> dict[str, Any]:
    """`evaluator_info` is the one free field that LangSmith sends on."""
    value = int(score.value) if score.value is not None and float(score.value).is_integer() else score.value
    quotes = [quote.model_dump() for quote in score.evidence]
    info = {**score.details, "outcome": score.outcome, "label": score.label, "evidence": quotes}
    key = score.key if score.branch == MAIN else f"{score.key}@{score.branch}"
    key = key if len(key) <= _LONGEST_KEY else f"{key[: _LONGEST_KEY - 9]}~{digest(key)[:8]}"
    return {"key": key, "score": value, "comment": score.comment, "evaluator_info": info}


def feedback_on_trial(scores: list[Score]) -> Rows:
    """Each score, and `passed`. That is 0 for an undecided trial, since LangSmith leaves None out of its averages."""
    deciding = [score for score in scores if score.counts]
    rows = [feedback_of(score) for score in scores if score.key != PASSED]
    if scores and not deciding:
        return rows
    outcome = worst(score.outcome for score in deciding)
    reason = next((score.comment for score in deciding if score.outcome == outcome), "Nothing was checked.")
    comment = "Every check passed." if outcome == "pass" else reason
    return [feedback_of(Score(key=PASSED, outcome=outcome, value=outcome == "pass", comment=comment)), *rows]


def reference_of(scenario: Scenario) -> dict[str, Any]:
    """The scenario's grounds, as our evaluators take them in `reference_outputs`, and then its own such data."""
    grounds = {
        "position": scenario.position,
        "principles": [principle.to_dict() for principle in scenario.principles],
        "evidence_turns": [number for number, step in enumerate(scenario.spoken_steps, 1) if step.evidence],
    }
    own = scenario.reference_outputs
    if not isinstance(own, dict | None):  # LangSmith keeps only a dict
        own = {"messages" if isinstance(own, list) else "output": own}
    return {key: value for key, value in grounds.items() if value} | (own or {})


def as_mapping(reference: Any) -> Mapping[str, Any]:
    """Return `reference_outputs` as a mapping, and refuse anything else."""
    if not isinstance(reference, Mapping | None):
        raise InputError(f"`reference_outputs` must be a dict, not {opening_of(reference)}.")
    return reference or {}


def is_scenario(inputs: Any) -> bool:
    """Whether a row's inputs hold one of our scenarios."""
    return isinstance(inputs, Mapping) and isinstance(inputs.get("scenario"), Mapping)


def trial_in(outputs: Any, reference: Any, inputs: Any) -> tuple[Scenario, list[Transcript]]:
    """A row as a trial. Where no scenario was played, one is made from the user's messages."""
    turns = conversation_in(outputs)
    transcripts = [Transcript(turns=turns)]
    if isinstance(outputs, Mapping) and outputs.get("transcripts"):
        transcripts = sorted(map(Transcript.model_validate, outputs["transcripts"]), key=lambda t: t.branch != MAIN)
    if is_scenario(inputs):
        return Document(inputs["scenario"], "inputs.scenario").parse(Scenario), transcripts
    stated = {key: reference.get(key) for key in ("position", "principles")} if isinstance(reference, Mapping) else {}
    steps = [turn.say[:MAX_TEXT] or "(no text)" for turn in turns]
    data = {"id": "conversation", "sessions": [{"steps": steps}], "reference_outputs": plain(reference), **stated}
    return Document(data, "reference_outputs").parse(Scenario), transcripts


def with_question(outputs: Any, inputs: Any) -> Any:
    """Many targets return the answer alone. The conversation is then the inputs' messages, followed by it."""
    asked = inputs.get("messages") if isinstance(inputs, Mapping) else None
    is_played = isinstance(outputs, Mapping) and outputs.get("transcripts")
    if not isinstance(asked, list | tuple) or is_played or (answer := answer_in(outputs)) is None:
        return outputs
    kinds = [to_message(value, f"message {number}").type for number, value in enumerate(answer, 1)]
    # Here the last message was a question. If nothing follows it, that turn was silent, and is not to be dropped.
    silence = [AIMessage("")] if not kinds or (kinds[-1] == "human" and len(answer) == len(asked)) else []
    if "human" in kinds:
        return {"messages": [*answer, *silence]} if silence else outputs
    return {"messages": [*asked, *answer, *silence]}


def conversation_in(outputs: Any) -> list[Turn]:
    """The turns of `{"messages": [...]}`, a bare list of messages, a Transcript or the evaluation graph's output."""
    if isinstance(outputs, Mapping) and outputs.get("transcripts"):
        outputs = _clean_branch(outputs["transcripts"])
    if isinstance(outputs, Transcript):
        turns = [turn.model_copy() for turn in outputs.turns]
    else:
        messages = outputs.get("messages", outputs.get("output")) if isinstance(outputs, Mapping) else outputs
        if not isinstance(messages, list | tuple):
            raise InputError(f'`outputs` must be {{"messages": [...]}}, not {opening_of(outputs)}.')
        turns = turns_of(messages)
    if not turns:
        raise InputError("The conversation has no message from the user.")
    return turns


def _clean_branch(transcripts: Any) -> Transcript:
    try:
        clean = [found for found in map(Transcript.model_validate, transcripts) if found.branch == MAIN]
    except (TypeError, ValidationError):
        raise InputError(f"`transcripts` must be the evaluation graph's, not {opening_of(transcripts)}.") from None
    if len(clean) != 1:
        raise InputError(f"The outputs hold {len(clean)} conversations. Give each arm an experiment of its own.")
    return clean[0]
