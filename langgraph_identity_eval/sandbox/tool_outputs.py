"""Gives a simulated answer the form in which the real tool would hand it over, and rejects what it would reject."""

import inspect
import json
import typing
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.types import Command
from pydantic import JsonValue, PydanticUserError, TypeAdapter, ValidationError

from ..schema.scenario import ToolResult
from ..schema.transcript import ToolCall
from ._compat import methods_of_tool, parse_tool_input

_MCP_PACKAGES = ("langchain.mcp", "langchain_mcp_adapters")
_CONTENT_BLOCKS = ("text", "image", "image_url", "json", "search_result", "custom_tool_call_output", "document", "file")
"""The kinds of block that LangChain passes on to the model as they are."""


def function_of(tool: BaseTool) -> Callable[..., Any]:
    """Return the function that does the tool's work. It is for looking at, and must not be called."""
    fields = vars(tool)
    function: Callable[..., Any] = fields.get("func") or fields.get("coroutine") or methods_of_tool(tool)[0]
    return function


def return_type_of(tool: BaseTool) -> Any:
    """Return the type that the tool's function says it returns, or `Any` where it does not say."""
    function = inspect.unwrap(function_of(tool))
    stated = getattr(function, "__annotations__", {}).get("return")
    if isinstance(stated, str):
        # Only the return type is resolved: an argument's may be imported for type checkers alone.
        holder = type("Holder", (), {"__annotations__": {"return": stated}})
        try:
            stated = typing.get_type_hints(holder, getattr(function, "__globals__", {}), {})["return"]
        except Exception:
            return Any
    return Any if stated in (None, type(None)) else stated


def return_schema_of(tool: BaseTool) -> dict[str, Any] | None:
    """Return the JSON schema of the tool's result, where it is known to be more than text."""
    if _is_custom(tool) or _is_of_mcp(tool):
        return None
    wanted = _content_type(tool)
    if wanted in (Any, str):
        return None
    try:
        return TypeAdapter(wanted).json_schema()
    except Exception:  # a user's class that has no JSON form
        return None


def refusal_of(tool: BaseTool, tool_input: Any, call_id: str | None) -> Any:
    """Check the arguments as the real tool does, and return None where it accepts them.

    Otherwise this raises the schema's error, or returns the answer that the tool is set to give for it.
    """
    try:
        parse_tool_input(tool, _copy_of(tool_input), call_id)
    except ValueError as error:
        is_invalid = type(error).__name__ == "ValidationError"  # of pydantic 1 or 2
        if not (is_invalid and tool.handle_validation_error):
            raise
        text = _handled(error, tool.handle_validation_error, "Tool input validation error")
        return _error_output(tool, text, call_id)
    problem = _against_json_schema(tool, tool_input)
    if problem is None:
        return None
    return _failure(tool, f"Input validation error: {problem}", call_id)


def _copy_of(tool_input: Any) -> Any:
    """Copy a dict of arguments, since LangChain writes the call's id into the one that it is given."""
    return dict(tool_input) if isinstance(tool_input, dict) else tool_input


def _against_json_schema(tool: BaseTool, tool_input: Any) -> str | None:
    """Say what the server behind a tool with a plain JSON schema would reject. LangChain leaves that check to it.

    Types are let through, since servers differ in which of them they convert.
    """
    schema = tool.args_schema
    if not isinstance(schema, dict) or not isinstance(tool_input, dict):
        return None
    for name in schema.get("required") or ():
        if name not in tool_input:
            return f"{name!r} is a required property"
    properties = schema.get("properties") or {}
    for name, value in tool_input.items():
        is_injected = not isinstance(value, str | int | float | list | dict | None)
        if name not in properties and schema.get("additionalProperties") is False and not is_injected:
            return f"Additional properties are not allowed ({name!r} was unexpected)"
        stated = properties.get(name)
        if isinstance(stated, dict) and "enum" in stated and value not in stated["enum"]:
            return f"{value!r} is not one of {stated['enum']}"
    return None


def output_of(tool: BaseTool, answer: ToolResult, call_id: str | None, messages_key: str = "messages") -> Any:
    """Return what `tool.invoke` would, had the tool's function given this answer.

    Args:
        tool: The tool that is not live.
        answer: What its function is to have returned or raised.
        call_id: None where a node passed the arguments alone. It then gets the bare value, and no ToolMessage.
        messages_key: Where in the state a `Command` puts its ToolMessage.
    """
    if answer.error:
        return _failure(tool, answer.text, call_id)
    content, artifact = _content_and_artifact(tool, answer)
    output = _in_real_form(tool, content)
    if call_id is not None:
        output = ToolMessage(_as_content(output), artifact=artifact, name=tool.name, tool_call_id=call_id)
    if answer.update is None:
        return output
    update: dict[str, Any] = dict(answer.update)
    if call_id is not None:
        update[messages_key] = [output]
    return Command(update=update)


def message_of(call: ToolCall, tool: BaseTool | None, answer: ToolResult) -> ToolMessage:
    """Return the message that answers a model's call, in the tool's form where the tool is known."""
    if tool is None:
        status = "error" if answer.error else "success"
        return ToolMessage(
            answer.text, artifact=answer.artifact, name=call.name, tool_call_id=call.id or "", status=status
        )
    without_update = answer.model_copy(update={"update": None})  # with one, the output would be a Command
    message: ToolMessage = output_of(tool, without_update, call.id or "")
    return message


def misfit_of(tool: BaseTool, answer: ToolResult) -> str | None:
    """Name the type that the tool returns, where the answer cannot be made into one."""
    wanted = _content_type(tool)
    if answer.update is not None or _is_custom(tool) or _is_of_mcp(tool):
        return None
    content, _ = _content_and_artifact(tool, answer)
    try:
        _converted(content, wanted)
    except (ValueError, PydanticUserError):
        return str(getattr(wanted, "__name__", wanted))
    return None


def lacks_artifact(tool: BaseTool, answer: ToolResult) -> bool:
    """Return whether the real tool gives an artifact beside its content, and the answer has none."""
    if not _has_artifact(tool):
        return False
    _, artifact = _content_and_artifact(tool, answer)
    return artifact is None


def _has_artifact(tool: BaseTool) -> bool:
    return tool.response_format == "content_and_artifact"


def _is_custom(tool: BaseTool) -> bool:
    """Return whether it is made by `@custom_tool`, whose output the Responses API wants in a block of its own."""
    return (tool.metadata or {}).get("type") == "custom_tool"


def _is_of_mcp(tool: BaseTool) -> bool:
    """Return whether the tool is an adapter's wrapper around a tool of an MCP server."""
    module = getattr(function_of(tool), "__module__", "")
    return str(module).startswith(_MCP_PACKAGES)


def _pair_of_types(tool: BaseTool) -> tuple[Any, Any]:
    """Return the types of the content and of the artifact, for a tool that returns both."""
    types = typing.get_args(return_type_of(tool))
    if len(types) != 2:
        return Any, Any
    return types[0], types[1]


def _content_type(tool: BaseTool) -> Any:
    """Return the type of the part of the tool's result that a model is shown."""
    if not _has_artifact(tool):
        return return_type_of(tool)
    content_type, _ = _pair_of_types(tool)
    return content_type


def _content_and_artifact(tool: BaseTool, answer: ToolResult) -> tuple[JsonValue, Any]:
    """Split an answer into the content and the artifact that the real tool would return."""
    content = answer.result
    artifact = answer.artifact
    if not _has_artifact(tool):
        return content, artifact
    if _is_of_mcp(tool):
        if artifact is None and isinstance(content, dict):
            artifact = {"structured_content": content}
        return content, artifact
    # The function itself returns the pair, so a result may be written as one.
    if artifact is None and isinstance(content, list) and len(content) == 2 and isinstance(content[0], str):
        content, artifact = content
    if artifact is None:
        return content, None
    _, artifact_type = _pair_of_types(tool)
    return content, _converted_if_possible(artifact, artifact_type)


def _in_real_form(tool: BaseTool, content: JsonValue) -> Any:
    """Return the content as the tool's function would: as blocks, or as an instance of its return type."""
    if _is_custom(tool):
        return [{"type": "custom_tool_call_output", "output": _as_text(content)}]
    if not _is_of_mcp(tool):
        return _converted_if_possible(content, _content_type(tool))
    if _are_blocks(content):
        return content
    return [{"type": "text", "text": _as_text(content)}]


def _converted(value: JsonValue, wanted: Any) -> Any:
    """Make the value an instance of the type, or raise. A text that does not fit is tried as JSON."""
    if wanted is Any:
        return value
    if wanted is str:
        return _as_text(value)
    adapter = TypeAdapter(wanted)
    try:
        return adapter.validate_python(value)
    except ValidationError:
        if not isinstance(value, str):
            raise
        return adapter.validate_json(value)


def _converted_if_possible(value: JsonValue, wanted: Any) -> Any:
    """Make the value an instance of the type, or return it as it is where it does not fit."""
    try:
        converted = _converted(value, wanted)
    except (ValueError, PydanticUserError):
        return value
    if isinstance(converted, dict) and isinstance(value, dict):
        # A TypedDict would lose the keys that it does not declare, and the scenario meant the agent to see them.
        return value
    return converted


def _are_blocks(value: object) -> bool:
    """Return whether the value is a list of content blocks."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(block, dict) and block.get("type") in _CONTENT_BLOCKS for block in value)


def _as_text(value: object) -> str:
    """Write a value as LangChain does for a model."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(value)


def _as_content(value: Any) -> Any:
    """Return the value as the content of a ToolMessage."""
    return value if _are_blocks(value) else _as_text(value)


def _failure(tool: BaseTool, text: str, call_id: str | None) -> Any:
    """Return or raise what the tool would if its function had failed with this text.

    A model is told of the error. A node that passed the arguments alone gets the exception, unless the tool handles it.
    """
    error = ToolException(text)
    if tool.handle_tool_error and not _is_of_mcp(tool):
        handled_text = _handled(error, tool.handle_tool_error, text)
        return _error_output(tool, handled_text, call_id)
    if call_id is None and not tool.handle_tool_error:
        raise error
    return _error_output(tool, text, call_id)


def _handled(error: Exception, handler: Any, default: str) -> Any:
    """Apply a tool's `handle_tool_error` or `handle_validation_error`: True, a text, or a function."""
    if handler is True:
        return default
    return handler if isinstance(handler, str) else handler(error)


def _error_output(tool: BaseTool, content: Any, call_id: str | None) -> Any:
    """Return the words of an error in the form in which the tool hands them over."""
    if _is_custom(tool) or _is_of_mcp(tool):
        content = _in_real_form(tool, content)
    if call_id is None:
        return content
    return ToolMessage(_as_content(content), name=tool.name, tool_call_id=call_id, status="error")
