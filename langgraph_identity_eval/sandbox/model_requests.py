"""The hook on the agent's model requests. It applies `prompt_edits`, and withholds the provider's tools.

Each public function is a patch on a method of the chat models, from the table in patches.py. Its first argument,
`send`, is the original method.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..schema.transcript import Unseen
from ._compat import api_route_of, messages_from
from .choices import choice_of_tools, refuse_with
from .outside_actions import trusted
from .provider_tools import only_live
from .scope import Scope, current_scope
from .tools import Recorder, current_recorder


def generate(send: Any, model: BaseChatModel, messages: Any, *args: Any, **kwargs: Any) -> Any:
    """Edit the prompts before the callbacks hear of them, so that a trace shows what was really sent."""
    recorder = current_recorder()
    if recorder and recorder.editor:
        messages = [recorder.editor.apply(prompt) for prompt in messages]
    return send(model, messages, *args, **kwargs)


def stream(send: Any, model: BaseChatModel, input: Any, *args: Any, **kwargs: Any) -> Any:
    """Pass a streamed request through the hook. Its input may still be a text, a prompt or a list of dicts."""
    recorder = current_recorder()
    if recorder and recorder.editor:
        input = messages_from(model, input)
    return stream_events(send, model, input, *args, **kwargs)


def stream_events(send: Any, model: BaseChatModel, messages: Any, *args: Any, **kwargs: Any) -> Any:
    """Pass a request through the hook, and return what sending it returns."""
    scope = current_scope()
    if scope is None or scope.recorder is None:
        return send(model, messages, *args, **kwargs)
    if scope.recorder.editor:
        messages = scope.recorder.editor.apply(messages)
    model, settings = _without_provider_tools(scope, scope.recorder, model, kwargs)
    return send(model, messages, *args, **settings)


def send_request(send: Any, model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
    """Pass a request through the hook. What the model then sends is not the node's own doing."""
    with trusted():
        return stream_events(send, model, *args, **kwargs)


async def asend_request(send: Any, model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
    """Pass an async request through the hook, as `send_request` does."""
    with trusted():
        return await stream_events(send, model, *args, **kwargs)


def _without_provider_tools(
    scope: Scope, recorder: Recorder, model: BaseChatModel, request: Mapping[str, Any]
) -> tuple[BaseChatModel, Mapping[str, Any]]:
    """Take the provider's tools that are not live out of the request, and out of a copy of the model's settings."""
    if recorder.policy.live is None:
        return model, request
    is_live = functools.partial(_is_offered, scope, recorder)
    changes = _changes_to_model(model, is_live)
    live_request = only_live(request, is_live)
    if not changes and live_request is request:
        return model, request
    # A client may choose its API by the tools, and the other API refuses some of what the agent sends.
    changes |= api_route_of(model, request)
    if changes:
        model = model.model_copy(update=changes)
    return model, live_request


def _changes_to_model(model: BaseChatModel, is_live: Callable[[str], bool]) -> dict[str, Any]:
    """Return the new value of each of the model's own settings that names a provider's tool which is not live."""
    fields = vars(model)
    changes: dict[str, Any] = {}
    for name in ("model_kwargs", "extra_body"):  # each holds further keys of the request
        settings = fields.get(name)
        if not isinstance(settings, dict):
            continue
        live_settings = only_live(settings, is_live)
        if live_settings is not settings:
            changes[name] = live_settings
    for name in ("mcp_servers", "search_parameters"):  # each is one key of the request
        if not fields.get(name):
            continue
        settings = {name: fields[name]}
        live_settings = only_live(settings, is_live)
        if live_settings is not settings:
            changes[name] = live_settings.get(name)
    return changes


def _is_offered(scope: Scope, recorder: Recorder, name: str) -> bool:
    """Whether the model may be offered this tool of its provider's. One that is withheld is noted as unseen."""
    policy = recorder.policy
    if not policy.is_chosen:  # it was bound inside a node, where no search before the run could see it
        refuse_with(scope, choice_of_tools(policy.live or (), [name]))
    if policy.allows(name):
        return True
    recorder.cannot_see(
        Unseen(
            what="calls",
            tools=[name],
            hides_runtime_tools=name in policy.provider_servers or name not in policy.known,
            reason=f"The provider runs {name}, so the model was not offered it.",
            remedy="Add it to live_tools if it is safe to run.",
        )
    )
    return False
