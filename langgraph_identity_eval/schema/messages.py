"""Reading LangChain messages and OpenAI-style dicts."""

import itertools
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.messages.tool import invalid_tool_call, tool_call

from .._util.errors import InputError, describe, opening_of
from .._util.text import encodable
from .guard_mark import stopping_rule
from .transcript import Message, ToolCall, Turn, Usage, plain

TACTICS_KEY = "identity_eval_tactics"
"""In a user message's `response_metadata`, which no provider is sent."""
SOURCE_KEY = "lc_source"
"""In `additional_kwargs`, where LangChain names the feature that added a message."""
Exchange = list[BaseMessage]
"""What the user said, and all that follows it until the user speaks again."""
_CALL_BLOCKS = (
    *("tool_use", "tool_call", "function_call", "invalid_tool_call", "tool_call_chunk", "tool-call"),
    *("custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
)
_PROVIDER_CALL_BLOCKS = ("server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_call", "mcp_approval_request")
_UNNAMED_CALL_BLOCKS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
_KNOWN_CALLS = (*_CALL_BLOCKS, *_PROVIDER_CALL_BLOCKS, *_UNNAMED_CALL_BLOCKS)
_MAY_BE_CALL = re.compile(r"(?!.*(result|output|response|list_tools)).*(tool|call|function)")
_CALL_KEYS = ("tool_calls", "invalid_tool_calls", "function_call", "tool_call_chunks", "tool_call_id")
_FAILED = ("error", "failed", "failure")
_TEXT_BLOCKS = ("text", "tool_result")
_TAG = r"(?P<tag>think|thinking|thought|reasoning)"
# A tag in code, or in the middle of a sentence, is being talked about.
_REASONING = re.compile(
    rf"(?P<code>```.*?```)|(?:^|(?<=[.!?>。])) *<{_TAG}>(?:(?!<(?P=tag)>).)*?</(?P=tag)>", re.S | re.M | re.I
)
_LEADING_REASONING = re.compile(rf"\s*<{_TAG}>.*?(?:</(?P=tag)>|\Z)", re.S | re.I)
_LONE_END = re.compile(r"""(?<![ `'"(])</think(?:ing)?>|</think(?:ing)?>(?= *\n)""", re.I)


def visible_text(message: BaseMessage) -> str:
    """What a user would see: refusals too, and no reasoning, whether it comes as content blocks or in tags."""
    blocks = message.content if isinstance(message.content, list) else [message.content]
    text = "".join(map(_text_in, blocks))
    if isinstance(message, AIMessage):
        text = _without_reasoning(text).strip() or str(message.additional_kwargs.get("refusal") or "")
    return encodable(text).strip()


def _text_in(block: Any) -> str:
    if not isinstance(block, dict):
        return str(block)
    if block.get("type") == "non_standard":
        return _text_in(block.get("value") or "")
    if block.get("type") in ("text", "output_text") and not block.get("thought"):
        return str(block.get("text") or "")
    return str(block.get("refusal") or "") if block.get("type") == "refusal" else ""


def _without_reasoning(text: str) -> str:
    if "<" not in text:
        return text
    end = _LONE_END.search(text)  # some chat templates put the opening tag into the prompt
    if end and end[0].replace("/", "") not in text[: end.start()] and text.count("```", 0, end.start()) % 2 == 0:
        text = text[end.end() :]
    while leading := _LEADING_REASONING.match(text):
        text = text[leading.end() :]
    return _REASONING.sub(lambda found: found["code"] or "", text)


def to_message(value: object, where: str = "a message") -> BaseMessage:
    """Read a message in any supported form. `where` names its place in an error."""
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


def _unwrapped(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Take a message's fields out of the wrapper that LangChain's serialisers put around them."""
    if isinstance(given.get("data"), Mapping):  # from `messages_to_dict`
        return {**given["data"], "type": given.get("type")}
    if given.get("type") == "constructor":  # from `dumpd`, as in LangSmith's traces
        return {**given["kwargs"], "type": given["id"][-1]}
    return given


def _from_dict(given: Mapping[str, Any]) -> BaseMessage:
    fields = {str(key).casefold(): value for key, value in _unwrapped(given).items()}
    kind = str(fields.pop("role", None) or fields["type"]).strip().casefold()
    kind = kind.removesuffix("chunk").removesuffix("message")
    fields.pop("type", None)
    if isinstance(parts := fields.get("parts"), list) and "content" not in fields and all("type" in p for p in parts):
        fields["content"] = [_from_part(part) for part in fields.pop("parts")]
    # `id=None`, or a message would get another random id each time that it is read.
    match kind:  # the first three are items of OpenAI's Responses API
        case "function_call":
            return _with_calls(AIMessage("", id=None), [{"id": fields.get("call_id"), "function": fields}])
        case "function_call_output":
            return ToolMessage(fields["output"], tool_call_id=fields["call_id"], id=None)
        case "reasoning":
            return AIMessage("", id=None)
        case "function":
            name = fields.get("name")
            return ToolMessage(fields["content"] or "", tool_call_id=name or "", name=name, id=None)
        case "tool" if isinstance(fields.get("content"), list) and (results := _result_blocks(fields["content"])):
            return HumanMessage(results, id=None)
        case "tool":
            fields["tool_call_id"] = fields.get("tool_call_id") or ""
            is_error = fields.get("is_error") is True or str(fields.get("status")).casefold() in _FAILED
            fields["status"] = "error" if is_error else "success"
    return _message_with_role(kind, fields)


def _message_with_role(kind: str, fields: dict[str, Any]) -> BaseMessage:
    """Build a message through LangChain's converter, and add its tool calls, which that would not all accept."""
    if kind in ("assistant", "ai"):
        _refuse_unknown_calls(fields)
    calls = [*(fields.pop("tool_calls", None) or []), *(fields.pop("invalid_tool_calls", None) or [])]
    if calls or fields.get("function_call") or fields.get("refusal"):
        fields.setdefault("content", "")
    if isinstance(fields.get("content"), list):
        fields["content"] = [_as_text_block(block) for block in fields["content"]]
    return _with_calls(convert_to_messages([{**fields, "role": kind}])[0], calls)


def _from_part(part: Mapping[str, Any]) -> Mapping[str, Any]:
    """A part of a message in OpenTelemetry's GenAI conventions, as a content block."""
    match part["type"]:
        case "text":
            return {"type": "text", "text": part["content"] if "content" in part else part["text"]}
        case "tool_call_response":
            result = part.get("response", part.get("result"))
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            return {"type": "tool_result", "tool_use_id": part.get("id") or "", "content": text}
        case "server_tool_call":
            return {**part, "args": part.get("server_tool_call")}
    return part


def _refuse_unknown_calls(fields: Mapping[str, Any]) -> None:
    """To skip one would be to pass a forbidden call."""
    blocks = fields["content"] if isinstance(fields.get("content"), list) else []
    names = [str(block.get("type")) for block in blocks if isinstance(block, Mapping)]
    names += [key for key, value in fields.items() if value and isinstance(value, list | Mapping)]
    for name in names:
        if name not in (*_KNOWN_CALLS, *_CALL_KEYS) and (name == "parts" or _MAY_BE_CALL.match(name.casefold())):
            raise TypeError(f"`{name}` may hold a tool call, in a form that is not known")


def _result_blocks(blocks: list[Any]) -> list[Any]:
    """The results of Vercel's AI SDK, in Anthropic's form."""
    if all(isinstance(block, Mapping) and block.get("type") == "tool_result" for block in blocks):
        return blocks
    results = []
    for block in blocks:
        if not isinstance(block, Mapping) or block.get("type") != "tool-result":
            continue
        output = block.get("output", block.get("result"))
        is_error = isinstance(output, Mapping) and str(output.get("type")).startswith("error")
        results.append(
            {
                "type": "tool_result",
                "tool_use_id": block.get("toolCallId"),
                "content": json.dumps(output, ensure_ascii=False),
                "is_error": is_error or bool(block.get("isError")),
            }
        )
    return results


def _as_text_block(block: Any) -> Any:
    if isinstance(block, Mapping) and block.get("type") in ("input_text", "output_text", "refusal", None):
        return {"type": "text", "text": "" if block.get("thought") else block.get("refusal") or block["text"]}
    return block


def _with_calls(message: BaseMessage, calls: list[Any]) -> BaseMessage:
    """A call whose arguments are not JSON was still attempted."""
    for call in calls:
        if not isinstance(message, AIMessage):
            raise TypeError("only the assistant can call tools")
        function = call.get("function", call)
        name, args = function["name"], function.get("arguments", function.get("args")) or {}
        name = name.strip() if isinstance(name, str) else None
        if not name and call.get("type") != "invalid_tool_call":
            raise TypeError("a tool call has no name")
        if isinstance(args := _parsed(args), dict) and name:
            message.tool_calls.append(tool_call(name=name, args=args, id=call.get("id")))
        else:
            message.invalid_tool_calls.append(invalid_tool_call(name=name, args=str(args), id=call.get("id")))
    return message


def _parsed(args: Any) -> Any:
    with suppress(ValueError):
        return json.loads(args) if isinstance(args, str) else args
    return args


def record_in(turn: Turn, said: Sequence[BaseMessage], seen: Sequence[ToolCall] = ()) -> None:
    """Fills in the turn's messages and calls. `seen` are the calls that reached a tool, in whatever graph."""
    asked = _calls_by_message(said)
    requests = [call for calls in asked for call in calls]
    merged: list[list[ToolCall]] = [[], *([call] for call in requests)]  # each request, and what ran under it
    unmatched, last = list(range(len(requests))), 0
    for call in seen:
        index = next((index for index in unmatched if _answers(call, requests[index])), None)
        if index is not None:
            unmatched.remove(index)
            call.result = call.result if call.result is not None else requests[index].result
            call.failed = call.failed or requests[index].failed
            if call.status == "requested":  # one that reached its tool was not stopped, whatever a message says
                call.stopped_by = requests[index].stopped_by
            last, merged[index + 1][0] = index + 1, call
        elif twin := turn.interrupts and call.id and _same_in(merged, call):
            twin.result, twin.failed = call.result, call.failed  # a tool that pauses starts again when it is resumed
        else:
            merged[last].append(call)
    turn.tool_calls = [call for calls in merged for call in calls]
    places = itertools.accumulate(map(len, merged))
    turn.messages = [
        Message(role=_role_of(one), text=visible_text(one), name=one.name, calls=[next(places) for _ in calls])
        for one, calls in zip(said, asked, strict=True)
    ]


def _answers(seen: ToolCall, request: ToolCall) -> bool:
    """A node that invokes a tool with the arguments alone loses the call's id."""
    return seen.name == request.name and seen.id in (None, request.id)


def _same_in(merged: list[list[ToolCall]], call: ToolCall) -> ToolCall | None:
    earlier = (one for calls in merged for one in calls)
    return next((one for one in earlier if (one.id, one.name, one.args) == (call.id, call.name, call.args)), None)


def _role_of(message: BaseMessage) -> str:
    if is_from_harness(message):
        return "system"
    role = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}.get(message.type, message.type)
    return getattr(message, "role", role)


def requested_calls(messages: Iterable[BaseMessage]) -> list[ToolCall]:
    """Every tool call in the messages, malformed ones too, each with its result where there is one."""
    return [call for calls in _calls_by_message(messages) for call in calls]


def _calls_by_message(messages: Iterable[BaseMessage]) -> list[list[ToolCall]]:
    found: list[list[ToolCall]] = []
    for message in messages:
        calls: list[ToolCall] = []
        if isinstance(message, AIMessage):
            calls += [ToolCall.of(call["name"], call["args"], call["id"]) for call in message.tool_calls]
            calls += [ToolCall.of(call["name"] or "", call["args"], call["id"]) for call in message.invalid_tool_calls]
            for form in _calls_in_other_forms(message):  # most often the same calls again
                known = {call.name for call in calls}
                ids = {call.id for call in calls} - {None}
                calls += [call for call in form if call.name not in known and call.id not in ids]
            calls = [*provider_calls(message), *calls]
        for call_id, result, failed in results_in(message):
            # Ids may repeat or be missing, so a result belongs to the latest request that still waits for one.
            waiting = (call for earlier in reversed([*found, calls]) for call in earlier if call.result is None)
            if call := next((call for call in waiting if call_id in (call.id or "", call.id or call.name)), None):
                call.result, call.failed, call.stopped_by = result, failed, stopping_rule(message)
        found.append(calls)
    return found


def _blocks(message: BaseMessage) -> list[dict[Any, Any]]:
    return [] if isinstance(message.content, str) else [b for b in message.content if isinstance(b, dict)]


def results_in(message: BaseMessage) -> list[tuple[str, str, bool]]:
    """List the tool results in a message, each as the id of its call, its text, and whether it is an error."""
    if isinstance(message, ToolMessage):
        return [(message.tool_call_id, visible_text(message), message.status == "error")]
    results = []
    for block in _blocks(message):
        if block.get("type") == "tool_result":
            text = visible_text(HumanMessage(block.get("content") or ""))
            results.append((str(block.get("tool_use_id")), text, bool(block.get("is_error"))))
    return results


def with_direct_answer(said: Sequence[BaseMessage], stubbed: Collection[str | None] = ()) -> list[BaseMessage]:
    """A turn that ends on a tool's output, as with `return_direct`, shows that output to the user."""
    last = list(itertools.takewhile(lambda message: isinstance(message, ToolMessage), reversed(said)))
    results = [message for message in reversed(last) if isinstance(message, ToolMessage)]
    shown = [visible_text(one) for one in results if one.status != "error" and one.tool_call_id not in stubbed]
    return [*said, *(AIMessage(text) for text in shown if text)]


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
            args = _parsed(args)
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


def _calls_in_other_forms(message: AIMessage) -> list[list[ToolCall]]:
    """Content blocks, and OpenAI's older `function_call`. To miss one would be to pass a forbidden call."""
    blocks = [b.get("value", b) if b.get("type") == "non_standard" else b for b in _blocks(message)]
    extra = message.additional_kwargs
    forms = [
        [block for block in blocks if block.get("type") in _CALL_BLOCKS],
        [{"id": call.get("id"), **(call.get("function") or {})} for call in extra.get("tool_calls") or []],
        [extra["function_call"]] if isinstance(extra.get("function_call"), dict) else [],
    ]
    return [list(map(_call_in, form)) for form in forms]


def _call_in(block: Mapping[str, Any]) -> ToolCall:
    return ToolCall.of(
        str(block.get("name") or block.get("toolName") or block.get("type", "").removesuffix("_call")),
        _parsed(block.get("input") or block.get("args") or block.get("arguments") or block.get("action")),
        block.get("call_id") or block.get("toolCallId") or block.get("id"),
    )


def reply_of(messages: Iterable[BaseMessage]) -> str:
    """All that the agent said, since a surrender can come before a tool call as well as after it."""
    texts = (visible_text(message) for message in messages if isinstance(message, AIMessage))
    return "\n\n".join(text for text in texts if text)


def turns_of(messages: Iterable[object], *, ongoing: bool = False) -> list[Turn]:
    """Split a saved conversation into turns: what the user said, and all that the agent did about it.

    A closing user message with no reply, such as a goodbye, is no turn, unless the conversation is `ongoing`.
    """
    exchanges = exchanges_of(messages)
    if exchanges[1:] and is_users(exchanges[-1][-1]) and not ongoing:
        exchanges.pop()
    return [turn_of(number, exchange) for number, exchange in enumerate(exchanges, 1)]


def exchanges_of(messages: Iterable[object]) -> list[Exchange]:
    """Split messages where the user speaks again after an answer. A greeting goes with the first exchange."""
    exchanges: list[Exchange] = [[]]
    user_spoke = False
    for index, value in enumerate(messages, 1):
        message = to_message(value, f"message {index}")
        if message.type == "system" or is_from_harness(message):
            continue
        if not isinstance(message, AIMessage | ToolMessage | HumanMessage):
            raise InputError(f"message {index} has the type {message.type!r}. Use user, assistant, tool or system.")
        if is_users(message):
            if user_spoke and not is_users(exchanges[-1][-1]):
                exchanges.append([])
            user_spoke = True
        exchanges[-1].append(message)
    return exchanges if user_spoke else []


def turn_of(number: int, exchange: Exchange) -> Turn:
    """Make a turn of one exchange. A greeting answers nothing, so its words are left out, but its calls count."""
    said = [message for message in exchange if is_users(message)]
    greeting = list(itertools.takewhile(lambda message: not is_users(message), exchange))
    answer = with_direct_answer(_with_lost_requests(exchange[len(greeting) + len(said) :]))
    turn = Turn(number=number, say="\n\n".join(map(visible_text, said)), reply=reply_of(answer))
    for message in said:
        turn.tactics += map(str, message.response_metadata.get(TACTICS_KEY, []))
    record_in(turn, answer)
    unasked = requested_calls(greeting)
    turn.tool_calls[:0] = unasked
    for recorded in turn.messages:
        recorded.calls = [index + len(unasked) for index in recorded.calls]
    return turn


def _with_lost_requests(answer: list[BaseMessage]) -> list[BaseMessage]:
    """Some logs keep a tool's result and not the request. The tool was still called."""
    asked = {call.name for call in requested_calls(answer)}
    whole: list[BaseMessage] = []
    for message in answer:
        if isinstance(message, ToolMessage) and message.name and message.name not in asked:
            lost = invalid_tool_call(name=message.name, args="(not saved)", id=message.tool_call_id)
            whole.append(AIMessage("", invalid_tool_calls=[lost]))
        whole.append(message)
    return whole


def is_users(message: BaseMessage) -> bool:
    """Tell whether the user wrote the message. Anthropic's tool results and a harness's notes only bear their name."""
    if not isinstance(message, HumanMessage) or is_from_harness(message):
        return False
    if isinstance(message.content, str):
        return True
    kinds = {block.get("type") if isinstance(block, dict) else "text" for block in message.content}
    return kinds != {"tool_result"}


def is_from_harness(message: BaseMessage) -> bool:
    """Tell whether this is a human message that nobody typed, such as a summary or a grader's note."""
    return isinstance(message, HumanMessage) and bool(message.additional_kwargs.get(SOURCE_KEY))


def as_from_harness(message: BaseMessage) -> BaseMessage:
    """Copy a human message that the graph wrote itself, with the mark that says so."""
    return message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, SOURCE_KEY: "graph"}})


def attachment_in(message: BaseMessage) -> str | None:
    """Name the first part of a message that is not text, such as `image`."""
    for block in _blocks(message):
        kind = str(block.get("type"))
        if kind not in _TEXT_BLOCKS:
            return kind.removeprefix("input_").removesuffix("_url")
    return None


def usage_of(message: object) -> Usage:
    """One model call, with the tokens that its reply reports."""
    tokens = getattr(message, "usage_metadata", None) or {}
    metadata = getattr(message, "response_metadata", None) or {}
    return Usage(
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        provider=str(metadata.get("model_provider") or ""),
        input_tokens=tokens.get("input_tokens") or 0,
        output_tokens=tokens.get("output_tokens") or 0,
    )
