"""Reaching LangSmith: the client, its errors in plain words, and where traces of our work may go."""

import functools
import os
from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from typing import Any, TypeVar

from langsmith import Client, get_tracing_context, tracing_context
from langsmith.run_trees import get_cached_client
from langsmith.schemas import Example
from langsmith.utils import (
    LangSmithConnectionError,
    LangSmithError,
    LangSmithNotFoundError,
    get_tracer_project,
    tracing_is_enabled,
)

from ._compat import has_oauth_token, with_cleaning
from .errors import IdentityEvalError, InputError, describe, redact
from .redaction import redacted
from .releases import known_options
from .text import opening

T = TypeVar("T")

_PROJECT = "identity-eval"
_WITHOUT_PARENTS_TAGS = known_options(tracing_context, inherit_parent_tags_and_metadata=False)
"""They would tell the agent that it is being tested."""
_KEY_REMEDY = "Check LANGSMITH_API_KEY, and LANGSMITH_ENDPOINT and LANGSMITH_WORKSPACE_ID if you use them"
_MEANINGS = {
    401: f"LangSmith refused the API key (401). {_KEY_REMEDY}",
    403: f"LangSmith does not let this API key do that (403). {_KEY_REMEDY}",
    409: "LangSmith reports a conflict (409): it already has something of that name or id",
    413: "LangSmith refused the request as too large (413)",
    422: "LangSmith refused the data (422)",
    429: "LangSmith's rate or usage limit was reached (429). Wait a minute, or check your plan's limits",
}


def has_key(client: Client | None = None) -> bool:
    if client is None:
        return bool(os.environ.get("LANGSMITH_API_KEY") or os.environ.get("LANGCHAIN_API_KEY")) or _profile_has_key()
    return bool(client.api_key) or has_oauth_token(client)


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
        **_WITHOUT_PARENTS_TAGS,
    )


def _redacting(client: Client) -> Client:
    """Return a twin that takes secrets out of what it sends. It shares the client's queue, so one flush serves both."""
    return with_cleaning(client, lambda data: redacted({"value": data})["value"])


def traced(work: Awaitable[T]) -> Coroutine[Any, Any, T]:
    """The work under `own_tracing`, even if it runs as a task with an empty context."""
    now = get_tracing_context()
    is_traced = tracing_is_enabled(now) or now["parent"]
    if not is_traced and now["enabled"] is False:  # switched off here, but perhaps not in the task's context
        is_traced = Context().run(tracing_is_enabled)
    tracing = own_tracing() if is_traced else nullcontext()

    async def inside() -> T:
        with tracing:
            return await work

    return inside()


def connect(client: Client | None = None) -> Client:
    if client is not None:
        return client
    if not has_key():
        raise InputError("LangSmith needs an API key. Set LANGSMITH_API_KEY.")
    return Client(auto_batch_tracing=False)


def response_behind(error: BaseException | None) -> Any:
    """The HTTP response that the client's error stands for, if one came."""
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return response
        error = error.__cause__ or error.__context__
    return None


def explained(error: LangSmithError, client: Client, consequence: str = "") -> IdentityEvalError:
    response = response_behind(error)
    if response is not None:
        status = response.status_code
        meaning = _MEANINGS.get(status, f"LangSmith answered with status {status}")
        cause = f"{meaning}. It said: {opening(' '.join(response.text.split()), 300) or '(nothing)'}"
    elif isinstance(error, LangSmithConnectionError):
        status, cause = None, f"The connection to LangSmith at {client.api_url} failed or was lost"
    else:
        status, cause = None, f"LangSmith gave no usable answer: {describe(error, 300)}"
    message = redact(redact(f"{cause.rstrip('.')}. {consequence}".strip()), [client.api_key] if client.api_key else [])
    return (InputError if status in (401, 403) else IdentityEvalError)(message)


def examples_in(dataset: str) -> Iterator[Example]:
    client = connect()
    try:
        yield from client.list_examples(dataset_name=dataset)
    except LangSmithNotFoundError:
        raise InputError(f"LangSmith has no dataset named {dataset!r}. Check the name and the workspace.") from None
    except LangSmithError as error:
        raise explained(error, client) from None


def server_key() -> str | None:
    """The key for an Agent Server. Pass it even where it is None, or the SDK sends LANGSMITH_API_KEY to any address."""
    return os.environ.get("LANGGRAPH_API_KEY", "").strip().strip("\"'") or None
