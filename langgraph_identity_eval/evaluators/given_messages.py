"""Says what a conversation that is handed straight to an evaluator can show."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

from .._util.errors import InputError, opening_of
from ..schema.transcript import Transcript, Unseen
from .feedback import has_transcripts, messages_in

TOOLS = "runtime_tools"
"""The key, in `reference_outputs`, of the names of the agent's tools."""
OFFERED = "offered_tools"
"""The key, in `outputs`, of the tools that `score_middleware` saw the model offered."""
_NO_CALLS = Unseen(
    what="calls",
    reason="These messages record no tool calls, so none could have been seen.",
    remedy=f"Pass all the messages of the graph's state, or name the agent's tools under `{TOOLS}` in the reference.",
)
_ANSWER_ALONE = Unseen(
    what="calls",
    reason="The outputs hold the answer alone, so no tool call could have been seen.",
    remedy='Have the target return the whole conversation, as {"messages": [...]}.',
)


def note_limits(transcript: Transcript, outputs: Any, reference: Any) -> None:
    """Mark on a transcript that was made from a row's `outputs` what they could not show.

    Args:
        transcript: The transcript to mark.
        outputs: As the target returned them, before the question was put in front.
        reference: The row's reference outputs, which may name the agent's tools.
    """
    if isinstance(outputs, Transcript):
        transcript.known_tools = outputs.known_tools
        return
    if has_transcripts(outputs):  # they state their own limits
        return

    transcript.known_tools = _tools_named_in(reference)
    if isinstance(outputs, Mapping) and OFFERED in outputs:
        transcript.known_tools = [*outputs[OFFERED], *(transcript.known_tools or ())]

    if any(turn.tool_calls for turn in transcript.turns):
        return
    messages = messages_in(outputs)
    if not isinstance(messages, list | tuple):
        transcript.cannot_show(_ANSWER_ALONE)
    elif transcript.known_tools is None and not any(map(_has_room_for_calls, messages)):
        transcript.cannot_show(_NO_CALLS)


def _has_room_for_calls(message: Any) -> bool:
    """Return whether it is a model's message in a form that would list its calls, had it made any."""
    if not isinstance(message, Mapping):
        return isinstance(message, AIMessage)
    if "tool_calls" in message:
        return True
    serialized_fields = message.get("kwargs") or message.get("data") or ()  # LangChain's two serialized forms
    return "tool_calls" in serialized_fields


def _tools_named_in(reference: Any) -> list[str] | None:
    """Return the tools that `reference_outputs` says the agent has, or None if it does not say."""
    names = reference.get(TOOLS) if isinstance(reference, Mapping) else None
    if names is None:
        return None
    if isinstance(names, str):
        return [names]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"`{TOOLS}` takes the names of the agent's tools, not {opening_of(names)}.")
    return list(names)
