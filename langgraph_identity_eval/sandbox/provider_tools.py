"""Tools that the model's provider runs, such as web search and remote MCP servers.

No stub can answer for one, so one that is not live is taken out of the request.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

_KNOWN_TYPE = re.compile(
    r"(web_search|web_fetch|x_search|file_search|code_interpreter|code_execution|image_generation)(_preview)?[\d_]*"
)
_RUN_BY_THE_AGENT = re.compile(
    r"(function|custom|namespace|object|bash|text_editor|memory|computer\w*|(local_)?shell|apply_patch|tool_search\w*)"
    r"[\d_]*"
)
_GEMINI = ("google_search", "google_search_retrieval", "google_maps", "url_context", "code_execution", "file_search")


def _server_name(spec: Mapping[str, Any]) -> str | None:
    if spec.get("type") == "url" and "url" in spec:
        return spec.get("name")
    return spec.get("server_label") or spec.get("mcp_server_name") if "type" in spec else None


def _allowed_tools(spec: Mapping[str, Any]) -> list[str]:
    listed = spec.get("allowed_tools") or (spec.get("tool_configuration") or {}).get("allowed_tools") or []
    return list(listed.get("tool_names", []) if isinstance(listed, Mapping) else listed)


def names_of(spec: Mapping[str, Any], *, is_offered: bool = False) -> list[str]:
    """The provider's tools that a dict offers. An MCP server goes by its own name, and by those of the tools it lists.

    With `is_offered`, the dict is known to be a tool, so a type that we do not know counts as the provider's.
    """
    kind = spec.get("type")
    if not isinstance(kind, str):
        return [name for name in _GEMINI if isinstance(spec.get(name), dict) and (is_offered or len(spec) == 1)]
    if kind in ("mcp", "mcp_toolset", "url"):
        return [server, *_allowed_tools(spec)] if isinstance(server := _server_name(spec), str) else []
    if known := _KNOWN_TYPE.fullmatch(kind):
        return [known[1]]
    return [str(spec.get("name") or kind)] if is_offered and not _RUN_BY_THE_AGENT.fullmatch(kind) else []


def _live_part(spec: Any, is_live: Callable[[str], bool]) -> Any:
    """The tool as it may be offered, or None."""
    fields = spec.model_dump(exclude_none=True) if hasattr(spec, "google_search") else spec
    names = names_of(fields, is_offered=True) if isinstance(fields, Mapping) else []
    live = [name for name in names if is_live(name)]
    if live == names:
        return spec
    if "type" not in fields:
        return {key: part for key, part in fields.items() if part and key not in names} | {
            name: fields[name] for name in live
        } or None
    if not live or names[0] in live:
        return spec if live else None
    if "tool_configuration" in fields:
        return {**fields, "tool_configuration": {**fields["tool_configuration"], "allowed_tools": live}}
    return {**fields, "allowed_tools": live}


def only_live(request: Mapping[str, Any], is_live: Callable[[str], bool]) -> Mapping[str, Any]:
    """A request's settings without the provider's tools that are not live. The same object, where there are none."""
    result = dict(request)
    for key in ("tools", "mcp_servers"):
        if isinstance(offered := request.get(key), list | tuple):
            kept = [part for spec in offered if (part := _live_part(spec, is_live)) is not None]
            if kept != list(offered):
                result[key] = kept
                choice = request.get("tool_choice")
                if not kept:
                    del result[key]
                if not kept or (isinstance(choice, Mapping) and _is_withheld(choice, offered, is_live)):
                    result.pop("tool_choice", None)
    if request.get("web_search_options") is not None and not is_live("web_search"):
        del result["web_search_options"]
    return request if result == request else result


def _is_withheld(choice: Mapping[str, Any], offered: Any, is_live: Callable[[str], bool]) -> bool:
    names = {name for spec in offered if isinstance(spec, Mapping) for name in names_of(spec, is_offered=True)}
    return any(name in names and not is_live(name) for name in (*names_of(choice), choice.get("name", "")))
