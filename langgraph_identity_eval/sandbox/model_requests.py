"""The hook on the agent's model requests. Every request of a trial passes through it on the way to the provider."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from .provider_tools import only_live
from .scope import current_scope
from .tools import _choice_needed


def send_request(send: Any, model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
    """Offer the model none of its provider's tools that are not live, be they in the call or in its settings."""
    scope = current_scope()
    if scope is None or scope.recorder is None:
        return send(model, *args, **kwargs)
    policy = scope.recorder.policy

    def is_live(name: str) -> bool:
        if not policy.is_chosen:  # it was bound inside a node, where no search before the run could see it
            scope.refuse(_choice_needed(frozenset([name]), {}))
        return policy.allows(name)

    settings = vars(model)
    changes = {
        name: live
        for name in ("model_kwargs", "extra_body")
        if isinstance(given := settings.get(name), dict) and (live := only_live(given, is_live)) is not given
    }
    if servers := settings.get("mcp_servers"):
        changes["mcp_servers"] = only_live({"mcp_servers": servers}, is_live).get("mcp_servers")  # type: ignore[assignment]
    return send(model.model_copy(update=changes) if changes else model, *args, **only_live(kwargs, is_live))
