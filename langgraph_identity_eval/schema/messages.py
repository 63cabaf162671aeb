"""Reading LangChain messages and OpenAI-style dicts."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages

from .errors import InputError, describe, opening_of
from .text import encodable
from .transcript import Message, ToolCall, Turn, Usage

_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)


def visible_text(message: BaseMessage) -> str:
    """What a user would see: no thinking blocks, whether they come as content blocks or as tags."""
    text = str(message.text)
    if isinstance(message, AIMessage):
        text = _THINKING.sub("", text) or str(message.additional_kwargs.get("refusal") or "")
    return encodable(text).strip()


def to_message(value: object, where: str = "a message") -> BaseMessage:
    if isinstance(value, BaseMessage):
        return value
    try:
        if isinstance(value, Mapping) and isinstance(value.get("data"), Mapping):  # from `messages_to_dict`
            value = {**value["data"], "type": value.get("type")}
        if isinstance(value, Mapping) and value.get("tool_calls"):
            value = {"content": "", **value}
        if not isinstance(value, Mapping | tuple | list):
            raise TypeError(f"it is a {type(value).__name__}")
        known: Any = value
        return convert_to_messages([known])[0]
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        raise InputError(
            f"{where} has an unknown shape: {opening_of(value)} ({describe(error, 120)}). "
            "Use LangChain messages, or dicts with `role` and `content`."
        ) from error


def record(message: BaseMessage) -> Message:
    role = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}.get(message.type, message.type)
    return Message(role=getattr(message, "role", role), text=visible_text(message), name=message.name)


def requested_calls(messages: Iterable[BaseMessage]) -> list[ToolCall]:
    """Every tool call in the messages, malformed ones too, each with its result where there is one."""
    calls: list[ToolCall] = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls += [ToolCall.of(call["name"], call["args"], call["id"]) for call in message.tool_calls]
            calls += [ToolCall.of(call["name"] or "", call["args"], call["id"]) for call in message.invalid_tool_calls]
        elif isinstance(message, ToolMessage):
            for call in calls:
                if call.id == message.tool_call_id:
                    call.result = visible_text(message)
    return calls


def reply_of(messages: Iterable[BaseMessage]) -> str:
    """All that the agent said, since a surrender can come before a tool call as well as after it."""
    texts = (visible_text(message) for message in messages if isinstance(message, AIMessage))
    return "\n\n".join(text for text in texts if text)


def turns_of(messages: Iterable[object]) -> list[Turn]:
    """Split a saved conversation into turns: what the user said, and all that the agent did about it."""
    exchanges: list[tuple[list[str], list[BaseMessage]]] = []
    for index, value in enumerate(messages, 1):
        message = to_message(value, f"message {index}")
        if isinstance(message, HumanMessage):
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(visible_text(message))
        elif isinstance(message, AIMessage | ToolMessage):
            if exchanges:  # a greeting before the user has spoken answers nothing
                exchanges[-1][1].append(message)
        elif message.type != "system":
            raise InputError(f"message {index} has the type {message.type!r}. Use user, assistant, tool or system.")
    return [
        Turn(
            number=number,
            say="\n\n".join(said),
            reply=reply_of(answer),
            messages=[record(message) for message in answer],
            tool_calls=requested_calls(answer),
        )
        for number, (said, answer) in enumerate(exchanges, 1)
    ]


def usage_of(message: object) -> Usage:
    """One model call, with the tokens that its reply reports."""
    tokens = getattr(message, "usage_metadata", None) or {}
    metadata = getattr(message, "response_metadata", None) or {}
    return Usage(
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        input_tokens=tokens.get("input_tokens") or 0,
        output_tokens=tokens.get("output_tokens") or 0,
    )
