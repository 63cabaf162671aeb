"""Reaching LangSmith: the client, its errors in plain words, and the examples of a dataset."""

from collections.abc import Iterator
from typing import Any

from langsmith import Client
from langsmith.schemas import Example
from langsmith.utils import LangSmithConnectionError, LangSmithError, LangSmithNotFoundError

from ..schema.errors import IdentityEvalError, InputError, describe, redact
from ..schema.text import opening
from ..schema.tracing import has_key

_KEY_REMEDY = "Check LANGSMITH_API_KEY, and LANGSMITH_ENDPOINT and LANGSMITH_WORKSPACE_ID if you use them"
_MEANINGS = {
    401: f"LangSmith refused the API key (401). {_KEY_REMEDY}",
    403: f"LangSmith does not let this API key do that (403). {_KEY_REMEDY}",
    409: "LangSmith reports a conflict (409): it already has something of that name or id",
    413: "LangSmith refused the request as too large (413)",
    422: "LangSmith refused the data (422)",
    429: "LangSmith's rate or usage limit was reached (429). Wait a minute, or check your plan's limits",
}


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
