"""What a tool tells its model about itself and its arguments."""

from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import JsonValue

from .transcript import plain


def tool_schema(tool: BaseTool) -> dict[str, Any]:
    """Return the tool as its model is told of it."""
    try:
        return convert_to_openai_function(tool)
    except Exception:  # a user's schema that has no JSON form
        return {"name": tool.name, "description": tool.description}


def arguments_of(tool: BaseTool) -> dict[str, Any]:
    """Return the schema of each argument. It is empty where they are not known, or where the tool takes any."""
    parameters = tool_schema(tool).get("parameters") or {}
    if parameters.get("additionalProperties"):
        return {}
    properties = parameters.get("properties") or {}
    if "kwargs" in properties:
        return {}
    return dict(properties)


def defaults_of(tool: BaseTool) -> dict[str, JsonValue]:
    """Return the default of each of the tool's arguments that has one other than None."""
    parameters = tool_schema(tool).get("parameters") or {}
    defaults = {}
    for name, schema in (parameters.get("properties") or {}).items():
        if isinstance(schema, dict) and schema.get("default") is not None:
            defaults[name] = plain(schema["default"])
    return defaults
