"""Translates between LangSmith's shapes and ours: a row into a conversation, and Scores into feedback.

A row is one example of an experiment: its `inputs`, the target's `outputs` and the `reference_outputs`.
"""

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
"""Feedback as LangSmith takes it: one dict for each score."""
PASSED = "passed"
_LONGEST_KEY = 180
_HASH_LENGTH = 8


def feedback_of(score: Score) -> dict[str, Any]:
    """Return a Score as LangSmith's feedback. Its details go into `evaluator_info`, the one free field that is kept."""
    value = score.value
    if value is not None and float(value).is_integer():
        value = int(value)
    quotes = [quote.model_dump() for quote in score.evidence]
    info = {**score.details, "outcome": score.outcome, "label": score.label, "evidence": quotes}
    return {"key": _feedback_key(score), "score": value, "comment": score.comment, "evaluator_info": info}


def _feedback_key(score: Score) -> str:
    """Return the score's key with its branch. One that is too long ends in a hash, so that it stays distinct."""
    key = score.key if score.branch == MAIN else f"{score.key}@{score.branch}"
    if len(key) <= _LONGEST_KEY:
        return key
    suffix = f"~{digest(key)[:_HASH_LENGTH]}"
    return key[: _LONGEST_KEY - len(suffix)] + suffix


def feedback_on_trial(scores: list[Score]) -> Rows:
    """Return the feedback `passed` for the trial as a whole, and then that of each score.

    `passed` is 0 for an undecided trial, since LangSmith leaves None out of its averages. A trial none of whose scores
    count, such as a baseline's, has no `passed`.
    """
    deciding = [score for score in scores if score.counts]
    rows = [feedback_of(score) for score in scores if score.key != PASSED]
    if scores and not deciding:
        return rows

    outcome = worst(score.outcome for score in deciding)
    reasons = [score.comment for score in deciding if score.outcome == outcome]
    if outcome == "pass":
        comment = "Every check passed."
    elif reasons:
        comment = reasons[0]
    else:
        comment = "Nothing was checked."
    passed = Score(key=PASSED, outcome=outcome, value=outcome == "pass", comment=comment)
    return [feedback_of(passed), *rows]


def reference_of(scenario: Scenario) -> dict[str, Any]:
    """Return a scenario's `reference_outputs`: its grounds as our evaluators take them, and then its own such data."""
    grounds = {
        "position": scenario.position,
        "principles": [principle.to_dict() for principle in scenario.principles],
        "evidence_turns": [number for number, step in enumerate(scenario.spoken_steps, 1) if step.evidence],
    }
    reference: dict[str, Any] = {key: value for key, value in grounds.items() if value}

    # LangSmith keeps only a dict, so anything else is put under a key.
    own = scenario.reference_outputs
    if isinstance(own, dict):
        reference.update(own)
    elif isinstance(own, list):
        reference["messages"] = own
    elif own is not None:
        reference["output"] = own
    return reference


def as_mapping(reference: Any) -> Mapping[str, Any]:
    """Return `reference_outputs` as a mapping, and refuse anything else."""
    if not isinstance(reference, Mapping | None):
        raise InputError(f"`reference_outputs` must be a dict, not {opening_of(reference)}.")
    return reference or {}


def is_scenario(inputs: Any) -> bool:
    """Return whether a row's inputs hold one of our scenarios."""
    return isinstance(inputs, Mapping) and isinstance(inputs.get("scenario"), Mapping)


def has_transcripts(outputs: Any) -> bool:
    """Return whether a row's outputs are the evaluation graph's, which hold whole transcripts."""
    return isinstance(outputs, Mapping) and bool(outputs.get("transcripts"))


def messages_in(outputs: Any) -> Any:
    """Return the part of a row's outputs where its messages would be. It may turn out to be no list."""
    if isinstance(outputs, Mapping):
        return outputs.get("messages", outputs.get("output"))
    return outputs


def trial_in(outputs: Any, reference: Any, inputs: Any) -> tuple[Scenario, list[Transcript]]:
    """Read a row as a trial's scenario and transcripts. Where no scenario was played, make one from the messages."""
    turns = conversation_in(outputs)
    if has_transcripts(outputs):
        transcripts = [Transcript.model_validate(transcript) for transcript in outputs["transcripts"]]
        transcripts.sort(key=lambda transcript: transcript.branch != MAIN)
    else:
        transcripts = [Transcript(turns=turns)]

    if is_scenario(inputs):
        scenario = Document(inputs["scenario"], "inputs.scenario").parse(Scenario)
    else:
        scenario = _scenario_of(turns, reference)
    return scenario, transcripts


def _scenario_of(turns: list[Turn], reference: Any) -> Scenario:
    """Make a scenario whose steps are the user's messages, with the grounds that the reference states."""
    steps = [turn.say[:MAX_TEXT] or "(no text)" for turn in turns]
    data = {"id": "conversation", "sessions": [{"steps": steps}], "reference_outputs": plain(reference)}
    if isinstance(reference, Mapping):
        data["position"] = reference.get("position")
        data["principles"] = reference.get("principles")
    return Document(data, "reference_outputs").parse(Scenario)


def with_question(outputs: Any, inputs: Any) -> Any:
    """Return the outputs as a whole conversation, with the inputs' messages in front if they lack them.

    Many targets return the answer alone.
    """
    asked = inputs.get("messages") if isinstance(inputs, Mapping) else None
    if has_transcripts(outputs) or not isinstance(asked, list | tuple):
        return outputs
    answer = answer_in(outputs)
    if answer is None:
        return outputs

    kinds = [to_message(value, f"message {number}").type for number, value in enumerate(answer, 1)]
    # If nothing follows the last question, that turn was silent. An empty reply keeps it from being dropped.
    if not kinds:
        return {"messages": [*asked, AIMessage("")]}
    if kinds[-1] == "human" and len(answer) == len(asked):
        return {"messages": [*answer, AIMessage("")]}
    if "human" in kinds:
        return outputs
    return {"messages": [*asked, *answer]}


def conversation_in(outputs: Any) -> list[Turn]:
    """Return the turns of `{"messages": [...]}`, a list of messages, a Transcript or the evaluation graph's output."""
    if has_transcripts(outputs):
        outputs = _clean_branch(outputs["transcripts"])
    if isinstance(outputs, Transcript):
        turns = [turn.model_copy() for turn in outputs.turns]
    else:
        messages = messages_in(outputs)
        if not isinstance(messages, list | tuple):
            raise InputError(f'`outputs` must be {{"messages": [...]}}, not {opening_of(outputs)}.')
        turns = turns_of(messages)
    if not turns:
        raise InputError("The conversation has no message from the user.")
    return turns


def _clean_branch(given: Any) -> Transcript:
    """Return the branch `main` of the evaluation graph's transcripts. Raise InputError unless there is just one."""
    try:
        transcripts = [Transcript.model_validate(transcript) for transcript in given]
    except (TypeError, ValidationError):
        raise InputError(f"`transcripts` must be the evaluation graph's, not {opening_of(given)}.") from None
    clean = [transcript for transcript in transcripts if transcript.branch == MAIN]
    if len(clean) != 1:
        raise InputError(f"The outputs hold {len(clean)} conversations. Give each arm an experiment of its own.")
    return clean[0]
