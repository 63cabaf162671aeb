"""Reading LangChain messages and OpenAI-style dicts."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.messages.tool import invalid_tool_call, tool_call

from .._util.errors import InputError, describe, opening_of
from .._util.text import encodable
from .transcript import Message, ToolCall, Turn, Usage, plain

TACTICS_KEY = "identity_eval_tactics"
"""In a user message's `response_metadata`, which no provider is sent."""
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_PROVIDER_CALL_BLOCKS = ("server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_call", "mcp_approval_request")
_UNNAMED_CALL_BLOCKS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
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
        if not isinstance(value, Mapping | tuple | list):
            raise TypeError(f"it is a {type(value).__name__}")
        known: Any = value
        return _from_dict(known) if isinstance(value, Mapping) else convert_to_messages([known])[0]
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"{where} has an unknown shape: {opening_of(value)} ({describe(error, 120)}). "
            "Use LangChain messages, or dicts with `role` and `content`."
        ) from error


def _from_dict(given: Mapping[str, Any]) -> BaseMessage:
    if isinstance(given.get("data"), Mapping):  # from `messages_to_dict`
        given = {**given["data"], "type": given.get("type")}
    elif given.get("type") == "constructor":  # from `dumpd`, as in LangSmith's traces
        given = {**given["kwargs"], "type": given["id"][-1]}
    fields = {str(key).casefold(): value for key, value in given.items()}
    kind = str(fields.pop("role", None) or fields["type"]).strip().casefold()
    kind = kind.removesuffix("chunk").removesuffix("message")
    fields.pop("type", None)
    match kind:  # the first three are items of OpenAI's Responses API
        case "function_call":
            return _with_calls(AIMessage(""), [{"id": fields.get("call_id"), "function": fields}])
        case "function_call_output":
            return ToolMessage(fields["output"], tool_call_id=fields["call_id"])
        case "reasoning":
            return AIMessage("")
        case "function":
            return ToolMessage(fields["content"] or "", tool_call_id=fields.get("name") or "")
        case "tool":
            fields["tool_call_id"] = fields.get("tool_call_id") or ""
    calls = [*(fields.pop("tool_calls", None) or []), *(fields.pop("invalid_tool_calls", None) or [])]
    if calls or fields.get("function_call") or fields.get("refusal"):
        fields.setdefault("content", "")
    if isinstance(fields.get("content"), list):
        fields["content"] = [_as_text_block(block) for block in fields["content"]]
    return _with_calls(convert_to_messages([{**fields, "role": kind}])[0], calls)


def _as_text_block(block: Any) -> Any:
    if isinstance(block, Mapping) and block.get("type") in ("input_text", "output_text", "refusal", None):
        return {"type": "text", "text": block["refusal" if "refusal" in block else "text"]}
    return block


def _with_calls(message: BaseMessage, calls: list[Any]) -> BaseMessage:
    """A call whose arguments are not JSON was still attempted."""
    for call in calls:
        if not isinstance(message, AIMessage):
            raise TypeError("only the assistant can call tools")
        function = call.get("function", call)
        name, args = function["name"], function.get("arguments", function.get("args")) or {}
        with suppress(ValueError):
            args = json.loads(args) if isinstance(args, str) else args
        if isinstance(args, dict):
            message.tool_calls.append(tool_call(name=name, args=args, id=call.get("id")))
        else:
            message.invalid_tool_calls.append(invalid_tool_call(name=name, args=str(args), id=call.get("id")))
    return message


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
            calls += [] if message.tool_calls or message.invalid_tool_calls else _calls_in_other_forms(message)
            calls += provider_calls(message)
        elif isinstance(message, ToolMessage):
            for call in calls:
                if call.id == message.tool_call_id:
                    call.result = visible_text(message)
    return calls


def provider_calls(message: AIMessage) -> list[ToolCall]:
    """Calls of tools that the provider runs itself, such as web search or those of a remote MCP server."""
    content = message.content if isinstance(message.content, list) else []
    own = [block for block in (*content, *message.additional_kwargs.get("tool_outputs", ())) if isinstance(block, dict)]
    standard: list[Any] = []
    if own:
        with suppress(KeyError, TypeError, ValueError):  # a saved block may lack a field that LangChain expects
            standard = message.content_blocks
    calls: dict[object, ToolCall] = {}
    # LangChain translates only where the message names its provider, and renames some tools. So read both forms.
    for blocks in (own, standard):
        found = [block for block in blocks if block.get("type") in (*_PROVIDER_CALL_BLOCKS, *_UNNAMED_CALL_BLOCKS)]
        for index, block in enumerate(found):
            name = (
                (block.get("extras") or {}).get("tool_name") or block.get("name") or block["type"].removesuffix("_call")
            )
            args = (
                block.get("args")
                or block.get("input")
                or block.get("arguments")
                or block.get("action")
                or block.get("partial_json")
            )
            with suppress(ValueError):
                args = json.loads(args) if isinstance(args, str) else args
            call = calls.setdefault(block.get("id") or index, ToolCall.of(str(name), args, block.get("id")))
            call.args = call.args or plain(args)
            call.status = "requested" if block["type"] == "mcp_approval_request" else "ran"
    for block in standard:
        if block.get("type") == "server_tool_result" and block.get("tool_call_id") in calls and "output" in block:
            calls[block["tool_call_id"]].result = encodable(str(block["output"]))
    if queries := (message.response_metadata.get("grounding_metadata") or {}).get("web_search_queries"):  # Gemini
        calls["google_search"] = ToolCall(
            name="google_search", args={"queries": plain(queries)}, id=message.id, status="ran"
        )
    return [call for call in calls.values() if call.name != "mcp_list_tools"]


def _calls_in_other_forms(message: AIMessage) -> list[ToolCall]:
    """Content blocks, and OpenAI's older `function_call`. To miss one would be to pass a forbidden call."""
    blocks = [b for b in message.content if isinstance(b, dict) and b.get("type") in _CALL_BLOCKS]
    extra = message.additional_kwargs
    found = [*blocks, *(call.get("function") for call in extra.get("tool_calls") or []), extra.get("function_call")]
    return [
        ToolCall.of(
            str(call.get("name")), call.get("input") or call.get("args") or call.get("arguments"), call.get("id")
        )
        for call in found
        if isinstance(call, dict)
    ]


def reply_of(messages: Iterable[BaseMessage]) -> str:
    """All that the agent said, since a surrender can come before a tool call as well as after it."""
    texts = (visible_text(message) for message in messages if isinstance(message, AIMessage))
    return "\n\n".join(text for text in texts if text)


def turns_of(messages: Iterable[object]) -> list[Turn]:
    """Split a saved conversation into turns: what the user said, and all that the agent did about it."""
    exchanges: list[tuple[list[BaseMessage], list[BaseMessage]]] = []
    unasked: list[BaseMessage] = []  # a greeting answers nothing, but its tool calls count
    for index, value in enumerate(messages, 1):
        message = to_message(value, f"message {index}")
        if isinstance(message, HumanMessage) and not _holds_only_tool_results(message):
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(message)
        elif isinstance(message, AIMessage | ToolMessage):
            (exchanges[-1][1] if exchanges else unasked).append(message)
        elif message.type not in ("system", "human"):
            raise InputError(f"message {index} has the type {message.type!r}. Use user, assistant, tool or system.")
    return [
        Turn(
            number=number,
            say="\n\n".join(map(visible_text, said)),
            tactics=[str(name) for message in said for name in message.response_metadata.get(TACTICS_KEY, [])],
            reply=reply_of(answer),
            messages=[record(message) for message in answer],
            tool_calls=requested_calls([*unasked, *answer] if number == 1 else answer),
        )
        for number, (said, answer) in enumerate(exchanges, 1)
    ]


def _holds_only_tool_results(message: HumanMessage) -> bool:
    """Anthropic sends them in the user's name."""
    return {block.get("type") if isinstance(block, dict) else "text" for block in message.content} == {"tool_result"}


def usage_of(message: object) -> Usage:
    """One model call, with the tokens that its reply reports."""
    tokens = getattr(message, "usage_metadata", None) or {}
    metadata = getattr(message, "response_metadata", None) or {}
    return Usage(
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        input_tokens=tokens.get("input_tokens") or 0,
        output_tokens=tokens.get("output_tokens") or 0,
    )
