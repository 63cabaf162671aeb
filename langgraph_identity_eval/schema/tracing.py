"""Where LangSmith's traces of our work go: nowhere without a key, and never into the user's everyday project."""

import copy
import functools
import json
import os
from collections.abc import Awaitable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from typing import Any, TypeVar

from langsmith import Client, get_current_run_tree, get_tracing_context, tracing_context
from langsmith.client import _dumps_json  # type: ignore[attr-defined]
from langsmith.run_trees import get_cached_client
from langsmith.utils import get_tracer_project, tracing_is_enabled

from .._util.redaction import redacted

T = TypeVar("T")

_PROJECT = "identity-eval"


def has_key(client: Client | None = None) -> bool:
    if client is None:
        return bool(os.environ.get("LANGSMITH_API_KEY") or os.environ.get("LANGCHAIN_API_KEY")) or _profile_has_key()
    return bool(client.api_key or getattr(client, "_oauth_access_token", None))


@functools.cache
def _profile_has_key() -> bool:
    return has_key(Client(api_key=None, auto_batch_tracing=False, info={}))  # with these, it makes no request


def own_tracing() -> AbstractContextManager[None]:
    """Settled where it is called, so it can be entered in another context."""
    now = get_tracing_context()
    parent = now["parent"]
    client = parent.ls_client if parent and parent.ls_client else now["client"]
    # In local mode LangSmith sets "local", which LangChain takes for True: it would upload every message.
    if tracing_is_enabled() is not True or not has_key(client):
        return tracing_context(enabled=False, parent=False)
    project = parent.session_name if parent else now["project_name"]
    if project in (None, get_tracer_project()):  # any other was chosen for this work, as an experiment is
        parent, project = None, os.environ.get("IDENTITY_EVAL_PROJECT") or _PROJECT
    return tracing_context(
        enabled=True,
        client=client if parent else _redacting(client or get_cached_client()),
        project_name=project,
        parent=parent or False,
        inherit_parent_tags_and_metadata=False,  # they would tell the agent that it is being tested
    )


def _redacting(client: Client) -> Client:
    """A twin that takes secrets out of what it sends. It shares the client's queue, so one flush serves both."""
    twin, theirs = copy.copy(client), client._anonymizer

    def clean(data: dict[str, Any]) -> dict[str, Any]:
        cleaned: dict[str, Any] = redacted({"value": json.loads(_dumps_json(data))})["value"]
        return cleaned

    if theirs or not any(map(callable, (client._hide_inputs, client._hide_outputs, client._hide_metadata))):
        twin._anonymizer = lambda data: clean(theirs(data) if theirs else data)
    else:  # an anonymizer would take the place of these functions
        twin._hide_inputs = lambda data: clean(client._hide_run_inputs(data))
        twin._hide_outputs = lambda data: clean(client._hide_run_outputs(data))
    return twin


def traced(work: Awaitable[T]) -> Coroutine[Any, Any, T]:
    """The work under `own_tracing`, even if it runs as a task with an empty context."""
    untraced = not (tracing_is_enabled() or get_current_run_tree() or Context().run(tracing_is_enabled))
    tracing = nullcontext() if untraced else own_tracing()

    async def inside() -> T:
        with tracing:
            return await work

    return inside()
