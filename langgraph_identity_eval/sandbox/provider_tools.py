"""Tools that the model's provider runs, such as web search and remote MCP servers.

No stub can answer for one, so one that is not live is taken out of the request. We list what the agent runs itself,
and take all else for the provider's, so a tool that we have never heard of is withheld too.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.tools import BaseTool
from pydantic import BaseModel
from pydantic.alias_generators import to_snake

IsLive = Callable[[str], bool]
"""Says whether the tool or server of this name may run."""

_KNOWN_TYPE = re.compile(
    r"(web_search|web_fetch|x_search|file_search|code_interpreter|code_execution|image_generation)(_preview)?[\d_]*"
)
"""The `type` of each tool that is known to be a provider's. The first group is its name, without a version."""
_RUN_BY_THE_AGENT = re.compile(
    r"(function|custom|namespace|object|bash|text_editor|memory|computer\w*|local_shell|apply_patch|tool_search\w*)"
    r"[\d_]*"
)
"""The `type` of each tool that the model only asks for, and that the agent's own code runs."""
_SERVER_TYPES = ("mcp", "mcp_toolset", "mcp_server", "url")
"""The `type` of a remote MCP server, in the words of each provider."""
_GEMINI = (
    *("google_search", "google_search_retrieval", "google_maps", "url_context", "code_execution", "file_search"),
    *("enterprise_web_search", "parallel_ai_search", "exa_ai_search"),
)
"""Keys by which a dict is known to be one of Gemini's tools even before it is offered."""
_FUNCTION_KEYS = ("name", "title", "function", "properties")
"""A dict that has no `type` and one of these describes a function."""
_KEYS_OF_THE_AGENT = ("function_declarations", "computer_use", "tool_spec", "cache_point")
"""The keys of a tool of Gemini or Bedrock under which the provider runs nothing."""
_SEARCH_SETTINGS = ("web_search_options", "search_parameters")
"""Settings that switch a provider's web search on without a tool."""


def servers_of(spec: Mapping[str, Any]) -> list[str]:
    """Return the names of the MCP servers that a dict offers."""
    kind = spec.get("type")
    if not isinstance(kind, str):
        return _gemini_servers_of(spec)
    if kind not in _SERVER_TYPES or (kind == "url" and "url" not in spec):
        return []
    name = spec.get("server_label") or spec.get("mcp_server_name") or spec.get("name")
    return [name] if isinstance(name, str) else []


def _gemini_servers_of(spec: Mapping[str, Any]) -> list[str]:
    """Return the names of the MCP servers in a dict of Gemini's form, which has that one key and no `type`."""
    servers = spec.get("mcp_servers") or spec.get("mcpServers")
    if not isinstance(servers, list | tuple) or len(spec) > 1:
        return []
    return [_name_of_gemini_server(server) for server in servers if "type" not in _fields_of(server)]


def _name_of_gemini_server(server: Any) -> str:
    return str(_fields_of(server).get("name") or "mcp_servers")


def _allowed_tools(spec: Mapping[str, Any]) -> list[str]:
    """Return the names of the tools to which a dict limits its MCP server."""
    listed = spec.get("allowed_tools")
    if not listed:
        configuration = spec.get("tool_configuration") or {}
        listed = configuration.get("allowed_tools") or []
    if isinstance(listed, Mapping):
        listed = listed.get("tool_names") or []
    return [name for name in listed if isinstance(name, str)]


def _is_run_by_the_agent(spec: Mapping[str, Any]) -> bool:
    """Return whether a dict with a `type` describes a tool that the agent's own code runs."""
    if spec["type"] == "shell":  # in a container, it runs at OpenAI
        environment = _fields_of(spec.get("environment"))
        return bool(environment.get("type", "local") == "local")
    return bool(_RUN_BY_THE_AGENT.fullmatch(spec["type"]))


def names_of(spec: Mapping[str, Any], *, is_offered: bool = False) -> list[str]:
    """Return the names of the provider's tools that a dict offers.

    For an MCP server, its own name comes first, and then those of the tools that the dict lists.
    With `is_offered`, the dict is known to be a tool, so one that we do not know counts as the provider's.
    """
    servers = servers_of(spec)
    kind = spec.get("type")
    if not isinstance(kind, str):
        if len(spec) != 1:
            return []
        return servers or [name for name in _GEMINI if isinstance(spec.get(name), dict)]
    if servers:
        return [*servers, *_allowed_tools(spec)]
    if known := _KNOWN_TYPE.fullmatch(kind):
        return [known[1]]
    if kind == "shell" and "environment" in spec and not _is_run_by_the_agent(spec):
        return [kind]
    if is_offered and not _is_run_by_the_agent(spec):
        return [str(spec.get("name") or kind)]
    return []


def _fields_of(spec: Any) -> Mapping[str, Any]:
    """Return a dict, or an object of a provider's client, as a dict. Empty for a tool, a function or a class."""
    if isinstance(spec, BaseModel) and not isinstance(spec, BaseTool):
        return {name: value for name, value in spec if value is not None}
    return spec if isinstance(spec, Mapping) else {}


def _live_part(spec: Any, is_live: IsLive) -> Any:
    """Return the tool as it may be offered: the same object, a copy with only its live parts, or None."""
    fields = _fields_of(spec)
    if not isinstance(fields.get("type"), str):
        is_function = any(key in fields for key in _FUNCTION_KEYS)
        return spec if is_function else _live_keys(spec, fields, is_live)
    names = names_of(fields, is_offered=True)
    if not names or is_live(names[0]):
        return spec
    live = [name for name in names[1:] if is_live(name)]  # single tools of a server that is not live as a whole
    if not live:
        return None
    if "tool_configuration" in fields:
        configuration = {**fields["tool_configuration"], "allowed_tools": live}
        return {**fields, "tool_configuration": configuration}
    return {**fields, "allowed_tools": live}


def _live_keys(spec: Any, fields: Mapping[str, Any], is_live: IsLive) -> Any:
    """Do what `_live_part` does for Gemini and Bedrock, where each key of a dict is a tool of its own."""
    given = {key: value for key, value in fields.items() if value is not None}
    kept = {}
    for key, value in given.items():
        name = to_snake(key)
        if name == "mcp_servers":
            servers = [server for server in value if is_live(_name_of_gemini_server(server))]
            if servers:
                kept[key] = servers
        elif name in _KEYS_OF_THE_AGENT or is_live(name):
            kept[key] = value
    if kept == given:
        return spec
    return kept or None


def only_live(request: Mapping[str, Any], is_live: IsLive) -> Mapping[str, Any]:
    """Return a request's settings without the provider's tools that are not live.

    Where there is nothing to withhold, the result is the very same object.
    """
    result = dict(request)
    is_changed = False
    for key in ("tools", "mcp_servers"):
        offered = request.get(key)
        if not isinstance(offered, list | tuple):
            continue
        parts = [_live_part(spec, is_live) for spec in offered]
        if all(part is spec for part, spec in zip(parts, offered, strict=True)):
            continue
        is_changed = True
        result[key] = [part for part in parts if part is not None]
        if not result[key]:
            del result[key]
        if _forces_a_withheld_tool(request.get("tool_choice"), offered, is_live):
            result.pop("tool_choice", None)
    if is_changed and not result.get("tools"):  # providers refuse these where there is no tool
        result.pop("tool_choice", None)
        result.pop("parallel_tool_calls", None)
    for key in _SEARCH_SETTINGS:
        if request.get(key) is not None and not is_live("web_search"):
            is_changed = True
            del result[key]
    return result if is_changed else request


def _forces_a_withheld_tool(choice: Any, offered: Any, is_live: IsLive) -> bool:
    """Return whether a request's `tool_choice` names one of the offered tools that is being withheld."""
    if not isinstance(choice, Mapping):
        return False
    offered_names: set[str] = set()
    for spec in offered:
        offered_names.update(names_of(_fields_of(spec), is_offered=True))
    forced_names = (*names_of(choice), choice.get("name"), choice.get("type"))
    return any(name in offered_names and not is_live(name) for name in forced_names)
